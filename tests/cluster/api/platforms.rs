//! API servers as some platforms have them: known only by a name, or older than the lab's.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::json;

use super::bare_agent::BareAgent;
use crate::harness::shape::API_ONLY;
use crate::harness::{Lab, PATIENCE, Shape, Test, eventually};

const BETA_RANGES: Shape = Shape {
    name: "api-1.32",
    variables: &[
        ("NODES", "cp"),
        ("API_ONLY", "1"),
        ("APISERVER_FLAGS", "--emulated-version=1.32 --runtime-config=networking.k8s.io/v1beta1=true"),
    ],
    values: None,
};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("api::known-only-by-name", &API_ONLY, known_only_by_name),
        Test::new("api::service-ranges-in-beta", &BETA_RANGES, service_ranges_in_beta).slow(),
    ]
}

fn known_only_by_name(lab: &Lab) -> Result<()> {
    let agent = BareAgent::install(lab, "cp", "canary.enabled=false,interval=1s")?;
    let _stop = lab.undo(|lab| lab.cluster(&["upstream", "stop"]));
    // An empty procfs hides the connections from which the agent could guess the address.
    let by_name =
        ["KUBERNETES_SERVICE_HOST=api.cloud.example", "KUBERNETES_SERVICE_PORT=6443", "NODENET_PROC_DIR=/run"];
    agent.start_with(&by_name)?;
    eventually("the agent says that the name does not resolve", PATIENCE, || {
        let report = lab.report("cp")?;
        ensure!(report.verdict == "unknown", "it is {}", report.verdict);
        ensure!(report.rest["notes"].to_string().contains("api.cloud.example does not resolve"), "{:?}", report.rest);
        Ok(())
    })?;

    // Only the node's own resolver knows the name, and cluster DNS does not run.
    let corefile = lab.state.join("api.Corefile");
    fs::write(&corefile, ". {\n hosts {\n 198.51.100.10 api.cloud.example\n }\n}\n")?;
    lab.cluster(&["upstream", "start", &corefile.to_string_lossy()])?;
    eventually("the agent has learnt the Service's address", PATIENCE, || {
        let api = &agent.view()?["api"];
        ensure!(api["service"] == "10.96.0.1:443" && api["stale_since"].is_null(), "{api}");
        Ok(())
    })
}

fn service_ranges_in_beta(lab: &Lab) -> Result<()> {
    ensure!(lab.kubectl(&["get", "--raw", "/apis/networking.k8s.io/v1/servicecidrs"]).is_err(), "v1 is served");
    // This server can run the allocator, which would make the object, only with the stable API.
    let range = json!({
        "apiVersion": "networking.k8s.io/v1beta1", "kind": "ServiceCIDR",
        "metadata": {"name": "kubernetes"}, "spec": {"cidrs": ["10.96.0.0/16", "fd00:96::/112"]},
    });
    lab.apply(&range.to_string())?;
    let agent = BareAgent::install(lab, "cp", "canary.enabled=false,interval=1s")?;
    agent.start()?;
    eventually("the agent has read the ranges", PATIENCE, || {
        let ranges = &agent.view()?["service_cidrs"];
        ensure!(*ranges == json!({"present": ["10.96.0.0/16", "fd00:96::/112"]}), "{ranges}");
        Ok(())
    })
}

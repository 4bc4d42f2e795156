//! What needs only an API server: the user's own rights.

use anyhow::Result;
use serde_json::json;

use super::tenants::kubeconfig_of;
use super::{answers, make_namespace};
use crate::harness::{Lab, PATIENCE, eventually};

/// No controller or kubelet runs here, so the test writes what they would.
pub fn write_shop(lab: &Lab) -> Result<()> {
    make_namespace(lab, "shop")?;
    lab.apply(include_str!("shop.yaml"))?;
    for (pod, address) in [("web", "10.244.10.2"), ("db", "10.244.11.2")] {
        let status = json!({"status": {"phase": "Running", "podIP": address, "conditions": [{"type": "Ready", "status": "True"}]}});
        lab.kubectl(&["-n", "shop", "patch", "pod", pod, "--subresource=status", "-p", &status.to_string()])?;
    }
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": "db", "namespace": "shop", "labels": {"kubernetes.io/service-name": "db"}},
        "endpoints": [{"addresses": ["10.244.11.2"], "nodeName": "w1", "targetRef": {"kind": "Pod", "name": "db"}}],
        "ports": [{"name": "good", "port": 8080}],
    });
    lab.apply(&slice.to_string())
}

pub fn clear_shop(lab: &Lab) -> Result<String> {
    lab.kubectl(&["-n", "shop", "delete", "pods,services,endpointslices,roles,rolebindings", "--all", "--force"])
}

pub fn missing_rights(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(clear_shop);
    write_shop(lab)?;
    answers(lab, "web svc/db:80", "reachable", &["no nodenet agent is on cp and w1"])?;

    let path = kubeconfig_of(lab, "developer")?;
    let ask = |to: &str, wanted: &str, phrases: &[&str]| {
        eventually(to, PATIENCE, || answers(lab, &format!("web {to} --kubeconfig {path}"), wanted, phrases)).map(drop)
    };
    ask("svc/db:80", "unknown", &["you may not get pods in the namespace shop"])?;
    lab.kubectl(&["-n", "shop", "create", "role", "developer", "--verb=get,list", "--resource=pods,services"])?;
    lab.kubectl(&["-n", "shop", "create", "rolebinding", "developer", "--role=developer", "--user=developer"])?;
    ask(
        "svc/db:80",
        "unknown",
        &["kubectl auth can-i list networkpolicies.networking.k8s.io -n shop", "\"policy\":null", "on 1 ready pod"],
    )?;
    ask("svc/typo", "blocked selector-matches-nothing", &[])?;
    ask("svc/db:80 --probe --image nodenet", "unknown", &["you may not get pods/log in the namespace shop"])
}

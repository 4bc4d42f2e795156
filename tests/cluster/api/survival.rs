//! Faults of a real API server. There is no kube-proxy here, so the agent must also find the server's own address.

use std::fs;
use std::process::{ChildStdin, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::bare_agent::{BareAgent, api_metric, classify_requests};
use crate::harness::shape::API_ONLY;
use crate::harness::{Lab, PATIENCE, Test, eventually, throughout};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("api::down-at-start", &API_ONLY, down_at_start),
        Test::new("api::killed-and-the-watch-expires", &API_ONLY, killed_and_the_watch_expires),
        Test::new("api::frozen", &API_ONLY, frozen),
        Test::new("api::throttling", &API_ONLY, throttling),
        Test::new("api::rotated-token-and-ca", &API_ONLY, rotated_token_and_ca),
        Test::new("api::rbac-denied", &API_ONLY, rbac_denied),
    ]
}

fn install(lab: &Lab) -> Result<BareAgent<'_>> {
    wait_for_api(lab)?;
    set_zone(lab, "first")?;
    BareAgent::install(lab, "cp", "canary.enabled=false,interval=1s,log.level=debug")
}

fn running(lab: &Lab) -> Result<BareAgent<'_>> {
    let agent = install(lab)?;
    agent.start()?;
    sees_zone(&agent, "first")?;
    Ok(agent)
}

/// The zone serves as a fact that the agent can learn only from the API.
fn set_zone(lab: &Lab, zone: &str) -> Result<()> {
    let metadata = json!({"name": "cp", "labels": {"topology.kubernetes.io/zone": zone}});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata}).to_string())
}

fn sees_zone(agent: &BareAgent, zone: &str) -> Result<()> {
    eventually("the agent is current", PATIENCE, || {
        let view = agent.view()?;
        ensure!(view["node"]["present"]["zone"] == zone && view["api"]["stale_since"].is_null(), "{view}");
        Ok(())
    })
}

fn says_stale(agent: &BareAgent, cause: &str) -> Result<()> {
    eventually(&format!("the agent says that the API is away ({cause})"), PATIENCE, || {
        let api = &agent.view()?["api"];
        ensure!(
            !api["stale_since"].is_null() && api["error"].as_str().is_some_and(|text| text.contains(cause)),
            "{api}"
        );
        Ok(())
    })
}

fn still_serves(lab: &Lab, agent: &BareAgent) -> Result<()> {
    ensure!(agent.view()?["node"]["present"]["zone"] == "first", "the last state is lost");
    ensure!(lab.get("cp", "/livez")?.0 == 200 && lab.get("cp", "/readyz")?.0 == 200);
    Ok(())
}

fn wait_for_api(lab: &Lab) -> Result<String> {
    eventually("the API server is ready", PATIENCE, || lab.kubectl(&["get", "--raw", "/readyz"]))
}

fn restart_api(lab: &Lab, flags: &[&str]) -> Result<String> {
    lab.cluster(&["stop", "cp", "apiserver"])?;
    lab.cluster(&[&["start", "cp", "apiserver"], flags].concat())?;
    wait_for_api(lab)
}

fn down_at_start(lab: &Lab) -> Result<()> {
    let agent = install(lab)?;
    {
        let _mend = lab.undo(|lab| restart_api(lab, &[]));
        lab.cluster(&["stop", "cp", "apiserver"])?;
        agent.start()?;
        says_stale(&agent, "cannot reach")?;
        ensure!(lab.get("cp", "/readyz")?.0 == 200);
        ensure!(lab.get("cp", "/healthz")?.0 == 503);
        ensure!(agent.view()?["node"]["unknown"].is_string());
    }
    sees_zone(&agent, "first")?;
    eventually("the server's address is remembered", PATIENCE, || {
        lab.sh("cp", "grep -x 198.51.100.10:6443 /run/nodenet/api-servers")
    })?;
    Ok(())
}

fn killed_and_the_watch_expires(lab: &Lab) -> Result<()> {
    let agent = running(lab)?;
    // The next server's cache starts after this write, so the version that the agent resumes from is too old.
    lab.kubectl(&["create", "configmap", "later-write"])?;
    lab.kubectl(&["delete", "configmap", "later-write"])?;
    {
        let _mend = lab.undo(|lab| restart_api(lab, &[]));
        lab.cluster(&["stop", "cp", "apiserver"])?;
        says_stale(&agent, "cannot reach")?;
        still_serves(lab, &agent)?;
        eventually("the report names the API server", PATIENCE, || {
            let report = lab.report("cp")?;
            ensure!(report.ids().contains(&"apiserver-unreachable"), "{:?}", report.ids());
            Ok(())
        })?;
    }
    set_zone(lab, "second")?;
    sees_zone(&agent, "second")?;
    ensure!(agent.log()?.contains("the watch has expired"), "no watch expired, so this test showed nothing");
    Ok(())
}

fn frozen(lab: &Lab) -> Result<()> {
    let agent = running(lab)?;
    {
        let _mend = lab.undo(|lab| lab.cluster(&["signal", "cp", "apiserver", "CONT"]));
        lab.cluster(&["signal", "cp", "apiserver", "STOP"])?;
        // Without pings this would take the five minutes of a watch, far beyond the deadline.
        says_stale(&agent, "API server")?;
        throughout("the agent serves", Duration::from_secs(2), || still_serves(lab, &agent))?;
    }
    set_zone(lab, "second")?;
    sees_zone(&agent, "second")
}

/// Even a level with no seats serves one request at a time. This starts one whose body comes only when it is dropped.
fn hold_the_last_seat(lab: &Lab) -> Result<ChildStdin> {
    const AS_THE_AGENT: &str = "--as=system:serviceaccount:nodenet:nodenet";
    let counts = |metric: &str| {
        let name = format!("apiserver_flowcontrol_{metric}");
        ensure!(api_metric(lab, &name, &[r#"priority_level="no-seats""#])? >= 1.0, "{name} is 0");
        Ok(())
    };
    eventually("the level is in force", PATIENCE, || {
        lab.kubectl(&[AS_THE_AGENT, "get", "nodes"])?;
        counts("dispatched_requests_total")
    })?;
    let mut post = lab.command(&["kubectl", AS_THE_AGENT, "create", "--raw=/api/v1/namespaces/default/events", "-f-"]);
    let mut child = post.stdin(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let body = child.stdin.take().context("no pipe")?;
    std::thread::spawn(move || child.wait());
    eventually("the seat is taken", PATIENCE, || counts("current_executing_requests"))?;
    Ok(body)
}

fn throttling(lab: &Lab) -> Result<()> {
    let agent = install(lab)?;
    let no_seats = json!({
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "PriorityLevelConfiguration",
        "metadata": {"name": "no-seats"},
        "spec": {"type": "Limited", "limited": {
            "nominalConcurrencyShares": 0, "borrowingLimitPercent": 0, "limitResponse": {"type": "Reject"},
        }},
    });
    let rejected = || api_metric(lab, "apiserver_flowcontrol_rejected_requests_total", &[r#"flow_schema="nodenet""#]);
    {
        let _mend = lab.undo(|lab| lab.kubectl(&["delete", "flowschema", "nodenet"]));
        lab.apply(&no_seats.to_string())?;
        classify_requests(lab, "no-seats")?;
        let _holder = hold_the_last_seat(lab)?;
        let (before, started) = (rejected()?, Instant::now());
        agent.start()?;
        says_stale(&agent, "429")?;
        throughout("the agent serves", Duration::from_secs(5), || lab.report("cp").map(drop))?;
        // The server asks for at least a second between tries, and the agent has fewer than ten things to read.
        let (count, seconds) = (rejected()? - before, started.elapsed().as_secs_f64());
        ensure!(count >= 1.0 && count < 10.0 * (1.0 + seconds / 1.25), "{count} requests rejected in {seconds} s");
    }
    sees_zone(&agent, "first")
}

fn rotated_token_and_ca(lab: &Lab) -> Result<()> {
    let agent = install(lab)?;
    lab.kubectl(&["-n", "nodenet", "create", "secret", "generic", "token-holder"])?;
    agent.issue_token(&["--bound-object-kind=Secret", "--bound-object-name=token-holder"])?;
    let old_token = fs::read_to_string(agent.folder.join("token"))?;
    agent.start()?;
    sees_zone(&agent, "first")?;

    let (ca_key, key) = (rcgen::KeyPair::generate()?, rcgen::KeyPair::generate()?);
    let mut ca = rcgen::CertificateParams::default();
    ca.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    ca.distinguished_name.push(rcgen::DnType::CommonName, "the next CA");
    let ca = rcgen::CertifiedIssuer::self_signed(ca, ca_key)?;
    let certificate = rcgen::CertificateParams::new(["kubernetes.default.svc".to_owned()])?.signed_by(&key, &ca)?;
    fs::write(agent.folder.join("server.crt"), certificate.pem())?;
    fs::write(agent.folder.join("server.key"), key.serialize_pem())?;

    lab.kubectl(&["-n", "nodenet", "delete", "secret", "token-holder"])?;
    let _mend = lab.undo(|lab| restart_api(lab, &[]));
    // kubectl sends no name, so it keeps the old certificate.
    let flag = format!("--tls-sni-cert-key={0}/server.crt,{0}/server.key", agent.folder.display());
    restart_api(lab, &[&flag])?;
    set_zone(lab, "second")?;
    says_stale(&agent, "UnknownIssuer")?;
    still_serves(lab, &agent)?;

    fs::write(agent.folder.join("ca.crt"), ca.pem() + &fs::read_to_string(agent.folder.join("ca.crt"))?)?;
    says_stale(&agent, "401")?;
    // The server closes each connection after its 401, which must not become the reason.
    throughout("the agent keeps naming the token", Duration::from_secs(10), || {
        let api = &agent.view()?["api"];
        ensure!(api["error"].as_str().is_some_and(|text| text.contains("401")), "{api}");
        Ok(())
    })?;
    agent.issue_token(&[])?;
    sees_zone(&agent, "second")?;

    let shown = [agent.log()?, lab.get("cp", "/snapshot")?.1, lab.get("cp", "/status")?.1].concat();
    ensure!(!shown.contains(&old_token) && !shown.contains(&fs::read_to_string(agent.folder.join("token"))?));
    Ok(())
}

fn rbac_denied(lab: &Lab) -> Result<()> {
    let agent = install(lab)?;
    let role = lab.kubectl(&["get", "clusterrole", "nodenet", "-o", "jsonpath={.rules}"])?;
    let set_rules =
        |rules: &str| lab.kubectl(&["patch", "clusterrole", "nodenet", "-p", &format!(r#"{{"rules": {rules}}}"#)]);
    let fewer = json!([
        {"apiGroups": ["*"], "resources": ["nodes", "endpointslices", "servicecidrs"], "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["services"], "verbs": ["list"]},
    ]);
    {
        let _mend = lab.undo(|_| set_rules(&role));
        set_rules(&fewer.to_string())?;
        agent.start()?;
        sees_zone(&agent, "first")?;
        eventually("the report names each missing permission", PATIENCE, || {
            let status = lab.get("cp", "/status")?.1;
            ensure!(
                status.contains("permission to list pods") && status.contains("permission to watch services"),
                "{status}"
            );
            Ok(())
        })?;
        ensure!(agent.view()?["pods"]["unknown"].is_string());
    }
    eventually("the agent reads pods and Services", PATIENCE, || {
        let (view, status) = (agent.view()?, lab.get("cp", "/status")?.1);
        ensure!(view["pods"]["present"].is_array() && !status.contains("RBAC"), "{status}");
        Ok(())
    })
}

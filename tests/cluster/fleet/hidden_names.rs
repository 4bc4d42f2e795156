//! What a tenant, a firewall's comment or a target's URL holds stays on the node, but for those with a right to it.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{account_with, firewall};
use crate::commands::words;
use crate::harness::{Lab, PATIENCE, eventually};

const MARKER: &str = "zzq";
const VALUES: &str = "{inspector: {enabled: true}, targets: ['http://198.51.100.1:9/zzq-path']}";
const OF_W2: &str = "198.51.100.12:9977";

fn tenants_pod() -> Value {
    let env = json!([{"name": "HTTPS_PROXY", "value": "http://zzq-proxy"}, {"name": "NO_PROXY", "value": "zzq-vault"}]);
    let container = json!({"name": "c", "image": "localhost/busybox:lab", "imagePullPolicy": "Never", "env": env});
    let spec = json!({"nodeName": "w2", "terminationGracePeriodSeconds": 0, "containers": [container]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "zzq-pod"}, "spec": spec})
}

/// Standard output and standard error, whatever the exit code.
fn nodenet(lab: &Lab, line: &str) -> Result<(String, String)> {
    let output = lab.command(&["net", "cp", &Lab::binary()]).args(words(line)).output()?;
    Ok((String::from_utf8(output.stdout)?, String::from_utf8(output.stderr)?))
}

pub fn stay_on_the_node(lab: &Lab) -> Result<()> {
    // A target that fails would keep the next test from starting.
    let _restore = lab.undo(|lab| lab.deploy("").and_then(|()| lab.kubectl(&words("delete pod zzq-pod"))));
    lab.apply(&tenants_pod().to_string())?;
    lab.deploy(VALUES)?;
    eventually("the target fails", PATIENCE, || {
        ensure!(lab.report("w2")?.ids().contains(&"target-failing"));
        Ok(())
    })?;
    // Not on w1: the history test would find its peers' complaints continuing these.
    let _mend = firewall(lab, "w2", "forward", "ct state new drop comment \"zzq-comment\"")?;
    let incident = eventually("the rule is named and kept", PATIENCE, || {
        let list: Value = serde_json::from_str(&lab.get("w2", "/incidents")?.1)?;
        let mut incidents = list["incidents"].as_array().into_iter().flatten();
        let named = incidents.find(|incident| incident.to_string().contains("zzq-comment"));
        ensure!(named.is_some() && lab.get("w2", "/snapshot")?.1.contains("zzq-pod"), "{list:#}");
        Ok(format!("/incidents/{}", named.and_then(|incident| incident["id"].as_str()).unwrap_or_default()))
    })?;

    for route in ["/healthz", "/healthz?verbose", "/metrics", "/status", "/snapshot", "/", "/incidents", &incident] {
        let (whole, public) = (lab.get("w2", route)?, lab.http("cp", OF_W2, route)?);
        ensure!(whole.1.contains(MARKER), "{route} loses names on loopback: {}", whole.1);
        ensure!(public.0 == whole.0 && public.1.contains("forward-blocked"), "{route}: {public:?}");
        ensure!(!public.1.contains(MARKER), "{route} leaks: {}", public.1);
    }
    ensure!(lab.http("cp", OF_W2, "/healthz")?.1.contains("ct state new drop"), "the rule itself is hidden");
    let events = eventually("the findings have their Events", PATIENCE, || {
        let events = lab.kubectl(&words("get events --field-selector source=nodenet -o yaml"))?;
        ensure!(events.contains("[hidden]") && events.contains("forward-blocked"), "{events}");
        Ok(events)
    })?;
    ensure!(!events.contains(MARKER), "{events}");

    let (proxy_only, _remove) = account_with(lab, "pods/proxy")?;
    for command in ["cluster -v", "history -o json"] {
        let (shown, remarks) = nodenet(lab, command)?;
        ensure!(shown.contains(MARKER) && !remarks.contains("hidden"), "{command}: {shown}{remarks}");
        for (way, why) in [(&*proxy_only, "pods/portforward"), ("--agents 198.51.100.12", "loopback")] {
            let (shown, remarks) = nodenet(lab, &format!("{command} {way}"))?;
            ensure!(shown.contains("forward-blocked") && !shown.contains(MARKER), "{command} {way}: {shown}{remarks}");
            ensure!(remarks.contains("are hidden") && remarks.contains(why), "{command} {way}: {remarks}");
        }
    }
    Ok(())
}

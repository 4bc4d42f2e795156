//! A user who has the stock `edit` role in the namespace `team`, and nothing else.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{Lab, PATIENCE, eventually};

pub const KUBECTL: &str = "kubectl --as tenant --namespace team";
const MOST_PRIVATE_BYTES: u64 = 12_000_000;

pub fn admit(lab: &Lab) -> Result<()> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team"}});
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
        "metadata": {"name": "tenant", "namespace": "team"},
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "edit"},
        "subjects": [{"kind": "User", "name": "tenant"}],
    });
    lab.apply(&json!({"apiVersion": "v1", "kind": "List", "items": [namespace, binding]}).to_string())?;
    eventually("the tenant may work", PATIENCE, || lab.sh("cp", &format!("{KUBECTL} get serviceaccount default")))
        .map(drop)
}

/// Sends the JSON as it is, since kubectl would escape a large object beyond what the API server takes.
pub fn create(lab: &Lab, object: &Value) -> Result<()> {
    let file = lab.state.join("tenant.json");
    std::fs::write(&file, object.to_string())?;
    let plural = object["kind"].as_str().unwrap_or_default().to_lowercase() + "s";
    let post = format!("create --raw /api/v1/namespaces/team/{plural} -f {}", file.display());
    lab.sh("cp", &format!("{KUBECTL} {post} >/dev/null")).map(drop)
}

/// An idle pod on w1, with more of its container and of its spec.
pub fn pod(name: &str, mut container: Value, mut spec: Value) -> Value {
    (container["name"], container["image"]) = ("idle".into(), "localhost/busybox:lab".into());
    (spec["nodeName"], spec["terminationGracePeriodSeconds"]) = ("w1".into(), 1.into());
    spec["containers"] = json!([container]);
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

/// The private memory of w1's agent in bytes, which must be within its bound.
pub fn agents_memory(lab: &Lab) -> Result<u64> {
    let kilobytes = lab.sh("w1", "awk '/RssAnon/ {print $2}' /proc/$(pgrep -of '^/nodenet agent')/status")?;
    let bytes = kilobytes.trim().parse::<u64>()? * 1024;
    ensure!(bytes < MOST_PRIVATE_BYTES, "the agent holds {bytes} bytes");
    Ok(bytes)
}

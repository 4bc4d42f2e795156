//! The agent as a plain process, with the chart's settings and RBAC, for clusters that have no kubelet.

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::{Value, json};

use crate::harness::Lab;

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/chart");
const TUNABLES: &str = r#"jsonpath={.spec.template.spec.containers[0].env[?(@.name=="GLIBC_TUNABLES")].value}"#;

pub struct BareAgent<'a> {
    lab: &'a Lab,
    node: &'static str,
    /// Holds `config.yaml`, `resolv.conf`, `ca.crt` and `token`.
    pub folder: PathBuf,
    /// As the chart sets the allocator.
    tunables: String,
}

impl<'a> BareAgent<'a> {
    /// Applies the chart with these `--set` values. Nothing runs until [`Self::start`].
    pub fn install(lab: &'a Lab, node: &'static str, values: &str) -> Result<Self> {
        let folder = lab.state.join("bare-agent");
        fs::create_dir_all(&folder)?;
        lab.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "nodenet"}}).to_string())?;
        lab.apply(&lab.cluster(&[
            "helm",
            "template",
            "nodenet",
            CHART,
            "-n",
            "nodenet",
            "--no-hooks",
            "--set",
            values,
        ])?)?;
        let config =
            lab.kubectl(&["-n", "nodenet", "get", "configmap", "nodenet", "-o", r"jsonpath={.data.config\.yaml}"])?;
        fs::write(folder.join("config.yaml"), config)?;
        let search = "nodenet.svc.cluster.local svc.cluster.local cluster.local";
        fs::write(folder.join("resolv.conf"), format!("nameserver 10.96.0.10\nsearch {search}\noptions ndots:5\n"))?;
        fs::copy(lab.state.join("pki/ca.crt"), folder.join("ca.crt"))?;
        fs::write(lab.state.join(node).join("agent.log"), "")?;
        let tunables = lab.kubectl(&["-n", "nodenet", "get", "daemonset/nodenet-agent", "-o", TUNABLES])?;
        let agent = Self { lab, node, folder, tunables };
        agent.issue_token(&[])?;
        lab.sh(node, "rm -rf /run/nodenet /var/lib/nodenet; mkdir /run/nodenet /var/lib/nodenet")?;
        Ok(agent)
    }

    pub fn issue_token(&self, flags: &[&str]) -> Result<()> {
        let token =
            self.lab.kubectl(&[&["-n", "nodenet", "create", "token", "nodenet", "--duration=2h"], flags].concat())?;
        Ok(fs::write(self.folder.join("token"), token)?)
    }

    pub fn start(&self) -> Result<()> {
        self.start_with(&[])
    }

    /// `more` holds variables that are added to the usual ones, or take their place.
    pub fn start_with(&self, more: &[&str]) -> Result<()> {
        let (folder, node) = (self.folder.display(), self.node);
        let variables = [
            "KUBERNETES_SERVICE_HOST=10.96.0.1".to_owned(),
            "KUBERNETES_SERVICE_PORT=443".to_owned(),
            "NODENET_NAMESPACE=nodenet".to_owned(),
            "NODENET_HOST_ROOT=/".to_owned(),
            "NODENET_DATA_DIR=/var/lib/nodenet".to_owned(),
            format!("GLIBC_TUNABLES={}", self.tunables),
            format!("NODENET_NODE_NAME={node}"),
            format!("NODENET_CONFIG={folder}/config.yaml"),
            format!("NODENET_RESOLV_CONF={folder}/resolv.conf"),
            format!("NODENET_API_CREDENTIALS_DIR={folder}"),
        ];
        let mut command = self.lab.command(&["daemon", node, "agent", "env"]);
        crate::harness::output(command.args(variables).args(more).args([&Lab::binary(), "agent"])).map(drop)
    }

    pub fn stop(&self) -> Result<()> {
        self.lab.cluster(&["stop", self.node, "agent"]).map(drop)
    }

    /// What it knows of the API: the `cluster` part of its snapshot.
    pub fn view(&self) -> Result<Value> {
        let mut snapshot: Value = serde_json::from_str(&self.lab.get(self.node, "/snapshot")?.1)?;
        Ok(snapshot["cluster"].take())
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.lab.state.join(self.node).join("agent.log"))?)
    }
}

impl Drop for BareAgent<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.stop() {
            eprintln!("cannot stop the agent: {error:#}");
        }
    }
}

/// Puts the agent's requests for objects in a flow of their own, which the API server's metrics then count.
pub fn classify_requests(lab: &Lab, priority_level: &str) -> Result<()> {
    let schema = json!({
        "apiVersion": "flowcontrol.apiserver.k8s.io/v1", "kind": "FlowSchema", "metadata": {"name": "nodenet"},
        "spec": {
            "priorityLevelConfiguration": {"name": priority_level},
            "matchingPrecedence": 500,
            "rules": [{
                "subjects": [{"kind": "ServiceAccount", "serviceAccount": {"namespace": "nodenet", "name": "nodenet"}}],
                "resourceRules": [
                    {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": ["*"], "clusterScope": true},
                ],
            }],
        },
    });
    lab.apply(&schema.to_string())
}

/// The sum of the series of `metrics` that have this name and contain each of `labels`.
pub fn sum(metrics: &str, name: &str, labels: &[&str]) -> f64 {
    let named = metrics.lines().filter(|line| line.strip_prefix(name).is_some_and(|rest| rest.starts_with(['{', ' '])));
    let matching = named.filter(|line| labels.iter().all(|label| line.contains(label)));
    matching.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum()
}

pub fn api_metric(lab: &Lab, name: &str, labels: &[&str]) -> Result<f64> {
    Ok(sum(&lab.kubectl(&["get", "--raw", "/metrics"])?, name, labels))
}

//! Prometheus and Alertmanager on node cp, with the project's own scrape configuration and rules.

use std::fs;
use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use nodenet_testkit::Command;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{Lab, PATIENCE, output};

const MONITORING: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/monitoring");
const PROMETHEUS: &str = "127.0.0.1:9090";
const ALERTMANAGER: &str = "127.0.0.1:9093";

pub struct Stack<'a> {
    lab: &'a Lab,
    receiver: TcpListener,
    notifications: Vec<Value>,
    _folder: TempDir,
}

impl<'a> Stack<'a> {
    /// `values` are the chart's, as for `--set`. `interval` is that of scrapes and of rules.
    pub fn start(lab: &'a Lab, values: &str, interval: &str) -> Result<Self> {
        let folder = tempfile::tempdir_in(&lab.state)?;
        let path = folder.path().display().to_string();
        let receiver = lab.in_network("cp", || Ok(TcpListener::bind("127.0.0.1:0")?))?;
        receiver.set_nonblocking(true)?;

        let rules = output(&mut lab.command(&["net", "cp", &format!("{MONITORING}/render-rules"), "--set", values]))?;
        fs::write(format!("{path}/rules.yaml"), rules)?;
        let mut config: Value = serde_saphyr::from_str(&fs::read_to_string(format!("{MONITORING}/prometheus.yaml"))?)?;
        config["global"] = json!({"scrape_interval": interval, "evaluation_interval": interval});
        config["alerting"] = json!({"alertmanagers": [{"static_configs": [{"targets": [ALERTMANAGER]}]}]});
        replace_discovery(lab, &mut config["scrape_configs"][0])?;
        fs::write(format!("{path}/prometheus.yaml"), config.to_string())?;
        // No grouping, so every alert is a notification of its own and the rules alone must make it one.
        let routing = json!({
            "route": {"receiver": "test", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"},
            "receivers": [{"name": "test", "webhook_configs": [{"url": format!("http://{}/", receiver.local_addr()?)}]}],
        });
        fs::write(format!("{path}/alertmanager.yaml"), routing.to_string())?;

        let stack = Self { lab, receiver, notifications: Vec::new(), _folder: folder };
        for daemon in [
            format!(
                "alertmanager prometheus-alertmanager --config.file={path}/alertmanager.yaml --storage.path={path}/alerts
                 --web.listen-address={ALERTMANAGER} --cluster.listen-address="
            ),
            format!(
                "prometheus prometheus --config.file={path}/prometheus.yaml --storage.tsdb.path={path}/data
                 --web.listen-address={PROMETHEUS} --rules.alert.resend-delay=2s"
            ),
        ] {
            output(lab.command(&["daemon", "cp"]).args(daemon.split_whitespace()))?;
        }
        Ok(stack)
    }

    fn api(&self, path: &str) -> Result<Value> {
        let (status, body) = self.lab.http("cp", PROMETHEUS, &format!("/api/v1/{path}"))?;
        ensure!(status == 200, "{status}: {body}");
        Ok(serde_json::from_str::<Value>(&body)?["data"].take())
    }

    pub fn query(&self, query: &str) -> Result<Vec<Value>> {
        let encoded: String = query.bytes().map(|byte| format!("%{byte:02X}")).collect();
        let mut data = self.api(&format!("query?query={encoded}")).with_context(|| query.to_owned())?;
        Ok(serde_json::from_value(data["result"].take())?)
    }

    pub fn check_rules_evaluate(&self) -> Result<()> {
        let data = self.api("rules")?;
        for rule in data["groups"][0]["rules"].as_array().context("no rules are loaded")? {
            ensure!(rule["health"] == "ok", "{rule:#}");
        }
        Ok(())
    }

    /// Every notification so far. Alertmanager's requests wait in the listener's queue until this is called.
    pub fn notifications(&mut self) -> Result<&[Value]> {
        loop {
            let mut stream = match self.receiver.accept() {
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(&self.notifications),
                accepted => accepted?.0,
            };
            stream.set_read_timeout(Some(PATIENCE))?;
            let mut request = BufReader::new(&stream);
            let mut length = 0;
            for line in request.by_ref().lines() {
                match line?.to_lowercase().split_once(": ") {
                    Some(("content-length", value)) => length = value.parse()?,
                    Some(_) => {}
                    None if length > 0 => break,
                    None => {}
                }
            }
            self.notifications.push(serde_json::from_reader(request.take(length))?);
            stream.write_all(b"HTTP/1.1 200 OK\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")?;
        }
    }
}

/// Debian builds Prometheus without Kubernetes discovery, so this lists the job's pods and labels them as that would.
fn replace_discovery(lab: &Lab, job: &mut Value) -> Result<()> {
    let discovery = job.as_object_mut().and_then(|job| job.remove("kubernetes_sd_configs")).context("no discovery")?;
    let selector = discovery[0]["selectors"][0]["label"].as_str().context("no selector")?;
    let targets = r#"[.items[] | . as $pod | .spec.containers[].ports[] | {
        targets: ["\($pod.status.podIP):\(.containerPort)"],
        labels: {__meta_kubernetes_pod_node_name: $pod.spec.nodeName, __meta_kubernetes_pod_container_port_name: .name}
    }]"#;
    let found = lab.sh("cp", &format!("kubectl get pods -A -l {selector} -o json | jq '{targets}'"))?;
    job["static_configs"] = serde_json::from_str(&found)?;
    Ok(())
}

impl Drop for Stack<'_> {
    fn drop(&mut self) {
        for daemon in ["prometheus", "alertmanager"] {
            if let Err(error) = self.lab.cluster(&["stop", "cp", daemon]) {
                eprintln!("cannot stop {daemon}: {error:#}");
            }
        }
    }
}

pub fn check_metrics_are_clean(lab: &Lab) -> Result<()> {
    for node in lab.nodes() {
        let file = lab.state.join("metrics.txt");
        fs::write(&file, lab.get(&node, "/metrics")?.1)?;
        output(Command::new("promtool").args(["check", "metrics"]).stdin(fs::File::open(file)?))?;
    }
    Ok(())
}

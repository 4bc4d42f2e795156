//! Asking the agents.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Empty};
use hyper_util::rt::TokioIo;
use nix::sched::{CloneFlags, setns};
use nodenet_core::model::{Pending, Snapshot};
use serde::Deserialize;
use serde_json::Value;

use super::{Lab, PATIENCE, eventually};

/// `/status`, read as a client would read it.
#[derive(Debug, Clone, Deserialize)]
pub struct Report {
    pub verdict: String,
    pub checks: BTreeMap<String, String>,
    pub findings: Vec<Finding>,
    /// Every other field.
    #[serde(flatten)]
    pub rest: Value,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Finding {
    pub id: String,
    pub severity: String,
    pub family: String,
    pub subject: String,
    pub summary: String,
    pub evidence: Vec<String>,
    pub next_step: String,
    #[serde(default)]
    pub steps: Vec<nodenet_core::model::NextStep>,
    #[serde(default)]
    pub firewall: Vec<Rule>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Rule {
    family: String,
    table: String,
    chain: String,
    pub handle: Option<u64>,
    pub rule: String,
    pub owner: String,
}

impl Rule {
    pub fn place(&self) -> String {
        format!("{} {} {}", self.family, self.table, self.chain)
    }
}

impl Report {
    pub fn ids(&self) -> Vec<&str> {
        self.findings.iter().map(|finding| finding.id.as_str()).collect()
    }

    pub fn failing_probes(&self) -> Vec<String> {
        let probes = self.rest["probes"].as_array().into_iter().flatten();
        probes.filter(|probe| probe["failed"] != 0).map(Value::to_string).collect()
    }
}

async fn fetch(address: &str, path: &str) -> Result<(u16, String)> {
    let stream = tokio::net::TcpStream::connect(address).await?;
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = sender.send_request(Request::get(path).header("host", address).body(Empty::<Bytes>::new())?).await?;
    let status = response.status().as_u16();
    Ok((status, String::from_utf8(response.into_body().collect().await?.to_bytes().into())?))
}

impl Lab {
    /// Runs `work` on a thread inside the network of a node or of `"switch"`. Its sockets stay there.
    pub fn in_network<T: Send>(&self, node: &str, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let namespace = File::open(format!("/run/netns/{}-{node}", self.name))?;
        let inside = || {
            setns(&namespace, CloneFlags::CLONE_NEWNET)?;
            work()
        };
        thread::scope(|scope| scope.spawn(inside).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// The status and body of a GET from inside a node's network; `address` is such as `127.0.0.1:9090`.
    pub fn http(&self, node: &str, address: &str, path: &str) -> Result<(u16, String)> {
        self.in_network(node, || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async { tokio::time::timeout(Duration::from_secs(5), fetch(address, path)).await? })
        })
        .with_context(|| format!("GET {address}{path} on {node}"))
    }

    /// A GET to the node's agent.
    pub fn get(&self, node: &str, path: &str) -> Result<(u16, String)> {
        self.http(node, "127.0.0.1:9977", path)
    }

    pub fn report(&self, node: &str) -> Result<Report> {
        let (status, body) = self.get(node, "/status")?;
        serde_json::from_str(&body).with_context(|| format!("/status on {node} gave {status}: {body}"))
    }

    pub fn check_healthy(&self) -> Result<()> {
        for node in self.nodes() {
            let Report { verdict, checks, findings, .. } = self.report(&node)?;
            ensure!(verdict == "healthy" && findings.is_empty(), "{node} is {verdict}: {checks:?} {findings:#?}");
        }
        Ok(())
    }

    pub fn wait_healthy(&self) -> Result<()> {
        eventually("every node is healthy", PATIENCE, || self.check_healthy())
    }

    /// Waits while an agent still weighs what an earlier case lost, so that no case depends on the one before it.
    /// Some set-ups keep a suspicion for minutes, so after this long the case goes ahead.
    pub fn wait_settled(&self) -> Result<()> {
        const LOSS_IS_FORGOTTEN: Duration = Duration::from_secs(25);
        self.wait_healthy()?;
        let _ = eventually("nothing is pending", LOSS_IS_FORGOTTEN, || {
            self.nodes().iter().try_for_each(|node| {
                let pending: Pending = serde_json::from_value(self.report(node)?.rest["pending"].take())?;
                ensure!(!pending.loss && pending.suspicions.is_empty());
                // Connections that an outage held up open as it ends, and then pass for a slow way.
                let snapshot: Snapshot = serde_json::from_str(&self.get(node, "/snapshot")?.1)?;
                ensure!(snapshot.probes.iter().all(|probe| probe.late.is_none()));
                Ok(())
            })
        });
        self.wait_healthy()
    }

    /// Keeps what every agent sees under `LAB_FAILURES`, for `nodenet diagnose`. The first call for a name wins.
    pub fn save_evidence(&self, name: &str, error: &anyhow::Error) {
        let folder = evidence_folder(name);
        if folder.exists() || fs::create_dir_all(&folder).is_err() {
            return;
        }
        let mut files = vec![("error.txt".to_owned(), format!("{error:#}\n"))];
        for node in self.nodes() {
            for route in ["snapshot", "status"] {
                let body = self.get(&node, &format!("/{route}")).map(|(_, body)| body);
                files.push((format!("{node}.{route}.json"), body.unwrap_or_else(|error| format!("{error:#}"))));
            }
        }
        for node in self.nodes() {
            let logs = self.sh(&node, "tail -n 200 /var/log/pods/nodenet_*/*/*.log");
            files.push((format!("{node}.log"), logs.unwrap_or_default()));
        }
        for (file, text) in files {
            if let Err(error) = fs::write(folder.join(&file), text) {
                eprintln!("cannot save {file}: {error}");
            }
        }
    }
}

pub(super) fn evidence_folder(name: &str) -> PathBuf {
    let default = || PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("failures");
    env::var_os("LAB_FAILURES").map_or_else(default, PathBuf::from).join(name.replace("::", "."))
}

//! How the agent's cost grows with the number of leases, on a node with 250 pods.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::thread::sleep;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::process::Process;
use super::{print_figure, window};
use crate::api::bare_agent::BareAgent;
use crate::harness::{Lab, PATIENCE, eventually};

const NODE: &str = "cp";
const PODS: u32 = 250;
const RANGE: &str = "10.244.0.0/16";

fn address(number: u32) -> String {
    Ipv4Addr::from_bits(Ipv4Addr::new(10, 244, 0, 2).to_bits() + number).to_string()
}

fn create_node_and_pods(lab: &Lab) -> Result<()> {
    let list = |items: Vec<Value>| json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string();
    let pod = |number: u32, key: &str, value: Value| json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("web-{number}")}, key: value});
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": NODE}, "spec": {"podCIDRs": [RANGE]}});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}});
    let spec = json!({"nodeName": NODE, "containers": [{"name": "web", "image": "web"}]});
    lab.apply(&list([node, account].into_iter().chain((0..PODS).map(|n| pod(n, "spec", spec.clone()))).collect()))?;
    let running = (0..PODS).map(|n| pod(n, "status", json!({"phase": "Running", "podIPs": [{"ip": address(n)}]})));
    let file = lab.state.join("statuses.json").display().to_string();
    fs::write(&file, list(running.collect()))?;
    lab.kubectl(&["apply", "--server-side", "--force-conflicts", "--subresource=status", "-f", &file]).map(drop)
}

pub fn measure(lab: &Lab) -> Result<()> {
    create_node_and_pods(lab)?;
    let agent = BareAgent::install(lab, NODE, "canary.enabled=false,interval=1s")?;
    let data = lab.state.join("leases");
    let folder = data.join("pods");
    fs::create_dir_all(&folder)?;
    let ipam = json!({"type": "host-local", "subnet": RANGE, "dataDir": data});
    let config = json!({"cniVersion": "1.0.0", "name": "pods", "type": "ptp", "ipam": ipam});
    lab.sh(NODE, &format!("mkdir -p /etc/cni/net.d; echo '{config}' >/etc/cni/net.d/00-bench.conf"))?;
    agent.start()?;
    let process = Process::of_daemon(lab, NODE, "agent")?;

    let mut costs = Vec::new();
    for count in [1000, 10_000] {
        for number in 0..count {
            File::create(folder.join(address(number)))?.set_modified(SystemTime::now() - Duration::from_secs(3600))?;
        }
        eventually("every lease is judged", PATIENCE, || {
            let pools = &lab.report(NODE)?.rest["pools"];
            ensure!(pools[0]["used"] == count && pools[0]["leaked"] == count - PODS, "{pools}");
            Ok(())
        })?;
        let (start, first) = (Instant::now(), process.usage()?);
        // The folder keeps changing, so that each round scans it.
        while start.elapsed() < window() / 4 {
            File::create(folder.join("lock"))?;
            fs::remove_file(folder.join("lock"))?;
            sleep(Duration::from_millis(250));
        }
        let last = process.usage()?;
        print_figure(&format!("{count} leases: CPU for a round"), last.millicores_since(&first), "ms", None);
        print_figure(&format!("{count} leases: RSS"), last.rss_mb, "MB", None);
        costs.push((last.millicores_since(&first), last.private_mb));
    }
    print_figure("Ten times the leases: CPU", costs[1].0 / costs[0].0, "times", Some(10.0));
    print_figure("Ten times the leases: heap and stacks", costs[1].1 / costs[0].1, "times", Some(10.0));
    Ok(())
}

//! One fault that several nodes report is one cause.

use anyhow::{Result, ensure};

use super::firewall;
use crate::commands::{cluster, expect, words};
use crate::harness::{Lab, PATIENCE, eventually};

fn sole_cause(lab: &Lab, phrases: &[&str]) -> Result<()> {
    let text = eventually("one cause is named", PATIENCE * 2, || {
        let text = String::from_utf8(cluster(lab, "--request-timeout 3s").output()?.stdout)?;
        let is_named = phrases.iter().all(|phrase| text.contains(phrase));
        ensure!(is_named && text.matches("Runbook: ").count() == 1, "{text}");
        Ok(text)
    })?;
    println!("\n{text}");
    Ok(())
}

pub fn by_node(lab: &Lab) -> Result<()> {
    let mend = lab.undo(|lab| lab.sh("w1", "sysctl -w net.ipv4.ip_forward=1"));
    lab.sh("w1", "sysctl -w net.ipv4.ip_forward=0")?;
    sole_cause(lab, &["critical ip-forwarding-off: 1 node (w1)", "Also felt on 2 nodes (cp, w2)", "PODS"])?;
    drop(mend);
    lab.wait_healthy()?;

    let _mend = lab.undo(|lab| {
        lab.sh("switch", "ip link set w2 up")?;
        lab.kubectl(&words("wait --for condition=Ready node/w2 --timeout 90s"))
    });
    lab.sh("switch", "ip link set w2 down")?;
    sole_cause(lab, &["The fault is at w2", "agent silent: 1 node (w2)"])
}

pub fn by_zone(lab: &Lab) -> Result<()> {
    let _leave = lab.undo(|lab| {
        lab.kubectl(&words("label nodes --all topology.kubernetes.io/zone-"))?;
        lab.cluster(&["leave", "w3"])
    });
    lab.cluster(&["join", "w3"])?;
    lab.kubectl(&words("label nodes cp w1 topology.kubernetes.io/zone=a"))?;
    lab.kubectl(&words("label nodes w2 w3 topology.kubernetes.io/zone=b"))?;
    expect(cluster(lab, "--wait 3m --min-nodes 4"), 0, &[])?;
    let (a, b) = ("{ 10.244.10.0/24, 10.244.11.0/24 }", "{ 10.244.12.0/24, 10.244.13.0/24 }");
    let _mend =
        firewall(lab, "switch", "forward", &format!("ip saddr {a} ip daddr {b} drop; ip saddr {b} ip daddr {a} drop"))?;
    sole_cause(lab, &["all 4 nodes", "Packets are lost between zone a and zone b", "PODS 4/4"])
}

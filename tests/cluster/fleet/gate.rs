//! The gate, against faults that a verdict is slow to show.

use std::time::Instant;

use anyhow::{Result, ensure};

use super::firewall;
use crate::commands::{cluster, expect, words};
use crate::harness::shape::STANDARD;
use crate::harness::{Lab, Test};

const GATE: &str = "--wait 1m --strict";

#[derive(Clone, Copy)]
enum Begun {
    BeforeTheInstall,
    BeforeTheCommand,
}

pub fn tests() -> Vec<Test> {
    type Body = fn(&Lab, Begun) -> Result<()>;
    let faults: [(&str, Body); 3] =
        [("a-black-hole", black_hole), ("loss", loss), ("a-stopped-kubelet", stopped_kubelet)];
    let times = [("at-install", Begun::BeforeTheInstall), ("just-begun", Begun::BeforeTheCommand)];
    let cases = faults.into_iter().flat_map(|(fault, body)| {
        times.map(|(time, begun)| {
            Test::new(&format!("fleet::gate::fails-on-{fault}-{time}"), &STANDARD, move |lab| body(lab, begun))
        })
    });
    let others = [
        Test::new("fleet::gate::passes-a-new-install", &STANDARD, new_install),
        Test::new("fleet::gate::helm-test-fails-on-a-black-hole", &STANDARD, helm_test)
            .values("test: {strict: true, wait: 45s, stableFor: 5s, minNodes: 3}"),
    ];
    cases.chain(others).map(Test::slow).collect()
}

/// Returns at once, as `helm install` does, with agents that remember nothing on their way.
fn install_afresh(lab: &Lab) -> Result<()> {
    lab.forget_values();
    lab.sh("cp", "helm uninstall nodenet --namespace nodenet")?;
    // A pod whose kubelet is stopped never goes.
    lab.kubectl(&words("-n nodenet delete pods --all --force"))?;
    for node in lab.nodes() {
        lab.sh(&node, "rm -f /var/lib/nodenet/state.json")?;
    }
    lab.cluster(&["deploy", &Lab::binary()]).map(drop)
}

fn fails(lab: &Lab, begun: Begun, phrases: &[&str]) -> Result<()> {
    if matches!(begun, Begun::BeforeTheInstall) {
        install_afresh(lab)?;
    }
    expect(cluster(lab, GATE), 1, phrases).map(drop)
}

fn drop_large_packets(lab: &Lab) -> Result<impl Sized> {
    // The switch sees a TCP stream's packets before they are cut to size, and the kubelet's must still pass.
    let large = "meta l4proto udp meta length > 1300 drop";
    firewall(
        lab,
        "switch",
        "forward",
        &format!(
            "ip daddr {{ 198.51.100.12, 10.244.12.0/24 }} {large}; ip6 daddr {{ fd00:1::12, fd00:244:0:12::/64 }} {large}"
        ),
    )
}

fn black_hole(lab: &Lab, begun: Begun) -> Result<()> {
    let _mend = drop_large_packets(lab)?;
    fails(lab, begun, &["critical mtu-blackhole: 1 node (w2)"])
}

fn loss(lab: &Lab, begun: Begun) -> Result<()> {
    let _mend = firewall(lab, "w2", "prerouting", "iifname eth0 numgen random mod 100 < 10 drop")?;
    fails(lab, begun, &["warning packet-loss"])
}

fn stopped_kubelet(lab: &Lab, begun: Begun) -> Result<()> {
    let _mend = lab.undo(|lab| {
        lab.cluster(&["start", "w2", "kubelet"])?;
        lab.kubectl(&words("wait --for condition=Ready node/w2 --timeout 90s"))
    });
    lab.cluster(&["stop", "w2", "kubelet"])?;
    if matches!(begun, Begun::BeforeTheInstall) {
        install_afresh(lab)?;
    }
    // Unknown until the Node is NotReady, and for as long as it has no agent.
    let ended = cluster(lab, "--wait 75s --strict").output()?;
    let text = String::from_utf8_lossy(&ended.stdout);
    ensure!(matches!(ended.status.code(), Some(1 | 3)) && text.contains("node NotReady: 1 node (w2)"), "{ended:?}");
    Ok(())
}

fn new_install(lab: &Lab) -> Result<()> {
    install_afresh(lab)?;
    for when in ["after an install", "with agents that are running"] {
        let began = Instant::now();
        let text = expect(cluster(lab, "--wait 3m --strict --min-nodes 3"), 0, &["healthy: 3 nodes"])?;
        ensure!(!text.contains("a longer --wait"), "it passed only because time ran out:\n{text}");
        print!("[{when}: {:.0} s] ", began.elapsed().as_secs_f64());
    }
    Ok(())
}

fn helm_test(lab: &Lab) -> Result<()> {
    let helm_test = || lab.sh("cp", "helm test nodenet --namespace nodenet --timeout 150s");
    helm_test()?;
    let _mend = drop_large_packets(lab)?;
    let _clean = lab.undo(|lab| lab.kubectl(&words("-n nodenet delete pod nodenet-test --ignore-not-found")));
    ensure!(helm_test().is_err(), "helm test passed");
    let log = lab.kubectl(&words("-n nodenet logs nodenet-test"))?;
    ensure!(log.contains("critical mtu-blackhole"), "{log}");
    Ok(())
}

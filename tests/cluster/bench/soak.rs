//! Twenty times the probe rate, with faults coming and going. A leak shows as growth from cycle to cycle.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::process::Process;
use super::{NODE, seconds_from};
use crate::harness::{Lab, PATIENCE, eventually};

const NFT_MEND: &str = "nft delete table inet soak";

/// How to cause each fault, and how to mend it.
pub const FAULTS: [(&str, &str); 6] = [
    ("sysctl -qw net.ipv4.ip_forward=0", "sysctl -qw net.ipv4.ip_forward=1"),
    ("nft 'add table inet soak; add chain inet soak c { type filter hook forward priority 0; policy drop; }'", NFT_MEND),
    ("ip route add blackhole 10.244.10.0/25", "ip route del blackhole 10.244.10.0/25"),
    (
        "nft 'add table inet soak; add chain inet soak c { type filter hook postrouting priority 0; }; \
         add rule inet soak c udp dport 53 drop'",
        NFT_MEND,
    ),
    ("mv /etc/cni/net.d/*.conflist /etc/cni", "mv /etc/cni/*.conflist /etc/cni/net.d"),
    (
        "ip link add docker0 group 77 up type bridge; ip addr add 172.17.0.1/26 dev docker0
         for i in {1..61}; do echo link add soak$i group 77 master docker0 type veth peer name peer$i; done | ip -batch -",
        "ip link del group 77",
    ),
];

const COLUMNS: [&str; 7] = [
    "Agent RSS, MB",
    "Agent heap, MB",
    "Agent descriptors",
    "Canary RSS, MB",
    "Canary heap, MB",
    "Canary descriptors",
    "Series",
];

pub fn run(lab: &Lab) -> Result<()> {
    let (agent, canary) = (Process::of_chart(lab, NODE, "agent")?, Process::of_chart(lab, NODE, "canary")?);
    let start = Instant::now();
    let mut samples = Vec::new();
    println!("\nSeconds | {}", COLUMNS.join(" | "));
    while start.elapsed() < seconds_from("SOAK_SECONDS", 1200) {
        FAULTS.into_iter().try_for_each(|(cause, mend)| come_and_go(lab, cause, mend))?;
        // The least of a few looks leaves out the sockets of probes in flight. A restart fails here.
        let mut sample = [f64::MAX; COLUMNS.len()];
        for _ in 0..5 {
            let series = lab.get(NODE, "/metrics")?.1.lines().filter(|line| !line.starts_with('#')).count();
            let (a, c) = (agent.usage()?, canary.usage()?);
            let look = [a.rss_mb, a.private_mb, a.descriptors, c.rss_mb, c.private_mb, c.descriptors, series as f64];
            sample = std::array::from_fn(|column| sample[column].min(look[column]));
        }
        println!("{} | {}", start.elapsed().as_secs(), sample.map(|value| format!("{value:.2}")).join(" | "));
        samples.push(sample);
    }

    // The first quarter fills the timeline and the allocator's free lists.
    let quarter = samples.len() / 4;
    ensure!(quarter > 0, "too few cycles to compare: {}", samples.len());
    println!("{} faults. Highest in the second quarter, and in the last:", samples.len() * FAULTS.len());
    for (column, name) in COLUMNS.iter().enumerate() {
        let highest = |part: &[[f64; 7]]| part.iter().map(|sample| sample[column]).fold(0.0, f64::max);
        let (early, late) = (highest(&samples[quarter..2 * quarter]), highest(&samples[samples.len() - quarter..]));
        println!("  {name:<20} {early:>8.2} {late:>8.2} {:>+7.1}%", 100.0 * (late / early - 1.0));
    }
    Ok(())
}

pub fn come_and_go(lab: &Lab, cause: &str, mend: &str) -> Result<()> {
    let has_findings = |wanted: bool| {
        let report = lab.report(NODE)?;
        ensure!(report.findings.is_empty() != wanted, "{:?}", report.ids());
        Ok(())
    };
    let mending = lab.undo(|lab| lab.sh(NODE, mend));
    lab.sh(NODE, cause)?;
    eventually(cause, PATIENCE, || has_findings(true))?;
    sleep(Duration::from_secs(3));
    drop(mending);
    eventually(mend, PATIENCE, || has_findings(false))?;
    sleep(Duration::from_secs(3));
    Ok(())
}

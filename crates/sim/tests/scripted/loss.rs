//! Packets that are lost at random, beside what the model network does not have: outages on top, and many peers.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use nodenet_core::engine::{Config, Now, Observation, Transition};
use nodenet_core::request::Request;
use nodenet_sim::driver::{Driver, World, attempt};

use super::*;

/// A script whose probes also lose the share of their tries that `share` gives.
struct Lossy {
    script: Script,
    share: fn(&ProbeId) -> f64,
    random: fastrand::Rng,
}

impl World for Lossy {
    fn config(&self) -> Config {
        self.script.config()
    }

    fn observe(&self, now: Now, routed: &BTreeSet<IpAddr>) -> Observation {
        self.script.observe(now, routed)
    }

    fn send(&mut self, id: &ProbeId, request: &Request) -> Vec<Attempt> {
        let mut attempts = self.script.send(id, request);
        for lost in attempts.iter_mut().filter(|_| self.random.f64() < (self.share)(id)) {
            *lost = attempt(Err(Reason::Timeout), request);
        }
        attempts
    }

    fn should_answer(&self, address: IpAddr) -> Option<bool> {
        self.script.should_answer(address)
    }
}

/// At the default pace, with this many peers beside cp and w2. Nothing is lost yet.
fn agent(seed: u64, more_peers: u8) -> Driver<Lossy> {
    let mut script = Scripted::with(|script| script.interval = Duration::from_secs(5)).world;
    let peer = |n| nodenet_core::model::Peer { node: node(&format!("n{n}"), n), canary_addresses: pod_addresses(n, 3) };
    present(&mut script.sources.cluster.peers).extend((20..20 + more_peers).map(peer));
    let mut agent = Driver::new(Lossy { script, share: |_| 0.0, random: fastrand::Rng::with_seed(seed) });
    agent.run(Duration::from_secs(40));
    agent
}

fn by_the_uplink(id: &ProbeId, share: f64) -> f64 {
    if on(id, "w1") || matches!(id.kind, CanaryService | KubeProxy) { 0.0 } else { share }
}

fn said(report: &Report) -> Vec<(&str, &str)> {
    report.findings.iter().map(|finding| (finding.id.as_str(), finding.subject.as_str())).collect()
}

fn says_within(agent: &mut Driver<Lossy>, seconds: u64, expected: &[(&str, &str)]) {
    let is_said = agent.run_until(Duration::from_secs(seconds), |agent| said(&agent.report) == expected);
    assert!(is_said, "{expected:?}: {:#?}", agent.report.findings);
}

fn echoes_sent(agent: &Driver<Lossy>) -> u32 {
    agent.world.script.sent.iter().filter(|(id, _)| id.kind == Peer).map(|(_, tries)| tries).sum()
}

#[test]
fn a_steady_fiftieth_is_one_finding() {
    for seed in 0..2 {
        let mut agent = agent(seed, 0);
        agent.world.share = |id| by_the_uplink(id, 0.02);
        says_within(&mut agent, 60, &[("packet-loss", "")]);
        agent.run(Duration::from_secs(200));
        agent.world.share = |_| 0.0;
        says_within(&mut agent, 30, &[]);
        agent.run(Duration::from_secs(60));
        let id = || "packet-loss".to_owned();
        assert_eq!(agent.events, [(id(), Transition::Opened), (id(), Transition::Closed)]);
    }
}

#[test]
fn losing_most_packets_is_critical_and_nothing_but_loss() {
    for seed in 0..2 {
        let mut agent = agent(seed, 0);
        agent.world.share = |id| by_the_uplink(id, 0.8);
        says_within(&mut agent, 20, &[("packet-loss", "")]);
        assert!(!agent.run_until(Duration::from_secs(60), |agent| said(&agent.report) != [("packet-loss", "")]));
        assert_eq!(agent.report.verdict, Status::Failing);
    }
}

#[test]
fn two_lossy_peers_of_five_are_not_this_nodes_fault() {
    let mut agent = agent(1, 3);
    agent.world.share = |id| if on(id, "n20") || on(id, "n21") { 0.1 } else { 0.0 };
    agent.run(Duration::from_secs(60));
    assert_eq!(BTreeSet::from_iter(said(&agent.report)), [("packet-loss", "n20"), ("packet-loss", "n21")].into());
    assert_eq!(agent.events.len(), 2, "{:?}", agent.events);
}

#[test]
fn one_family_and_pods_alone_are_told_apart() {
    let mut agent = agent(1, 0);
    agent.world.share =
        |id| if from_a_pod(id) && id.family == Some(Family::Ipv6) { by_the_uplink(id, 0.2) } else { 0.0 };
    says_within(&mut agent, 60, &[("packet-loss", "")]);
    let summary = &agent.report.findings[0].summary;
    assert!(summary.contains("this node's pods and those on cp, w2 over IPv6"), "{summary}");
}

#[test]
fn one_lossy_replica_is_named() {
    let mut agent = agent(1, 0);
    agent.world.share = |id| match id.kind {
        DnsReplica if on(id, "w2") => 0.4,
        DnsService => 0.2,
        _ => 0.0,
    };
    says_within(&mut agent, 60, &[("dns-lossy", "")]);
    agent.run(Duration::from_secs(20));
    assert!(agent.report.findings[0].summary.contains("the replica on w2"), "{:#?}", agent.report.findings);
}

#[test]
fn a_block_is_named_at_once_beside_loss_elsewhere_and_soon_on_a_lossy_way() {
    fn is_blocked(id: &ProbeId) -> bool {
        id.protocol == Protocol::Udp && id.kind.traits().group == Group::Dns
    }
    type Loss = fn(&ProbeId) -> f64;
    let cases: [[Loss; 2]; 2] = [
        [
            |id| if on(id, "n20") { 0.7 } else { 0.0 },
            |id| {
                if is_blocked(id) {
                    1.0
                } else if on(id, "n20") {
                    0.7
                } else {
                    0.0
                }
            },
        ],
        [|id| by_the_uplink(id, 0.1), |id| if is_blocked(id) { 1.0 } else { by_the_uplink(id, 0.1) }],
    ];
    for [before, after] in cases {
        let mut agent = agent(1, 1);
        agent.world.share = before;
        agent.run(Duration::from_secs(60));
        agent.world.share = after;
        let is_named =
            agent.run_until(Duration::from_secs(10), |agent| ids(&agent.report).contains(&"dns-port-blocked"));
        assert!(is_named, "{:#?}", agent.report.findings);
    }
}

#[test]
fn noise_raises_nothing_and_adds_few_echoes() {
    let sent_with = |share| {
        let mut agent = agent(1, 3);
        agent.world.share = share;
        agent.run(Duration::from_secs(600));
        assert_eq!(agent.events, []);
        echoes_sent(&agent)
    };
    let (clean, noisy) = (sent_with(|_| 0.0), sent_with(|id| by_the_uplink(id, 0.001)));
    assert!(clean < noisy && noisy < 8 * clean, "{clean} echoes, and {noisy} with noise");
}

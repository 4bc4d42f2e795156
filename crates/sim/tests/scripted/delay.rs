//! Paths that are slow, and those that are merely long.

use std::cell::RefCell;
use std::time::Duration;

use nodenet_core::engine::Transition::{Closed, Opened};

use super::*;

const SLOW: &str = "path-slow";
const DAY: u64 = 24 * 3600;

/// A new agent with the default interval. A peer's first letter is its zone, where the nodes have any. Those
/// with an `a` are in this node's subnet.
fn among(peers: &str, own_zone: Option<&str>) -> Scripted {
    let mut agent = Scripted::with(|script| script.interval = Duration::from_secs(5));
    agent.own_node().zone = own_zone.map(Into::into);
    set_peers(&mut agent, peers);
    agent
}

fn set_peers(agent: &mut Scripted, peers: &str) {
    let has_zones = agent.own_node().zone.is_some();
    let peer = |name: &str| {
        let number = 20 + name[1..].parse::<u8>().unwrap();
        let mut node = Node { zone: has_zones.then(|| name[..1].into()), ..node(name, number) };
        if !name.starts_with('a') {
            node.addresses = all(&format!("203.0.113.{number} fd00:2::{number}"));
        }
        nodenet_core::model::Peer { node, canary_addresses: pod_addresses(number, 3) }
    };
    agent.sources().cluster.peers = Observed::Present(peers.split(' ').map(peer).collect());
}

fn settled(peers: &str, own_zone: Option<&str>) -> Scripted {
    let mut agent = among(peers, own_zone);
    assert_eq!(agent.after(60).verdict, Status::Healthy);
    agent
}

fn in_zone_b(id: &ProbeId) -> bool {
    id.node.as_deref().is_some_and(|node| node.starts_with('b'))
}

fn leaves_the_node(id: &ProbeId) -> bool {
    !on(id, "w1") && !matches!(id.kind, CanaryService | KubeProxy)
}

/// The one finding, which must open within a minute and then stay for two.
#[track_caller]
fn named(agent: &mut Scripted) -> Finding {
    let first = agent.after(60);
    assert_eq!(ids(&first), [SLOW], "{:#?}", first.findings);
    let finding = first.findings[0].clone();
    for report in agent.during(120) {
        assert!(ids(&report) == [SLOW] && report.findings[0].subject == finding.subject, "{:#?}", report.findings);
    }
    finding
}

#[track_caller]
fn clears(agent: &mut Scripted) {
    agent.mend();
    assert_eq!(agent.after(30).verdict, Status::Healthy, "{:#?}", agent.report.findings);
    agent.after(60);
    assert_eq!(agent.events, [(SLOW.to_owned(), Opened), (SLOW.to_owned(), Closed)]);
}

#[track_caller]
fn stays_quiet(agent: &mut Scripted, seconds: u64) {
    assert_eq!(agent.after(seconds).verdict, Status::Healthy, "{:#?}", agent.report.findings);
    assert_eq!(agent.events, []);
}

#[track_caller]
fn says(finding: &Finding, phrase: &str) {
    assert!(finding.summary.contains(phrase), "{}", finding.summary);
}

/// Numbers below 100, the same for the same seed.
fn dice(seed: u64) -> impl Fn() -> u64 {
    let random = RefCell::new(fastrand::Rng::with_seed(seed));
    move || random.borrow_mut().u64(..100)
}

#[test]
fn one_slow_node_is_named_with_both_times() {
    let mut agent = settled("a1 a2", None);
    agent.delay(300, |id| on(id, "a2"));
    let finding = named(&mut agent);
    assert_eq!(finding.summary, "Round trips between this node and a2 take 300 ms, where 0.4 ms is usual.");
    assert_eq!((&*finding.subject, &*finding.family, finding.severity), ("a2", "", Severity::Warning));
    assert!(finding.breaks.iter().all(|broken| broken.hop == Hop::Network(Machine::node("a2"))));
    assert!(
        agent
            .report
            .probes
            .iter()
            .all(|it| it.slow.is_some() == (it.probe == ProbeKind::Peer && it.node == Some("a2".into())))
    );
    clears(&mut agent);
}

#[test]
fn a_delay_to_every_peer_is_on_this_nodes_uplink() {
    let mut agent = settled("a1 a2 a3", None);
    agent.delay(25, leaves_the_node);
    let finding = named(&mut agent);
    assert!(finding.subject.is_empty() && finding.breaks.iter().all(|broken| broken.hop == Hop::Uplink));
    clears(&mut agent);
}

#[test]
fn a_delay_of_only_some_packets_says_which() {
    type Which = fn(&ProbeId) -> bool;
    let cases: [(Which, &str); 5] = [
        (from_a_pod, "only between pods."),
        (|id| !from_a_pod(id), "only between the nodes' own addresses."),
        (|id| id.family == Some(Family::Ipv6), "only in IPv6."),
        (|id| id.protocol == Protocol::Tcp, "only over TCP."),
        (|id| id.family == Some(Family::Ipv4) && from_a_pod(id), "only between pods in IPv4."),
    ];
    for (which, phrase) in cases {
        for subject in ["a2", ""] {
            let mut agent = settled("a1 a2", None);
            agent.delay(80, move |id| which(id) && leaves_the_node(id) && (subject.is_empty() || on(id, subject)));
            let finding = named(&mut agent);
            says(&finding, phrase);
            assert_eq!(finding.subject, subject);
            clears(&mut agent);
        }
    }
}

#[test]
fn a_slow_zone_is_one_finding_while_its_peers_rotate() {
    let mut agent = among("a1 b2 b3", Some("a"));
    agent.delay(30, in_zone_b);
    stays_quiet(&mut agent, 60);
    agent.delay(60, in_zone_b);
    says(&named(&mut agent), "between zone a and zone b take 90 ms, where 30 ms is usual");
    for peers in ["a1 b2 b3 b4", "a5 b3 b4", "a5 b3 b4 b6", "a5 b4 b6"] {
        set_peers(&mut agent, peers);
        agent.after(90);
    }
    clears(&mut agent);
}

#[test]
fn jitter_that_hits_most_tries_is_one_steady_finding() {
    for seed in 0..5 {
        let (mut agent, roll) = (settled("a1 a2", None), dice(seed));
        agent.delay_by(move |id| if leaves_the_node(id) && roll() < 65 { 25 + roll() } else { 0 });
        let finding = named(&mut agent);
        assert!(finding.subject.is_empty() && !finding.summary.contains("only"), "{finding:#?}");
        clears(&mut agent);
    }
}

#[test]
fn spikes_and_delays_below_the_floor_raise_nothing() {
    let (mut agent, roll) = (settled("a1 a2", None), dice(1));
    for _ in 0..5 {
        agent.delay(400, leaves_the_node);
        agent.after(8);
        agent.mend();
        stays_quiet(&mut agent, 40);
    }
    agent.delay_by(move |_| if roll() < 5 { 300 } else { roll() / 6 });
    stays_quiet(&mut agent, 600);
}

#[test]
fn answers_past_the_timeout_are_slow_and_not_blocked() {
    let mut agent = settled("a1 a2", None);
    agent.delay(1500, leaves_the_node);
    let finding = named(&mut agent);
    says(&finding, "take 1.5 s");
    assert_eq!(finding.severity, Severity::Critical);
    clears(&mut agent);

    let mut agent = among("a1 b2", None);
    agent.delay(1500, |id| on(id, "b2"));
    says(&named(&mut agent), "b2 take 1.5 s, longer than the probes wait");
    clears(&mut agent);
}

#[test]
fn far_regions_are_quiet_with_or_without_zones_as_peers_rotate_and_the_agent_restarts() {
    for (seed, own_zone) in (0..4).zip([None, Some("a")].into_iter().cycle()) {
        let (mut agent, roll) = (among("a1 b2 c3", own_zone), dice(seed));
        agent.delay(140, in_zone_b);
        // A mobile link.
        agent.delay_by(move |id| if id.node.as_ref().is_some_and(|it| it.starts_with('c')) { 40 + roll() } else { 0 });
        for peers in ["a1 b2 c3", "b4 b2 c3", "b4 a5 c6", "b7 b8 b9"] {
            set_peers(&mut agent, peers);
            stays_quiet(&mut agent, 150);
            agent.restart();
        }
    }
}

#[test]
fn a_new_agent_names_a_node_that_is_slower_than_its_zone() {
    let mut agent = among("a1 b2 b3", Some("a"));
    agent.delay(70, in_zone_b);
    agent.delay(200, |id| on(id, "b3"));
    let finding = named(&mut agent);
    says(&finding, "and b3 take 270 ms, where 70 ms is usual");
    assert!(finding.evidence[0].contains("other nodes in its zone"), "{:?}", finding.evidence);
    clears(&mut agent);
}

#[test]
fn without_zones_a_new_agent_compares_the_nodes_in_its_subnet_unless_that_is_a_vpn() {
    let new_agent = |uplink: &str| {
        let mut agent = among("a1 a2", None);
        present(&mut agent.sources().host.links)[0].kind = uplink.into();
        agent.delay(300, |id| on(id, "a2"));
        agent
    };
    assert_eq!(named(&mut new_agent("")).subject, "a2");
    stays_quiet(&mut new_agent("wireguard"), 90);
}

#[test]
fn a_restart_during_the_fault_keeps_the_finding_open() {
    let mut agent = settled("a1 a2", None);
    agent.delay(100, leaves_the_node);
    agent.after(60);
    agent.restart();
    named(&mut agent);
    clears(&mut agent);
}

#[test]
fn a_peer_that_is_first_seen_during_the_fault_does_not_clear_the_uplink() {
    let mut agent = settled("a1 a2", None);
    agent.delay(100, leaves_the_node);
    agent.after(60);
    set_peers(&mut agent, "a1 a2 a3");
    assert_eq!(named(&mut agent).subject, "");
    clears(&mut agent);
}

#[test]
fn a_time_that_was_learnt_during_a_fault_is_dropped_when_it_ends() {
    let mut agent = among("a1 b2", None);
    agent.delay(300, |id| on(id, "b2"));
    stays_quiet(&mut agent, 60);
    assert!(agent.report.notes.iter().any(|note| note.text.contains("b2 have always taken about 300 ms")));
    agent.mend();
    stays_quiet(&mut agent, 60);
    agent.delay(50, |id| on(id, "b2"));
    says(&named(&mut agent), "where 0.4 ms is usual");
}

#[test]
fn a_delay_that_creeps_up_is_not_learnt() {
    let mut agent = settled("a1 b2", None);
    for _ in 0..8 {
        agent.delay(3, |id| on(id, "b2"));
        agent.after(120);
    }
    assert_eq!(ids(&agent.report), [SLOW]);
}

#[test]
fn a_lasting_change_is_accepted_by_a_new_zone_label_or_after_a_week() {
    let slowed = || {
        let mut agent = settled("a1 a2", Some("a"));
        agent.delay(100, |id| on(id, "a2"));
        named(&mut agent);
        agent
    };
    let mut agent = slowed();
    present(&mut agent.sources().cluster.peers)[1].node.zone = Some("b".into());
    assert_eq!(agent.after(30).verdict, Status::Healthy);
    assert_eq!(agent.after(90).verdict, Status::Healthy);

    let mut agent = slowed();
    for (days, verdict) in [(3, Status::Degraded), (3, Status::Degraded), (2, Status::Healthy)] {
        agent.clock += days * DAY * 1000;
        agent.restart();
        assert_eq!(agent.after(90).verdict, verdict);
    }
    agent.delay(100, |id| on(id, "a2"));
    says(&named(&mut agent), "take 200 ms, where 100 ms is usual");
}

#[test]
fn a_slow_node_hides_no_outage_and_no_outage_hides_it() {
    let mut agent = settled("a1 a2", None);
    agent.delay(100, |id| on(id, "a2"));
    agent.after(60);
    agent.fail(Reason::Timeout, |id| on(id, "a1") && from_a_pod(id));
    let report = agent.after(90);
    let said: Vec<_> = report.findings.iter().map(|finding| (&*finding.id, &*finding.subject)).collect();
    assert_eq!(said, [("peer-pods-unreachable", "a1"), (SLOW, "a2")]);
}

//! Joining what nodes say into causes.

use nodenet_core::model::ProbeKind::{Peer, PeerMtu};
use nodenet_core::model::{
    Break, Finding, Flows, Hop, Node, ProbeReport, Report, Severity, SlowReport, Status, Vantage,
};
use nodenet_render::style;
use nodenet_sim::samples;

use super::AgentReport;
use super::report::ClusterReport;
use super::text::Text;
use crate::fleet::Unreached;

const PODS: &str = "peer-pods-unreachable";
const NODE: &str = "peer-node-unreachable";
const MTU: &str = "mtu-blackhole";

/// Each node probes every other. A name's first letter is its zone.
struct Cluster(Vec<(String, Option<Report>)>);

impl Cluster {
    fn of(names: &str) -> Self {
        let report = |name: &str| {
            let peers = names.split(' ').filter(|peer| *peer != name);
            let sorts = [(Peer, Vantage::Pod), (Peer, Vantage::Host), (PeerMtu, Vantage::Pod)];
            let probe =
                |peer: &str, kind, from| ProbeReport { node: Some(peer.into()), ..samples::probe(kind, from, 0) };
            let probes = peers.flat_map(|peer| sorts.map(|(kind, from)| probe(peer, kind, from))).collect();
            Report { probes, ..samples::healthy() }
        };
        Self(names.split(' ').map(|name| (name.into(), Some(report(name)))).collect())
    }

    fn report(&mut self, node: &str) -> &mut Option<Report> {
        &mut self.0.iter_mut().find(|(name, _)| name == node).unwrap().1
    }

    fn finds(&mut self, node: &str, finding: Finding) {
        let report = self.report(node).as_mut().unwrap();
        report.verdict = style::status_of(finding.severity);
        report.findings.push(finding);
    }

    fn loses(&mut self, node: &str, id: &str, peer: &str) {
        let probes = self.report(node).as_mut().unwrap().probes.iter_mut();
        for probe in probes.filter(|probe| probe.node.as_deref() == Some(peer)) {
            let is_lost = id == NODE || (id == PODS && probe.vantage == Vantage::Pod) || probe.probe == PeerMtu;
            probe.failed |= u32::from(is_lost);
        }
    }

    /// Each of `nodes` complains of each of `peers`.
    fn complain(mut self, nodes: &str, id: &str, peers: &str) -> Self {
        for (node, peer) in nodes.split(' ').flat_map(|node| peers.split(' ').map(move |peer| (node, peer))) {
            self.loses(node, id, peer);
            self.finds(node, symptom(id, peer));
        }
        self
    }

    fn part(self, some: &str, id: &str, others: &str) -> Self {
        self.complain(some, id, others).complain(others, id, some)
    }

    fn summary(self) -> ClusterReport {
        let fact = |name: &String| Node { name: name.as_str().into(), zone: Some(name[..1].into()), ..Node::default() };
        let facts: Vec<_> = self.0.iter().map(|(name, _)| fact(name)).collect();
        let answer = |report| Ok(AgentReport::full(report).slim());
        let answers =
            self.0.into_iter().map(|(name, it)| (name, it.map_or(Err(Unreached::Silent("no answer".into())), answer)));
        ClusterReport::of(answers.collect(), &facts)
    }
}

fn symptom(id: &str, subject: &str) -> Finding {
    Finding {
        subject: subject.into(),
        explains: Vec::new(),
        path: Vec::new(),
        ..samples::finding(id, Severity::Warning)
    }
}

fn ids(summary: &ClusterReport) -> Vec<&str> {
    summary.causes.iter().map(|cause| cause.id.as_str()).collect()
}

fn text(summary: &ClusterReport) -> String {
    style::stripped(Text { summary, verbose: false })
}

#[track_caller]
fn says(summary: &ClusterReport, phrase: &str) {
    assert!(text(summary).contains(phrase), "no {phrase:?} in:\n{}", text(summary));
}

#[test]
fn complaints_join_the_cause_that_their_node_names() {
    let mut cluster = Cluster::of("a1 a2 a3").complain("a1 a2", PODS, "a3");
    cluster.finds("a1", symptom("dns-replica-failing", "a3"));
    cluster.finds("a3", samples::finding("ip-forwarding-off", Severity::Critical));
    ["a1", "a2"].into_iter().for_each(|peer| cluster.loses("a3", PODS, peer));
    let summary = cluster.summary();
    assert_eq!(ids(&summary), ["ip-forwarding-off"]);
    says(&summary, "ip-forwarding-off: 1 node (a3)");
    says(&summary, "Also felt on 2 nodes (a1, a2), as dns-replica-failing, peer-pods-unreachable");
    says(&summary, "        a1    a2    a3\n  a1     -    ok  PODS\n  a2    ok     -  PODS\n  a3  PODS  PODS     -\n");
}

#[test]
fn a_fault_takes_no_blame_for_what_it_could_not_do() {
    let forwarding_off = samples::finding("ip-forwarding-off", Severity::Critical);
    for (complaint, own) in [
        (PODS, symptom("pool-exhausted", "")),
        (PODS, Finding { family: "ipv6".into(), ..forwarding_off.clone() }),
        (NODE, forwarding_off.clone()),
        (MTU, forwarding_off),
    ] {
        let mut cluster = Cluster::of("a1 a2 a3").complain("a1 a2", complaint, "a3");
        cluster.finds("a3", own);
        assert_eq!(cluster.summary().causes.len(), 2, "{complaint}");
    }
}

#[test]
fn a_silent_node_that_many_complain_of_is_one_cause() {
    let mut cluster = Cluster::of("a1 a2 b1 b2").complain("a1 a2", NODE, "b2").complain("b1", PODS, "b2");
    *cluster.report("b2") = None;
    let summary = cluster.summary();
    assert_eq!((ids(&summary), summary.causes[0].zones.len()), (vec![NODE], 0));
    says(&summary, "The fault is at b2 or on the way there");
}

#[test]
fn one_bad_pair_and_a_minority_single_no_node_out() {
    let pair = Cluster::of("a1 a2 b1 b2").part("a1", NODE, "b1");
    let minority = Cluster::of("a1 a2 a3 a4 a5 a6").complain("a1 a2", NODE, "a6");
    let halves = Cluster::of("a1 a2 a3 a4").part("a1 a2", NODE, "a3 a4");
    for summary in [pair, minority, halves].map(Cluster::summary) {
        assert!(
            matches!(&summary.causes[..], [it] if it.suspects.is_empty() && it.zones.is_empty()),
            "{}",
            text(&summary)
        );
    }
}

#[test]
fn pairs_that_fail_only_across_two_zones_are_one_cause() {
    let cluster = Cluster::of("a1 a2 b1 b2 c1 c2").complain("a1 a2", NODE, "b1 b2").complain("b1 b2", PODS, "a1 a2");
    let summary = cluster.summary();
    assert_eq!(summary.causes.len(), 1);
    says(&summary, "Packets are lost between zone a and zone b, and not within a zone.");
    says(&summary, "  a        ok  DOWN 4/4        ok\n  b  PODS 4/4        ok        ok\n");

    let summary = Cluster::of("a1 a2 b1 b2 c1 c2").part("b1 b2", MTU, "a1 a2 c1 c2").summary();
    assert_eq!(summary.causes.len(), 1);
    says(&summary, "Full-size packets vanish between zone b and zones a, c");
}

#[test]
fn a_node_whose_peers_are_all_across_the_cut_is_not_blamed_itself() {
    let mut cluster = Cluster::of("a1 a2 b1 b2").part("a1 a2", NODE, "b1 b2");
    let lone = cluster.report("b2").as_mut().unwrap();
    lone.probes.retain(|probe| probe.failed > 0);
    lone.findings = vec![Finding { severity: Severity::Critical, ..symptom("node-isolated", "") }];
    let summary = cluster.summary();
    assert!(matches!(&summary.causes[..], [it] if it.zones == ["a", "b"]), "{}", text(&summary));
}

#[test]
fn zones_are_not_blamed_where_pairs_within_them_fail_too() {
    let cluster = Cluster::of("a1 a2 b1 b2").part("a1 a2", PODS, "b1 b2").part("a1", PODS, "a2");
    assert!(cluster.summary().causes.iter().all(|cause| cause.zones.is_empty()));
}

#[test]
fn a_filtered_port_between_hosts_makes_no_grid() {
    let mut cluster = Cluster::of("a1 a2");
    let report = cluster.report("a1").as_mut().unwrap();
    report.probes.iter_mut().filter(|probe| probe.vantage == Vantage::Host).for_each(|probe| probe.failed = 1);
    cluster.finds("a1", symptom("dns-replica-failing", ""));
    assert!(!text(&cluster.summary()).contains("From each"));
}

#[test]
fn a_not_ready_node_is_named_and_is_degraded_at_best() {
    let answer = Ok(AgentReport::full(Report { pools: Vec::new(), ..samples::healthy() }));
    let fact = Node { name: "w1".into(), not_ready_reason: Some("Kubelet stopped.".into()), ..Node::default() };
    let summary = ClusterReport::of([("w1".into(), answer)].into(), &[fact]);
    assert_eq!(summary.verdict, Status::Degraded);
    assert_eq!(text(&summary), "degraded: 1 node (1 degraded)\n\nnode NotReady: 1 node (w1)\n  - Kubelet stopped.\n");
}

/// Whether two nodes' complaints of a third are joined to that node's own finding.
fn is_joined(complaint: &str, id: &str, breaks: Vec<Break>) -> bool {
    let mut cluster = Cluster::of("a1 a2 a3").complain("a1 a2", complaint, "a3");
    let path = samples::finding(id, Severity::Critical).path;
    cluster.finds("a3", Finding { path: if breaks.is_empty() { Vec::new() } else { path }, breaks, ..symptom(id, "") });
    ids(&cluster.summary()) == [id]
}

#[test]
fn a_fault_is_blamed_for_what_its_breaks_do_whatever_path_it_shows() {
    let large = Flows { only_large: true, ..Flows::ALL };
    let to_a_service = Hop::Route([10, 96, 0, 1].into());
    for (complaint, id, broken, expected) in [
        (PODS, "pod-bridge-down", Hop::Bridge.drops(Flows::ALL), true),
        (NODE, "ipv6-address-duplicate", Hop::Uplink.drops(Flows::ALL), true),
        (NODE, "ipv6-address-duplicate", Hop::Bridge.drops(Flows::ALL), false),
        (MTU, "uplink-mtu-lowered", Hop::Uplink.drops(large), true),
        (PODS, "uplink-mtu-lowered", Hop::Uplink.drops(large), false),
        (PODS, "service-route-missing", to_a_service.drops(Flows::ALL), false),
        (PODS, "forward-blocked", Hop::Input.drops(Flows::ALL), false),
        (PODS, "pod-address-family-missing", Hop::Pod.drops(Flows::ALL), true),
    ] {
        assert_eq!(is_joined(complaint, id, vec![broken.clone()]), expected, "{complaint} {id} {broken:?}");
    }
}

#[test]
fn a_fault_without_breaks_is_blamed_for_what_its_kind_does() {
    for id in ["ip-forwarding-off", "forward-blocked", "tunnel-down", "inbound-blocked"] {
        assert!(is_joined(PODS, id, Vec::new()) && !is_joined(NODE, id, Vec::new()), "{id}");
    }
}

#[test]
fn agents_that_show_no_probes_still_give_a_cut_between_zones() {
    let mut cluster = Cluster::of("a1 a2 b1 b2").part("a1 a2", NODE, "b1 b2");
    cluster.0.iter_mut().flat_map(|(_, report)| report).for_each(|report| report.probes.clear());
    says(&cluster.summary(), "8 node-to-node paths are reported to fail across the zones, and 0 within them");
}

#[test]
fn a_suspect_stays_apart_from_a_bad_pair_beside_it() {
    let summary = Cluster::of("a1 a2 a3 a4").complain("a1 a2 a3", PODS, "a4").complain("a1", PODS, "a2").summary();
    assert!(matches!(&summary.causes[..], [it, pair] if it.suspects.contains("a4") && pair.suspects.is_empty()));
}

const SLOW: &str = "path-slow";

impl Cluster {
    /// `node` finds these peers slow, and says so of `subject`.
    fn waits(mut self, node: &str, peers: &str, subject: &str) -> Self {
        let probes = self.report(node).as_mut().unwrap().probes.iter_mut();
        for probe in probes.filter(|probe| peers.split(' ').any(|peer| probe.node.as_deref() == Some(peer))) {
            probe.slow = Some(SlowReport { seconds: 0.3, usual_seconds: Some(0.0002) });
        }
        self.finds(node, symptom(SLOW, subject));
        self
    }

    fn with_a3_slow() -> Self {
        Self::of("a1 a2 a3").waits("a1", "a3", "a3").waits("a2", "a3", "a3")
    }
}

#[test]
fn a_slow_node_is_one_cause_and_slow_in_the_grid() {
    let summary = Cluster::with_a3_slow().waits("a3", "a1 a2", "").summary();
    assert_eq!(ids(&summary), [SLOW]);
    says(&summary, "path-slow: 1 node (a3)");
    says(&summary, "        a1    a2    a3\n  a1     -    ok  slow\n  a2    ok     -  slow\n  a3  slow  slow     -\n");
    says(&Cluster::with_a3_slow().summary(), "The fault is at a3 or on the way there");
}

#[test]
fn a_node_that_is_slow_and_lossy_is_one_cause() {
    let mut cluster = Cluster::with_a3_slow();
    ["a1", "a2"].into_iter().for_each(|node| cluster.finds(node, symptom("packet-loss", "a3")));
    assert_eq!(cluster.summary().causes.len(), 1);
}

#[test]
fn a_slow_link_between_zones_is_one_cause() {
    let cluster = Cluster::of("a1 a2 b1 b2").waits("a1", "b1 b2", "").waits("a2", "b1 b2", "");
    let summary = cluster.waits("b1", "a1 a2", "").waits("b2", "a1 a2", "").summary();
    assert_eq!(ids(&summary), [SLOW]);
    says(&summary, "Round trips are slower than usual between zone a and zone b");
    says(&summary, "slow 4/4");
}

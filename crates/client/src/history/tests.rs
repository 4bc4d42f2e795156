use std::path::Path;

use nodenet_core::incidents::ClusterIncident;
use nodenet_core::model::{Finding, IncidentList, Scope, Severity, Spell};
use nodenet_render::style;
use nodenet_sim::samples;
use serde_json::json;

use super::text::Overview;
use super::*;
use crate::fleet::Unreached;

const DAY: i64 = 24 * 60 * 60;

fn finding(id: &str, subject: &str) -> Finding {
    Finding {
        subject: subject.into(),
        explains: Vec::new(),
        path: Vec::new(),
        ..samples::finding(id, Severity::Critical)
    }
}

fn on(node: &str, finding: Finding, start: i64, end: i64) -> Incident {
    samples::incident(node, Finding { family: String::new(), ..finding }, start, Some(end).filter(|end| *end >= 0))
}

fn forwarding_off() -> Finding {
    let explains = vec!["forward-blocked".into(), "peer-pods-unreachable".into()];
    Finding { scope: Scope::Node, explains, ..finding("ip-forwarding-off", "") }
}

fn heard(records: impl IntoIterator<Item = Incident>) -> IncidentLists {
    let mut lists: BTreeMap<String, IncidentList> = BTreeMap::new();
    records.into_iter().for_each(|record| lists.entry(record.node.to_string()).or_default().incidents.push(record));
    lists.into_iter().map(|(node, list)| (node, Ok(list))).collect()
}

fn at(seconds: i64) -> Timestamp {
    nodenet_sim::driver::EPOCH + jiff::SignedDuration::from_secs(seconds)
}

fn read(lists: IncidentLists) -> Timeline {
    Timeline::of(Sources::new(at(DAY), lists, Vec::new()), Window::default())
}

/// Each incident as its finding and its nodes.
fn joined(records: impl IntoIterator<Item = Incident>) -> Vec<String> {
    let incidents = read(heard(records)).incidents;
    incidents.iter().map(|incident| format!("{} {}", incident.finding.id, incident.nodes.join(" "))).collect()
}

#[test]
fn it_began_where_the_cause_is_even_if_a_peer_noticed_first() {
    let own = on("w1", forwarding_off(), 2, 90);
    let peers = [("w2", 0, 95), ("cp", 4, 91)]
        .map(|(it, start, end)| on(it, finding("peer-pods-unreachable", "w1"), start, end));
    let timeline = read(heard(peers.iter().chain([&own]).cloned()));
    let [incident] = &timeline.incidents[..] else { panic!("not one") };
    assert_eq!((&incident.id, incident.start, incident.end), (&own.id, peers[0].start, own.end));
    assert_eq!(incident.nodes, ["w1", "w2", "cp"]);
}

#[test]
fn a_lost_route_to_a_nodes_own_pods_takes_its_peers_complaints() {
    let own = on("w1", finding("pod-route-missing", "w1"), 0, 60);
    let complaints = ["cp", "w2"].map(|node| on(node, finding("peer-pods-unreachable", "w1"), 0, 60));
    assert_eq!(joined(complaints.into_iter().chain([own])), ["pod-route-missing w1 cp w2"]);
}

#[test]
fn a_node_that_was_down_comes_first_with_no_record_of_its_own() {
    let complaints = ["cp", "w2"].map(|node| on(node, finding("peer-node-unreachable", "w1"), 0, 60));
    assert_eq!(joined(complaints), ["peer-node-unreachable w1 cp w2"]);
}

#[test]
fn a_cut_between_two_nodes_is_one_incident_and_open_while_either_says_so() {
    let sides = [on("a", finding("mtu-blackhole", "b"), 0, 60), on("b", finding("mtu-blackhole", "a"), 20, -1)];
    assert_eq!(read(heard(sides.clone())).incidents[0].end, None);
    assert_eq!(joined(sides), ["mtu-blackhole a b"]);
}

#[test]
fn a_cut_between_zones_is_one_incident_that_singles_no_node_out() {
    let pairs = [("a1", "b1", 0), ("a2", "b1", 1), ("b1", "a3", 2), ("b2", "a3", 3)];
    let records = pairs.map(|(node, peer, start)| on(node, finding("peer-node-unreachable", peer), start, 60));
    assert_eq!(joined(records), ["peer-node-unreachable a1 a2 b1 b2 a3"]);
}

#[test]
fn a_symptom_that_gave_way_to_its_cause_belongs_to_it() {
    let records = [on("w1", finding("forward-blocked", ""), 0, 10), on("w1", forwarding_off(), 10, 60)];
    assert_eq!(joined(records), ["ip-forwarding-off w1"]);
}

#[test]
fn faults_that_only_share_a_time_or_a_name_stay_apart() {
    let full = || Finding { scope: Scope::Node, ..finding("pool-nearly-full", "") };
    let records = [
        on("w1", full(), 0, -1),
        on("w2", full(), 3600, -1),
        on("cp", finding("peer-pods-unreachable", "w1"), 4000, 4060),
        on("w2", forwarding_off(), 4001, 4060),
        on("w2", forwarding_off(), 9000, 9060),
    ];
    assert_eq!(joined(records).len(), 5);
}

#[test]
fn the_clusters_fault_on_5000_nodes_is_one_incident_also_for_a_node_that_joins_late() {
    let dns = || Finding { scope: Scope::Cluster, ..finding("dns-no-endpoints", "") };
    let records =
        (0..5000).map(|n| on(&format!("n{n}"), dns(), (n + 7) % 10, 7200)).chain([on("late", dns(), 3600, 7200)]);
    let timeline = read(heard(records));
    assert_eq!((timeline.incidents.len(), timeline.incidents[0].nodes.len()), (1, 5001));
    let text = style::stripped(Overview { timeline: &timeline, from: None, verbose: false });
    assert!(text.contains("seen from 5001 nodes (") && text.contains("for 2h") && text.lines().count() < 12, "{text}");
}

#[test]
fn an_open_incident_is_shown_however_old_and_outside_text_stays_text() {
    let closed = (1..30).map(|hour| on("w1", forwarding_off(), hour * 3600, hour * 3600 + 5));
    let mut heard = heard(closed.chain([on(samples::HOSTILE, samples::hostile().findings.remove(1), 0, -1)]));
    heard.insert("w2".into(), Err(Unreached::Silent(samples::HOSTILE.into())));
    let timeline = read(heard);
    let text = Overview { timeline: &timeline, from: Some(Path::new("a b; c")), verbose: false }.to_string();
    assert!(
        text.starts_with("30 incidents in the history of 2 of 3 nodes\nIt is incomplete")
            && text.contains("The oldest 9 "),
        "{text}"
    );
    assert!(text.contains("still open") && text.contains("diagnose 'a b; c' --incident") && !text.contains("\x1b[2J"));
}

#[test]
fn the_latest_outage_is_shown_behind_any_number_of_warnings() {
    let warning = || Finding { severity: Severity::Warning, ..finding("pool-leaked", "") };
    let warnings = (1..30).map(|hour| on("w1", warning(), hour * 3600, hour * 3600 + 5));
    let timeline = read(heard(warnings.chain([on("w1", forwarding_off(), 0, 5)])));
    let text = Overview { timeline: &timeline, from: None, verbose: false }.to_string();
    assert!(text.contains("The oldest 9 ") && text.contains("ip-forwarding-off"), "{text}");
}

/// A name's first letter is its zone.
fn in_zones(names: &str, records: impl IntoIterator<Item = Incident>) -> Timeline {
    let fact = |name: &str| Node { name: name.into(), zone: Some(name[..1].into()), ..Node::default() };
    Timeline::of(Sources::new(at(DAY), heard(records), names.split(' ').map(fact).collect()), Window::default())
}

fn zones(timeline: &Timeline) -> Vec<serde_json::Value> {
    timeline.incidents.iter().map(|incident| serde_json::to_value(incident).unwrap()["zones"].take()).collect()
}

fn lost(pairs: &[(&str, &str)], start: i64) -> Vec<Incident> {
    pairs.iter().map(|(node, peer)| on(node, finding("peer-node-unreachable", peer), start, start + 60)).collect()
}

#[test]
fn pairs_that_fail_across_two_zones_at_once_are_one_incident_each_time() {
    let across = [("a1", "b1"), ("a2", "b2")];
    let mut records = [lost(&across, 0), lost(&[("a1", "a2")], 1000), lost(&across, 2000)].concat();
    records.push(on("b2", finding("node-isolated", ""), 2005, 2060));
    let timeline = in_zones("a1 a2 b1 b2", records);
    assert_eq!(zones(&timeline), [json!(["a", "b"]), json!([]), json!(["a", "b"])]);
    let text = style::stripped(Overview { timeline: &timeline, from: None, verbose: false });
    assert_eq!(text.matches("Packets are lost between zone a and zone b, and not within a zone.").count(), 2, "{text}");
}

#[test]
fn zones_are_not_blamed_for_a_few_pairs_nor_at_different_times_nor_where_pairs_within_fail() {
    let across = [("a1", "b1"), ("a2", "b2")];
    for (nodes, records) in [
        ("a1 a2 a3 a4 a5 b1 b2 b3 b4 b5", lost(&across, 0)),
        ("a1 a2 b1 b2", [lost(&across[..1], 0), lost(&across[1..], 1000)].concat()),
        ("a1 a2 b1 b2", [lost(&across, 0), lost(&[("b1", "b2")], 0)].concat()),
    ] {
        assert!(in_zones(nodes, records).incidents.iter().all(|incident| incident.cut.is_none()));
    }
}

#[test]
fn it_began_on_the_control_plane_that_several_nodes_lost() {
    let records = ["w1", "w2"].map(|node| on(node, finding("apiserver-unreachable", "cp"), 0, 60));
    assert_eq!(joined(records), ["apiserver-unreachable cp w1 w2"]);
}

#[test]
fn records_that_claim_to_explain_each_other_are_still_shown() {
    let explaining = |id, other: &str| Finding { explains: vec![other.into()], ..finding(id, "") };
    assert_eq!(joined([on("w1", explaining("a", "b"), 0, 10), on("w1", explaining("b", "a"), 10, 20)]), ["a w1"]);
}

/// A record that opened for each of these spells.
fn again(node: &str, finding: &Finding, spells: &[(i64, i64)]) -> Incident {
    let mut record = on(node, finding.clone(), spells[0].0, spells[0].1);
    for (start, end) in &spells[1..] {
        record.follow(&Finding { since: at(*start), ..record.finding.clone() }, at(*start));
        record.close(at(*end));
    }
    record
}

/// Each incident as its finding, where it was and was felt, and its spells.
fn timed(records: impl IntoIterator<Item = Incident>) -> Vec<String> {
    let seconds = |time: Timestamp| time.duration_since(at(0)).as_secs();
    let spell = |spell: &Spell| format!("{}-{}", seconds(spell.start), spell.end.map_or(-1, seconds));
    let line = |it: &ClusterIncident| {
        let spells = Vec::from_iter(it.spells.iter().map(spell)).join(" ");
        format!("{} {}/{} {spells}", it.finding.id, it.at.join(","), it.felt_on.join(","))
    };
    read(heard(records)).incidents.iter().map(line).collect()
}

fn complaint_of(node: &str) -> Finding {
    finding("peer-pods-unreachable", node)
}

#[test]
fn a_complaint_that_never_closed_goes_to_each_cause_in_turn_and_then_to_none() {
    let records = [
        on("w1", finding("pod-bridge-down", ""), 0, 40),
        on("w1", forwarding_off(), 43, 80),
        on("cp", complaint_of("w1"), 3, 400),
        on("w2", complaint_of("w1"), 4, 400),
    ];
    assert_eq!(
        timed(records),
        ["pod-bridge-down w1/cp,w2 0-40", "ip-forwarding-off w1/cp,w2 43-80", "peer-pods-unreachable w1/cp,w2 80-400"]
    );
}

#[test]
fn one_finding_on_one_node_and_later_on_all_is_two_incidents_each_with_its_own_evidence() {
    let blocked = finding("forward-blocked", "");
    let records = [again("w1", &blocked, &[(0, 20), (200, 230)]), on("w2", blocked.clone(), 201, 231)];
    assert_eq!(timed(records.clone()), ["forward-blocked w1/ 0-20", "forward-blocked w1,w2/ 200-231"]);
    assert_eq!(read(heard(records.clone())).incidents[1].id, records[1].id);
}

#[test]
fn a_fault_that_came_back_has_its_real_time_its_end_and_each_spell() {
    let dns = Finding { scope: Scope::Cluster, ..finding("dns-no-endpoints", "") };
    let timeline = read(heard(["w1", "w2"].map(|node| again(node, &dns, &[(0, 91), (514, 528)]))));
    let text = style::stripped(Overview { timeline: &timeline, from: None, verbose: false });
    assert!(text.contains("for 1m 45s in 2 spells, until 2026-01-02T03:12:53Z\n"), "{text}");
    assert!(text.contains("- 2026-01-02T03:12:39Z to 2026-01-02T03:12:53Z, 14s\n"), "{text}");
    let between = Window { since: Some(at(100)), until: Some(at(500)) };
    let sources = Sources::new(at(DAY), heard([again("w1", &dns, &[(0, 91), (514, 528)])]), Vec::new());
    assert!(Timeline::of(sources, between).incidents.is_empty());
}

#[test]
fn spells_that_are_no_longer_listed_still_count_and_leave_no_stray_complaint() {
    let spells: Vec<_> = (0..150).map(|n| (n * 180, n * 180 + 90)).collect();
    let records = [again("w1", &forwarding_off(), &spells), again("w2", &complaint_of("w1"), &spells[..140])];
    let [incident] = &read(heard(records)).incidents[..] else { panic!("not one") };
    assert_eq!((incident.open_seconds, incident.openings, incident.spells.len()), (150 * 90, 150, 100));
}

#[test]
fn a_node_that_was_made_anew_under_its_name_is_a_hole() {
    let facts = vec![Node { name: "w1".into(), created: Some(at(100)), ..Node::default() }];
    for (own, is_complete) in [(None, false), (Some(on("w1", forwarding_off(), 0, 60)), true)] {
        let lists = heard(own.into_iter().chain([on("cp", complaint_of("w1"), 0, 60)]));
        assert_eq!(Timeline::of(Sources::new(at(DAY), lists, facts.clone()), Window::default()).complete, is_complete);
    }
}

#[test]
fn a_fault_that_was_mended_a_moment_before_the_next_is_not_its_symptom() {
    let records = [on("w1", finding("forward-blocked", ""), 0, 8), on("w1", forwarding_off(), 10, 16)];
    assert_eq!(timed(records), ["forward-blocked w1/ 0-8", "ip-forwarding-off w1/ 10-16"]);
}

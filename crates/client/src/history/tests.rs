use nodenet_core::model::{Finding, Scope, Severity};
use nodenet_render::style;
use nodenet_sim::samples;

use super::text::Overview;
use super::*;

fn said(id: &str, subject: &str) -> Finding {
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
    Finding { scope: Scope::Node, explains, ..said("ip-forwarding-off", "") }
}

fn heard(records: impl IntoIterator<Item = Incident>) -> IncidentLists {
    let mut lists: BTreeMap<String, IncidentList> = BTreeMap::new();
    records.into_iter().for_each(|record| lists.entry(record.node.to_string()).or_default().incidents.push(record));
    lists.into_iter().map(|(node, list)| (node, Ok(list))).collect()
}

/// Each incident as its finding and its nodes.
fn joined(records: impl IntoIterator<Item = Incident>) -> Vec<String> {
    let incidents = Timeline::of(heard(records), None).incidents;
    incidents.iter().map(|incident| format!("{} {}", incident.finding.id, incident.nodes.join(" "))).collect()
}

#[test]
fn it_began_where_the_cause_is_even_if_a_peer_noticed_first() {
    let own = on("w1", forwarding_off(), 2, 90);
    let peers =
        [("w2", 0, 95), ("cp", 4, 91)].map(|(it, start, end)| on(it, said("peer-pods-unreachable", "w1"), start, end));
    let timeline = Timeline::of(heard(peers.iter().chain([&own]).cloned()), None);
    let [incident] = &timeline.incidents[..] else { panic!("not one") };
    assert_eq!((&incident.id, incident.start, incident.end), (&own.id, peers[0].start, peers[0].end));
    assert_eq!(incident.nodes, ["w1", "w2", "cp"]);
}

#[test]
fn a_node_that_was_down_comes_first_with_no_record_of_its_own() {
    let complaints = ["cp", "w2"].map(|node| on(node, said("peer-node-unreachable", "w1"), 0, 60));
    assert_eq!(joined(complaints), ["peer-node-unreachable w1 cp w2"]);
}

#[test]
fn a_cut_between_two_nodes_is_one_incident_and_open_while_either_says_so() {
    let sides = [on("a", said("mtu-blackhole", "b"), 0, 60), on("b", said("mtu-blackhole", "a"), 20, -1)];
    assert_eq!(Timeline::of(heard(sides.clone()), None).incidents[0].end, None);
    assert_eq!(joined(sides), ["mtu-blackhole a b"]);
}

#[test]
fn a_cut_between_zones_is_one_incident_that_singles_no_node_out() {
    let pairs = [("a1", "b1", 0), ("a2", "b1", 1), ("b1", "a3", 2), ("b2", "a3", 3)];
    let records = pairs.map(|(node, peer, start)| on(node, said("peer-node-unreachable", peer), start, 60));
    assert_eq!(joined(records), ["peer-node-unreachable a1 a2 b1 b2"]);
}

#[test]
fn a_symptom_that_gave_way_to_its_cause_belongs_to_it() {
    let records = [on("w1", said("forward-blocked", ""), 0, 10), on("w1", forwarding_off(), 10, 60)];
    assert_eq!(joined(records), ["ip-forwarding-off w1"]);
}

#[test]
fn faults_that_only_share_a_time_or_a_name_stay_apart() {
    let full = || Finding { scope: Scope::Node, ..said("pool-nearly-full", "") };
    let records = [
        on("w1", full(), 0, -1),
        on("w2", full(), 3600, -1),
        on("cp", said("peer-pods-unreachable", "w1"), 4000, 4060),
        on("w2", forwarding_off(), 4001, 4060),
        on("w2", forwarding_off(), 9000, 9060),
    ];
    assert_eq!(joined(records).len(), 5);
}

#[test]
fn the_clusters_fault_on_5000_nodes_is_one_incident_also_for_a_node_that_joins_late() {
    let dns = || Finding { scope: Scope::Cluster, ..said("dns-no-endpoints", "") };
    let records =
        (0..5000).map(|n| on(&format!("n{n}"), dns(), (n + 7) % 10, 7200)).chain([on("late", dns(), 3600, 7200)]);
    let timeline = Timeline::of(heard(records), None);
    assert_eq!((timeline.incidents.len(), timeline.incidents[0].nodes.len()), (1, 5001));
    let text = style::stripped(Overview { timeline: &timeline, from: None, verbose: false });
    assert!(text.contains("on 5001 nodes, for 2h") && text.lines().count() < 12, "{text}");
}

#[test]
fn an_open_incident_is_shown_however_old_and_outside_text_stays_text() {
    let closed = (1..30).map(|hour| on("w1", forwarding_off(), hour * 3600, hour * 3600 + 5));
    let mut heard = heard(closed.chain([on(samples::HOSTILE, samples::hostile().findings.remove(1), 0, -1)]));
    heard.insert("w2".into(), Err(Unreached::Silent(samples::HOSTILE.into())));
    let timeline = Timeline::of(heard, None);
    let text = Overview { timeline: &timeline, from: Some(Path::new("a b; c")), verbose: false }.to_string();
    assert!(text.starts_with("30 incidents in the history of 2 of 3 nodes\nThe oldest 9 "), "{text}");
    assert!(text.contains("still open") && text.contains("diagnose 'a b; c' --incident") && !text.contains("\x1b[2J"));
}

#[test]
fn the_latest_outage_is_shown_behind_any_number_of_warnings() {
    let warning = || Finding { severity: Severity::Warning, ..said("pool-leaked", "") };
    let warnings = (1..30).map(|hour| on("w1", warning(), hour * 3600, hour * 3600 + 5));
    let timeline = Timeline::of(heard(warnings.chain([on("w1", forwarding_off(), 0, 5)])), None);
    let text = Overview { timeline: &timeline, from: None, verbose: false }.to_string();
    assert!(text.contains("The oldest 9 ") && text.contains("ip-forwarding-off"), "{text}");
}

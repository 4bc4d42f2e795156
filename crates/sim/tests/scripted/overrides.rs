//! Changes to findings for some nodes, or for a time.

use nodenet_core::diagnose::diagnose;
use nodenet_core::engine::Transition;

use super::*;

const ID: &str = "pool-too-small";

fn change(by_label: bool, wish: FindingOverride) -> Override {
    Override { by_label, until: None, findings: [(ID.into(), wish)].into() }
}

fn ignoring(by_label: bool) -> Override {
    change(by_label, FindingOverride { ignore: true, ..Default::default() })
}

fn with_too_many_pods(overrides: Vec<Override>) -> Scripted {
    let mut agent = Scripted::with(|script| script.sources.settings.overrides = overrides).started();
    agent.own_node().max_pods = Some(1000);
    agent
}

fn has_note(report: &Report, text: &str) -> bool {
    report.notes.iter().any(|note| note.text.contains(text))
}

#[test]
fn an_override_follows_the_nodes_labels_and_no_event_calls_that_a_mending() {
    let mut agent = with_too_many_pods(vec![ignoring(true)]);
    assert_eq!(ids(&agent.after(5)), [ID]);
    agent.sources().cluster.selected_by = [0].into();
    let report = agent.after(30);
    assert_eq!((report.verdict, report.ignored[0].id.as_str()), (Status::Healthy, ID));
    assert!(has_note(&report, "overrides[0] changes pool-too-small here"), "{:?}", report.notes);
    assert_eq!(agent.events, [(ID.to_owned(), Transition::Opened)]);
    agent.sources().cluster.selected_by.clear();
    assert_eq!(ids(&agent.after(2)), [ID]);
}

#[test]
fn an_override_ends_by_the_snapshots_time_so_a_replay_judges_the_same() {
    let until = Scripted::running().seconds_ago(-20);
    let mut agent = with_too_many_pods(vec![Override { until: Some(until), ..ignoring(false) }]);
    assert_eq!(agent.after(10).verdict, Status::Healthy);
    let saved = serde_json::to_string(agent.engine.snapshot()).unwrap();
    let report = agent.after(15);
    assert!(ids(&report) == [ID] && has_note(&report, &format!("ended at {until}")), "{report:#?}");
    assert_eq!(diagnose(&serde_json::from_str(&saved).unwrap()).ignored[0].id, ID);
}

#[test]
fn the_last_override_that_names_a_finding_wins() {
    let critical = change(true, FindingOverride { severity: Some(Severity::Critical), ..Default::default() });
    let mut agent = with_too_many_pods(vec![ignoring(false), critical, Override::default(), ignoring(true)]);
    agent.sources().cluster.selected_by = [1].into();
    assert_eq!(sole_finding(agent.after(5)), (ID.into(), Severity::Critical));
}

#[test]
fn unknown_labels_silence_nothing_and_the_report_says_so() {
    let mut agent = with_too_many_pods(vec![ignoring(true)]);
    agent.sources().cluster.node = Observed::Unknown("denied".into());
    assert!(has_note(&agent.after(5), "not applied while this Node's labels are unknown"));
}

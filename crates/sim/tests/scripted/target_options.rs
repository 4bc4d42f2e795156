//! Targets that have a `maxLatency` or a `nodeSelector`.

use std::cell::Cell;
use std::time::Duration;

use nodenet_core::model::Target;

use super::*;

/// The longest list, which ends with this one.
fn with_last(change: impl FnOnce(&mut Target)) -> Scripted {
    let kind = TargetKind::Tcp { host: TargetHost::Address(parse("192.0.2.1")), port: 443 };
    let mut targets: Vec<Target> = (0..50).map(|number| Target::new(format!("t{number}"), kind.clone())).collect();
    change(&mut targets[49]);
    let mut agent = Scripted::with(|script| {
        (script.sources.settings.targets, script.interval) = (targets, Duration::from_secs(5));
    });
    assert_eq!(agent.after(30).verdict, Status::Healthy);
    agent
}

fn limited() -> Scripted {
    with_last(|target| target.max_latency = Some(Duration::from_millis(100)))
}

#[test]
fn only_a_target_with_a_limit_fails_by_being_slow() {
    let mut agent = limited();
    agent.delay(300, |id| id.kind == ProbeKind::Target);
    let report = agent.after(45);
    assert_eq!((ids(&report), &*report.findings[0].subject), (vec!["target-failing"], "t49"));
    assert!(report.findings[0].summary.contains("maxLatency of 100ms"), "{}", report.findings[0].summary);
    agent.mend();
    assert_eq!(agent.after(25).verdict, Status::Healthy);
}

#[test]
fn a_slow_run_now_and_then_is_no_failure() {
    let (mut agent, runs) = (limited(), Cell::new(0));
    agent.delay_by(move |id| if id.name == "t49" && runs.replace(runs.get() + 1) % 3 == 0 { 300 } else { 0 });
    assert!(agent.during(120).iter().all(|report| report.verdict == Status::Healthy));
}

#[test]
fn a_selector_follows_the_nodes_labels() {
    let mut agent = with_last(|target| target.by_label = true);
    assert!(agent.world.sent.keys().all(|id| id.name != "t49"));
    agent.fail(Reason::Refused, |id| id.name == "t49");
    agent.sources().cluster.selected_targets = [49].into();
    assert_eq!(ids(&agent.after(20)), ["target-failing"]);
    agent.sources().cluster.selected_targets.clear();
    assert_eq!(agent.after(20).verdict, Status::Healthy);
    agent.sources().cluster.node = Observed::Unknown("no answer".into());
    assert_ne!(agent.after(10).checks[&Check::Targets], Status::Healthy);
}

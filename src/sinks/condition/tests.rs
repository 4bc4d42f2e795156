use jiff::Timestamp;
use nodenet_core::diagnose::diagnose;
use nodenet_core::model::Scope;
use nodenet_sim::samples;

use super::*;

const WAIT: Duration = Duration::from_secs(60);

fn recorded(case: &str) -> Snapshot {
    let file = format!("{}/tests/released/3e29454/snapshots/{case}.json", env!("CARGO_MANIFEST_DIR"));
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

fn forwarding_off() -> Assessment {
    let snapshot = recorded("service/forwarding-off/cp");
    Assessment::of(&snapshot, &diagnose(&snapshot))
}

fn among(cluster_size: usize, in_trouble: usize) -> Option<Others> {
    Some(Others { sharing: None, in_trouble, cluster_size })
}

fn shared() -> Option<Others> {
    Some(Others { sharing: Some("w2".into()), in_trouble: 0, cluster_size: 3 })
}

/// The condition after each step, half a wait apart.
fn run(mut published: Option<Condition>, steps: &[(&Assessment, Option<Others>)]) -> Vec<String> {
    let mut judge = Judge::default();
    let step = |(number, (assessment, others)): (u32, &(&Assessment, Option<Others>))| {
        let decided = judge.decide(WAIT / 2 * number, assessment, others.as_ref(), published.as_ref(), WAIT);
        published = decided.or(published.take());
        published.as_ref().map_or("none".into(), |it| format!("{} {}", it.status, it.reason))
    };
    (0..).zip(steps).map(step).collect()
}

fn in_the_end(assessment: &Assessment, others: Option<Others>) -> String {
    run(None, &vec![(assessment, others); 5]).remove(4)
}

#[test]
fn it_is_set_after_the_wait_withdrawn_when_shared_and_cleared_when_mended() {
    let (broken, mended) = (forwarding_off(), Assessment::of(&Snapshot::default(), &samples::healthy()));
    let alone = || (&broken, among(3, 0));
    let steps = [alone(), alone(), alone(), (&broken, None), (&broken, shared()), alone(), (&mended, None)];
    let (confirming, problem) = ("False Confirming", "True IpForwardingOff");
    assert_eq!(
        run(None, &steps),
        [confirming, confirming, problem, problem, "False SharedWithOtherNodes", confirming, "False NoProblem"]
    );
}

#[test]
fn the_wait_starts_again_after_a_time_in_which_the_others_could_not_be_read() {
    let broken = forwarding_off();
    let steps = [among(3, 0), among(3, 0), None, among(3, 0), among(3, 0)].map(|others| (&broken, others));
    assert!(run(None, &steps).iter().all(|condition| condition.starts_with("False")));
}

#[test]
fn other_causes_on_more_than_a_tenth_of_the_nodes_or_on_six_hold_it_back() {
    for (nodes, in_trouble, is_set) in [(3, 1, false), (20, 2, true), (20, 3, false), (5000, 5, true), (5000, 6, false)]
    {
        assert_eq!(in_the_end(&forwarding_off(), among(nodes, in_trouble)).starts_with("True"), is_set, "{nodes}");
    }
}

#[test]
fn it_needs_a_peer_that_answers_and_admits_no_fault() {
    let changes: [fn(&mut Snapshot); 2] = [
        |alone| alone.probes.retain(|probe| probe.id.kind != ProbeKind::Peer),
        |all_at_fault| all_at_fault.probes.iter_mut().for_each(|probe| probe.learnt = Some(Learnt::PeerAtFault)),
    ];
    for change in changes {
        let mut snapshot = recorded("service/forwarding-off/cp");
        let report = diagnose(&snapshot);
        change(&mut snapshot);
        assert_eq!(in_the_end(&Assessment::of(&snapshot, &report), among(3, 0)), "False Unconfirmed");
    }
}

#[test]
fn a_warning_or_an_ignored_cause_is_told_to_the_others_and_sets_nothing() {
    let mut report = Report { verdict: Status::Degraded, ..samples::healthy() };
    report.findings.push(samples::finding("kube-proxy-down", Severity::Warning));
    report.ignored.push(samples::finding("ip-forwarding-off", Severity::Critical));
    let assessment = Assessment::of(&recorded("service/forwarding-off/cp"), &report);
    assert_eq!((assessment.claim.causes.len(), assessment.claim.critical.len()), (2, 0));
    assert_eq!(in_the_end(&assessment, among(3, 0)), "False NoProblem");
}

#[test]
fn only_causes_that_are_the_nodes_own_set_it() {
    let snapshot = recorded("service/forwarding-off/cp");
    for finding in nodenet_core::diagnose::catalogue() {
        let critical = Finding { scope: finding.scope, ..samples::finding(finding.id, Severity::Critical) };
        let assessment = Assessment::of(&snapshot, &Report { findings: vec![critical], ..samples::failing() });
        let is_own = !matches!(finding.ownership, Ownership::Unsure);
        // This snapshot lacks the evidence that some need besides.
        let sets_it = matches!(finding.ownership, Ownership::ThisNodes);
        assert_eq!(in_the_end(&assessment, among(3, 0)).starts_with("True"), sets_it, "{}", finding.id);
        assert!(!is_own || finding.scope == Scope::Node, "{}", finding.id);
    }
}

#[test]
fn a_full_pool_or_a_failing_cni_is_the_nodes_own_only_where_its_own_files_are_at_fault() {
    for (case, is_own) in [
        ("full-before-the-agent-and-canary-start/cp", true),
        ("slash-29-and-seven-pods/w3", false),
        ("docker0-full/cp", false),
        ("broken-cni-config-sorts-first/cp", true),
        ("cni-config-moved-away/cp", true),
        ("sandboxes-keep-failing/cp", false),
    ] {
        let snapshot = recorded(&format!("pool/{case}"));
        let claim = Assessment::of(&snapshot, &diagnose(&snapshot)).claim;
        assert_eq!((claim.causes.len(), claim.critical.len()), (1, usize::from(is_own)), "{case}");
    }
}

#[test]
fn a_restart_changes_nothing_and_a_lasting_doubt_is_unknown() {
    let problem = condition("True", "IpForwardingOff", "");
    let steps = vec![Assessment::default(); 3];
    let steps: Vec<_> = steps.iter().map(|assessment| (assessment, None)).collect();
    assert_eq!(run(Some(problem), &steps), ["True IpForwardingOff", "True IpForwardingOff", "Unknown VerdictUnknown"]);
}

#[test]
fn the_time_of_transition_moves_only_with_the_status() {
    let [before, after] = ["NoProblem", "Confirming"].map(|reason| condition("False", reason, ""));
    let has_time = |before| after.patch(before, Timestamp::UNIX_EPOCH).to_string().contains("lastTransitionTime");
    assert!(has_time(None) && !has_time(Some(&before)));
}

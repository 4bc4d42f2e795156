//! Answers that come late, responders that stall, and size limits that are none.

use std::time::Duration;

use super::*;

fn with_usual_rounds() -> Scripted {
    let mut agent = Scripted::with(|script| script.interval = Duration::from_secs(5));
    assert_eq!(agent.after(30).verdict, Status::Healthy);
    agent
}

fn is_echo_to_w2(id: &ProbeId) -> bool {
    (id.kind, id.protocol) == (Peer, Protocol::Udp) && on(id, "w2")
}

fn late_answers(agent: &Scripted) -> Vec<Option<u64>> {
    let probes = agent.engine.snapshot().probes.iter();
    probes.filter(|probe| is_echo_to_w2(&probe.id)).map(|probe| Some(probe.answered_late()?.as_secs())).collect()
}

#[test]
fn a_late_answer_stays_with_the_result_until_answers_end() {
    let mut agent = with_usual_rounds();
    agent.delay(3000, is_echo_to_w2);
    agent.after(12);
    for _ in 0..40 {
        agent.after(1);
        assert_eq!(late_answers(&agent), [Some(3); 4]);
    }
    agent.fail(Reason::Timeout, is_echo_to_w2);
    agent.after(22);
    assert_eq!(late_answers(&agent), [None; 4]);
}

#[test]
fn a_probe_that_passes_again_drops_its_late_answer_however_seldom_it_runs() {
    let mut agent = Scripted::with(|script| script.interval = Duration::from_secs(5));
    agent.after(30);
    agent.delay(1500, |_| true);
    agent.after(10);
    agent.mend();
    agent.after(18);
    let probes = agent.engine.snapshot().probes.iter();
    let still_late: Vec<_> = probes.filter(|probe| probe.passed() && probe.answered_late().is_some()).collect();
    assert!(still_late.is_empty(), "{still_late:#?}");
}

#[test]
fn a_peer_that_stutters_is_neither_lossy_nor_slow_at_any_rhythm() {
    for stop in [100, 1100, 1520, 3020, 5300, 9000, 17_000] {
        let mut agent = with_usual_rounds();
        agent.world.stuttering = Some(("w2", stop));
        for report in agent.during(120) {
            assert_eq!((report.verdict, ids(&report)), (Status::Healthy, vec![]), "stops of {stop} ms");
        }
        assert_eq!(late_answers(&agent), [None; 4]);
    }
}

#[test]
fn a_stuttering_peer_that_is_cut_off_is_still_named() {
    let mut agent = with_usual_rounds();
    agent.world.stuttering = Some(("w2", 1520));
    agent.after(60);
    agent.fail(Reason::Timeout, |id| on(id, "w2"));
    assert_eq!(ids(&agent.after(25)), ["peer-node-unreachable"]);
}

#[test]
fn a_size_limit_counts_only_when_it_is_the_same_again() {
    let mut agent = with_usual_rounds();
    agent.world.size_limit = Some(|earlier| 200 + earlier * 7 % 1200);
    assert!(agent.during(120).iter().all(|report| !ids(report).contains(&"mtu-blackhole")));
    agent.world.size_limit = Some(|_| 1400);
    assert_eq!(ids(&agent.after(15)), ["mtu-blackhole"]);
}

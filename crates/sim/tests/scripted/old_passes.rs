//! An outage is never judged by a pass from before it began, nor kept open by a failure from before its end.

use std::time::Duration;

use nodenet_core::engine::Transition;

use super::*;

type Change = fn(&mut Scripted);

fn is_to_w2s_pods(id: &ProbeId) -> bool {
    id.address.is_some_and(|address| address.ip().to_string().starts_with("10.244.12."))
}

fn drop_w2s_pods(agent: &mut Scripted) {
    agent.fail(Reason::Timeout, is_to_w2s_pods);
}

fn delete_the_route_to_w2(agent: &mut Scripted) {
    let gateway = Some(parse("198.51.100.1"));
    let default = Route { destination: parse("0.0.0.0/0"), gateway, link: Some(2), learnt: false };
    for pod in ["10.244.12.2", "10.244.12.3"] {
        agent.sources().host.routes.insert(parse(pod), Observed::Present(RouteLookup::Found(default.clone())));
    }
    drop_w2s_pods(agent);
}

fn drop_what_is_forwarded(agent: &mut Scripted) {
    agent.fail(Reason::Timeout, |id| forwarded(id) && id.kind != DnsService);
}

/// The agent then spares DNS for a while.
fn dns_was_slow(agent: &mut Scripted) {
    agent.answer(200, None, |id| id.kind.to_string().starts_with("dns_"));
    agent.after(11);
    agent.mend();
}

/// The echoes' failure is then older than the outage.
fn echoes_were_lossy(agent: &mut Scripted) {
    agent.lose(Reason::Timeout, 4, |id| id.kind == Peer && id.protocol == Protocol::Udp && is_to_w2s_pods(id));
    agent.after(8);
}

/// What is said in the outage's first 15 s, beside what is true of the time before it.
fn said(offset: u64, before: Change, outage: Change) -> Vec<(String, bool)> {
    let mut agent = Scripted::with(|script| script.interval = Duration::from_secs(5)).started();
    agent.after(30 + offset);
    before(&mut agent);
    let earlier = agent.events.len();
    outage(&mut agent);
    let findings = agent.during(15).into_iter().flat_map(|report| report.findings);
    let opened = |id: &str| agent.events[earlier..].contains(&(id.into(), Transition::Opened));
    let new =
        findings.filter(|finding| opened(&finding.id) && !["dns-overloaded", "packet-loss"].contains(&&*finding.id));
    let mut said: Vec<_> = new.map(|finding| (finding.id, finding.summary.contains("possibly filtered"))).collect();
    said.dedup();
    said
}

#[test]
fn an_outage_is_named_the_same_whatever_came_just_before() {
    let outages: [(Change, &str); 3] = [
        (delete_the_route_to_w2, "pod-route-missing"),
        (drop_w2s_pods, "peer-pods-unreachable"),
        (drop_what_is_forwarded, "forward-blocked"),
    ];
    let pasts: [(Change, &str); 3] = [(|_| {}, "calm"), (dns_was_slow, "slow DNS"), (echoes_were_lossy, "loss")];
    let mut wrong = Vec::new();
    for ((outage, id), (before, past)) in outages.into_iter().flat_map(|outage| pasts.map(|past| (outage, past))) {
        let tries = [0, 7, 14].into_iter().map(|offset| (offset, said(offset, before, outage)));
        let others = tries.filter(|(_, said)| *said != [(id.to_owned(), false)]);
        wrong.extend(others.map(|(offset, said)| format!("{id} after {past}, at {offset} s: {said:?}")));
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn an_outage_that_ends_while_dns_is_overloaded_leaves_nothing_behind() {
    for offset in [0, 7, 14] {
        let mut agent = Scripted::with(|script| script.interval = Duration::from_secs(5)).started();
        let is_query = |id: &ProbeId| id.kind.to_string().starts_with("dns_");
        agent.delay(300, is_query);
        agent.after(60 + offset);
        delete_the_route_to_w2(&mut agent);
        assert!(ids(&agent.after(15)).contains(&"pod-route-missing"));
        agent.mend();
        agent.sources().host.routes = healthy().host.routes;
        agent.delay(300, is_query);
        agent.after(12);
        let silent = Vec::from_iter(agent.engine.snapshot().probes.iter().filter(|probe| probe.silent()));
        assert!(silent.is_empty(), "at {offset} s: {silent:#?}");
    }
}

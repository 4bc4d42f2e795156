//! Full links and counters of dropped packets. Each test plays samples of five seconds.

use std::time::Duration;

use nodenet_core::hide::Public;

use super::*;

const ETH0: u32 = 2;

fn node() -> Scripted {
    let mut agent = Scripted::with(|script| script.interval = Duration::from_secs(5));
    let pod = |name: &str, host| Pod {
        name: name.into(),
        addresses: pod_addresses(11, host),
        phase: Phase::Running,
        ..Pod::default()
    };
    present(&mut agent.sources().cluster.pods).extend([pod("team/backup", 50), pod("team/chatty", 51)]);
    [50, 51].into_iter().flat_map(|host| pod_addresses(11, host)).for_each(|address| agent.lease(address, 600));
    assert_eq!(play(&mut agent, 60, &idle()), [""; 0]);
    agent
}

fn volume(packets: u64) -> Volume {
    Volume { bytes: packets * 1500, packets }
}

fn on_eth0(sent: u64, received: u64, counters: &[(Counter, u64)]) -> TrafficSample {
    let counters = counters.iter().copied().collect();
    let link = LinkTraffic { index: ETH0, sent: volume(sent), received: volume(received), queue: None, counters };
    TrafficSample { millis: 5000, links: vec![link], ..TrafficSample::default() }
}

fn idle() -> TrafficSample {
    on_eth0(100, 100, &[])
}

/// 9.6 Mbit/s leave through this queue.
fn queueing(kind: &str, dropped: u64, backlog: u64) -> TrafficSample {
    let mut sample = on_eth0(4000, 200, &[(Counter::QueueDrops, dropped)]);
    sample.links[0].queue = Some(Queue { kind: kind.into(), single_line: kind == "tbf", backlog, limit: None });
    sample
}

fn sender(host: u8, packets: u64) -> PodTraffic {
    let link = format!("veth{host}").into();
    PodTraffic { link, addresses: pod_addresses(11, host), sent: volume(packets), received: volume(0) }
}

/// The ids that were reported meanwhile, each time that they changed.
fn play(agent: &mut Scripted, seconds: u64, sample: &TrafficSample) -> Vec<String> {
    let mut said = vec![ids(&agent.report).join(" ")];
    for _ in 0..seconds / 5 {
        let mut samples = agent.sources().host.traffic.items().to_vec();
        samples.push(sample.clone());
        samples.drain(..samples.len().saturating_sub(9));
        agent.sources().host.traffic = Observed::Present(samples);
        said.extend(agent.during(5).iter().map(|report| ids(report).join(" ")));
    }
    said.dedup();
    said.split_off(1)
}

fn leaves_the_node(id: &ProbeId) -> bool {
    on(id, "cp") || on(id, "w2")
}

fn says(report: &Report, text: &str) -> bool {
    report.findings.iter().any(|it| it.summary.contains(text) || it.evidence.iter().any(|line| line.contains(text)))
}

#[test]
fn a_full_uplink_names_the_pod_that_fills_it_hides_the_loss_and_clears() {
    let mut agent = node();
    agent.lose(Reason::Timeout, 1, leaves_the_node);
    let full =
        TrafficSample { pods: Some(vec![sender(50, 4100), sender(51, 900_000)]), ..queueing("tbf", 200, 60_000) };
    assert_eq!(play(&mut agent, 30, &full), ["link-congested"]);
    assert_eq!(play(&mut agent, 200, &full), [""; 0]);
    let report = agent.report.clone();
    assert_eq!(
        report.findings[0].summary,
        "The link eth0 is full: it sends 9.6 Mbit/s, and its queue drops 5% of the packets and delays the rest by 50 ms."
    );
    assert!(says(&report, "pod team/backup sends 9.8 Mbit/s") && !says(&report, "chatty"), "{report:#?}");
    assert_eq!(report.verdict, Status::Degraded);

    let (public, snapshot) = Public::round(&report, agent.engine.snapshot()).unwrap();
    assert!(says(&public, "pod hidden-") && !format!("{public:?}{snapshot:?}").contains("backup"));

    agent.mend();
    assert_eq!(play(&mut agent, 25, &idle()), [""]);
    assert_eq!(play(&mut agent, 60, &idle()), [""; 0]);
}

#[test]
fn a_swamped_uplink_is_critical_and_is_never_taken_for_a_block() {
    // A flood, and bulk TCP that leaves no room for others' bursts.
    for sample in [queueing("tbf", 12_000, 60_000), queueing("htb", 300, 18_000)] {
        let mut agent = node();
        agent.lose(Reason::Timeout, 6, leaves_the_node);
        assert_eq!(play(&mut agent, 120, &sample), ["link-congested"]);
        assert_eq!(agent.report.verdict, Status::Failing);
    }
}

#[test]
fn a_burst_is_quiet_and_bursts_that_keep_coming_are_one_finding() {
    let (mut agent, full) = (node(), queueing("tbf", 200, 60_000));
    assert_eq!([play(&mut agent, 10, &full), play(&mut agent, 60, &idle())].concat(), [""; 0]);
    let cycle = |_| [play(&mut agent, 10, &full), play(&mut agent, 10, &idle())].concat();
    assert_eq!((0..10).flat_map(cycle).collect::<Vec<_>>(), ["link-congested"]);
}

#[test]
fn a_fair_queue_is_full_only_when_the_probes_to_most_peers_suffer() {
    let (mut agent, dropping) = (node(), queueing("fq_codel", 400, 60_000));
    assert_eq!(play(&mut agent, 60, &dropping), [""; 0]);
    agent.lose(Reason::Timeout, 2, |id| id.kind == Peer && on(id, "w2"));
    assert_eq!(play(&mut agent, 60, &dropping), ["packet-loss"]);
    agent.lose(Reason::Timeout, 2, leaves_the_node);
    play(&mut agent, 45, &dropping);
    assert_eq!(ids(&agent.report), ["link-congested"]);
}

#[test]
fn a_full_uplink_hides_no_fault_of_another_kind() {
    let mut agent = node();
    play(&mut agent, 30, &queueing("tbf", 200, 60_000));
    agent.fail(Reason::Timeout, forwarded);
    play(&mut agent, 30, &queueing("tbf", 200, 60_000));
    assert_eq!(ids(&agent.report), ["forward-blocked", "link-congested"]);
}

#[test]
fn a_deep_queue_that_drops_nothing_is_full_and_hides_the_slowness() {
    let mut agent = node();
    agent.delay(300, leaves_the_node);
    assert_eq!(play(&mut agent, 120, &queueing("htb", 0, 360_000)), ["link-congested"]);
    assert!(says(&agent.report, "its queue delays packets by 300 ms"), "{:#?}", agent.report);
    agent.mend();
    assert_eq!(play(&mut agent, 30, &idle()), [""]);
}

#[test]
fn a_download_is_blamed_for_slowness_only_if_they_began_together() {
    let download = on_eth0(300, 4000, &[]);
    for (head_start, expected) in [(0, "link-congested"), (60, "path-slow")] {
        let mut agent = node();
        assert_eq!(play(&mut agent, head_start, &download), [""; 0]);
        agent.delay(80, leaves_the_node);
        assert_eq!(play(&mut agent, 120, &download), [expected]);
    }
    let mut agent = node();
    agent.delay(80, leaves_the_node);
    assert_eq!([play(&mut agent, 60, &idle()), play(&mut agent, 60, &download)].concat(), ["path-slow"]);
}

#[test]
fn a_policer_that_drops_a_download_is_a_full_link() {
    let mut agent = node();
    agent.lose(Reason::Timeout, 1, leaves_the_node);
    play(&mut agent, 50, &on_eth0(300, 5000, &[(Counter::FilterDrops, 600)]));
    assert_eq!(ids(&agent.report), ["link-congested"]);
    assert!(says(&agent.report, "it receives 12 Mbit/s, and a filter on it drops 12%"), "{:#?}", agent.report);
}

#[test]
fn a_counter_that_hits_everyone_is_a_warning_by_itself() {
    for (counter, words) in [
        (Counter::ReceiveErrors, "about 2% of the packets on eth0: they arrive damaged"),
        (Counter::LinkLocalAllowance, "20 packets a second on eth0: it sends more than AWS allows to the VPC's DNS"),
    ] {
        let mut agent = node();
        assert_eq!(play(&mut agent, 100, &on_eth0(5000, 5000, &[(counter, 100)])), ["node-drops-packets"]);
        assert!(says(&agent.report, words) && agent.report.verdict == Status::Degraded, "{:#?}", agent.report);
        assert_eq!(play(&mut agent, 25, &idle()), [""]);
    }
}

#[test]
fn counters_that_rise_on_healthy_nodes_or_at_a_tenants_will_are_quiet() {
    use Counter::*;
    let on_the_link = [
        (ReceiveErrors, 30),
        (ReceiveDrops, 9000),
        (FilterDrops, 9000),
        (OutboundAllowance, 900),
        (LinkLocalAllowance, 5),
    ];
    let mut noisy = on_eth0(50_000, 50_000, &on_the_link);
    noisy.counters = [SoftnetDrops, ConntrackInvalid, ConntrackInsertFailures, UdpBufferErrors, TcpRetransmits]
        .map(|it| (it, 9000))
        .into();
    noisy.cpu_wait_percent = Some(95);
    let mut agent = node();
    assert_eq!(play(&mut agent, 100, &noisy), [""; 0]);
    // They were there before the loss, so they are not its cause.
    noisy.links[0].counters.remove(&OutboundAllowance);
    agent.lose(Reason::Timeout, 1, |id| id.kind == Peer);
    assert_eq!(play(&mut agent, 100, &noisy), ["packet-loss"]);
}

#[test]
fn a_counter_that_leaps_as_probes_are_lost_is_their_cause() {
    let softnet = TrafficSample { counters: [(Counter::SoftnetDrops, 500)].into(), ..on_eth0(5000, 5000, &[]) };
    for (sample, words) in [(softnet, "a CPU's backlog"), (queueing("netem", 400, 60_000), "a qdisc discards")] {
        let mut agent = node();
        agent.lose(Reason::Timeout, 1, leaves_the_node);
        assert_eq!(play(&mut agent, 60, &sample), ["node-drops-packets"]);
        assert_eq!(play(&mut agent, 200, &sample), [""; 0]);
        assert!(says(&agent.report, words), "{:#?}", agent.report);
        agent.mend();
        assert_eq!(play(&mut agent, 30, &idle()), [""]);
    }
}

#[test]
fn a_full_link_stays_reported_while_its_counters_cannot_be_read() {
    let mut agent = node();
    play(&mut agent, 30, &queueing("tbf", 200, 60_000));
    agent.sources().host.traffic = Observed::Unknown("the kernel does not answer".into());
    assert_eq!(ids(&agent.after(60)), ["link-congested"]);
}

//! The engine with an inspector whose answers a test writes.

use std::time::Duration;

use nodenet_core::engine::{Input, InspectorJob};

use super::*;

const UPLINK: u32 = 2;

fn inspected() -> Scripted {
    let mut agent = Scripted::with(|script| {
        script.interval = Duration::from_secs(5);
        let port = ServicePort { name: "dns".into(), protocol: Protocol::Udp, port: 53, endpoint_port: Some(53) };
        present(&mut script.sources.cluster.dns_service).as_mut().unwrap().ports = vec![port];
    });
    agent.engine = agent.engine.with_inspector(true);
    agent
}

fn rule(chain: &str, handle: Option<u64>, text: &str, owner: RuleOwner) -> FirewallRule {
    FirewallRule { family: "ip".into(), table: "filter".into(), chain: chain.into(), handle, rule: text.into(), owner }
}

fn journey(flow: &ProbeFlow, end: impl FnOnce(Packet) -> JourneyEnd) -> Option<Journey> {
    let source = match flow.sender {
        ProbeSender::Canary(ip) => ip,
        ProbeSender::Agent { .. } => parse("198.51.100.11"),
        ProbeSender::Peer => parse("10.244.12.3"),
    };
    let packet = Packet {
        protocol: if flow.is_tcp { TCP } else { UDP },
        source,
        destination: flow.destination?,
        port: flow.port,
    };
    let (is_reply, is_tunnelled, is_masqueraded) = (false, false, false);
    let journey =
        Journey { packet, is_reply, is_tunnelled, sent_to: None, sent_by: None, is_masqueraded, end: end(packet) };
    (flow.family == Family::Ipv4).then_some(journey)
}

fn dropped_by(rule: &FirewallRule, hook: Hook) -> impl Fn(&ProbeFlow) -> Option<Journey> {
    move |flow| {
        journey(flow, |packet| JourneyEnd::Stopped(Blockage { rule: rule.clone(), hook, packet, is_iptables: true }))
    }
}

/// What the inspector sees, and whether other nodes' probes arrive.
struct Node<'a> {
    trace: &'a dyn Fn(&ProbeFlow) -> Option<Journey>,
    census: &'a dyn Fn(u64) -> Census,
    is_visited: bool,
}

const QUIET: Node = Node { trace: &|_| None, census: &|_| Census::default(), is_visited: true };

/// Gives the inspector's jobs of that time.
fn run(agent: &mut Scripted, seconds: u64, node: &Node) -> Vec<InspectorJob> {
    let mut all = Vec::new();
    for _ in 0..seconds {
        agent.after(1);
        let now = agent.now().uptime;
        let pods = if node.is_visited { pod_addresses(12, 3) } else { Vec::new() };
        for (vantage, visitors) in [(Vantage::Pod, pods), (Vantage::Host, super::node("w2", 12).addresses)] {
            agent.tell(Input::Visited(vantage, visitors.into_iter().map(|ip| (ip, now)).collect()));
        }
        let Some(job) = agent.jobs.pop() else { continue };
        let traced = |flows: &[ProbeFlow]| {
            let journeys = flows.iter().enumerate().filter_map(|(index, flow)| Some((index, (node.trace)(flow)?)));
            Inspected::Traced { journeys: journeys.collect(), legacy_tables: Vec::new() }
        };
        agent.tell(Input::Inspected(match &job {
            InspectorJob::Greet => traced(&[]),
            InspectorJob::Trace(request, _) => traced(&request.flows),
            InspectorJob::Census(_) => Inspected::Counted((node.census)(now.0 / 1000)),
        }));
        all.push(job);
    }
    all
}

fn settled() -> Scripted {
    let mut agent = inspected();
    run(&mut agent, 90, &QUIET);
    agent
}

fn block_forwarding(agent: &mut Scripted) {
    agent.fail(Reason::Timeout, |id| forwarded(id) && id.family == Some(Family::Ipv4));
}

fn traces(jobs: &[InspectorJob]) -> usize {
    jobs.iter().filter(|job| matches!(job, InspectorJob::Trace(..))).count()
}

#[test]
fn a_healthy_node_asks_only_for_a_routine_census_once_it_has_started() {
    let mut agent = inspected();
    assert_eq!(traces(&run(&mut agent, 90, &QUIET)), 0);
    let jobs = run(&mut agent, 600, &QUIET);
    assert!(jobs.len() <= 31 && jobs.iter().all(|job| matches!(job, InspectorJob::Census(asked) if asked.only_udp)));
    assert_eq!(agent.report.verdict, Status::Healthy);
}

#[test]
fn each_owner_gets_advice_in_its_own_commands() {
    let owners = [
        (RuleOwner::Ufw, "ufw status verbose; ufw route allow from 10.244.0.0/16"),
        (RuleOwner::Firewalld, "--zone=trusted --add-source=10.244.0.0/16"),
        (RuleOwner::Docker, "iptables -I DOCKER-USER -s 10.244.0.0/16 -j ACCEPT"),
        (RuleOwner::Calico, "globalnetworkpolicies"),
        (RuleOwner::Cilium, "cilium-dbg"),
        (RuleOwner::KubeRouter, "kubectl get networkpolicies"),
        (RuleOwner::KubeProxy, "k8s-app=kube-proxy"),
        (RuleOwner::Tailscale, "tailscale status"),
        (RuleOwner::Unknown, "iptables -S FORWARD; iptables -A FORWARD -s 10.244.0.0/16 -j ACCEPT"),
    ];
    let healthy = settled();
    for (owner, advice) in owners {
        let (mut agent, policy) = (healthy.clone(), rule("FORWARD", None, "policy drop", owner));
        block_forwarding(&mut agent);
        run(&mut agent, 15, &Node { trace: &dropped_by(&policy, Hook::Forward), ..QUIET });
        let finding = &agent.report.findings[0];
        assert_eq!((&*finding.id, &finding.firewall[..]), ("forward-blocked", &[policy][..]));
        assert!(finding.summary.starts_with("Pods' new connections are dropped on this node, by "), "{finding:#?}");
        let commands = Vec::from_iter(finding.advice.iter().filter_map(|step| step.command.as_deref())).join("; ");
        assert!(commands.contains(advice) && !finding.advice.to_string().contains("inspector"), "{finding:#?}");
        assert!(finding.evidence[0].starts_with("ip filter FORWARD: no rule accepts 10.244.11.3 -> "), "{finding:#?}");
    }
}

#[test]
fn a_rule_for_invalid_packets_is_named_and_its_owner_left_alone() {
    let (mut agent, invalid) =
        (settled(), rule("KUBE-FORWARD", Some(7), "ct state invalid drop", RuleOwner::KubeProxy));
    block_forwarding(&mut agent);
    run(&mut agent, 15, &Node { trace: &dropped_by(&invalid, Hook::Forward), ..QUIET });
    let finding = &agent.report.findings[0];
    assert!(finding.firewall == [invalid] && finding.advice.to_string().contains("notrack"), "{finding:#?}");
    assert!(!finding.advice.to_string().contains("kube-proxy"), "{finding:#?}");
}

#[test]
fn a_lasting_fault_is_traced_seldom_and_a_mended_one_not_at_all() {
    let (mut agent, policy) = (settled(), rule("FORWARD", None, "policy drop", RuleOwner::Ufw));
    block_forwarding(&mut agent);
    let count = traces(&run(&mut agent, 600, &Node { trace: &dropped_by(&policy, Hook::Forward), ..QUIET }));
    assert!((15..=32).contains(&count), "{count}");
    let saved = serde_json::to_string(agent.engine.snapshot()).unwrap();
    assert_eq!(nodenet_core::diagnose::diagnose(&serde_json::from_str(&saved).unwrap()).findings[0].firewall, [policy]);

    agent.mend();
    run(&mut agent, 30, &QUIET);
    assert_eq!(traces(&run(&mut agent, 120, &QUIET)), 0);
    // The same probes fail again, by something else.
    block_forwarding(&mut agent);
    run(&mut agent, 15, &Node { trace: &|flow| journey(flow, |_| JourneyEnd::Vanished(Hook::Prerouting)), ..QUIET });
    assert_eq!(agent.report.findings[0].firewall, []);
}

#[test]
fn a_rule_that_spares_services_is_one_finding_and_a_narrow_one_keeps_its_own() {
    let reject = rule("filter_FWD_public", Some(101), "reject", RuleOwner::Firewalld);
    let findings = |lost: fn(&ProbeId) -> bool| {
        let mut agent = settled();
        agent.fail(Reason::Timeout, move |id| forwarded(id) && id.family == Some(Family::Ipv4) && lost(id));
        run(&mut agent, 20, &Node { trace: &dropped_by(&reject, Hook::Forward), ..QUIET });
        assert!(agent.report.findings.iter().all(|finding| finding.firewall == [reject.clone()]));
        agent.report.findings.into_iter().map(|finding| finding.id).collect::<Vec<_>>()
    };
    assert_eq!(findings(|id| matches!(id.kind.traits().aim, Aim::Pod | Aim::Machine | Aim::Peer)), ["forward-blocked"]);
    assert_eq!(findings(|id| matches!(id.kind, Peer | PeerMtu)), ["peer-pods-unreachable"]);
}

#[test]
fn a_fault_with_evidence_of_its_own_is_not_traced() {
    let mut agent = settled();
    switch_forwarding_off(&mut agent);
    assert_eq!(traces(&run(&mut agent, 60, &QUIET)), 0);
    assert_eq!(sole_finding(agent.report).0, "ip-forwarding-off");
}

#[test]
fn a_packet_that_left_clears_this_node() {
    let mut agent = settled();
    agent.fail(Reason::Timeout, |id| from_a_pod(id) && on(id, "cp") && id.kind == Peer);
    run(&mut agent, 30, &Node { trace: &|flow| journey(flow, |_| JourneyEnd::Sent(UPLINK)), ..QUIET });
    let finding = &agent.report.findings[0];
    assert!(finding.evidence[0].contains("left this node by eth0") && finding.firewall.is_empty(), "{finding:#?}");
}

#[test]
fn silence_from_other_nodes_is_a_finding_only_with_a_rule_and_ends_with_a_visit() {
    let mut agent = settled();
    assert_eq!(traces(&run(&mut agent, 300, &Node { is_visited: false, ..QUIET })), 3);
    assert_eq!(agent.report.verdict, Status::Healthy);

    run(&mut agent, 10, &QUIET);
    let deny = rule("FORWARD", Some(9), "ct state new drop", RuleOwner::Unknown);
    run(&mut agent, 20, &Node { trace: &dropped_by(&deny, Hook::Forward), is_visited: false, ..QUIET });
    assert_eq!(agent.report.findings[0].firewall, [deny]);
    assert_eq!(sole_finding(agent.report.clone()), ("inbound-blocked".into(), Severity::Warning));
    run(&mut agent, 7, &QUIET);
    assert_eq!(agent.report.verdict, Status::Healthy);
}

#[test]
fn without_the_inspector_the_advice_mentions_it_and_a_broken_one_gives_a_note() {
    let mut agent = Scripted::running();
    block_forwarding(&mut agent);
    assert!(agent.after(10).findings[0].advice.to_string().ends_with("inspector.enabled, nodenet names the rule."));
    assert!(agent.jobs.is_empty());

    let mut agent = inspected().started();
    agent.tell(Input::Inspected(Inspected::Failed("this kernel lacks owned tables".into())));
    let report = agent.after(1);
    assert!(report.notes.iter().any(|note| note.text.ends_with("rules: this kernel lacks owned tables")));
    assert_eq!(report.verdict, Status::Healthy);
}

fn stale(port: u64, seconds_left: u64) -> StaleEntry {
    let (client, service) = (parse(&format!("10.244.11.2:{port}")), parse("10.96.0.10:53"));
    StaleEntry { client, service, endpoint: parse("10.244.12.77"), seconds_left: seconds_left as u32 }
}

#[test]
fn only_a_stale_entry_that_is_in_use_is_a_finding() {
    let verdict = |entries: &dyn Fn(u64) -> Vec<StaleEntry>| {
        let mut agent = inspected();
        run(
            &mut agent,
            60,
            &Node { census: &|second| Census { stale: entries(second), ..Census::default() }, ..QUIET },
        );
        agent.report
    };
    let in_use = verdict(&|_| vec![stale(4000, 29)]);
    assert!(in_use.findings[0].evidence[0].contains("pod kube-system/coredns (10.244.11.2)"), "{in_use:#?}");
    assert_eq!(sole_finding(in_use), ("conntrack-stale".into(), Severity::Warning));
    assert_eq!(verdict(&|second| vec![stale(4000, 120 - second)]).findings, []);
    // New flows go there too, so some rule means them to.
    assert_eq!(verdict(&|second| vec![stale(4000, 29), stale(5000 + second, 29)]).findings, []);
}

/// A flow from another node's pod to a host port here, whose client sends once in `period` seconds until `end`.
fn to_a_host_port(endpoint: &str, period: u64, end: u64) -> impl Fn(u64) -> Census {
    let (client, service, endpoint) = (parse("10.244.12.9:4000"), parse("198.51.100.11:6831"), parse(endpoint));
    move |second| {
        let seconds_left = 120_u64.saturating_sub(second - second.min(end) / period * period) as u32;
        Census { stale: vec![StaleEntry { client, service, endpoint, seconds_left }], ..Census::default() }
    }
}

#[test]
fn a_flow_to_a_pod_that_is_gone_is_one_finding_at_any_pace_and_is_hidden_off_the_node() {
    for (period, clears_within) in [(2, 30), (25, 70)] {
        let mut agent = inspected();
        let node = Node { census: &to_a_host_port("10.244.11.77", period, 200), ..QUIET };
        run(&mut agent, 200, &node);
        assert_eq!(sole_finding(agent.report.clone()).0, "conntrack-stale");
        let public = nodenet_core::hide::Public::round(&agent.report, agent.engine.snapshot()).unwrap();
        let text = serde_json::to_string(&public).unwrap();
        assert!(public.0.findings[0].advice.to_string().contains("only on the node"), "{text}");
        assert!(!["10.244.12.9", ":6831", "10.244.11.77"].iter().any(|part| text.contains(part)), "{text}");
        run(&mut agent, clears_within, &node);
        let openings = agent.report.timeline.iter().filter(|entry| entry.kind == TimelineKind::Opened).count();
        assert_eq!((agent.report.verdict, openings), (Status::Healthy, 1));
    }
}

#[test]
fn a_pod_is_gone_once_it_has_left_the_list_whatever_its_ipam() {
    let mut agent = inspected();
    let pod = Pod { terminating: true, ..stray_pod(&[Family::Ipv4]) };
    present(&mut agent.sources().cluster.pods).push(pod);
    let node = Node { census: &to_a_host_port("10.77.0.2", 2, 900), ..QUIET };
    run(&mut agent, 90, &node);
    assert!(!ids(&agent.report).contains(&"conntrack-stale"));
    present(&mut agent.sources().cluster.pods).pop();
    run(&mut agent, 340, &node);
    assert_eq!(ids(&agent.report), ["conntrack-stale"]);
}

#[test]
fn a_services_flow_is_stale_though_another_pod_has_the_address_now() {
    let mut agent = inspected();
    let entry = StaleEntry { service: parse("10.96.0.77:8125"), endpoint: parse("10.244.11.2"), ..stale(4000, 29) };
    let census = |_| Census { stale: vec![entry], fronts: vec![entry.service], ..Census::default() };
    run(&mut agent, 60, &Node { census: &census, ..QUIET });
    assert_eq!(agent.report.findings, []);
    assert_eq!(agent.engine.snapshot().inspection.as_ref().unwrap().fronts, [entry.service]);
    let endpoints = Observed::Present(replica("w2", 12, 8));
    let service = Service { name: "shop/statsd".into(), endpoints, ..Service::default() };
    agent.sources().cluster.owners.fronts.push(FrontedService { front: entry.service, service });
    run(&mut agent, 40, &Node { census: &census, ..QUIET });
    let finding = &agent.report.findings[0];
    assert!(
        finding.subject.is_empty() && finding.evidence[0].contains("shop/statsd) still goes to pod"),
        "{finding:#?}"
    );
}

#[test]
fn a_filling_table_names_who_fills_it() {
    let mut agent = settled();
    present(&mut agent.sources().host.conntrack).entries = 900;
    let heaviest_sources = vec![SourceCount { address: parse("10.244.11.2"), entries: 810 }];
    run(
        &mut agent,
        15,
        &Node { census: &|_| Census { heaviest_sources: heaviest_sources.clone(), ..Census::default() }, ..QUIET },
    );
    let evidence = agent.report.findings[0].evidence.join("\n");
    assert!(evidence.contains("pod kube-system/coredns (10.244.11.2) with 810 (90%)"), "{evidence}");
}

#[test]
fn a_rule_that_only_pods_meet_is_not_blamed_for_services_that_the_host_has_lost_too() {
    let (mut agent, reject) = (settled(), rule("FORWARD", Some(7), "reject", RuleOwner::Firewalld));
    agent.fail(Reason::Timeout, |id| from_a_pod(id) || to_cluster_ip(id));
    let is_a_pods = |flow: &ProbeFlow| matches!(flow.sender, ProbeSender::Canary(_));
    let trace = |flow: &ProbeFlow| dropped_by(&reject, Hook::Forward)(flow).filter(|_| is_a_pods(flow));
    run(&mut agent, 15, &Node { trace: &trace, ..QUIET });
    assert_eq!(ids(&agent.report), ["forward-blocked", "service-rules-stale"]);
    let [pods, services] = [0, 1].map(|index| &agent.report.findings[index]);
    assert!(pods.summary.contains("firewalld"), "{pods:#?}");
    assert!(services.summary.contains("out of date"), "{services:#?}");
    assert!(services.advice.to_string().contains("kube-proxy"), "{services:#?}");
}

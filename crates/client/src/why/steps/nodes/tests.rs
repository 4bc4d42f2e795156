//! The reports are the real engine's, on node w1 of the simulator's cluster.

use std::rc::Rc;

use nodenet_core::analysis::policy::Transport;
use nodenet_core::hide::Public;
use nodenet_core::model::{Family, Observed, ProbeId, ProbeKind, Protocol, Reason, RouteLookup};
use nodenet_k8s::{Pod, Service};
use nodenet_sim::fixture::{parse, pod_addresses, present, stray_pod};
use nodenet_sim::scripted::{Scripted, forwarded, from_a_pod, ids, on, to_cluster_ip};

use super::*;
use crate::why::flow::{FlowEnd, Leg, Lookup};
use crate::why::report::State::{Failed, Ok as Clear, Unknown};

fn report(id: &str, cause: impl FnOnce(&mut Scripted)) -> Report {
    let mut agent = Scripted::running();
    cause(&mut agent);
    let report = agent.after(15);
    assert_eq!(ids(&report), [id]);
    report
}

fn number(node: &str) -> usize {
    10 + ["cp", "w1", "w2", "w3"].iter().position(|known| *known == node).unwrap()
}

fn host(node: &str) -> FlowEnd {
    FlowEnd::at(parse(&format!("198.51.100.{}", number(node))), Some(node.into()))
}

/// One that the agent does not probe.
fn pod(node: &str) -> FlowEnd {
    let end = FlowEnd::at(parse(&format!("10.244.{}.99", number(node))), Some(node.into()));
    FlowEnd { pod: Some(Pod { stand_in: true, ..Pod::default() }), ..end }
}

fn direct(from: FlowEnd, to: FlowEnd) -> Flow {
    let leg = Leg { client: 0, address: to.addresses.first().copied(), to: Rc::new(to), port: 8080 };
    Flow { clients: vec![from], legs: vec![leg], ..Flow::default() }
}

fn proxied(from: FlowEnd, to: FlowEnd) -> Flow {
    Flow { service: Some(Service::default()), fronts: vec![parse("10.96.0.81:80")], ..direct(from, to) }
}

fn to_outside(name: &str) -> Flow {
    let lookup = Lookup { name: name.into(), asks_dns: true, asks_cluster: true, outside: Some(name.into()) };
    Flow { lookup: Some(lookup), ..direct(pod("w1"), FlowEnd { name: name.into(), ..FlowEnd::default() }) }
}

fn judged(agent: AgentReport, flow: &Flow) -> Vec<Step> {
    let agents = Agents { answers: vec![("w1".into(), Ok(Some(Ok(agent))))], ..Agents::default() };
    let mut record = Record::default();
    agents.judge(flow, &mut record);
    record.steps
}

fn states<const N: usize>(report: &Report, flows: [Flow; N]) -> [State; N] {
    flows.map(|flow| judged(AgentReport::full(report.clone()), &flow)[0].state)
}

fn lose_routes(agent: &mut Scripted, addresses: &[&str]) {
    for ip in addresses {
        agent.sources().host.routes.insert(parse(ip), Observed::Present(RouteLookup::Unusable("no route".into())));
    }
}

fn in_ipv4(id: &ProbeId) -> bool {
    id.family == Some(Family::Ipv4)
}

fn forwarding_off() -> Report {
    report("ip-forwarding-off", |agent| {
        agent.sysctl("net.ipv4.ip_forward", 0);
        agent.fail(Reason::Timeout, |id| forwarded(id) && in_ipv4(id));
    })
}

#[test]
fn forwarding_stops_only_pods_that_leave_the_node() {
    let flows = [direct(pod("w2"), pod("w1")), direct(pod("w1"), pod("w1")), direct(host("w1"), pod("w2"))];
    assert_eq!(states(&forwarding_off(), flows), [Failed, Clear, Clear]);
}

#[test]
fn bridge_netfilter_stops_only_a_service_whose_backend_is_on_the_same_bridge() {
    let report = report("bridge-netfilter-off", |agent| {
        agent.sysctl("net.bridge.bridge-nf-call-iptables", 0);
        agent.lose(Reason::Timeout, 4, |id| from_a_pod(id) && id.kind == ProbeKind::DnsService && in_ipv4(id));
    });
    let flows = [proxied(pod("w1"), pod("w1")), proxied(pod("w1"), pod("w2")), direct(pod("w1"), pod("w1"))];
    assert_eq!(states(&report, flows), [Failed, Clear, Clear]);
}

#[test]
fn the_hosts_route_for_services_is_no_concern_of_pods() {
    let report = report("service-route-missing", |agent| {
        lose_routes(agent, &["10.96.0.1", "10.96.0.10", "10.96.0.99"]);
        agent.fail(Reason::Unreachable, |id| !from_a_pod(id) && to_cluster_ip(id) && in_ipv4(id));
    });
    let flows = [proxied(host("w1"), pod("w1")), proxied(pod("w1"), pod("w2")), proxied(pod("w1"), pod("cp"))];
    assert_eq!(states(&report, flows), [Failed, Clear, Clear]);
}

#[test]
fn a_fault_of_one_transport_spares_the_other() {
    let report = report("node-isolated", |agent| {
        agent.fail(Reason::Timeout, |id| id.protocol == Protocol::Udp && (on(id, "w2") || on(id, "cp")));
    });
    let over_udp = Flow { transport: Transport::Udp, ..direct(pod("w1"), pod("w2")) };
    assert_eq!(states(&report, [over_udp, direct(pod("w1"), pod("w2"))]), [Failed, Clear]);
}

#[test]
fn a_peer_that_admits_a_fault_of_udp_does_not_block_tcp() {
    let mut agent = Scripted::with(|script| {
        script.sources.cluster.peers = Observed::Present(script.sources.cluster.peers.items()[1..].into());
    })
    .started();
    agent.world.admitting.push("w2");
    agent.fail(Reason::Timeout, |id| {
        id.protocol == Protocol::Udp && on(id, "w2") && (from_a_pod(id) || id.kind != ProbeKind::Peer)
    });
    let report = agent.after(15);
    assert_eq!(ids(&report), ["peer-pods-unreachable"]);
    let over_udp = Flow { transport: Transport::Udp, ..direct(pod("w1"), pod("w2")) };
    let [udp, tcp] = states(&report, [over_udp, direct(pod("w1"), pod("w2"))]);
    assert!(udp != Clear && tcp == Clear, "{udp:?} {tcp:?} {:#?}", report.findings);
}

#[test]
fn missing_routes_to_every_probed_node_cast_doubt_on_the_others() {
    let report = report("pod-route-missing", |agent| {
        lose_routes(agent, &["10.244.10.3", "10.244.12.2", "10.244.12.3"]);
        let to_pods = |id: &ProbeId| id.address.is_some_and(|to| to.to_string().starts_with("10.244."));
        agent.fail(Reason::Unreachable, move |id| to_pods(id) && !on(id, "w1"));
    });
    let flows = ["w2", "cp", "w3", "w1"].map(|node| direct(pod("w1"), pod(node)));
    assert_eq!(states(&report, flows), [Failed, Failed, Unknown, Clear]);
}

#[test]
fn a_missing_route_to_one_node_spares_the_others_and_that_nodes_host() {
    let report = report("pod-route-missing", |agent| {
        lose_routes(agent, &["10.244.10.3"]);
        agent.fail(Reason::Unreachable, |id| id.address.is_some_and(|to| to.ip().to_string() == "10.244.10.3"));
    });
    let flows = [pod("cp"), pod("w2"), pod("w3"), host("cp")].map(|to| direct(pod("w1"), to));
    assert_eq!(states(&report, flows), [Failed, Clear, Clear, Clear]);
    assert_eq!(states(&report, [direct(pod("cp"), pod("w1"))]), [Failed], "the replies need that route");
}

#[test]
fn a_lost_route_to_the_nodes_own_pods_stops_what_is_routed_to_them() {
    let report = report("pod-route-missing", |agent| {
        lose_routes(agent, &["10.244.11.2", "10.244.11.3"]);
        agent.fail(Reason::Timeout, |id| in_ipv4(id) && (from_a_pod(id) || on(id, "w1")));
    });
    let flows = [direct(pod("w2"), pod("w1")), direct(host("w1"), pod("w1")), direct(pod("w1"), pod("w2"))];
    assert_eq!(states(&report, flows), [Failed; 3]);
    assert_eq!(states(&report, [direct(host("w1"), host("w2"))]), [Clear]);
}

#[test]
fn an_input_firewall_stops_only_a_pod_that_dials_its_own_node() {
    let mut agent =
        Scripted::with(|script| script.sources.cluster.api.servers = vec![parse("198.51.100.11:6443")]).started();
    agent.fail(Reason::Timeout, |id| from_a_pod(id) && id.kind.is_to_the_api());
    let report = agent.after(15);
    assert_eq!(ids(&report), ["forward-blocked"]);
    let flows = [direct(pod("w1"), host("w1")), direct(host("w1"), pod("w2")), direct(pod("w2"), host("w1"))];
    assert_eq!(states(&report, flows), [Failed, Clear, Clear], "{:#?}", report.findings);
}

#[test]
fn a_bridge_that_is_down_stops_pods_though_no_probe_shows_a_path() {
    let mut report = report("pod-bridge-down", |agent| {
        present(&mut agent.sources().host.links)[1].up = false;
        agent.fail(Reason::Timeout, |id| from_a_pod(id) || on(id, "w1"));
    });
    report.findings[0].path.clear();
    assert_eq!(states(&report, [direct(pod("w2"), pod("w1")), direct(host("w2"), host("w1"))]), [Failed, Clear]);
}

#[test]
fn a_failing_agent_that_cannot_say_where_leaves_the_flow_unknown() {
    let mut report = forwarding_off();
    let finding = &mut report.findings[0];
    (finding.id, finding.path, finding.breaks) = ("unexplained-failure".into(), Vec::new(), Vec::new());
    finding.checks = vec![nodenet_core::model::Check::Dns];
    assert_eq!(states(&report, [direct(pod("w2"), pod("w1"))]), [Unknown]);
    report.findings.clear();
    assert_eq!(states(&report, [direct(pod("w2"), pod("w1"))]), [Unknown]);
}

fn with_dead_names(dead: &'static [&str], names: &[&str]) -> Report {
    let names = names.iter().map(|name| (*name).into()).collect();
    let mut agent = Scripted::with(|script| script.sources.settings.external_names = names).started();
    agent.fail(Reason::Servfail, |id| dead.contains(&id.name.as_str()));
    let report = agent.after(15);
    assert_eq!(ids(&report), ["dns-upstream-failing"]);
    report
}

#[test]
fn one_dead_outside_name_blocks_no_other() {
    let flows = || ["gone.example", "alive.example", "other.example"].map(to_outside);
    let both = ["gone.example", "alive.example"];
    assert_eq!(states(&with_dead_names(&["gone.example"], &both), flows()), [Failed, Clear, Clear]);
    assert_eq!(states(&with_dead_names(&["gone.example"], &both[..1]), flows()), [Failed, Unknown, Unknown]);
    let all_dead = with_dead_names(&["gone.example", "alive.example"], &both);
    assert_eq!(states(&all_dead, flows()), [Failed; 3]);
    assert_eq!(states(&all_dead, [proxied(pod("w1"), pod("w2"))]), [Clear]);
    // The name that answers may be in a zone with a resolver of its own.
    let two_dead =
        with_dead_names(&["gone.example", "lost.example"], &["gone.example", "lost.example", "alive.example"]);
    assert_eq!(states(&two_dead, flows()), [Failed, Clear, Unknown]);
}

#[test]
fn an_older_agent_is_unknown_and_a_restricted_one_casts_doubt() {
    let flow = direct(pod("w2"), pod("w1"));
    let older = judged(AgentReport::full(Report { topology: None, ..Scripted::running().after(1) }), &flow);
    assert!(older[0].state == Unknown && format!("{:?}", older[0]).contains("pgrade"), "{older:?}");

    let mut report = Report { topology: None, ..forwarding_off() };
    report.findings[0].breaks.clear();
    let restricted = judged(AgentReport { report, access: Access::Restricted }, &flow);
    assert!(restricted[0].state == Unknown && restricted[0].cause.is_some(), "{restricted:?}");
}

#[test]
fn a_finding_is_placed_alike_with_tenants_hidden() {
    let mut agent = Scripted::running();
    for name in ["acme/ledger", "other/ledger"] {
        let mut tenant = stray_pod(&[]);
        (tenant.name, tenant.addresses) = (name.into(), pod_addresses(11, 99));
        present(&mut agent.sources().cluster.pods).push(tenant);
    }
    let whole = agent.after(30);
    let (public, _) = Public::round(&whole, agent.engine.snapshot()).unwrap();
    let names_the_tenant = |report: &Report| serde_json::to_string(report).unwrap().contains("ledger");
    assert!(names_the_tenant(&whole) && !names_the_tenant(&public), "{:#?}", whole.findings);
    let breaks = |report: &Report| Vec::from_iter(report.findings.iter().map(|finding| finding.breaks.clone()));
    assert_eq!((breaks(&public), &public.topology), (breaks(&whole), &whole.topology));
    assert_eq!(ids(&public), ["pod-address-duplicate"]);
    assert_eq!(states(&public, [direct(pod("w2"), pod("w1")), direct(pod("w1"), pod("w2"))]), [Failed, Unknown]);
}

/// As an agent gives a finding that has no breaks.
fn without_breaks(id: &str) -> Report {
    let mut report = forwarding_off();
    (report.findings[0].id, report.findings[0].breaks) = (id.into(), Vec::new());
    report
}

#[test]
fn a_fault_that_is_not_placed_is_tried_by_a_client_that_crosses_nodes() {
    let mut flow = Flow { clients: vec![pod("w1"), pod("w2")], ..Flow::default() };
    flow.lead_to(pod("w1"), 8080);
    let steps = judged(AgentReport::full(without_breaks("ip-forwarding-off")), &flow);
    assert_eq!(Vec::from_iter(&steps[0].concerns.clients), [&1]);
}

#[test]
fn a_firewall_that_stops_the_meshs_port_may_admit_another() {
    assert_eq!(states(&without_breaks("inbound-blocked"), [direct(pod("w2"), pod("w1"))]), [Unknown]);
}

#[test]
fn a_fault_on_one_clients_node_concerns_that_client_alone() {
    let mut flow = Flow { clients: vec![pod("w2"), pod("w1")], ..Flow::default() };
    flow.lead_to(pod("cp"), 8080);
    let steps = judged(AgentReport::full(forwarding_off()), &flow);
    assert_eq!((steps[0].state, Vec::from_iter(&steps[0].concerns.clients)), (Failed, vec![&1]));
}

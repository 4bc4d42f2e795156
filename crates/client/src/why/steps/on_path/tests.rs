//! The findings are the real engine's, on node w1 of the simulator's cluster.

use std::rc::Rc;

use nodenet_core::model::{Observed, ProbeKind, Reason, RouteLookup};
use nodenet_k8s::{Pod, Service};
use nodenet_sim::fixture::parse;
use nodenet_sim::scripted::{Scripted, forwarded, from_a_pod, ids, on, to_cluster_ip};

use super::Relevance::*;
use super::*;
use crate::why::flow::FlowEnd;

fn finding(id: &str, cause: impl FnOnce(&mut Scripted)) -> Finding {
    let mut agent = Scripted::running();
    cause(&mut agent);
    let mut report = agent.after(15);
    assert_eq!(ids(&report), [id]);
    report.findings.remove(0)
}

fn host(node: &str) -> FlowEnd {
    FlowEnd::at(parse("198.51.100.99"), Some(node.into()))
}

fn pod(node: &str) -> FlowEnd {
    FlowEnd {
        pod: Some(Pod { stand_in: true, ..Pod::default() }),
        ..FlowEnd::at(parse("10.244.0.99"), Some(node.into()))
    }
}

fn direct(from: FlowEnd, to: FlowEnd) -> Flow {
    let leg = Leg { client: 0, address: to.addresses.first().copied(), to: Rc::new(to), port: 8080 };
    Flow { clients: vec![from], legs: vec![leg], ..Flow::default() }
}

fn proxied(from: FlowEnd, to: FlowEnd) -> Flow {
    Flow { service: Some(Service::default()), ..direct(from, to) }
}

fn relevances<const N: usize>(finding: &Finding, flows: [Flow; N]) -> [Option<Relevance>; N] {
    flows.map(|flow| relevance(&flow, "w1", finding))
}

#[test]
fn forwarding_stops_only_pods_that_leave_the_node() {
    let finding = finding("ip-forwarding-off", |agent| {
        agent.sysctl("net.ipv4.ip_forward", 0);
        agent.fail(Reason::Timeout, |id| forwarded(id) && id.family == Some(Family::Ipv4));
    });
    let flows = [direct(pod("w2"), pod("w1")), direct(pod("w1"), pod("w1")), direct(host("w1"), pod("w2"))];
    assert_eq!(relevances(&finding, flows), [Some(Certain), None, None], "{finding:#?}");
}

#[test]
fn bridge_netfilter_stops_only_a_service_whose_backend_is_on_the_same_bridge() {
    let finding = finding("bridge-netfilter-off", |agent| {
        agent.sysctl("net.bridge.bridge-nf-call-iptables", 0);
        agent.lose(Reason::Timeout, 4, |id| {
            from_a_pod(id) && id.kind == ProbeKind::DnsService && id.family == Some(Family::Ipv4)
        });
    });
    let flows = [proxied(pod("w1"), pod("w1")), proxied(pod("w1"), pod("w2")), direct(pod("w1"), pod("w1"))];
    assert_eq!(relevances(&finding, flows), [Some(Certain), None, None], "{finding:#?}");
}

#[test]
fn the_hosts_route_for_services_is_no_concern_of_pods() {
    let finding = finding("service-route-missing", |agent| {
        for ip in ["10.96.0.1", "10.96.0.10", "10.96.0.99"] {
            agent.sources().host.routes.insert(parse(ip), Observed::Present(RouteLookup::Unusable("no route".into())));
        }
        agent.fail(Reason::Unreachable, |id| !from_a_pod(id) && to_cluster_ip(id) && id.family == Some(Family::Ipv4));
    });
    let flows = [proxied(host("w1"), pod("w1")), proxied(pod("w1"), pod("w2")), proxied(pod("w1"), pod("cp"))];
    assert_eq!(relevances(&finding, flows), [Some(Certain), None, None], "{finding:#?}");
}

#[test]
fn a_fault_of_one_transport_spares_the_other() {
    let finding = finding("node-isolated", |agent| {
        agent.fail(Reason::Timeout, |id| id.protocol == Protocol::Udp && (on(id, "w2") || on(id, "cp")));
    });
    let over_udp = Flow { transport: Transport::Udp, ..direct(pod("w1"), pod("w2")) };
    assert_eq!(relevances(&finding, [over_udp, direct(pod("w1"), pod("w2"))]), [Some(Certain), None], "{finding:#?}");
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
    let [udp, tcp] = relevances(&report.findings[0], [over_udp, direct(pod("w1"), pod("w2"))]);
    assert!(udp.is_some() && tcp.is_none(), "{:#?}", report.findings);
}

#[test]
fn missing_routes_to_several_nodes_concern_more_than_the_one_that_the_path_shows() {
    let finding = finding("pod-route-missing", |agent| {
        for ip in ["10.244.10.3", "10.244.12.2", "10.244.12.3"] {
            agent.sources().host.routes.insert(parse(ip), Observed::Present(RouteLookup::Unusable("no route".into())));
        }
        let to_pods =
            |id: &nodenet_core::model::ProbeId| id.address.is_some_and(|to| to.to_string().starts_with("10.244."));
        agent.fail(Reason::Unreachable, move |id| to_pods(id) && !on(id, "w1"));
    });
    let flows = [direct(pod("w1"), pod("w2")), direct(pod("w1"), pod("cp")), direct(pod("w1"), pod("w1"))];
    let [to_w2, to_cp, here] = relevances(&finding, flows);
    assert!(to_w2.is_some() && to_cp.is_some() && here.is_none(), "{finding:#?}");
}

#[test]
fn an_input_firewall_stops_only_a_pod_that_dials_its_own_node() {
    let hop = |hop, state| PathHop {
        hop,
        name: Default::default(),
        state,
        node: Some("w1".into()),
        address: None,
        flows: None,
    };
    let from_pods = Some(Flows { vantage: Some(Vantage::Pod), ..Flows::ALL });
    let input = PathHop { flows: from_pods, ..hop(HopKind::Host, HopState::Suspect) };
    let mut finding = nodenet_sim::samples::finding("forward-blocked", nodenet_core::model::Severity::Critical);
    finding.path = vec![hop(HopKind::Pod, HopState::Clear), input];
    let flows = [direct(pod("w1"), host("w1")), direct(host("w1"), pod("w2")), direct(pod("w2"), host("w1"))];
    assert_eq!(relevances(&finding, flows), [Some(Certain), None, None]);
}

//! Each kind of tunnel, and routes that a daemon learns: the marked hops and the advice fit what is there.

use super::*;

const FAR_PODS: [&str; 3] = ["10.244.10.3", "10.244.12.2", "10.244.12.3"];

fn is_to(id: &ProbeId, prefix: &str) -> bool {
    id.address.is_some_and(|address| address.ip().to_string().starts_with(prefix))
}

fn set_route(agent: &mut Scripted, address: &str, lookup: RouteLookup) {
    agent.sources().host.routes.insert(parse(address), Observed::Present(lookup));
}

fn found(range: &str, gateway: Option<&str>, link: u32, learnt: bool) -> RouteLookup {
    RouteLookup::Found(Route { destination: parse(range), gateway: gateway.map(parse), link: Some(link), learnt })
}

fn through(kind: &str) -> Scripted {
    let mut agent = Scripted::healthy();
    let geneve_port = (kind == "geneve").then_some(6081);
    present(&mut agent.sources().host.links).push(Link { geneve_port, ..link(9, "tn0", kind, "10.244.11.0/32") });
    for pod in FAR_PODS {
        set_route(&mut agent, pod, found("10.244.0.0/16", None, 9, false));
    }
    agent.after(5);
    agent.started()
}

fn only_finding(mut report: Report, id: &str) -> Finding {
    assert_eq!(ids(&report), [id]);
    report.findings.remove(0)
}

fn marked(finding: &Finding) -> Vec<&str> {
    let is_marked = |state| matches!(state, HopState::Broken | HopState::Suspect);
    hop_states(finding).into_iter().filter(|(_, state)| is_marked(*state)).map(|(name, _)| name).collect()
}

fn advice(finding: &Finding) -> String {
    format!("{:?}", finding.advice)
}

#[test]
fn each_kind_of_tunnel_is_marked_and_has_advice_of_its_own() {
    let kinds = [
        ("ipip", "IP protocol 4 (IPIP)"),
        ("gre", "IP protocol 47"),
        ("geneve", "UDP port 6081"),
        ("wireguard", "wg show tn0"),
        ("tun", "the program behind tn0"),
    ];
    for (kind, own) in kinds {
        for (lost, hops) in [("10.244.12.", &["tn0", "forwarding on w2"][..]), ("10.244.1", &["tn0"])] {
            let mut agent = through(kind);
            agent.fail(Reason::Timeout, move |id| is_to(id, lost) && !is_to(id, "10.244.11."));
            let finding = only_finding(agent.after(10), "peer-pods-unreachable");
            assert_eq!(marked(&finding), hops, "{kind}");
            for (_, piece) in kinds {
                assert_eq!(advice(&finding).contains(piece), piece == own, "{kind}: {}", advice(&finding));
            }
        }
    }
}

/// As Calico lays it out: no bridge, and each route through tunl0 has the far node as its gateway.
#[test]
fn ipip_by_a_gateway_is_quiet_until_its_protocol_is_dropped_or_its_link_is_down() {
    let mut agent = Scripted::healthy();
    agent.network().bridge = None;
    let links = present(&mut agent.sources().host.links);
    links.retain(|link| link.kind != "bridge");
    links.push(Link { mtu: 1480, ..link(9, "tunl0", "ipip", "10.244.11.0/32") });
    for (pod, node) in FAR_PODS.into_iter().zip([10, 12, 12]) {
        let (range, gateway) = (format!("10.244.{node}.0/24"), format!("198.51.100.{node}"));
        set_route(&mut agent, pod, found(&range, Some(&gateway), 9, true));
    }
    assert_eq!(ids(&agent.after(30)), [""; 0]);

    agent.fail(Reason::Timeout, |id| is_to(id, "10.244.1") && !is_to(id, "10.244.11."));
    let dropped = only_finding(agent.after(15), "peer-pods-unreachable");
    assert_eq!(marked(&dropped), ["tunl0"]);
    assert!(advice(&dropped).contains("IP protocol 4"), "{dropped:#?}");

    present(&mut agent.sources().host.links).last_mut().unwrap().up = false;
    for pod in FAR_PODS {
        set_route(&mut agent, pod, found("0.0.0.0/0", Some("198.51.100.1"), 2, false));
    }
    let down = only_finding(agent.after(15), "tunnel-down");
    let said = format!("{dropped:?} {down:?}").to_lowercase();
    assert!(["vxlan", "bridge", "cni0"].iter().all(|absent| !said.contains(absent)), "{said}");
}

#[test]
fn a_tunnel_is_no_suspect_once_the_far_node_owns_up() {
    let mut agent = through("wireguard");
    agent.world.admitting.push("w2");
    agent.fail(Reason::Timeout, |id| is_to(id, "10.244.12."));
    let finding = only_finding(agent.after(10), "peer-pods-unreachable");
    assert!(!marked(&finding).contains(&"tn0") && !advice(&finding).contains("wg show"), "{finding:#?}");
}

#[test]
fn a_programs_link_overlaps_the_pod_range_unless_it_carries_pods() {
    let mut overlay = through("tun");
    present(&mut overlay.sources().host.links).last_mut().unwrap().addresses[0].cidr = parse("10.244.0.11/16");
    assert_eq!(overlay.after(10).verdict, Status::Healthy);

    let mut beside_a_vpn = Scripted::running();
    present(&mut beside_a_vpn.sources().host.links).push(link(9, "tun0", "tun", "10.244.0.11/16"));
    assert_eq!(ids(&beside_a_vpn.after(10)), ["cidr-overlap"]);
}

#[test]
fn a_learnt_route_may_lead_by_a_router_and_not_by_another_node() {
    for (gateway, expected) in [("198.51.100.254", "peer-pods-unreachable"), ("198.51.100.10", "pod-route-missing")] {
        let mut agent = Scripted::healthy();
        for pod in &FAR_PODS[1..] {
            set_route(&mut agent, pod, found("10.244.12.0/24", Some(gateway), 2, true));
        }
        let mut agent = agent.started();
        agent.fail(Reason::Timeout, |id| is_to(id, "10.244.12."));
        assert_eq!(ids(&agent.after(10)), [expected]);
    }
}

#[test]
fn an_unready_pod_on_another_network_needs_no_route_here() {
    let mut agent = Scripted::running();
    set_route(&mut agent, "10.244.11.3", found("10.244.11.3/32", None, 7, false));
    set_route(&mut agent, "203.0.113.9", RouteLookup::Unusable(RouteLookup::NO_ROUTE.into()));
    let pod = Pod { name: "a/vm".into(), addresses: all("203.0.113.9"), phase: Phase::Running, ..Pod::default() };
    present(&mut agent.sources().cluster.pods).push(Pod { runs_unready: true, ..pod });
    assert!(!ids(&agent.after(20)).contains(&"pod-route-missing"));
}

#[test]
fn a_pod_under_the_nodes_blackhole_is_named_only_while_it_runs() {
    for (runs_unready, expected) in [(true, &["pod-route-missing"][..]), (false, &[])] {
        let mut agent = Scripted::running();
        set_route(&mut agent, "10.244.11.3", found("10.244.11.3/32", None, 7, false));
        set_route(&mut agent, "10.244.11.9", RouteLookup::Unusable("a blackhole route".into()));
        let pod = Pod { name: "a/job".into(), addresses: all("10.244.11.9"), phase: Phase::Running, ..Pod::default() };
        agent.lease(parse("10.244.11.9"), 60);
        present(&mut agent.sources().cluster.pods).push(Pod { runs_unready, ..pod });
        assert_eq!(ids(&agent.after(20)), expected);
    }
}

use super::*;

const BOTH: &[Family] = &Family::ALL;
const V4: &[Family] = &[Family::Ipv4];
const V6: &[Family] = &[Family::Ipv6];
const CLUSTER: Front = Front::Proxied { families: V4, local: false };
const LOCAL: Front = Front::Proxied { families: V4, local: true };

fn ready(address: &str, node: &'static str) -> Backend<'static> {
    Backend {
        address: address.parse().ok(),
        port: Some(80),
        ready: true,
        draining: false,
        node: Some(node),
        hints: None,
    }
}

fn draining(address: &str, node: &'static str) -> Backend<'static> {
    Backend { ready: false, draining: true, ..ready(address, node) }
}

fn from_w1<'a>(front: Front<'a>, backends: &[Backend], families: &[Family]) -> Result<Way<'a>, Flaw> {
    meet(front, backends, Client { node: Some("w1"), zone: Some("a"), families })
}

#[test]
fn an_external_name_needs_no_endpoint() {
    assert_eq!(from_w1(Front::Alias("db.example"), &[], V4), Ok(Way::Alias("db.example")));
}

#[test]
fn a_proxy_falls_back_on_terminating_endpoints_and_dns_does_not() {
    let backends = [draining("10.0.0.1", "w1"), ready("10.0.0.2", "w2")];
    assert_eq!(from_w1(CLUSTER, &backends, V4), Ok(Way::Backends(vec![1])));
    assert_eq!(from_w1(CLUSTER, &backends[..1], V4), Ok(Way::Backends(vec![0])));
    assert_eq!(from_w1(LOCAL, &backends, V4), Ok(Way::Backends(vec![0])));
    assert_eq!(from_w1(Front::Headless, &backends[..1], V4), Err(Flaw::NoReadyEndpoint));
    assert_eq!(from_w1(CLUSTER, &[], V4), Err(Flaw::NoReadyEndpoint));
}

#[test]
fn a_local_policy_keeps_to_the_clients_node_when_that_is_known() {
    let backends = [ready("10.0.0.2", "w2"), Backend { node: None, ..ready("10.0.0.3", "") }];
    assert_eq!(from_w1(LOCAL, &backends, V4), Err(Flaw::NoLocalEndpoint));
    assert_eq!(meet(LOCAL, &backends, Client { node: None, zone: None, families: &[] }), Ok(Way::Backends(vec![0, 1])));
}

#[test]
fn hints_narrow_only_the_ready_backends_of_a_proxy_with_the_cluster_policy() {
    let hint = |node: &str, zone: &str| Hints { nodes: vec![node.into()], zones: vec![zone.into()] };
    let (here, near, far) = (hint("w1", "a"), hint("w2", "a"), hint("w3", "b"));
    let hinted = |hints| Backend { hints: Some(hints), ..ready("10.0.0.1", "w1") };
    let ending = |hints| Backend { ready: false, draining: true, ..hinted(hints) };
    for (front, backends, wanted) in [
        (CLUSTER, [hinted(&here), hinted(&near), hinted(&far)], vec![0]),
        (CLUSTER, [ending(&here), hinted(&near), hinted(&far)], vec![1]),
        (CLUSTER, [draining("10.0.0.1", "w1"), hinted(&near), hinted(&far)], vec![1]),
        (CLUSTER, [ready("10.0.0.1", "w1"), hinted(&near), hinted(&far)], vec![0, 1, 2]),
        (CLUSTER, [ending(&here), hinted(&far), hinted(&far)], vec![1, 2]),
        (CLUSTER, [ending(&here), ending(&near), ending(&far)], vec![0, 1, 2]),
        (LOCAL, [hinted(&here), hinted(&near), hinted(&far)], vec![0, 1, 2]),
        (Front::Headless, [hinted(&here), hinted(&near), hinted(&far)], vec![0, 1, 2]),
    ] {
        assert_eq!(from_w1(front, &backends, V4), Ok(Way::Backends(wanted)), "{front:?} {backends:?}");
    }
}

#[test]
fn only_backends_that_have_the_port_serve() {
    let backends = [Backend { port: None, ..ready("10.0.0.1", "w1") }, ready("10.0.0.2", "w2")];
    assert_eq!(from_w1(CLUSTER, &backends, V4), Ok(Way::Backends(vec![1])));
    assert_eq!(from_w1(CLUSTER, &backends[..1], V4), Err(Flaw::TargetPortWrong));
}

#[test]
fn the_first_family_that_both_have_and_that_works_is_used() {
    let (dual, backends) =
        (Front::Proxied { families: BOTH, local: false }, [ready("10.0.0.1", "w1"), ready("fd00::1", "w1")]);
    assert_eq!(from_w1(dual, &backends, BOTH), Ok(Way::Backends(vec![0])));
    assert_eq!(from_w1(dual, &backends, V6), Ok(Way::Backends(vec![1])));
    assert_eq!(from_w1(dual, &backends[1..], BOTH), Ok(Way::Backends(vec![0])));
    assert_eq!(from_w1(CLUSTER, &backends, V6), Err(Flaw::FamilyMismatch));
    assert_eq!(from_w1(Front::Headless, &backends[..1], V6), Err(Flaw::FamilyMismatch));
}

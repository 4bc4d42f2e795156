//! Healthy set-ups that look odd.

use super::*;

/// Longer than any hold time.
pub fn stays_quiet(agent: &mut Scripted) -> Report {
    let mut report = Report::default();
    for _ in 0..14 {
        report = agent.after(5);
        assert_eq!((report.verdict, &report.findings), (Status::Healthy, &Vec::new()));
    }
    report
}

#[test]
fn an_ipam_that_ignores_the_pod_cidr() {
    for pod_cidrs in [Vec::new(), all("192.168.0.0/24")] {
        let mut agent = Scripted::healthy();
        (agent.network().ipam, agent.network().bridge) = (Ipam::Other("calico-ipam".into()), None);
        present(&mut agent.sources().host.links)[1] = link(3, "vxlan.calico", "vxlan", "10.244.11.0/32");
        agent.own_node().pod_cidrs = pod_cidrs;
        assert_eq!(stays_quiet(&mut agent).checks[&Check::Pool], Status::NotApplicable);
    }
}

#[test]
fn an_air_gapped_cluster() {
    let mut agent = Scripted::healthy();
    agent.fail(Reason::Servfail, |id| id.kind == DnsUpstream);
    stays_quiet(&mut agent);
}

#[test]
fn nodes_that_filter_the_mesh_port_behind_an_overlay() {
    let mut agent = Scripted::healthy();
    agent.fail(Reason::Timeout, |id| matches!(id.kind, Peer | PeerMtu) && !from_a_pod(id));
    assert!(stays_quiet(&mut agent).notes.iter().any(|note| note.text.contains("may be filtered")));
}

#[test]
fn a_peer_that_is_leaving() {
    let mut agent = Scripted::running();
    agent.world.leaving =
        agent.engine.snapshot().probes.iter().filter(|probe| on(&probe.id, "w2")).filter_map(ProbeResult::ip).collect();
    agent.fail(Reason::Timeout, |id| on(id, "w2"));
    stays_quiet(&mut agent);
}

#[test]
fn a_peer_whose_agent_is_down_or_whose_canary_is_frozen() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Refused, |id| id.kind == Peer && !from_a_pod(id) && on(id, "w2"));
    agent.fail(Reason::Timeout, |id| id.kind == Peer && from_a_pod(id) && on(id, "cp"));
    agent.fail(Reason::NoReply, |id| (id.kind, id.protocol) == (Peer, Protocol::Tcp) && from_a_pod(id) && on(id, "cp"));
    stays_quiet(&mut agent);
}

#[test]
fn a_managed_nameserver_with_the_dns_service_scaled_to_nothing() {
    let mut agent = Scripted::healthy();
    let Canary::Connected { pod, .. } = &mut agent.sources().canary else { unreachable!() };
    present(&mut pod.resolver).nameservers = all("169.254.20.10");
    present(&mut agent.sources().cluster.dns_service).as_mut().unwrap().endpoints = Observed::Present(Vec::new());
    agent.fail(Reason::Refused, |id| id.kind == DnsService);
    stays_quiet(&mut agent);
}

#[test]
fn ipvs_holding_every_cluster_ip_and_an_idle_docker_bridge() {
    let mut agent = Scripted::healthy();
    let links = present(&mut agent.sources().host.links);
    links.push(link(4, "kube-ipvs0", "dummy", "10.96.0.1/32 10.96.0.10/32"));
    links.push(link(5, "docker0", "bridge", "10.96.0.1/16"));
    stays_quiet(&mut agent);
}

#[test]
fn a_lease_that_outlives_its_pod_for_a_moment() {
    let mut agent = Scripted::running();
    agent.list_pods();
    present(&mut agent.sources().cluster.pods).remove(0);
    stays_quiet(&mut agent);
    assert_eq!(ids(&agent.after(60)), ["pool-leaked"; 2], "past the grace period it is a leak in each family");
}

#[test]
fn a_joining_node_is_unknown_until_its_grace_is_over() {
    let mut agent = Scripted::healthy();
    agent.sources().cni.config = Observed::Present(CniConfig::Missing { folder: "/etc/cni/net.d".into() });
    agent.sources().canary = Canary::Absent { since: Uptime(0), reason: "not connected".into(), other_version: false };
    let created = Some(agent.now().time);
    let node = agent.own_node();
    (node.created, node.ready, node.not_ready_reason) = (created, false, Some("cni plugin not initialized".into()));
    let report = agent.after(80);
    assert_eq!((report.verdict, ids(&report)), (Status::Unknown, vec![]));
    assert_eq!(ids(&agent.after(15)), ["cni-not-ready"]);
}

#[test]
fn the_wrong_config_folder_names_the_value_to_set() {
    let mut agent = Scripted::healthy();
    agent.sources().cni.config = Observed::Present(CniConfig::Missing { folder: "/etc/cni/net.d".into() });
    let report = agent.after(10);
    assert_eq!((ids(&report), report.checks[&Check::Pool]), (vec!["check-blind"], Status::Unknown));
    assert!(report.notes.iter().any(|note| note.text.contains("hostPaths.cniConf")));
}

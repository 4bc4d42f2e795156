//! Programs that answer on kube-proxy's ports in its place, and a kube-proxy that answers elsewhere.

use std::time::Duration;

use super::*;

fn is_health(id: &ProbeId) -> bool {
    id.kind == KubeProxy
}

fn beside_link(name: &str) -> Scripted {
    let mut agent = Scripted::with(|script| script.interval = Duration::from_secs(5));
    present(&mut agent.sources().host.links).push(link(9, name, "veth", "192.0.2.9/32"));
    agent
}

#[track_caller]
fn stays_healthy(agent: &mut Scripted, seconds: u64) {
    for report in agent.during(seconds) {
        assert_eq!(report.findings, []);
    }
    assert_eq!(agent.report.verdict, Status::Healthy);
}

/// The program stops, and Services with it. Gives the finding's id and advice.
fn after_it_stops(agent: &mut Scripted) -> (String, String) {
    agent.mend();
    agent.fail(Reason::Refused, is_health);
    agent.fail(Reason::Timeout, to_cluster_ip);
    let report = agent.after(30);
    let advice = report.findings[0].advice.to_string();
    (sole_finding(report).0, advice)
}

#[test]
fn what_has_no_livez_is_not_kube_proxy() {
    for (name, program) in [("cilium_host", "Cilium"), ("ovn-k8s-mp0", "OVN"), ("unknown0", "CNI or Service proxy")] {
        for had_kube_proxy in [false, true] {
            let mut agent = beside_link(name);
            if had_kube_proxy {
                stays_healthy(&mut agent, 30);
            }
            agent.answer_with_status(404, is_health);
            stays_healthy(&mut agent, 120);
            let (id, advice) = after_it_stops(&mut agent);
            assert_eq!(id, "service-rules-stale", "{name}");
            assert!(advice.contains(&format!("{program} pod")) && !advice.contains("kubeadm"), "{advice}");
        }
    }
}

#[test]
fn a_404_does_not_turn_loss_into_stale_rules() {
    let mut agent = beside_link("cilium_host");
    agent.answer_with_status(404, is_health);
    stays_healthy(&mut agent, 30);
    agent.lose(Reason::Timeout, 2, |id| id.kind == DnsService && id.protocol == Protocol::Udp);
    assert!(agent.during(60).iter().all(|report| !ids(report).contains(&"service-rules-stale")));
}

#[test]
fn a_cni_that_runs_kube_proxys_health_server_may_lag_for_a_moment() {
    let mut agent = beside_link("bpfin.cali");
    stays_healthy(&mut agent, 30);
    agent.answer_with_status(503, is_health);
    stays_healthy(&mut agent, 45);
    let report = agent.after(45);
    assert!(report.findings[0].summary.starts_with("This node's Calico pod cannot write"), "{:#?}", report.findings);
    let (id, advice) = after_it_stops(&mut agent);
    assert!(id == "service-rules-stale" && advice.contains("Calico pod"), "{id}: {advice}");
}

#[test]
fn a_frozen_replacement_is_named() {
    let mut agent = beside_link("cilium_host");
    agent.answer_with_status(404, is_health);
    stays_healthy(&mut agent, 30);
    agent.mend();
    agent.fail(Reason::NoReply, is_health);
    assert!(agent.after(60).findings[0].summary.starts_with("This node's Cilium pod seems frozen"));
}

#[test]
fn kube_proxy_beside_such_a_cni_is_still_missed_but_not_installed_blindly() {
    let mut with_pod = beside_link("antrea-gw0");
    let pod = Pod { name: "kube-system/kube-proxy-a".into(), host_network: true, ready: true, ..Pod::default() };
    present(&mut with_pod.sources().cluster.pods).push(pod);
    for mut agent in [with_pod, beside_link("antrea-gw0"), beside_link("cilium_host")] {
        stays_healthy(&mut agent, 30);
        let (id, advice) = after_it_stops(&mut agent);
        assert!(id == "kube-proxy-down" && !advice.contains("kubeadm"), "{id}: {advice}");
    }
}

#[test]
fn a_deaf_kube_proxy_is_heard_on_the_ipv6_loopback() {
    let mut agent = Scripted::running();
    agent.fail(Reason::WrongAnswer, |id| id.kind == KubeProxySync);
    agent.fail(Reason::Refused, |id| id.kind == KubeProxySync && id.family == Some(Family::Ipv4));
    let (absent_at, noticed) = (agent.seconds_ago(10), agent.now().uptime);
    agent.sources().cluster.service_arrival = Some(ServiceArrival { name: "a/b".into(), absent_at, noticed });
    assert_eq!(ids(&agent.after(45)), ["service-rules-stale"]);
    agent.mend();
    agent.fail(Reason::Refused, |id| id.kind == KubeProxySync && id.family == Some(Family::Ipv4));
    assert_eq!(agent.after(12).verdict, Status::Healthy);
}

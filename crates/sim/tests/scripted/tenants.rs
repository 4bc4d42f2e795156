//! What one tenant can write or name is told in a note at most. The same from the platform or two tenants is a finding.

use super::*;

const NO_PLUGIN: &str = r#"failed to find plugin "loopback" in path [/opt/cni/bin]"#;

/// Runs for a while with all healthy, and gives the notes.
#[track_caller]
fn notes_while_healthy(agent: &mut Scripted) -> String {
    for report in agent.during(90) {
        assert_eq!((report.verdict, &report.findings), (Status::Healthy, &Vec::new()));
    }
    format!("{:?}", agent.report.notes)
}

fn add_pod(agent: &mut Scripted, name: &str, pod: Pod) {
    let host = 10 + present(&mut agent.sources().cluster.pods).len() as u8;
    let addresses = pod_addresses(11, host);
    addresses.iter().for_each(|address| agent.lease(*address, 0));
    let pod = Pod { name: name.into(), addresses, phase: Phase::Running, ready: true, ..pod };
    present(&mut agent.sources().cluster.pods).push(pod);
}

fn with_host_ports(ports: &[u16]) -> Pod {
    let mapping = |port: &u16| PortMapping { host_ip: None, host_port: *port, container_port: 80 };
    Pod { host_ports: ports.iter().map(mapping).collect(), ..Pod::default() }
}

fn to_port(id: &ProbeId, port: u16) -> bool {
    id.address.is_some_and(|address| address.port() == port)
}

#[test]
fn an_event_is_the_nodes_only_with_evidence_that_its_tenant_cannot_make() {
    type Evidence = fn(&mut Scripted);
    let evidence: [Evidence; 3] = [
        |agent| refuse_pod(agent, "other/new", NO_PLUGIN, 2),
        |agent| refuse_pod(agent, "kube-system/new", NO_PLUGIN, 2),
        |agent| agent.network().plugin = "other".into(),
    ];
    for add in evidence {
        let mut agent = Scripted::running();
        refuse_pod(&mut agent, "team/waits", NO_PLUGIN, 9);
        refuse_pod(&mut agent, "team/canary", "connection refused", 9);
        let notes = notes_while_healthy(&mut agent);
        assert!(notes.contains("team/waits") && !notes.contains("loopback"), "{notes}");
        add(&mut agent);
        assert_eq!(sole_finding(agent.after(10)), ("cni-not-ready".into(), Severity::Critical));
    }
}

#[test]
fn a_pods_own_mistake_is_a_finding_only_for_the_platforms_pods() {
    let mut agent = Scripted::running();
    refuse_pod(&mut agent, "team/typo", "resource is unreasonably small", 2);
    refuse_pod(&mut agent, "other/typo", "resource is unreasonably small", 2);
    assert!(notes_while_healthy(&mut agent).contains("(pod-sandbox-failing): team/typo, other/typo"));
    refuse_pod(&mut agent, "kube-system/typo", "resource is unreasonably small", 2);
    assert_eq!(ids(&agent.after(10)), ["pod-sandbox-failing"]);
}

#[test]
fn a_proxy_or_a_dead_host_port_is_a_finding_once_two_tenants_have_it() {
    let proxied = Pod { proxies_the_api: true, ..Pod::default() };
    let cases = [
        ("proxy-captures-cluster", proxied.clone(), proxied),
        ("host-port-failing", with_host_ports(&[8001]), with_host_ports(&[8002])),
    ];
    for (id, first, second) in cases {
        let mut agent = Scripted::running();
        agent.fail(Reason::Refused, |id| id.kind == HostPort);
        add_pod(&mut agent, "team/one", first);
        assert!(notes_while_healthy(&mut agent).contains(&format!("({id}): team/one")));
        add_pod(&mut agent, "other/two", second);
        assert_eq!(ids(&agent.after(90)), [id]);
    }
}

#[test]
fn a_pod_on_kube_proxys_health_port_neither_accuses_it_nor_hides_its_end() {
    for reason in [Reason::Refused, Reason::NoReply] {
        let mut agent = Scripted::running();
        agent.after(20);
        add_pod(&mut agent, "team/squatter", with_host_ports(&[10256]));
        agent.fail(reason, |id| to_port(id, 10256) || id.kind == ContainerPort);
        notes_while_healthy(&mut agent);
        agent.fail(Reason::Refused, |id| to_port(id, 10249));
        assert_eq!(ids(&agent.after(60)), ["kube-proxy-down"]);
    }
}

#[test]
fn kube_proxy_is_not_judged_by_a_metrics_port_that_is_taken_or_switched_off() {
    for taken in [&[10256, 10249][..], &[10256]] {
        let mut agent = Scripted::running();
        agent.after(20);
        add_pod(&mut agent, "team/squatter", with_host_ports(taken));
        let (absent_at, noticed) = (agent.seconds_ago(10), agent.now().uptime);
        agent.sources().cluster.service_arrival = Some(ServiceArrival { name: "team/new".into(), absent_at, noticed });
        agent.fail(Reason::Refused, |id| matches!(id.kind, KubeProxy | HostPort | ContainerPort));
        agent.fail(Reason::WrongAnswer, move |id| id.kind == KubeProxySync && taken.len() == 2);
        assert!(notes_while_healthy(&mut agent).contains("team/squatter"));
    }
}

#[test]
fn a_pod_that_is_deleted_by_force_keeps_kube_proxys_port_while_its_link_is_there() {
    let mut agent = Scripted::running();
    agent.after(20);
    add_pod(&mut agent, "team/squatter", with_host_ports(&[10256]));
    agent.sources().host.pod_links = Some(present(&mut agent.sources().cluster.pods).len() as u32);
    agent.fail(Reason::NoReply, |id| to_port(id, 10256) || id.kind == ContainerPort);
    agent.after(20);
    present(&mut agent.sources().cluster.pods).pop();
    notes_while_healthy(&mut agent);
}

#[test]
fn a_tenant_on_both_of_kube_proxys_ports_does_not_hide_that_its_pod_is_down() {
    let mut agent = Scripted::running();
    add_pod(&mut agent, "team/squatter", with_host_ports(&[10256, 10249]));
    let trouble = Some("CrashLoopBackOff".into());
    let crashing = Pod { name: "kube-system/kube-proxy-a".into(), host_network: true, trouble, ..Pod::default() };
    present(&mut agent.sources().cluster.pods).push(crashing);
    assert_eq!(ids(&agent.after(60)), ["kube-proxy-down"]);
}

#[test]
fn a_tenant_that_takes_the_port_of_a_dead_kube_proxy_does_not_close_its_finding() {
    let mut agent = Scripted::running();
    agent.after(20);
    agent.fail(Reason::Refused, |id| matches!(id.kind, KubeProxy | HostPort | ContainerPort));
    assert_eq!(ids(&agent.after(60)), ["kube-proxy-down"]);
    add_pod(&mut agent, "team/squatter", with_host_ports(&[10256]));
    assert_eq!(ids(&agent.after(90)), ["kube-proxy-down"]);
}

#[test]
fn a_tenant_cannot_choose_the_plugin_that_the_advice_installs() {
    let mut agent = Scripted::running();
    refuse_pod(&mut agent, "a/forged", r#"failed to find plugin "evil" in path [/x]"#, 2);
    refuse_pod(&mut agent, "kube-system/new", NO_PLUGIN, 2);
    let step = &agent.after(10).findings[0].advice.to_string();
    assert!(step.contains("install the plugin loopback"), "{step}");
}

#[test]
fn a_pod_named_kube_proxy_is_not_taken_for_it() {
    let mut agent = Scripted::healthy();
    agent.fail(Reason::Refused, |id| id.kind == KubeProxy);
    let namesake = Pod { name: "team/kube-proxy-abcde".into(), host_network: true, ..Pod::default() };
    present(&mut agent.sources().cluster.pods).push(namesake);
    agent.after(5);
    assert_eq!(agent.after(400).verdict, Status::Healthy);
}

#[test]
fn a_pod_that_is_too_large_is_named_and_keeps_its_address() {
    let mut agent = Scripted::running();
    add_pod(&mut agent, "team/large", Pod { too_large: true, ..Pod::default() });
    agent.after(600);
    agent.list_pods();
    assert!(notes_while_healthy(&mut agent).contains("skipped: team/large"));
}

#[test]
fn rbac_is_blamed_only_for_a_read_that_was_refused() {
    for (why, is_blamed) in [("the API server's answer is too large", false), ("RBAC denies it", true)] {
        let mut agent = Scripted::running();
        agent.sources().cluster.pods = Observed::Unknown(why.into());
        assert_eq!(agent.after(10).findings[0].advice.to_string().contains("rolebinding"), is_blamed, "{why}");
    }
}

//! A command's single look, from where the agent does not stand.

use std::time::Duration;

use nodenet_core::engine::{Config, Engine};
use nodenet_sim::driver::World;

use super::*;

fn look(place: Place, change: impl FnOnce(&mut Scripted)) -> Report {
    let mut command = Scripted::healthy();
    let sources = command.sources();
    (sources.canary, sources.settings.mesh_port) = (Canary::Disabled, None);
    let denied = || "denied".to_owned();
    sources.cluster = Cluster {
        api: sources.cluster.api.clone(),
        node: Observed::Unknown(denied().into()),
        dns_service: Observed::Unknown(denied().into()),
        ..Cluster::default()
    };
    if place == Place::Pod {
        sources.cluster.api.servers.clear();
    }
    change(&mut command);
    let location = Location { place, description: Default::default() };
    let config = Config { one_shot: Some(location), ..command.world.config() };
    command.engine = Engine::new(command.now(), config, SavedState::default());
    assert!(command.run_until(Duration::from_secs(30), |_| true));
    command.report
}

#[test]
fn a_pod_is_not_taken_for_its_node() {
    let report = look(Place::Pod, |pod| {
        pod.sysctl("net.ipv4.ip_forward", 0);
        pod.fail(Reason::Refused, |id| id.kind == KubeProxy);
    });
    assert_eq!((report.verdict, report.checks[&Check::Pool]), (Status::Healthy, Status::NotApplicable));
    assert!(report.probes.iter().all(|probe| probe.vantage == Vantage::Pod && probe.failed == 0));
}

#[test]
fn a_pod_says_what_fails_and_guesses_no_cause() {
    for (fails, says) in [
        (&[DnsNameserver, DnsSearch, DnsUpstream][..], "Cluster DNS fails from this pod"),
        (&[ApiService], "The API server fails from this pod"),
    ] {
        let report = look(Place::Pod, |pod| pod.fail(Reason::Timeout, move |id| fails.contains(&id.kind)));
        assert_eq!(ids(&report), ["unexplained-failure"]);
        assert!(report.findings[0].summary.starts_with(says), "{report:#?}");
    }
    let report = look(Place::Pod, |pod| pod.fail(Reason::Status, |id| id.protocol == Protocol::Https));
    assert_eq!(ids(&report), ["apiserver-not-ready"]);
}

#[test]
fn a_pod_that_uses_the_nodes_resolver_has_no_wrong_answer() {
    let report = look(Place::Pod, |pod| {
        present(&mut pod.sources().host.resolver).search = vec!["corp.example".into()];
        pod.fail(Reason::Nxdomain, |id| matches!(id.kind, DnsNameserver | DnsSearch));
    });
    assert_eq!((report.verdict, report.checks[&Check::Dns]), (Status::Healthy, Status::NotApplicable));
}

#[test]
fn a_console_without_the_api_is_failing_or_unknown_and_never_healthy() {
    let without_api = |node: &mut Scripted| node.sources().cluster.api.service = None;
    let report = look(Place::Node, without_api);
    assert_eq!((report.verdict, report.checks[&Check::Dns]), (Status::Unknown, Status::Healthy));
    for silent in [&[ApiEndpoint][..], &[ApiEndpoint, DnsNameserver]] {
        let report = look(Place::Node, |node| {
            without_api(node);
            node.fail(Reason::Timeout, move |id| silent.contains(&id.kind));
        });
        assert_eq!((report.verdict, ids(&report)), (Status::Failing, vec!["apiserver-unreachable"]));
    }
}

#[test]
fn an_endpoint_that_refuses_at_once_is_named_before_the_api_has_vouched_for_it() {
    let report = look(Place::Node, |node| {
        node.sources().cluster = healthy().cluster;
        node.fail(Reason::Refused, |id| id.kind == DnsReplica && on(id, "w2"));
    });
    assert!(report.verdict != Status::Healthy && !report.findings.is_empty(), "{report:#?}");
}

#[test]
fn a_console_that_does_not_know_pods_nameserver_is_unknown() {
    assert_eq!(look(Place::Node, |_| {}).verdict, Status::Healthy);
    let report = look(Place::Node, |node| node.sources().host.resolver = Observed::Unknown("not found".into()));
    assert_eq!((report.verdict, ids(&report)), (Status::Unknown, vec![]));
}

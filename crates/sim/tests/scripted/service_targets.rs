//! Each kind of Service as a target.

use std::collections::BTreeSet;

use nodenet_core::model::Target;

use super::*;

fn endpoint(address: &str, node: &str) -> Endpoint {
    Endpoint { address: parse(address), ready: true, draining: false, node: Some(node.into()), pod: None, hints: None }
}

/// shop/db maps port 80 to 8080 of one pod on w2.
fn with_target(port: &str, change: impl FnOnce(&mut Service)) -> Scripted {
    let mut service = Service {
        name: "shop/db".into(),
        addresses: all("10.96.0.81"),
        ports: vec![ServicePort { name: "web".into(), protocol: Protocol::Tcp, port: 80, endpoint_port: Some(8080) }],
        endpoints: Observed::Present(vec![endpoint("10.244.12.9", "w2")]),
        ..Service::default()
    };
    change(&mut service);
    let kind = TargetKind::Service { service: service.name.as_str().into(), port: port.into() };
    let target = Target { severity: Severity::Critical, ..Target::new("db", kind) };
    Scripted::with(|script| {
        script.sources.settings.targets.push(target);
        script.sources.cluster.target_services.insert(service.name.as_str().into(), Observed::Present(Some(service)));
    })
}

/// What a healthy agent dials for it.
fn dialled(agent: Scripted) -> String {
    let agent = agent.started();
    assert_eq!(agent.report.checks[&Check::Targets], Status::Healthy);
    let ids = agent.world.sent.keys().filter(|id| id.name == "db");
    let places: BTreeSet<String> = ids.map(|id| id.address.map_or("its name".into(), |to| to.to_string())).collect();
    Vec::from_iter(places).join(" ")
}

fn summary(mut agent: Scripted) -> String {
    agent.fail(Reason::Timeout, |id| id.kind == ProbeKind::Target);
    let report = agent.after(5);
    assert_eq!(ids(&report), ["target-failing"]);
    assert!(!report.findings[0].evidence.iter().any(|line| line.contains("Service rules")), "{report:#?}");
    report.findings[0].summary.clone()
}

#[test]
fn an_external_name_is_dialled_by_name_on_any_port() {
    let alias = |service: &mut Service| {
        *service = Service { name: "shop/db".into(), external_name: Some("db.example".into()), ..Service::default() };
        service.endpoints = Observed::Present(Vec::new());
    };
    assert_eq!(dialled(with_target("5432", alias)), "its name");
    assert!(summary(with_target("5432", alias)).contains("connect phase"));
}

#[test]
fn a_headless_service_translates_no_port() {
    let headless = |service: &mut Service| service.addresses.clear();
    assert_eq!(dialled(with_target("8080", headless)), "10.244.12.9:8080");
    let mut agent = with_target("80", headless);
    agent.fail(Reason::Refused, |id| id.name == "db" && id.address.is_some_and(|to| to.port() == 80));
    assert!(agent.after(5).findings[0].evidence.iter().any(|line| line.contains("targetPort, 8080")));
    let unread =
        |service: &mut Service| (service.addresses, service.endpoints) = (vec![], Observed::Unknown("".into()));
    assert_eq!(dialled(with_target("8080", unread)), "its name");
}

#[test]
fn a_local_service_keeps_to_this_node() {
    assert!(summary(with_target("80", |service| service.local = true)).contains("no ready endpoint is on this node"));
    let also_here = |service: &mut Service| {
        service.local = true;
        present(&mut service.endpoints).push(endpoint("10.244.11.9", "w1"));
    };
    assert_eq!(dialled(with_target("80", also_here)), "10.244.11.9:8080 10.96.0.81:80");
    let sampled = |service: &mut Service| (service.local, service.polled) = (true, true);
    assert_eq!(dialled(with_target("80", sampled)), "10.96.0.81:80");
}

#[test]
fn a_family_without_endpoints_is_left_out_while_the_other_works() {
    let agent = with_target("web", |service| service.addresses.push(parse("fd00:96::81")));
    assert_eq!(dialled(agent), "10.244.12.9:8080 10.96.0.81:80");
}

#[test]
fn each_flaw_has_its_own_words() {
    assert!(summary(with_target("8080", |_| {})).contains("no port 8080, only 80"));
    assert!(summary(with_target("80", |service| service.ports[0].endpoint_port = None)).contains("targetPort"));
    assert!(summary(with_target("80", |it| present(&mut it.endpoints).clear())).contains("has no ready endpoint"));
    let mut agent = with_target("80", |_| {});
    agent.sources().settings.targets[0].family = Some(Family::Ipv6);
    agent.restart();
    assert!(summary(agent).contains("no IPv6 address"));
}

#[test]
fn a_target_that_can_never_be_probed_is_not_healthy() {
    let report = with_target("80", |service| service.ports[0].protocol = Protocol::Udp).after(10);
    assert_eq!((report.verdict, ids(&report)), (Status::Degraded, vec!["check-blind"]));
    assert_eq!(report.checks[&Check::Targets], Status::Unknown);
}

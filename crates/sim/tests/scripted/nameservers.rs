//! Pods that are given more than one nameserver.

use std::net::IpAddr;

use super::*;

fn given(nameservers: &str) -> Scripted {
    let mut agent = Scripted::healthy();
    let Canary::Connected { pod, .. } = &mut agent.sources().canary else { unreachable!() };
    present(&mut pod.resolver).nameservers = all(nameservers);
    agent
}

fn to(server: &str) -> impl Fn(&ProbeId) -> bool + use<> {
    let server: IpAddr = parse(server);
    move |id| id.address.is_some_and(|address| address.ip() == server)
}

#[test]
fn a_bad_nameserver_is_critical_only_where_glibc_gets_no_further() {
    use Reason::*;
    use Severity::*;
    let cases = [
        ("10.96.0.98 10.96.0.10", "10.96.0.98", Timeout, Warning, "slowly"),
        ("fd00:96::98 10.96.0.10", "fd00:96::98", Refused, Warning, "slowly"),
        ("10.96.0.10 10.96.0.98", "10.96.0.98", Timeout, Warning, "no fallback"),
        ("192.0.2.53 10.96.0.10", "192.0.2.53", Servfail, Warning, "some lookups"),
        ("10.96.0.10 192.0.2.53", "192.0.2.53", Nxdomain, Warning, "some lookups"),
        ("192.0.2.53 10.96.0.10", "192.0.2.53", Nxdomain, Critical, "does not know"),
        ("10.96.0.98", "10.96.0.98", Timeout, Critical, "does not know"),
    ];
    for (nameservers, bad, reason, severity, words) in cases {
        let mut agent = given(nameservers);
        agent.fail(reason, to(bad));
        let reports = agent.during(60);
        for finding in reports.iter().flat_map(|report| &report.findings) {
            assert_eq!((&*finding.id, finding.severity), ("dns-nameserver-wrong", severity), "{nameservers}");
            assert!(finding.summary.contains(bad) && finding.summary.contains(words), "{}", finding.summary);
        }
        assert_eq!(agent.report.findings.len(), 1, "{nameservers}");
    }
}

#[test]
fn a_node_cache_that_stops_is_a_warning_where_the_service_comes_next() {
    let mut agent = given("169.254.20.10 10.96.0.10").started();
    agent.fail(Reason::Timeout, to("169.254.20.10"));
    let report = agent.after(60);
    assert!(report.findings[0].summary.contains("169.254.20.10"), "{:#?}", report.findings);
    assert_eq!(sole_finding(report), ("dns-node-cache-down".into(), Severity::Warning));
}

#[test]
fn losing_the_second_nameserver_too_is_an_outage() {
    let mut agent = given("10.96.0.98 10.96.0.10");
    agent.fail(Reason::Timeout, to("10.96.0.98"));
    assert_eq!(agent.after(10).verdict, Status::Degraded);
    agent.fail(Reason::Timeout, |id| from_a_pod(id) && to("10.96.0.10")(id));
    assert_eq!(agent.after(10).verdict, Status::Failing);
}

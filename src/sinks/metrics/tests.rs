use std::time::Duration;

use nodenet_client::cluster::from_open_routes;
use nodenet_core::model::{PoolLimit, *};
use nodenet_render::style;
use nodenet_render::text::Text;
use nodenet_sim::samples;
use nodenet_testkit::docs::{assert_generated, table};
use strum::IntoEnumIterator;

use super::*;

fn probe_id(kind: ProbeKind, vantage: Vantage, family: Family, protocol: Protocol) -> ProbeId {
    ProbeId { kind, vantage, family: Some(family), protocol, address: None, name: Default::default(), node: None }
}

fn attempt(reason: Option<Reason>) -> Attempt {
    let failure = reason.map(|reason| Failure { reason, detail: Default::default(), resolving: false });
    Attempt { micros: 400, failure, learnt: None }
}

fn series(metrics: &mut Metrics, report: &Report) -> Vec<String> {
    let text = metrics.render(report, Some(report.time)).unwrap();
    text.lines().filter(|line| !line.starts_with('#')).map(String::from).collect()
}

/// Every kind of probe, from everywhere, over two protocols, has passed and has failed for every reason.
fn worst_outage() -> (Metrics, Report) {
    let (mut metrics, mut report) = (Metrics::new(), samples::failing());
    for kind in ProbeKind::iter() {
        let protocols = match kind {
            ProbeKind::ApiService | ProbeKind::ApiEndpoint => [Protocol::Tcp, Protocol::Https],
            _ => [Protocol::Udp, Protocol::Tcp],
        };
        for vantage in [Vantage::Host, Vantage::Pod] {
            for (family, protocol) in Family::ALL.into_iter().flat_map(|family| protocols.map(|p| (family, p))) {
                for reason in Reason::iter().map(Some).chain([None]) {
                    metrics.record(&probe_id(kind, vantage, family, protocol), &attempt(reason));
                }
                report.probes.push(ProbeReport { family: Some(family), protocol, ..samples::probe(kind, vantage, 8) });
            }
        }
    }
    report.checks = Check::iter().map(|check| (check, Status::Failing)).collect();
    let layers = [Layer::Node, Layer::Bridge, Layer::Route, Layer::PodCidr, Layer::Pod, Layer::Service, Layer::Traffic];
    let present = layers.map(|layer| (layer, true));
    report.families =
        Family::ALL.map(|family| FamilyReport { family, expected: Some(true), present: present.into() }).into();
    let pool = |n| Pool { cidr: format!("10.{n}.0.0/24"), leaked: Some(1), ..report.pools[0].clone() };
    report.pools = (0..100).map(pool).collect();
    let finding = |n: u32| Finding {
        subject: format!("w{}", n % 10).into(),
        ..samples::finding(&format!("cause-{}", n / 10), Severity::Critical)
    };
    report.findings = (0..500).map(finding).collect();
    (metrics, report)
}

/// Each takes 20 ms over IPv4, and 30 over IPv6.
fn most_targets() -> impl Iterator<Item = ProbeReport> {
    (0..50).flat_map(|n| {
        [(Family::Ipv4, 0.02), (Family::Ipv6, 0.03)].map(|(family, seconds)| ProbeReport {
            target: format!("t{n}"),
            family: Some(family),
            seconds: Some(seconds),
            ..samples::probe(ProbeKind::Target, Vantage::Pod, 0)
        })
    })
}

#[test]
fn each_of_the_most_targets_has_its_result_and_its_duration() {
    let mut report = samples::failing();
    report.probes.extend(most_targets());
    let series = series(&mut Metrics::new(), &report);
    let count = |name: &str| series.iter().filter(|line| line.starts_with(name)).count();
    assert_eq!((count("nodenet_target_success"), count("nodenet_target_duration_seconds")), (100, 50));
    assert!(series.contains(&r#"nodenet_target_duration_seconds{target="t7"} 0.03"#.into()));
}

#[test]
fn the_worst_outage_stays_within_the_budget_and_still_names_causes() {
    let (mut metrics, mut report) = worst_outage();
    report.probes.extend(most_targets());
    metrics.record_findings(&report);
    let series = series(&mut metrics, &report);
    assert!(series.len() <= 400, "{} series", series.len());
    for cause in 0..6 {
        let id = format!("id=\"cause-{cause}\"");
        assert!(series.iter().any(|line| line.starts_with("nodenet_finding{") && line.contains(&id)), "no {id}");
    }
}

#[test]
fn where_series_run_short_warnings_and_roomy_pools_give_way() {
    let mut report = samples::failing();
    let about = |id, severity, n| Finding { subject: format!("s{n}").into(), ..samples::finding(id, severity) };
    let critical = (0..100).map(|n| about("target-failing", Severity::Critical, n));
    report.findings = critical.chain((0..200).map(|n| about("packet-loss", Severity::Warning, n))).collect();
    let pool = |n| Pool { cidr: format!("10.{n}.0.0/24"), used: Some(n), ..report.pools[0].clone() };
    report.pools = (0..20).map(pool).collect();
    report
        .findings
        .push(Finding { subject: "10.9.0.0/24".into(), ..samples::finding("pool-leaked", Severity::Warning) });
    let series = series(&mut Metrics::new(), &report);
    let count = |name: &str, part: &str| series.iter().filter(|it| it.starts_with(name) && it.contains(part)).count();
    assert!(series.len() <= 400, "{} series", series.len());
    assert_eq!((count("nodenet_finding{", "critical"), count("nodenet_finding{", "pool-leaked")), (100, 1));
    assert_eq!(["10.19.0.0", "10.9.0.0", "10.0.0.0"].map(|cidr| count("nodenet_pool_used", cidr)), [1, 1, 0]);
}

#[test]
fn names_and_labels_are_the_public_ones() {
    let mut metrics = Metrics::new();
    let cache = probe_id(ProbeKind::DnsNameserver, Vantage::Pod, Family::Ipv4, Protocol::Udp);
    metrics.record(&cache, &attempt(None));
    metrics.record(&cache, &attempt(Some(Reason::Timeout)));
    let mut report = samples::failing();
    report.probes.push(ProbeReport { target: "db".into(), ..samples::probe(ProbeKind::Target, Vantage::Pod, 0) });
    let series = series(&mut metrics, &report);
    for line in [
        "nodenet_healthy 0",
        "nodenet_last_round_timestamp_seconds 1767323050",
        r#"nodenet_check_status{check="dns",status="failing"} 1"#,
        r#"nodenet_check_status{check="dns",status="healthy"} 0"#,
        r#"nodenet_finding{family="ipv4",id="ip-forwarding-off",level="critical",scope="node",subject=""} 1"#,
        r#"nodenet_probe_success{family="ipv4",probe="dns_service",protocol="udp",vantage="host"} 1"#,
        r#"nodenet_probe_success{family="ipv4",probe="dns_service",protocol="udp",vantage="pod"} 0"#,
        r#"nodenet_probes_total{family="ipv4",probe="dns_service",protocol="udp",result="fail",vantage="pod"} 1"#,
        r#"nodenet_probe_errors_total{probe="dns_service",reason="timeout"} 1"#,
        r#"nodenet_probe_duration_seconds_bucket{probe="dns_service",vantage="pod",le="0.001"} 1"#,
        r#"nodenet_target_success{family="ipv4",target="db"} 1"#,
        r#"nodenet_pool_capacity_addresses{cidr="10.244.11.0/24",family="ipv4"} 253"#,
    ] {
        assert!(series.iter().any(|found| found == line), "no {line} in {series:#?}");
    }
    assert!(!series.iter().any(|line| line.starts_with("nodenet_pool_leaked")), "an unknown figure has a series");
}

#[test]
fn the_released_metrics_keep_their_types_labels_and_values() {
    let (mut metrics, mut report) = worst_outage();
    report.findings[0] = Finding { scope: Scope::Cluster, ..samples::finding("dns-lossy", Severity::Warning) };
    report.findings.truncate(2);
    report.pools.truncate(2);
    (report.pools[0].limit, report.pools[1].limit) = (PoolLimit::Grows, PoolLimit::MaxPods);
    let text = metrics.render(&report, Some(report.time)).unwrap();
    for row in nodenet_testkit::released::rows("metrics.txt") {
        let (name, kind, labels) = (&row[0], &row[1], &row[2..]);
        assert!(text.contains(&format!("# TYPE {name} {kind}\n")), "{name} is no {kind}");
        let name = if kind == "histogram" { format!("{name}_count") } else { name.clone() };
        let line = text.lines().find(|line| line.split(['{', ' ']).next() == Some(&name)).unwrap();
        let found: Vec<_> = line.split(['{', ',']).filter_map(|label| Some(label.split_once('=')?.0)).collect();
        assert_eq!(found, labels, "{name}");
    }
    for row in nodenet_testkit::released::rows("metric-labels.txt") {
        for value in &row[1..] {
            assert!(text.contains(&format!("{}=\"{value}\"", row[0])), "no {}={value}", row[0]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn series_leave_with_their_finding_or_probe() {
    let (mut metrics, outage) = worst_outage();
    series(&mut metrics, &outage);
    tokio::time::advance(probe_counters::FORGET_AFTER + Duration::from_secs(1)).await;
    metrics.record(&probe_id(ProbeKind::DnsService, Vantage::Host, Family::Ipv4, Protocol::Udp), &attempt(None));
    for line in series(&mut metrics, &samples::healthy()) {
        let is_stale =
            ["nodenet_finding", "vantage=\"pod\"", "ipv6", "probe=\"peer\""].iter().any(|s| line.contains(s));
        assert!(!is_stale, "{line}");
    }
}

#[tokio::test(start_paused = true)]
async fn outages_that_no_scrape_saw_add_up_and_are_forgotten_later() {
    let (mut metrics, mut failing, healthy) = (Metrics::new(), samples::failing(), samples::healthy());
    let cause = failing.findings[0].clone();
    let private = Finding { subject: "https://db.example/secret".into(), ..cause.clone() };
    failing.findings = vec![Finding { family: "ipv6".into(), ..cause.clone() }, cause, private];
    let mut counters_after = async |report: &Report, seconds| {
        metrics.record_findings(report);
        tokio::time::advance(Duration::from_secs(seconds)).await;
        metrics.record_findings(&healthy);
        series(&mut metrics, &healthy).into_iter().filter(|line| line.contains("open_seconds")).collect::<Vec<_>>()
    };
    let name = r#"nodenet_finding_open_seconds_total{id="ip-forwarding-off",level="critical",scope="node",subject=""}"#;
    assert_eq!(counters_after(&failing, 20).await, [format!("{name} 20")]);
    assert_eq!(counters_after(&healthy, 40).await, [format!("{name} 20")]);
    assert_eq!(counters_after(&failing, 20).await, [format!("{name} 40")]);
    assert_eq!(counters_after(&healthy, probe_counters::FORGET_AFTER.as_secs() + 1).await, [""; 0]);
}

#[test]
fn outside_text_stays_inside_its_label() {
    let mut metrics = Metrics::new();
    metrics.record_findings(&samples::hostile());
    for line in series(&mut metrics, &samples::hostile()) {
        assert!(line.starts_with("nodenet_") || line.starts_with("process_"), "{line}");
        assert!(!line.contains(char::is_control), "{line:?}");
    }
}

#[test]
fn the_client_reads_from_the_open_routes_the_verdict_checks_and_causes() {
    let mut report = samples::failing();
    report.findings[0].subject = r#"a "b", c=\d} 1"#.into();
    let health = style::stripped(Text { report: &report, check: None, verbose: false });
    let mut metrics = Metrics::new();
    let snapshot = include_str!("../../../tests/released/3e29454/snapshots/api/port-dropped/cp.json");
    for probe in serde_json::from_str::<Snapshot>(snapshot).unwrap().probes {
        metrics.record(&probe.id, &Attempt::default());
    }
    let read = from_open_routes(&health, &metrics.render(&report, None).unwrap()).unwrap();
    assert_eq!((read.verdict, &read.checks), (report.verdict, &report.checks));
    assert_eq!(read.pools, [Pool { source: String::new(), ..report.pools[0].clone() }]);
    let key = |finding: &Finding| (finding.id.clone(), finding.subject.clone(), finding.severity, finding.since);
    assert_eq!(read.findings.iter().map(key).collect::<Vec<_>>(), [key(&report.findings[0])]);
    assert_eq!(from_open_routes("error: no endpoints", ""), None);
}

#[test]
fn the_list_of_metrics_is_generated() {
    let (mut metrics, mut report) = worst_outage();
    report.pools.truncate(2);
    report.pools[0].limit = PoolLimit::Grows;
    report.findings.truncate(1);
    report.probes.extend(most_targets().take(1));
    report.probes.push(samples::probe(ProbeKind::DnsLookup, Vantage::Pod, 0));
    metrics.record_findings(&report);
    let mut families = metrics.gather(&report, Some(report.time)).unwrap();
    families.retain(|family| family.name().starts_with("nodenet_"));
    let rows = families.iter().map(|family| {
        let kind = format!("{:?}", family.get_field_type()).to_lowercase();
        let labels: Vec<_> = family.get_metric()[0].get_label().iter().map(|it| format!("`{}`", it.name())).collect();
        [format!("`{}`", family.name()), kind, labels.join(", "), family.help().into()]
    });
    assert_generated("metrics.md", "metrics", &table(["Metric", "Type", "Labels", "Value"], rows));
}

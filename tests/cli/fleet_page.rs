//! The fleet's page of clusters that the lab cannot be: large, with long names and zones, after a bad night.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use jiff::Timestamp;
use nodenet_core::model::*;
use nodenet_sim::samples;
use nodenet_testkit::browser::{Browser, PHONE};
use serde_json::{Value, json};

use crate::cluster::{machine_with_kubeconfig, page, pod};
use crate::machine::{Machine, eventually};
use crate::scripted::Scripted;
use crate::stale_pages::{greys_out, recovers};
use crate::ui::Ui;

/// Its IPv6 pods are cut off, as are those of every twentieth node after it.
const BROKEN: usize = 1;
const LOSSY: usize = 2;
const NOT_READY: usize = 3;
const FROZEN: usize = 4;

fn name(number: usize) -> String {
    format!("ip-10-120-{}-{}.eu-central-1.compute.internal", 33 + number / 100, 100 + number % 100)
}

fn node(number: usize) -> Value {
    let zone = format!("eu-central-1{}", ["a", "b", "c"][number % 3]);
    let ready = if number == NOT_READY { "Unknown" } else { "True" };
    json!({"metadata": {"name": name(number), "labels": {"topology.kubernetes.io/zone": zone}},
           "spec": {"podCIDRs": [format!("10.{}.{}.0/24", 244 + number / 256, number % 256)]},
           "status": {"conditions": [{"type": "Ready", "status": ready, "message": "Kubelet stopped posting."}]}})
}

fn agent(number: usize) -> Value {
    let mut pod = pod(number);
    pod["spec"]["nodeName"] = name(number).into();
    pod
}

fn is_broken(number: usize) -> bool {
    number % 20 == BROKEN
}

fn echo(from: usize, to: usize, family: Family) -> ProbeReport {
    let failed = u32::from(family == Family::Ipv6 && (is_broken(from) || is_broken(to)));
    let loss = Some(LossReport { sent: 100, lost: if from == LOSSY { 12 } else { 0 } });
    ProbeReport {
        node: Some(name(to)),
        family: Some(family),
        loss,
        ..samples::probe(ProbeKind::Peer, Vantage::Pod, failed)
    }
}

fn finding(id: &str, severity: Severity, summary: &str, since: Timestamp) -> Finding {
    let (explains, checks) = (Vec::new(), vec![Check::Peers]);
    Finding {
        summary: summary.into(),
        since,
        explains,
        checks,
        family: String::new(),
        ..samples::finding(id, severity)
    }
}

fn ago(seconds: u64, now: Timestamp) -> Timestamp {
    now - Duration::from_secs(seconds)
}

fn report(number: usize, total: usize, now: Timestamp) -> Report {
    let mut report = Report { node: name(number), time: Timestamp::now(), ..samples::healthy() };
    let peers = (1..total.min(6)).map(|step| (number + step) % total);
    report.probes = peers.flat_map(|peer| Family::ALL.map(|family| echo(number, peer, family))).collect();
    let works = |family| [(Layer::Traffic, family == Family::Ipv4 || !is_broken(number))].into();
    report.families =
        Family::ALL.map(|family| FamilyReport { family, expected: Some(true), present: works(family) }).into();
    report.pools[0].used = Some(if number == 0 { 240 } else { number as u64 * 37 % 200 });
    if is_broken(number) {
        let off =
            finding("ip-forwarding-off", Severity::Critical, "Pods cannot leave this node over IPv6.", ago(600, now));
        (report.verdict, report.findings) = (Status::Failing, vec![Finding { family: "ipv6".into(), ..off }]);
    } else if number == LOSSY {
        let loss = finding("packet-loss", Severity::Warning, "About 12% of round trips are lost.", ago(1500, now));
        (report.verdict, report.findings) = (Status::Degraded, vec![loss]);
    }
    report
}

/// What is open now, DNS down twice for all, and a full pool now and then.
fn incidents(number: usize, total: usize, now: Timestamp) -> IncidentList {
    let record = |finding: Finding, spells: Vec<Spell>| Incident {
        id: format!("{}-{number:06x}", spells[0].start.strftime("%Y%m%d-%H%M%S")),
        start: spells[0].start,
        end: spells[spells.len() - 1].end,
        openings: spells.len() as u32,
        differences: vec![Difference { what: "ready DNS replicas".into(), before: "2".into(), after: "0".into() }],
        spells,
        ..samples::incident(&name(number), finding, 0, None)
    };
    let spell = |start: u64, length: u64| Spell::new(ago(start, now), Some(ago(start - length, now)));
    let dns = finding("dns-no-endpoints", Severity::Critical, "Cluster DNS has no ready replica.", ago(3000, now));
    let dns = Finding { scope: Scope::Cluster, path: Vec::new(), checks: vec![Check::Dns], ..dns };
    let mut incidents = vec![record(dns, vec![spell(3000, 91), spell(2700, 14)])];
    if number.is_multiple_of(40) {
        let start = 2400 - number as u64 * 4;
        let full = finding("pool-exhausted", Severity::Critical, "No pod address is left.", ago(start, now));
        incidents.push(record(full, vec![spell(start, 120)]));
    }
    let open = report(number, total, now).findings.into_iter();
    incidents.extend(open.map(|finding| record(finding.clone(), vec![Spell::new(finding.since, None)])));
    IncidentList { incident_format: INCIDENT_FORMAT, node: name(number).into(), incidents, notes: Vec::new() }
}

struct Cluster {
    ui: Ui,
    api_is_down: Arc<AtomicBool>,
    _api: Scripted,
    _machine: Machine,
}

impl Cluster {
    fn of(total: usize) -> Self {
        let (machine, now) = (machine_with_kubeconfig(), Timestamp::now());
        let api_is_down = Arc::new(AtomicBool::new(false));
        let is_down = api_is_down.clone();
        let api = Scripted::serve(&machine.port, move |path| {
            let route = path.split('?').next().unwrap();
            match (route, route.split(['-', ':', '/']).find_map(|part| part.parse::<usize>().ok())) {
                _ if is_down.load(SeqCst) => (503, "etcd is gone".into()),
                ("/api/v1/nodes", _) => page(path, total, node),
                ("/api/v1/pods", _) => page(path, total, agent),
                ("/api/v1/namespaces/kube-system/configmaps/kubeadm-config", _) => (
                    200,
                    json!({"data": {"ClusterConfiguration": "networking: {podSubnet: 10.244.0.0/14}"}}).to_string(),
                ),
                (_, Some(FROZEN)) => {
                    sleep(Duration::from_secs(15));
                    (504, String::new())
                }
                (_, Some(number)) if route.ends_with("/status") => (200, json!(report(number, total, now)).to_string()),
                (_, Some(number)) if route.ends_with("/incidents") => {
                    (200, json!(incidents(number, total, now)).to_string())
                }
                _ if route.ends_with("/events") => page(path, 0, node),
                _ => (404, String::new()),
            }
        });
        Self { ui: Ui::start(&machine, &[]), api_is_down, _api: api, _machine: machine }
    }
}

#[test]
fn a_frozen_agent_delays_no_page_and_a_node_that_is_not_ready_says_so() {
    let cluster = Cluster::of(6);
    let timely = |path: &str| {
        let began = Instant::now();
        let (_, page) = cluster.ui.get(path);
        // The agent is given up after 11 s.
        assert!(began.elapsed() < Duration::from_secs(8), "{path} took {:?}", began.elapsed());
        page
    };
    eventually("the others are shown", || {
        timely("/").contains("6 nodes (1 failing, 1 unknown, 2 degraded, 2 healthy)")
    });
    assert!(timely(&format!("/nodes/{}/", name(FROZEN))).contains("agent was not heard"));
    eventually("it says NotReady", || {
        let page = timely(&format!("/nodes/{}/", name(NOT_READY)));
        ["This node is NotReady", "Kubelet stopped posting.", ": degraded · nodenet"].iter().all(|it| page.contains(it))
    });
}

#[test]
#[ignore = "needs chromium"]
fn it_has_the_figures_leads_from_a_bar_to_the_runbook_and_outlives_the_api_server() -> Result<()> {
    let (cluster, mut browser) = (Cluster::of(3), Browser::start()?);
    browser.open(&cluster.ui.url, PHONE)?;
    browser.shows(&["IPv6 only", "12% lost", "0.4 ms", "IPv6 ✕ fails on 1 node", "room for 1021 more nodes", "94%"])?;
    browser.shows(&["Whole cluster", "for 1m 45s in 2 spells"])?;
    browser.check_every_look("ui-3")?;

    let bars = "document.querySelectorAll('a.spell:not(.felt)[title^=dns-no-endpoints]')";
    ensure!(browser.eval(&format!("{bars}.length"))? == 2);
    browser.eval(&format!("{bars}[1].click()"))?;
    browser.shows(&["Cluster DNS has no ready replica.", ", 1m 31s", ", 14s", "ready DNS replicas: 2 -> 0"])?;
    cluster.api_is_down.store(true, SeqCst);
    greys_out(&mut browser)?;
    browser.shows(&["etcd is gone", "ip-forwarding-off"])?;
    browser.check_every_look("ui-3-stale")?;
    cluster.api_is_down.store(false, SeqCst);
    recovers(&mut browser, "✕ failing")?;
    browser.eval("document.querySelector('.incident[open] a[href^=runbooks]').click()")?;
    browser.shows(&["Confirm it"])
}

#[test]
#[ignore = "needs chromium"]
fn five_hundred_long_names_leave_room_for_the_cause_and_can_be_searched() -> Result<()> {
    let (cluster, mut browser) = (Cluster::of(500), Browser::start()?);
    browser.open(&cluster.ui.url, PHONE)?;
    browser.shows(&["500 nodes (25 failing, 1 unknown, 2 degraded, 472 healthy)", "Whole cluster", "more nodes"])?;
    ensure!(browser.eval("document.querySelector('article .summary').getBoundingClientRect().bottom < 500")? == true);
    ensure!(browser.eval("document.querySelectorAll('.track').length")? == 10);
    browser.check_every_look("ui-500")?;

    browser.eval("document.querySelector('#search').focus()")?;
    browser.type_text("120-36-140")?;
    browser.shows(&["1 of 500 nodes found"])?;
    browser.type_text(" 1c")?;
    browser.shows(&["0 of 500 nodes found"])?;
    ensure!(browser.eval("document.activeElement.value")? == "120-36-140 1c");
    browser.open(&format!("{}?q=120-33-101", cluster.ui.url), PHONE)?;
    browser.check_every_look("ui-500-search")?;
    browser.follow("33-101")?;
    browser.shows(&[&name(BROKEN), "Probes"])?;
    browser.check_every_look("ui-500-node")
}

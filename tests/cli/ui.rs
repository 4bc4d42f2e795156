//! `nodenet ui`. The cluster tests look at it in a real outage.

use std::io::Write;
use std::net::TcpStream;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use anyhow::{Result, ensure};
use nodenet_testkit::browser::{Browser, DESKTOP, PHONE};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::check::FAILING_REPORT;
use crate::cluster::{machine_with_kubeconfig, node, page, pod};
use crate::incidents::agent_after_an_outage;
use crate::machine::{Machine, PATIENCE, Port, Process, eventually, response};
use crate::scripted::Scripted;

pub struct Ui {
    process: Process,
    pub url: String,
}

impl Ui {
    pub fn start(machine: &Machine, flags: &[&str]) -> Self {
        Self::start_on(machine, 0, flags)
    }

    pub fn start_on(machine: &Machine, port: u16, flags: &[&str]) -> Self {
        let process = Process::start(machine.command(&["ui", "--port", &port.to_string()]).args(flags));
        eventually("it prints its address", || process.stdout().ends_with("/\n"));
        Self { url: process.stdout().trim().into(), process }
    }

    fn address(&self) -> &str {
        self.url.trim_start_matches("http://").trim_end_matches('/')
    }

    fn send(&self, head: &str) -> (u16, String) {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        write!(stream, "{head}\r\n\r\n").unwrap();
        response(stream).unwrap()
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.send(&format!("GET {path} HTTP/1.1\r\nHost: {}", self.address()))
    }
}

#[test]
fn only_requests_for_loopback_are_answered_and_no_other_reaches_the_cluster() {
    let (machine, asked) = (machine_with_kubeconfig(), Arc::new(AtomicUsize::new(0)));
    let counter = asked.clone();
    let _api = Scripted::serve(&machine.port, move |_| (503, counter.fetch_add(1, SeqCst).to_string()));
    let ui = Ui::start(&machine, &[]);
    assert!(ui.url.starts_with("http://127.0.0.1:"), "{}", ui.url);
    for head in [
        "GET / HTTP/1.1\r\nHost: shop.example",
        "GET / HTTP/1.1\r\nHost: localhost.shop.example:9979",
        "GET / HTTP/1.1\r\nHost: 127.0.0.1.shop.example",
        "GET / HTTP/1.1\r\nHost: shop.example@localhost",
        "GET / HTTP/1.1\r\nHost: localhost\r\nHost: shop.example",
        "GET http://shop.example/ HTTP/1.1\r\nHost: localhost",
        "GET /nodes/n0/snapshot HTTP/1.0",
    ] {
        assert_eq!(ui.send(head).0, 403, "{head}");
    }
    assert_eq!(ui.send("POST / HTTP/1.1\r\nHost: localhost").0, 405);
    let others = ["/api/v1/secrets", "/nodes/n0/../../secrets", "/nodes/n0/incidents/..", "/nodes/n0/livez"];
    assert_eq!(others.map(|path| ui.get(path).0), [404; 4]);
    assert_eq!(asked.load(SeqCst), 0);

    for host in ["LOCALHOST:8000", "127.0.0.1", "[::1]:9979"] {
        eventually("the page says what to do", || {
            let (status, page) = ui.send(&format!("GET / HTTP/1.1\r\nHost: {host}"));
            status == 200 && page.contains(": unknown · nodenet") && page.contains("--agents HOST")
        });
    }
    ui.process.signal(Signal::INT);
    ui.process.finish().exits(130);
}

#[test]
fn a_port_that_is_taken_is_named() {
    let (machine, port) = (machine_with_kubeconfig(), Port::claim());
    let _holder = port.listen();
    machine.run(&["ui", "--port", &port.number.to_string()]).exits(2).complains(&port.address()).complains("--port");
}

#[test]
fn what_an_agent_does_not_give_is_unknown() {
    let machine = machine_with_kubeconfig();
    let _api = Scripted::serve(&machine.port, |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 2, node),
        "/api/v1/pods" => page(path, 1, pod),
        status if status.ends_with("/proxy/status") => (200, FAILING_REPORT.into()),
        _ => (404, String::new()),
    });
    let ui = Ui::start(&machine, &[]);
    eventually("an older agent is named", || {
        let older = ui.get("/nodes/n0/").1;
        older.contains("serves no /incidents; upgrade it") && !older.contains("None is on record")
    });
    eventually("so is a missing one", || ui.get("/nodes/n1/").1.contains("no agent pod is on the node"));
    assert_eq!(ui.get("/nodes/n0/status"), (200, FAILING_REPORT.into()));
    assert_eq!(["/nodes/n0", "/nodes/n7/", "/nodes/n1/status"].map(|path| ui.get(path).0), [308, 404, 502]);
}

#[test]
#[ignore = "needs chromium"]
fn it_follows_a_fault_and_leads_to_the_nodes_history() -> Result<()> {
    let (machine, dead) = (Machine::new(), Port::claim());
    let _agent = agent_after_an_outage(&machine);
    let ui = Ui::start(&machine, &["--agents", &format!("{},{}", machine.port.address(), dead.address())]);
    let mut browser = Browser::start()?;
    browser.open(&ui.url, PHONE)?;
    browser.shows(&["? unknown", "agent silent", "1 unknown, 1 healthy"])?;
    browser.follow(&dead.address())?;
    browser.shows(&["was not heard", "Connection refused"])?;
    browser.follow("All nodes")?;
    browser.follow("n1")?;
    browser.shows(&["✓ healthy", "Incidents", "pool-exhausted"])?;
    browser.check_fits()?;
    browser.follow("All nodes")?;
    machine.fill_pool();
    browser.shows(&["✕ failing", "pool-exhausted: 1 node (n1)"])?;
    browser.follow("Open the runbook")?;
    browser.shows(&["Confirm it"])
}

fn long_name(number: usize) -> String {
    format!("ip-10-120-33-{}.eu-central-1.compute.internal", 100 + number)
}

/// The widest grid: twelve nodes that all probe each other, and none reaches the last one's pods.
fn report_of_twelve(number: usize) -> String {
    let mut report: Value = serde_json::from_str(FAILING_REPORT).unwrap();
    let probe = |peer: usize| {
        json!({"probe": "peer", "vantage": "pod", "protocol": "udp", "target": "", "node": long_name(peer),
               "sent": 1, "failed": u8::from(peer == 11 || number == 11), "age_seconds": 0, "informational": false})
    };
    report["probes"] = (0..12).filter(|peer| *peer != number).map(probe).collect();
    if number != 11 {
        let complaint = &mut report["findings"][0];
        (complaint["id"], complaint["subject"]) = ("peer-pods-unreachable".into(), long_name(11).into());
    }
    report.to_string()
}

#[test]
#[ignore = "needs chromium"]
fn the_widest_grid_fits_a_phone() -> Result<()> {
    let machine = machine_with_kubeconfig();
    let _api = Scripted::serve(&machine.port, |path| match path.split('?').next().unwrap() {
        "/api/v1/nodes" => page(path, 12, |number| json!({"metadata": {"name": long_name(number)}})),
        "/api/v1/pods" => page(path, 12, |number| {
            let mut pod = pod(number);
            pod["spec"]["nodeName"] = long_name(number).into();
            pod
        }),
        path => match path.split(['-', ':']).nth(1).and_then(|number| number.parse().ok()) {
            Some(number) => (200, report_of_twelve(number)),
            None => (404, String::new()),
        },
    });
    let ui = Ui::start(&machine, &[]);
    let mut browser = Browser::start()?;
    for (width, name) in [(PHONE, "ui-twelve-phone"), (DESKTOP, "ui-twelve-desktop")] {
        browser.open(&format!("{}?refresh=off", ui.url), width)?;
        browser.shows(&["12 nodes (12 failing)"])?;
        browser.screenshot(name)?;
        browser.check_fits()?;
        ensure!(browser.eval("document.querySelectorAll('#grid td.failing').length")? == 22, "{}", browser.text()?);
    }
    Ok(())
}

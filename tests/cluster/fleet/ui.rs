//! `nodenet ui` in Chromium. Screenshots are left in `target/tmp/page`.

use anyhow::{Result, ensure};
use nodenet_testkit::browser::{Browser, PHONE};

use super::firewall;
use crate::commands::{cluster, expect, words};
use crate::harness::{Lab, PATIENCE, eventually};

pub const ADDRESS: &str = "127.0.0.1:9979";

/// Serves in cp's network until the guard is dropped.
pub fn start<'a>(lab: &'a Lab, flags: &str) -> Result<impl Sized + use<'a>> {
    let stop = lab.undo(|lab| lab.cluster(&["stop", "cp", "ui"]));
    lab.cluster(&words(&format!("daemon cp ui {} ui {flags}", Lab::binary())))?;
    eventually("the page is served", PATIENCE, || lab.http("cp", ADDRESS, "/"))?;
    Ok(stop)
}

fn look(browser: &mut Browser, name: &str, path: &str, texts: &[&str]) -> Result<()> {
    browser.open(&format!("http://{ADDRESS}{path}"), PHONE)?;
    browser.shows(texts)?;
    browser.check_every_look(&format!("ui-{name}"))
}

pub fn in_an_outage(lab: &Lab) -> Result<()> {
    let _ui = start(lab, "--cluster-cidr 10.244.0.0/16")?;
    ensure!(lab.http("cp", "198.51.100.10:9979", "/").is_err(), "it listens beyond loopback");
    let mut browser = Browser::start_through(lab.command(&["net", "cp"]))?;
    look(
        &mut browser,
        "healthy",
        "/",
        &["✓ healthy", "3 nodes (3 healthy)", "✓ ok", "IPv6 ✓ works", "room for 253 more"],
    )?;

    let mend = lab.undo(|lab| lab.sh("w1", "sysctl -w net.ipv4.ip_forward=1"));
    lab.sh("w1", "sysctl -w net.ipv4.ip_forward=0")?;
    eventually("all have noticed", PATIENCE, || expect(cluster(lab, ""), 1, &["Also felt on 2 nodes"]))?;
    look(&mut browser, "broken", "/", &["ip-forwarding-off: 1 node (w1)", "Also felt on 2 nodes", "✕ PODS"])?;
    browser.follow("w1")?;
    browser.shows(&["✕ failing", "forward firewall", "✕ UDP times out", "still open"])?;

    drop(mend);
    lab.wait_healthy()?;
    look(&mut browser, "mended", "/", &["✓ healthy", "ip-forwarding-off on w1"])?;
    // Other tests may have left incidents on this cluster.
    let latest = "document.querySelector('.incident > [id^=ip-forwarding-off]').id";
    browser.eval(&format!("document.querySelector(`a.spell[href='#${{{latest}}}']`).click()"))?;
    browser.shows(&["net.ipv4.ip_forward is 0", "Changed since the last healthy snapshot", "Open the runbook"])?;
    look(&mut browser, "history", "/nodes/w1/", &["✓ healthy", "Incidents", "ip-forwarding-off"])?;
    browser.eval("document.querySelectorAll('details').forEach(it => it.open = true)")?;
    browser.shows(&["net.ipv4.ip_forward is 0"])?;
    browser.follow("JSON")?;
    browser.shows(&["incident_format"])
}

pub fn loss_and_not_ready(lab: &Lab) -> Result<()> {
    let _ui = start(lab, "")?;
    let mut browser = Browser::start_through(lab.command(&["net", "cp"]))?;
    let loss = "iifname eth0 meta nfproto ipv6 numgen random mod 100 < 20 drop";
    let mend = firewall(lab, "w1", "prerouting", loss)?;
    let _start = lab.undo(|lab| {
        lab.cluster(&["start", "w2", "kubelet"])?;
        lab.kubectl(&words("wait --for condition=Ready node/w2 --timeout 90s"))
    });
    lab.cluster(&["stop", "w2", "kubelet"])?;
    look(&mut browser, "loss", "/", &["▲ lossy", "IPv6 only", "% lost", "IPv4 ✓ works"])?;
    drop(mend);

    browser.shows(&["node NotReady: 1 node (w2)"])?;
    look(&mut browser, "not-ready", "/nodes/w2/", &["This node is NotReady", "Probes"])?;
    eventually("the agent's own page says so", PATIENCE, || {
        let (_, page) = lab.get("w2", "/")?;
        ensure!(page.contains("This node is NotReady") && !page.contains("w2: healthy"), "{page}");
        Ok(())
    })
}

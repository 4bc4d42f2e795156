//! What an agent shows to people and to Prometheus. Screenshots are left in `target/tmp/page`.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use nodenet_testkit::browser::{Browser, DESKTOP, PHONE};

use crate::harness::{Lab, PATIENCE, Test, eventually, output, shape};

const FORWARDED: &str = "127.0.0.1:19977";
const HOSTILE: &str = "<img src=x onerror=alert(1)><script>document.write(6*7)";

pub fn tests() -> Vec<Test> {
    vec![Test::new("page::shows-health-a-fault-and-hostile-text", &shape::STANDARD, through_port_forward)]
}

fn through_port_forward(lab: &Lab) -> Result<()> {
    let agent = ["-l", "app.kubernetes.io/component=agent", "--field-selector", "spec.nodeName=cp", "-o", "name"];
    let pod = lab.kubectl(&[&["-n", "nodenet", "get", "pods"], &agent[..]].concat())?;
    let _stop = lab.undo(|lab| lab.cluster(&["stop", "cp", "port-forward"]));
    lab.cluster(&["daemon", "cp", "port-forward", "kubectl", "-n", "nodenet", "port-forward", &pod, "19977:9977"])?;
    eventually("the port is forwarded", PATIENCE, || lab.http("cp", FORWARDED, "/"))?;

    // The browser runs in the lab's network, where it can reach nothing else.
    let mut browser = Browser::start_through(lab.command(&["net", "cp"]))?;
    browser.prefer_dark(false)?;
    look(&mut browser, "healthy", &["✓ healthy", "DNS Service", "10.244.10.0/24"])?;
    let light = brightness(&browser.screenshot("healthy-light")?)?;
    browser.prefer_dark(true)?;
    let dark = brightness(&browser.screenshot("healthy-dark")?)?;
    ensure!(light > 200 && dark < 60, "{light} and {dark}");
    browser.prefer_dark(false)?;
    check_metrics(lab)?;

    let mend = lab.undo(|lab| lab.sh("cp", "sysctl -w net.ipv4.ip_forward=1"));
    lab.sh("cp", "sysctl -w net.ipv4.ip_forward=0")?;
    wait_for_text(lab, "failing: ip-forwarding-off")?;
    look(&mut browser, "broken", &["✕ failing", "ip-forwarding-off", "Next:", "forward firewall", "✕ UDP times out"])?;
    let topmost = "[...document.querySelectorAll('#probes .state')]
        .sort((one, other) => one.getBoundingClientRect().top - other.getBoundingClientRect().top)[0].innerText[0]";
    ensure!(browser.eval(topmost)? == "✕", "a failure is not the first result: {}", browser.text()?);
    browser.follow("Open the runbook")?;
    browser.shows(&["The kernel does not forward packets"])?;
    check_metrics(lab)?;
    drop(mend);

    let file = format!("/etc/cni/net.d/00-{HOSTILE}.conf");
    let _remove = lab.undo(|lab| lab.cluster(&["on", "cp", "rm", &file]));
    lab.cluster(&["on", "cp", "touch", &file])?;
    wait_for_text(lab, HOSTILE)?;
    look(&mut browser, "hostile", &[HOSTILE])?;
    ensure!(browser.eval("document.querySelectorAll('#live img, #live script').length")? == 0, "{}", browser.text()?);
    Ok(())
}

fn wait_for_text(lab: &Lab, text: &str) -> Result<()> {
    eventually(text, PATIENCE, || {
        let (_, health) = lab.get("cp", "/healthz")?;
        ensure!(health.contains(text), "{health}");
        Ok(())
    })
}

fn check_metrics(lab: &Lab) -> Result<()> {
    let (_, metrics) = lab.get("cp", "/metrics")?;
    let series = metrics.lines().filter(|line| !line.starts_with('#')).count();
    ensure!((100..=400).contains(&series), "{series} series");
    print!("[{series} series] ");
    let file = lab.state.join("metrics.txt");
    fs::write(&file, metrics)?;
    output(nodenet_testkit::Command::new("promtool").args(["check", "metrics"]).stdin(File::open(file)?)).map(drop)
}

/// Looks at the page at both widths, and leaves it open at a phone's.
fn look(browser: &mut Browser, name: &str, texts: &[&str]) -> Result<()> {
    for (width, device) in [(DESKTOP, "desktop"), (PHONE, "phone")] {
        browser.open(&format!("http://{FORWARDED}/?refresh=off"), width)?;
        browser.screenshot(&format!("{name}-{device}"))?;
        browser.shows(texts)?;
        browser.check_fits()?;
    }
    let text = browser.text()?;
    ensure!(!["2^53", "Made-up", "pod_cidr", "dualstack"].iter().any(|jargon| text.contains(jargon)), "{text}");
    Ok(())
}

fn brightness(screenshot: &Path) -> Result<usize> {
    let mut image = png::Decoder::new(BufReader::new(File::open(screenshot)?)).read_info()?;
    let mut pixels = vec![0; image.output_buffer_size().context("the screenshot is too large")?];
    let channels = image.next_frame(&mut pixels)?.color_type.samples();
    Ok(pixels.iter().step_by(channels).map(|red| usize::from(*red)).sum::<usize>() * channels / pixels.len())
}

//! What an agent shows to people and to Prometheus. Screenshots are left in `target/tmp/page`.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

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

    let (light, dark) = (open(lab, "healthy-light")?, open(lab, "healthy-dark")?);
    light.shows(&["✓ healthy", "From pod, IPv6", "DNS Service", "10.244.10.0/24", "class=\"bar\""])?;
    ensure!(light.brightness > 200 && dark.brightness < 60, "{} and {}", light.brightness, dark.brightness);
    check_metrics(lab)?;

    let mend = lab.undo(|lab| lab.sh("cp", "sysctl -w net.ipv4.ip_forward=1"));
    lab.sh("cp", "sysctl -w net.ipv4.ip_forward=0")?;
    wait_for_text(lab, "failing: ip-forwarding-off")?;
    for name in ["broken-light", "broken-dark"] {
        open(lab, name)?.shows(&[
            "✕ failing",
            "ip-forwarding-off",
            "Next: ",
            "forward firewall",
            "✕ udp times out",
            ">opened<",
        ])?;
    }
    check_metrics(lab)?;
    drop(mend);

    let file = format!("/etc/cni/net.d/00-{HOSTILE}.conf");
    let _remove = lab.undo(|lab| lab.cluster(&["on", "cp", "rm", &file]));
    lab.cluster(&["on", "cp", "touch", &file])?;
    wait_for_text(lab, HOSTILE)?;
    let hostile = open(lab, "hostile-light")?;
    hostile.shows(&[&HOSTILE.replace('<', "&lt;").replace('>', "&gt;")])?;
    ensure!(!hostile.document.contains("<img") && !hostile.document.contains("<script"), "{}", hostile.document);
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
    output(std::process::Command::new("promtool").args(["check", "metrics"]).stdin(File::open(file)?)).map(drop)
}

struct Page {
    /// As the browser has parsed it.
    document: String,
    /// The screenshot's mean, from 0 to 255.
    brightness: usize,
}

impl Page {
    fn shows(&self, texts: &[&str]) -> Result<()> {
        for text in texts {
            ensure!(self.document.contains(text), "no {text:?} in {}", self.document);
        }
        Ok(())
    }
}

/// The browser runs in the lab's network, where it can reach nothing else.
fn open(lab: &Lab, name: &str) -> Result<Page> {
    let screenshot = PathBuf::from(format!("{}/page/{name}.png", env!("CARGO_TARGET_TMPDIR")));
    fs::create_dir_all(screenshot.parent().context("no folder")?)?;
    let profile = tempfile::tempdir()?;
    let browser = std::env::var("CHROMIUM").unwrap_or_else(|_| "chromium".into());
    let mut command = lab.command(&["net", "cp", "timeout", "90", &browser, "--headless", "--dump-dom"]);
    command.args(["--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server", "--hide-scrollbars"]);
    command.args(["--disable-background-networking", "--disable-component-update", "--disable-sync"]);
    command.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    command.args([
        "--window-size=1200,1400".into(),
        format!("--user-data-dir={}", profile.path().display()),
        format!("--blink-settings=preferredColorScheme={}", if name.ends_with("dark") { 0 } else { 1 }),
        format!("--screenshot={}", screenshot.display()),
        format!("http://{FORWARDED}/"),
    ]);
    Ok(Page { document: output(&mut command)?, brightness: brightness(&screenshot)? })
}

fn brightness(screenshot: &Path) -> Result<usize> {
    let mut image = png::Decoder::new(BufReader::new(File::open(screenshot)?)).read_info()?;
    let mut pixels = vec![0; image.output_buffer_size().context("the screenshot is too large")?];
    let channels = image.next_frame(&mut pixels)?.color_type.samples();
    Ok(pixels.iter().step_by(channels).map(|red| usize::from(*red)).sum::<usize>() * channels / pixels.len())
}

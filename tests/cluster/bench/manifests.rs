//! The memory that `why -f` takes for 13 MB of manifests.

use std::fs::{self, File};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nodenet_testkit::Command;

use super::print_figure;
use crate::harness::Lab;

const BYTES: usize = 13_000_000;
const MOST_MEGABYTES: f64 = 100.0;
const LONGEST: Duration = Duration::from_secs(300);

/// Many small values, which cost most.
const APP: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: NAME}
spec:
  selector: {matchLabels: {app: NAME}}
  template:
    metadata: {labels: {app: NAME, tier: back}}
    spec:
      containers:
        - {name: main, image: app, ports: [{containerPort: 80}], env: [{name: A, value: a}, {name: B, value: b}]}
---
apiVersion: v1
kind: Service
metadata: {name: NAME}
spec: {selector: {app: NAME}, ports: [{port: 80}]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: NAME}
spec:
  podSelector: {matchLabels: {app: NAME}}
  ingress: [{from: [{podSelector: {matchLabels: {app: app-0}}}]}]
---
";

pub fn measure(lab: &Lab) -> Result<()> {
    let documents: String = (0..BYTES / APP.len()).map(|n| APP.replace("NAME", &format!("app-{n}"))).collect();
    let items = documents.split_terminator("\n---\n").map(|object| format!("- {}\n", object.replace('\n', "\n  ")));
    let list = format!("apiVersion: v1\nitems:\n{}kind: List\n", items.collect::<String>());
    for (form, text) in [("documents", documents), ("one List", list)] {
        let path = lab.state.join("manifests.yaml");
        fs::write(&path, text)?;
        let mut why = Command::new(Lab::binary());
        why.args(["why", "deploy/app-0", "svc/app-9", "-f"])
            .arg(&path)
            .stdout(File::create(path.with_extension("txt"))?);
        let (started, mut child, mut megabytes) = (Instant::now(), why.spawn()?, 0.0);
        while child.try_wait()?.is_none() {
            megabytes = peak_megabytes(child.id()).unwrap_or(megabytes);
            if started.elapsed() > LONGEST {
                child.kill()?;
            }
            sleep(Duration::from_millis(2));
        }
        print_figure(&format!("nodenet why, 13 MB as {form}: time"), started.elapsed().as_secs_f64(), "s", None);
        print_figure("its peak memory", megabytes, "MB", Some(MOST_MEGABYTES));
        ensure!(child.wait()?.success() && megabytes > 0.0 && megabytes < MOST_MEGABYTES);
    }
    Ok(())
}

fn peak_megabytes(process: u32) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kibibytes: f64 = status.split_once("VmHWM:")?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

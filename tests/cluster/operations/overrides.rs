//! `overrides`, from the chart's values to a Node's labels.

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};

use crate::harness::{Lab, PATIENCE, eventually};

pub fn run(lab: &Lab) -> Result<()> {
    let until = Timestamp::now() + SignedDuration::from_secs(80);
    // Nothing listens on the target's port, so every node has the finding.
    lab.deploy(&format!(
        "targets: ['198.51.100.1:9']
overrides: [{{nodeSelector: example.org/pool=edge, until: '{until}', findings: {{target-failing: {{ignore: true}}}}}}]"
    ))?;
    let wait_for = |wanted: [&str; 2], note: &str| {
        eventually(&format!("w1 and w2 are {wanted:?}"), PATIENCE, || {
            let (w1, w2) = (lab.report("w1")?, lab.report("w2")?);
            ensure!(
                [&w1.verdict, &w2.verdict] == wanted && w1.rest["notes"].to_string().contains(note),
                "{w1:?} {w2:?}"
            );
            Ok(())
        })
    };
    wait_for(["degraded"; 2], "")?;
    let _unlabel = lab.undo(|lab| lab.kubectl(&["label", "node", "w1", "example.org/pool-"]));
    lab.kubectl(&["label", "node", "w1", "example.org/pool=edge"])?;
    wait_for(["healthy", "degraded"], "overrides[0] changes target-failing here, until")?;
    let snapshot = lab.state.join("overridden.json");
    std::fs::write(&snapshot, lab.get("w1", "/snapshot")?.1)?;

    wait_for(["degraded"; 2], "it ended at")?;
    let replayed = lab.sh("cp", &format!("{} diagnose {}", Lab::binary(), snapshot.display()))?;
    ensure!(replayed.starts_with("healthy") && replayed.contains("Ignored: target-failing"), "{replayed}");
    Ok(())
}

//! The morning after: an outage that ended before an upgrade.

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::commands::{expect, words};
use crate::harness::shape::STANDARD;
use crate::harness::{Lab, PATIENCE, Test, eventually, output};

pub fn tests() -> Vec<Test> {
    vec![Test::new("history::an-outage-outlives-an-upgrade", &STANDARD, outlives_an_upgrade)]
}

fn outlives_an_upgrade(lab: &Lab) -> Result<()> {
    let nodenet = |line: &str| {
        let mut command = lab.command(&["net", "cp", &Lab::binary()]);
        command.args(words(line));
        command
    };
    let began = jiff::Timestamp::now();
    let outage = |from: &str| -> Result<Value> {
        let timeline: Value = serde_json::from_str(&output(&mut nodenet(&format!("history -o json {from}")))?)?;
        let mut incidents = timeline["incidents"].as_array().into_iter().flatten();
        let outage = incidents.rfind(|incident| incident["finding"]["id"] == "ip-forwarding-off");
        outage.cloned().with_context(|| format!("no such incident: {timeline:#}"))
    };
    let live = format!("--since {began}");

    let mend = lab.undo(|lab| lab.sh("w1", "sysctl -w net.ipv4.ip_forward=1"));
    lab.sh("w1", "sysctl -w net.ipv4.ip_forward=0")?;
    eventually("its peers' complaints are joined to it", PATIENCE, || {
        let outage = outage(&live)?;
        ensure!(outage["nodes"][0] == "w1" && outage["nodes"][2].is_string() && outage["end"].is_null(), "{outage:#}");
        Ok(())
    })?;
    drop(mend);
    lab.wait_healthy()?;
    lab.kubectl(&words("-n nodenet delete pods -l app.kubernetes.io/component=agent"))?;
    lab.wait_for_rollout("agent")?;

    let kept = eventually("the new agents have it", PATIENCE, || outage(&live))?;
    ensure!(kept["nodes"][0] == "w1" && kept["end"].is_string(), "{kept:#}");
    let said = ["It began on w1", "net.ipv4.ip_forward: 1 -> 0"];
    expect(nodenet(&format!("history {live}")), 0, &said)?;

    lab.wait_healthy()?;
    let bundle = lab.state.join("bundle.tar.gz").display().to_string();
    let made = expect(nodenet(&format!("bundle --redact -o {bundle} {live}")), 0, &["3 nodes, redacted"])?;
    ensure!(!made.contains("another diagnosis") && !made.contains("left out"), "{made}");
    let redacted = outage(&format!("--from {bundle}"))?;
    ensure!(redacted["id"] == kept["id"] && redacted["nodes"][2].is_string(), "{redacted:#}");
    let id = kept["id"].as_str().unwrap_or_default();
    expect(nodenet(&format!("diagnose {bundle} --incident {id}")), 1, &["failing: ip-forwarding-off on node anon"])?;
    let unpacked = lab.sh("cp", &format!("tar -xzOf {bundle}"))?;
    let originals = ["\"w1\"", " w1", "198.51.100.", "10.244.", "fd00:", "corp.example"];
    let survivors: Vec<_> = originals.iter().filter(|original| unpacked.contains(*original)).collect();
    ensure!(survivors.is_empty() && unpacked.contains("ip-forwarding-off"), "{survivors:?} survive");
    Ok(())
}

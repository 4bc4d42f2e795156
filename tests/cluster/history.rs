//! The morning after: what `history` says of outages that are over.

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use nodenet_testkit::Command;
use serde_json::{Value, json};

use crate::commands::{expect, words};
use crate::harness::shape::STANDARD;
use crate::harness::{Lab, PATIENCE, Test, eventually, output};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("history::an-outage-outlives-an-upgrade", &STANDARD, outlives_an_upgrade),
        Test::new("history::two-outages-of-one-node-keep-their-own-times", &STANDARD, two_outages).slow(),
        Test::new("history::a-replaced-node-leaves-its-cause-and-a-hole", &STANDARD, replaced_node).slow(),
    ]
}

fn outlives_an_upgrade(lab: &Lab) -> Result<()> {
    let nodenet = |line: &str| nodenet(lab, line);
    let began = Timestamp::now();
    let outage = |from: &str| -> Result<Value> {
        let timeline = history(lab, from)?;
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
    let said = ["(ipv4) on w1, for", "Felt on 2 nodes", "net.ipv4.ip_forward: 1 -> 0"];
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

fn nodenet(lab: &Lab, line: &str) -> Command {
    let mut command = lab.command(&["net", "cp", &Lab::binary()]);
    command.args(words(line));
    command
}

fn history(lab: &Lab, flags: &str) -> Result<Value> {
    Ok(serde_json::from_str(&output(&mut nodenet(lab, &format!("history -o json {flags}")))?)?)
}

/// Waits until the latest incident is this open one, and two other nodes have felt it.
fn until_felt(lab: &Lab, id: &str, node: &str) -> Result<()> {
    eventually("its peers have felt it", PATIENCE, || {
        let timeline = history(lab, "--since 1s")?;
        let is_it = |it: &&Value| it["finding"]["id"] == id && it["at"] == json!([node]) && it["end"].is_null();
        let incident = timeline["incidents"].as_array().into_iter().flatten().find(is_it);
        ensure!(incident.is_some_and(|it| it["felt_on"][1].is_string()), "{timeline:#}");
        Ok(())
    })
}

fn two_outages(lab: &Lab) -> Result<()> {
    let drop_new = "nft 'add table inet night; add chain inet night c { type filter hook forward priority -10; }; \
                    add rule inet night c ct state new drop'";
    let outages = [
        ("forward-blocked", drop_new, "nft delete table inet night"),
        ("ip-forwarding-off", "sysctl -w net.ipv4.ip_forward=0", "sysctl -w net.ipv4.ip_forward=1"),
    ];
    let mut times = Vec::new();
    for (id, breaks, mends) in outages {
        let (mend, start) = (lab.undo(|lab| lab.sh("w1", mends)), Timestamp::now());
        lab.sh("w1", breaks)?;
        until_felt(lab, id, "w1")?;
        drop(mend);
        times.push((id, start, Timestamp::now()));
        lab.wait_healthy()?;
        // A fault that follows sooner is, to an agent, the first one flapping.
        std::thread::sleep(std::time::Duration::from_secs(15));
    }
    for (id, start, end) in times {
        let timeline = history(lab, &format!("--since {start} --until {end}"))?;
        let incident = timeline["incidents"].as_array().into_iter().flatten().rfind(|it| it["finding"]["id"] == id);
        let spell = incident.and_then(|it| it["spells"].as_array()?.last()).with_context(|| format!("{timeline:#}"))?;
        for (told, real) in [(&spell["start"], start), (&spell["end"], end)] {
            let told: Timestamp = serde_json::from_value(told.clone())?;
            ensure!(told.duration_since(real).abs().as_secs() <= 12, "{id} was from {start} to {end}: {timeline:#}");
        }
    }
    expect(nodenet(lab, "cluster"), 0, &["in the last hour", "ip-forwarding-off (ipv4) on w1"]).map(drop)
}

fn replaced_node(lab: &Lab) -> Result<()> {
    let leave = lab.undo(|lab| lab.cluster(&["leave", "w3"]));
    lab.cluster(&["join", "w3"])?;
    expect(nodenet(lab, "cluster --wait 3m --strict --min-nodes 4"), 0, &[])?;
    let since = format!("--since {}", Timestamp::now());
    lab.sh("w3", "sysctl -w net.ipv4.ip_forward=0")?;
    until_felt(lab, "ip-forwarding-off", "w3")?;
    drop(leave);
    lab.wait_healthy()?;

    let said =
        ["It is incomplete", "ip-forwarding-off (ipv4) on w3, for", "net.ipv4.ip_forward is 0", "w3: it has left"];
    let text = expect(nodenet(lab, &format!("history {since}")), 0, &said)?;
    println!("\n{text}");
    ensure!(!text.contains("still open") && history(lab, &since)?["complete"] == false, "{text}");
    Ok(())
}

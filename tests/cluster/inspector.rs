//! The inspector as a process: what it holds, what it costs at rest, and what is left when it dies.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::catalogue::INSPECTOR_ON;
use crate::harness::{Lab, PATIENCE, Test, eventually, shape, throughout};

const INSPECTOR: &str = "pgrep -of '^/nodenet inspector'";
const HOLDS_A_TABLE: &str = "nft list tables | grep nodenet-trace";

pub fn tests() -> Vec<Test> {
    let test = |name, body: fn(&Lab) -> Result<()>| Test::new(name, &shape::STANDARD, body).values(INSPECTOR_ON).slow();
    vec![
        test("inspector::it-has-one-capability-and-rests", confined_and_idle),
        test("inspector::nothing-is-left-after-kill-9", killed_in_a_trace),
        test("inspector::a-missing-capability-gives-a-note", without_the_capability),
        Test::new("inspector::it-serves-a-non-root-agent", &shape::STANDARD, serves_a_non_root_agent)
            .values("{inspector: {enabled: true}, security: {nonRoot: true}}")
            .slow(),
    ]
}

fn confined_and_idle(lab: &Lab) -> Result<()> {
    for (process, capabilities) in [("inspector", "0000000000001000"), ("agent", "0000000000000000")] {
        let sets = lab.sh("w1", &format!("grep -E 'Cap(Eff|Bnd)' /proc/$(pgrep -of '^/nodenet {process}')/status"))?;
        ensure!(sets.matches(capabilities).count() == 2, "{process}: {sets}");
    }
    let pid = lab.sh("w1", INSPECTOR)?;
    lab.sh("w1", &format!("! grep -E 'serviceaccount| /host[/ ]|/run/nodenet' /proc/{pid}/mountinfo"))?;
    lab.sh("w1", &format!("! ss -Hanp --tcp --udp --raw | grep 'pid={pid},'"))?;
    lab.sh("w1", "! grep inspector /proc/$(pgrep -of '^/nodenet canary')/mountinfo")?;

    // A new agent asks for three censuses in its first 70 s.
    let wakings = || lab.sh("w1", &format!("grep voluntary /proc/{pid}/status"));
    eventually("it does not wake for 45 s", Duration::from_secs(200), || {
        let before = wakings()?;
        throughout("it sleeps", Duration::from_secs(45), || {
            ensure!(wakings()? == before && lab.sh("w1", HOLDS_A_TABLE).is_err());
            Ok(())
        })
    })?;
    print!("[{}] ", lab.sh("w1", &format!("grep -E 'VmHWM|RssAnon' /proc/{pid}/status | xargs"))?);
    Ok(())
}

fn break_forwarding(lab: &Lab) -> Result<String> {
    lab.sh("cp", "iptables -P FORWARD DROP")
}

fn mend(lab: &Lab) -> Result<String> {
    lab.sh("cp", "iptables -P FORWARD ACCEPT")
}

fn wait_until_named(lab: &Lab) -> Result<()> {
    eventually("the rule is named", PATIENCE, || {
        let report = lab.report("cp")?;
        ensure!(report.findings.iter().any(|finding| !finding.firewall.is_empty()), "{:?}", report.rest["notes"]);
        Ok(())
    })
}

fn killed_in_a_trace(lab: &Lab) -> Result<()> {
    let _mend = lab.undo(mend);
    break_forwarding(lab)?;
    // The kubelet takes longer to start another than the kernel to clear up.
    let kill = format!(
        "{HOLDS_A_TABLE}; pid=$({INSPECTOR}); kill -9 $pid; tail --pid $pid -s 0.02 -f /dev/null; ! {HOLDS_A_TABLE}"
    );
    eventually("a trace is under way", PATIENCE, || lab.sh("cp", HOLDS_A_TABLE))?;
    eventually("it is killed in a trace, and its tables go with it", PATIENCE, || lab.sh("cp", &kill))?;
    wait_until_named(lab)
}

fn without_the_capability(lab: &Lab) -> Result<()> {
    let patch = r#"[{"op": "remove", "path": "/spec/template/spec/containers/1/securityContext/capabilities/add"}]"#;
    let _restore = lab.undo(|lab| {
        lab.kubectl(&["-n", "nodenet", "rollout", "undo", "daemonset/nodenet-agent"])?;
        lab.wait_for_rollout("agent").map(|()| String::new())
    });
    lab.kubectl(&["-n", "nodenet", "patch", "daemonset", "nodenet-agent", "--type=json", "-p", patch])?;
    lab.wait_for_rollout("agent")?;
    eventually("the report says so, and is healthy", PATIENCE, || {
        let notes = lab.report("cp")?.rest["notes"].to_string();
        ensure!(notes.contains("the inspector cannot name firewall rules: it lacks CAP_NET_ADMIN"), "{notes}");
        lab.check_healthy()
    })
}

fn serves_a_non_root_agent(lab: &Lab) -> Result<()> {
    let _mend = lab.undo(mend);
    break_forwarding(lab)?;
    wait_until_named(lab)
}

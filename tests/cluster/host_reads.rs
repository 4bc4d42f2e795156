//! The agent's own reads of the node, when a file hangs or the kernel's events overflow.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::harness::{Lab, PATIENCE, Test, eventually, shape, throughout};
use crate::survival::signal;

/// While a process holds a write lease on a file, the kernel makes every `open` of it wait.
const HOLD_CNI_CONFIG: &str = "
import fcntl, glob, os, signal, time
signal.signal(signal.SIGIO, signal.SIG_IGN)
config = open(min(glob.glob('/etc/cni/net.d/*.conflist')))
while True:
    try:
        fcntl.fcntl(config, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        break
    except BlockingIOError:
        time.sleep(0.01)
os.utime(config.name)  # So that the agent reads it again.
time.sleep(120)
";

/// Fails unless the agent is gone, or only waits to be reaped, two seconds after SIGTERM.
const END_AGENT: &str = "id=$(pgrep -of '^/nodenet agent'); kill $id
    for _ in {1..20}; do sleep 0.1; [[ -e /proc/$id/exe ]] || exit 0; done; exit 1";

const ADD_LINKS: &str =
    "for i in {1..200}; do echo link add storm$i group 77 up type veth peer name peer$i; done | ip -batch -";
const REMOVE_LINKS: &str = "ip link del group 77";

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("host-reads::a-file-that-hangs", &shape::STANDARD, file_hangs),
        Test::new("host-reads::netlink-overrun", &shape::STANDARD, netlink_overrun),
    ]
}

fn threads(lab: &Lab) -> Result<usize> {
    Ok(lab.sh("w1", "ls /proc/$(pgrep -of '^/nodenet agent')/task")?.lines().count())
}

fn hold_cni_config(lab: &Lab) -> Result<impl Drop> {
    lab.cluster(&["daemon", "w1", "holder", "python3", "-c", HOLD_CNI_CONFIG])?;
    Ok(lab.undo(|lab| lab.cluster(&["stop", "w1", "holder"])))
}

fn file_hangs(lab: &Lab) -> Result<()> {
    let threads_before = threads(lab)?;
    let release = hold_cni_config(lab)?;
    let only_the_pool_is_unknown = || {
        let report = lab.report("w1")?;
        let notes = report.rest["notes"].to_string();
        ensure!(report.checks["pool"] == "unknown" && notes.contains(".conflist has not finished"), "{report:?}");
        ensure!(report.checks["dns"] == "healthy" && report.ids().iter().all(|id| *id == "check-blind"), "{report:?}");
        ensure!(lab.get("w1", "/livez")?.0 == 200);
        Ok(())
    };
    eventually("the hang is named", PATIENCE, only_the_pool_is_unknown)?;
    throughout("the rest keeps working", Duration::from_secs(6), only_the_pool_is_unknown)?;
    eventually("the pool check is called blind", PATIENCE, || {
        ensure!(lab.report("w1")?.ids() == ["check-blind"]);
        Ok(())
    })?;
    ensure!(threads(lab)? <= threads_before, "stuck threads pile up");

    drop(release);
    eventually("the pool is counted again", PATIENCE, || {
        ensure!(lab.report("w1")?.checks["pool"] == "healthy");
        Ok(())
    })?;

    let _release = hold_cni_config(lab)?;
    eventually("it hangs again", PATIENCE, only_the_pool_is_unknown)?;
    lab.sh("w1", END_AGENT).context("a stuck read delays SIGTERM").map(drop)
}

fn netlink_overrun(lab: &Lab) -> Result<()> {
    let lost = || {
        Ok::<u64, anyhow::Error>(lab.sh("w1", "awk '$2 == 0 { n += $9 } END { print n }' /proc/net/netlink")?.parse()?)
    };
    let lost_before = lost()?;
    let mend = lab.undo(|lab| lab.sh("w1", &format!("ip link del docker0; {REMOVE_LINKS}")));
    {
        // Stopping the agent makes the overrun certain, and the news of the full bridge is among what is lost.
        signal(lab, "w1", "agent", "STOP")?;
        let _resume = lab.undo(|lab| signal(lab, "w1", "agent", "CONT"));
        lab.sh("w1", ADD_LINKS)?;
        lab.sh("w1", "ip link add docker0 up type bridge; ip addr add 172.17.0.1/28 dev docker0")?;
        lab.sh("w1", "for i in {1..13}; do ip link set storm$i master docker0; done")?;
        ensure!(lost()? > lost_before, "the socket did not overflow");
    }
    eventually("the full bridge is found", Duration::from_secs(40), || {
        ensure!(lab.report("w1")?.ids() == ["pool-exhausted"]);
        Ok(())
    })?;
    for _ in 0..3 {
        lab.sh("w1", &format!("{REMOVE_LINKS}; {ADD_LINKS}"))?;
        ensure!(lab.get("w1", "/livez")?.0 == 200);
    }
    drop(mend);
    lab.wait_healthy()?;

    let _remove = lab.undo(|lab| lab.sh("w1", "ip addr del 192.0.2.77/32 dev eth0"));
    lab.sh("w1", "ip addr add 192.0.2.77/32 dev eth0")?;
    eventually("events still arrive", PATIENCE, || {
        let timeline = lab.report("w1")?.rest.get("timeline").context("no timeline")?.to_string();
        ensure!(timeline.contains("address 192.0.2.77/32 added to eth0"), "{timeline}");
        Ok(())
    })
}

//! How much of the memory that faults take is given back.

use std::thread::sleep;
use std::time::Duration;

use anyhow::Result;

use super::process::Process;
use super::soak::{FAULTS, come_and_go};
use super::{NODE, print_figure};
use crate::harness::Lab;

/// Every probe has had its turn by then, and the last fault's losses are forgotten.
const SETTLING: Duration = Duration::from_secs(90);

pub fn measure(lab: &Lab) -> Result<()> {
    // Other tests' faults must not be in the first figure.
    lab.kubectl(&["-n", "nodenet", "delete", "pod", "--field-selector", &format!("spec.nodeName={NODE}")])?;
    lab.wait_healthy()?;
    sleep(SETTLING);
    let processes = [Process::of_chart(lab, NODE, "agent")?, Process::of_chart(lab, NODE, "canary")?];
    let private_mb = || anyhow::Ok([processes[0].usage()?.private_mb, processes[1].usage()?.private_mb]);
    let before = private_mb()?;
    FAULTS.into_iter().try_for_each(|(cause, mend)| come_and_go(lab, cause, mend))?;
    lab.wait_healthy()?;
    sleep(SETTLING);
    let after = private_mb()?;

    let total = |[agent, canary]: [f64; 2]| agent + canary;
    print_figure("Private memory of a new agent and canary", total(before), "MB", Some(2.2));
    print_figure(&format!("  after {} faults", FAULTS.len()), total(after), "MB", Some(3.0));
    print_figure("  growth", total(after) - total(before), "MB", Some(0.3));
    print_figure("  of which the canary's", after[1] - before[1], "MB", None);
    Ok(())
}

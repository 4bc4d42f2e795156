//! Users' changes to findings, from the chart's values to the verdict.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::step::{remove_leases, write_leases};
use crate::harness::{Lab, PATIENCE, Test, eventually, shape};

const HOLD: Duration = Duration::from_secs(20);

const VALUES: &str = "
findings:
  pool-leaked: {ignore: true}
  pool-nearly-full: {severity: critical}
  cidr-overlap: {hold: 20s}
";

pub fn tests() -> Vec<Test> {
    vec![Test::new("overrides::ignore-severity-and-hold", &shape::STANDARD, overrides_apply).values(VALUES)]
}

fn overrides_apply(lab: &Lab) -> Result<()> {
    let _mend = lab.undo(|lab| {
        remove_leases("cp")(lab)?;
        remove_leases("w1")(lab)?;
        lab.sh("w2", "ip addr del 10.96.5.1/24 dev eth0")
    });
    let start = Instant::now();
    lab.sh("w2", "ip addr add 10.96.5.1/24 dev eth0")?;
    write_leases("cp", "10.244.10.", "200..204", "-1 hour")(lab)?;
    write_leases("w1", "10.244.11.", "2..240", "now")(lab)?;

    eventually("the held finding opens", PATIENCE, || {
        let report = lab.report("w2")?;
        ensure!(report.ids() == ["cidr-overlap"], "w2 says {:?}", report.ids());
        Ok(())
    })?;
    ensure!(start.elapsed() >= HOLD, "it opened after {:?}", start.elapsed());

    eventually("one finding is ignored and one is raised", PATIENCE, || {
        let (cp, w1) = (lab.report("cp")?, lab.report("w1")?);
        ensure!(cp.verdict == "healthy" && cp.rest["ignored"][0]["id"] == "pool-leaked", "cp says {cp:?}");
        ensure!(w1.verdict == "failing" && w1.ids() == ["pool-nearly-full"], "w1 says {:?}", w1.findings);
        Ok(())
    })
}

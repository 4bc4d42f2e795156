//! The runbooks' commands, taken from the files and run on node w1.

use anyhow::{Context, Result, ensure};
use nodenet_runbooks::{RUNBOOKS, Runbook};

use crate::harness::{Lab, PATIENCE, eventually};
use crate::why::door::front_door;

const LEASES: &str = "/var/lib/cni/networks/lab";

/// The shell blocks under a heading.
fn commands(runbook: &Runbook, heading: &str) -> Result<String> {
    let section =
        runbook.text.split("\n## ").find(|section| section.starts_with(heading)).context("no such section")?;
    let script: String = section.split("```sh\n").skip(1).filter_map(|block| block.split("```").next()).collect();
    ensure!(!script.is_empty(), "{} has no command under {heading}", runbook.id);
    Ok(script)
}

pub fn confirm_commands_run(lab: &Lab) -> Result<()> {
    let replica = lab.sh(
        "cp",
        "kubectl -n kube-system get pods -l k8s-app=kube-dns -o json |
         jq -r 'first(.items[] | select(.metadata.deletionTimestamp | not)) | .metadata.name, .status.podIP'",
    )?;
    let (pod, replica) = replica.split_once('\n').context("no DNS replica")?;
    // As typed into a terminal, where only a pipe's last command counts.
    let setting = format!(
        "set +o pipefail; NODE=w1 NS=nodenet DNS=10.96.0.10 REPLICA={replica} API=198.51.100.10:6443 LEASES={LEASES}
         CACHE=10.96.0.10 RESOLVER=198.51.100.1 SERVICE=kubernetes SERVICE_NS=default NAMESPACE=default PORT=8088
         CLUSTER_IP=10.96.0.10 DESTINATION=198.51.100.1 POD={pod} POD_NS=kube-system
         DOMAIN=upstream.example PEER=w2 PEER_ADDRESS=198.51.100.12 PEER_POD=10.244.12.1 MTU=1500 TUNNEL=eth0"
    );
    let _removed = lab.undo(|lab| front_door(lab, "down"));
    front_door(lab, "define")?;
    let mut failures = Vec::new();
    for runbook in RUNBOOKS {
        let script = commands(runbook, "Confirm it")?;
        failures.extend(lab.sh("w1", &format!("{setting}\n{script}")).err());
    }
    ensure!(failures.is_empty(), "{failures:#?}");
    Ok(())
}

pub fn leak_is_mended(lab: &Lab) -> Result<()> {
    let leases = || lab.sh("w1", &format!("ls {LEASES}"));
    let in_use = leases()?;
    let _clean = lab.undo(|lab| lab.sh("w1", &format!("rm -rf {LEASES}.leaked.* {LEASES}/10.244.11.24?")));
    // The live leases are aged too, so that only the runtime and the namespaces can vouch for them.
    lab.sh(
        "w1",
        &format!(
            r"cd {LEASES}; printf 'gone\r\neth0' | tee 10.244.11.240 >fd00:244:0:11::f0; : >10.244.11.241
              touch -d '1 hour ago' *; printf 'starting\r\neth0' >10.244.11.242"
        ),
    )?;
    eventually("the leak is named", PATIENCE, || {
        let report = lab.report("w1")?;
        ensure!(report.ids().contains(&"pool-leaked"), "{:?}", report.ids());
        Ok(())
    })?;

    let fix = format!("LEASES={LEASES}\n{}", commands(Runbook::named("pool-leaked").context("no runbook")?, "Fix it")?);
    let before = leases()?;
    let no_runtime = lab.sh("w1", &format!("export CONTAINERD_ADDRESS=/run/absent.sock\n{fix}"));
    ensure!(no_runtime.is_err() && leases()? == before, "it went on without the runtime");
    lab.sh("w1", &fix)?;
    let moved = lab.sh("w1", &format!("LC_ALL=C ls {LEASES}.leaked.*"))?;
    ensure!(moved == "10.244.11.240\n10.244.11.241\nfd00:244:0:11::f0", "it moved {moved}");
    lab.sh("w1", &format!("rm {LEASES}/10.244.11.242"))?;
    ensure!(leases()? == in_use);
    lab.wait_healthy()
}

//! The chart's roles for people who use the command line.

use anyhow::{Result, ensure};

use super::{account, reach, ui};
use crate::commands::{cluster, expect, words};
use crate::harness::{Lab, PATIENCE, eventually, output};

/// Their answers hold still, so that a missing right shows as a difference from the administrator's.
const STEADY: [&str; 2] = ["cluster -v", "why nodenet/ds/nodenet-canary kube-system/svc/kube-dns:53"];

fn nodenet(lab: &Lab, line: &str) -> Result<String> {
    output(lab.command(&["net", "cp", &Lab::binary()]).args(words(line)))
}

pub fn suffice(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(|lab| {
        lab.kubectl(&words("-n nodenet delete rolebinding person --ignore-not-found"))?;
        lab.kubectl(&words("delete serviceaccount,clusterrolebinding person --ignore-not-found"))
    });
    let person = account(lab, "person")?;
    let bind = |how: &str| lab.kubectl(&words(&format!("create {how} --serviceaccount=default:person")));
    let may = |what: &str| {
        lab.kubectl(&words(&format!("auth can-i {what} --as system:serviceaccount:default:person"))).is_ok()
    };
    expect(cluster(lab, &person), 3, &["cannot list nodes", "forbidden"])?;

    bind("clusterrolebinding person --clusterrole=nodenet-cli")?;
    for line in STEADY {
        eventually(line, PATIENCE, || {
            let (own, administrators) = (nodenet(lab, &format!("{line} {person}"))?, nodenet(lab, line)?);
            ensure!(own == administrators, "{own}\nis not\n{administrators}");
            Ok(())
        })?;
    }
    let gate = format!("cluster --wait 1s --min-nodes 3 {person}");
    let gate = eventually("the gate passes", PATIENCE, || nodenet(lab, &gate))?;
    ensure!(!gate.contains("cannot list"), "{gate}");
    let _ui = ui::start(lab, &person)?;
    eventually("the node's page is whole", PATIENCE, || {
        let (_, page) = lab.http("cp", ui::ADDRESS, "/nodes/w1/")?;
        ensure!(page.contains("Probes") && page.contains("Incidents") && !page.contains("may not"), "{page}");
        Ok(())
    })?;
    for right in ["get secrets -A", "create pods --subresource exec -A", "create pods --subresource portforward -A"] {
        ensure!(!may(right), "the role may {right}");
    }

    lab.kubectl(&words("delete clusterrolebinding person"))?;
    bind("clusterrolebinding person --clusterrole=nodenet-cli-reads")?;
    eventually("the agents are out of reach", PATIENCE, || expect(cluster(lab, &person), 3, &["missing right"]))?;
    bind("rolebinding person -n nodenet --role=nodenet-cli-agents")?;
    let _open = reach::shut_out_the_proxy(lab)?;
    eventually("the agents are reached", PATIENCE, || expect(cluster(lab, &person), 0, &["healthy: 3 nodes"]))?;
    ensure!(may("get pods --subresource proxy -n nodenet") && !may("get pods --subresource proxy -n kube-system"));
    Ok(())
}

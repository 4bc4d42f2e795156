//! The Helm release: its security options, an upgrade, its test and its removal.

use anyhow::{Result, ensure};

use crate::harness::{Lab, PATIENCE, eventually};

const HELM_TEST: &str = "helm test nodenet --namespace nodenet --timeout 150s";

/// The runner has already seen every node healthy with all three options on.
pub fn security_options_hold(lab: &Lab) -> Result<()> {
    let may_list = |resource| {
        lab.sh(
            "cp",
            &format!("kubectl auth can-i list {resource} -A --as system:serviceaccount:nodenet:nodenet || true"),
        )
    };
    ensure!(may_list("nodes")? == "yes" && may_list("pods")? == "no");
    let mode = lab.sh("w1", "stat -c %a /etc/cni/net.d; chmod 700 /etc/cni/net.d")?;
    let _restore = lab.undo(|lab| lab.sh("w1", &format!("chmod {mode} /etc/cni/net.d")));
    eventually("a folder that only root may read makes the pool unknown", PATIENCE, || {
        let report = lab.report("w1")?;
        ensure!(report.checks["pool"] == "unknown" && report.findings.is_empty(), "{report:?}");
        Ok(())
    })?;
    let (_, health) = lab.get("w1", "/healthz")?;
    ensure!(health.contains("user 65533 may not write to"), "nothing says that no state is saved: {health}");
    lab.sh("w1", "chmod 755 /etc/cni/net.d")?;
    let report = eventually("the pool is counted, and its leaks are unknown", PATIENCE, || {
        let report = lab.report("w1")?;
        let pool = &report.rest["pools"][0];
        ensure!(pool["used"].as_u64() > Some(0) && pool["leaked"].is_null(), "{pool}");
        Ok(report)
    })?;

    let status = lab.sh("w1", "grep -E '^(Uid|CapEff)' /proc/$(pgrep -of '^/nodenet agent')/status")?;
    ensure!(status.contains("Uid:\t65533\t65533") && status.contains("CapEff:\t0000000000000000"), "{status}");
    lab.sh("w1", "[[ -n $(find /dev/shm/nodenet -type s -uid 65533) ]]")?;
    let mut probes = report.rest["probes"].as_array().into_iter().flatten();
    ensure!(probes.any(|probe| probe["vantage"] == "pod"), "the canary is not probing");

    let open = ["/metrics", "/healthz", "/healthz/dns", "/livez", "/readyz"].map(|route| (route, 200));
    for (route, expected) in open.into_iter().chain(["/", "/status", "/snapshot"].map(|route| (route, 403))) {
        let (from_afar, on_the_node) = (lab.http("cp", "198.51.100.11:9977", route)?.0, lab.get("w1", route)?.0);
        ensure!(
            (from_afar, on_the_node) == (expected, 200),
            "{route}: {from_afar} from afar, {on_the_node} on the node"
        );
    }
    lab.sh("cp", HELM_TEST).map(drop)
}

/// On w2 no new canary can start.
pub fn upgrade_passes_a_broken_node(lab: &Lab) -> Result<()> {
    lab.sh("w2", "mv /etc/cni/net.d/10-lab.conflist /run")?;
    let mend = lab.undo(|lab| lab.sh("w2", "mv /run/10-lab.conflist /etc/cni/net.d"));
    // Broken before the upgrade, w2's canary is replaced first and takes up the allowance for the whole rollout.
    lab.kubectl(&["wait", "--for", "condition=Ready=false", "node/w2", "--timeout", "90s"])?;
    let canary = "pods -n nodenet -l app.kubernetes.io/component=canary";
    lab.sh("cp", &format!("kubectl delete {canary} --field-selector spec.nodeName=w2 --wait=false"))?;

    lab.deploy("{log: {format: json}, test: {wait: 1s}}")?;
    eventually("the other nodes run the new canary", PATIENCE, || {
        let columns =
            r#".items[] | select(.status.phase == "Running" and any(.spec.containers[0].env[]; .value == "json"))"#;
        let nodes = lab.sh("cp", &format!("kubectl get {canary} -o json | jq -r '{columns}.spec.nodeName' | sort"))?;
        ensure!(nodes == "cp\nw1", "only {nodes:?}");
        let report = lab.report("w2")?;
        ensure!(report.ids().first() == Some(&"cni-not-ready"), "w2 says {:?}", report.ids());
        Ok(())
    })?;

    let _clean = lab.undo(|lab| lab.kubectl(&["-n", "nodenet", "delete", "pod", "nodenet-test", "--ignore-not-found"]));
    ensure!(lab.sh("cp", HELM_TEST).is_err(), "helm test passed with a broken node");
    let log = lab.kubectl(&["-n", "nodenet", "logs", "nodenet-test"])?;
    ensure!(log.contains("cni-not-ready"), "{log}");
    drop(mend);
    lab.wait_for_rollout("canary")
}

pub fn test_and_uninstall(lab: &Lab) -> Result<()> {
    lab.sh("cp", HELM_TEST)?;
    lab.forget_values();
    lab.sh("cp", "helm uninstall nodenet --namespace nodenet")?;
    eventually("no object is left", PATIENCE, || {
        let left = lab.sh(
            "cp",
            "kinds=$(kubectl api-resources --verbs list -o name | grep -v ^events | paste -sd,)
             kubectl get $kinds -A -o name 2>/dev/null | { grep nodenet || true; }",
        )?;
        ensure!(left == "namespace/nodenet", "{left}");
        Ok(())
    })?;
    for node in lab.nodes() {
        let left = lab.sh(&node, "pgrep -af '^/nodenet' || true; ss -Hlntu '( sport = :9977 or sport = :9978 )'")?;
        ensure!(left.is_empty(), "{node} still has {left}");
        // /run/layers holds the lab's own overlays.
        let files = "find /run /etc/cni /var/lib/cni -path /run/layers -prune -o -path '*nodenet*' -prune -print";
        let files = lab.sh(&node, files)?;
        ensure!(files == "/run/nodenet", "{node} still has {files}");
        let saved = lab.sh(&node, "find /var/lib/nodenet -name incidents -prune -o ! -name 'state.json*' -print")?;
        ensure!(saved == "/var/lib/nodenet", "{node} still has {saved}");
    }
    Ok(())
}

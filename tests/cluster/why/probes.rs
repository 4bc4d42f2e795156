//! `--probe`, and the agents' findings.

use anyhow::{Context, Result, ensure};

use super::{agrees, answers, connects, field, in_shop};
use crate::harness::{Lab, PATIENCE, eventually};

/// The lab's CNI enforces no policy, so rules such as these stand in for one, or for a stray firewall.
pub fn with_rule(lab: &Lab, node: &str, hook: &str, rule: &str, test: impl FnOnce() -> Result<()>) -> Result<()> {
    let _remove = lab.undo(|lab| lab.sh(node, "nft delete table inet why"));
    lab.sh(node, &format!("nft 'add table inet why; add chain inet why c {{ type filter hook {hook} priority -150; }}; add rule inet why c {rule}'"))?;
    test()
}

pub fn backends(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        lab.kubectl(&["label", "namespace", "shop", "pod-security.kubernetes.io/enforce=restricted"])?;
        agrees(lab, "web", "db:80", "reachable", &["\"probed\":false"])?;
        ensure!(
            field(lab, "pod/web", ".spec.ephemeralContainers")?.is_empty(),
            "a container was added without --probe"
        );
        // Pod Security judges the whole pod, so the client must pass it too.
        lab.apply(include_str!("restricted.yaml"))?;
        lab.kubectl(&["-n", "shop", "rollout", "status", "deployment/strict", "--timeout=120s"])?;
        let suffixes =
            ["db.shop.shop.svc.cluster.local: NXDOMAIN in ", "10.96.0.81:80 (Service shop/db) answers", "(db) answers"];
        answers(lab, "deploy/strict db.shop:80 --probe", "reachable", &suffixes)?;
        lab.kubectl(&["label", "namespace", "shop", "pod-security.kubernetes.io/enforce-"])?;

        for (to, wanted) in [
            ("db:81", "blocked listens-on-loopback"),
            ("db:83", "blocked nothing-listening"),
            ("db:85", "blocked target-port-wrong nothing-listening"),
            ("six:8082", "blocked listens-on-one-family"),
            ("typo:80", "blocked selector-matches-nothing"),
            ("outside:53", "reachable"),
            ("absent.example:80", "blocked name-not-resolved"),
        ] {
            answers(lab, &format!("web {to} --probe"), wanted, &["\"probed\":true"])?;
            ensure!(connects(lab, "web", to)? == (wanted == "reachable"), "{to}");
        }
        answers(lab, "web db:86/udp --probe", "blocked target-port-wrong nothing-listening", &[])?;
        answers(lab, "web kube-system/svc/kube-dns:53/udp --probe", "reachable", &[])?;
        with_rule(lab, "cp", "prerouting", "ip daddr 10.96.0.81 drop", || {
            answers(lab, "web db:80 --probe", "blocked service-not-forwarding", &[]).map(drop)
        })?;
        answers(lab, "web db:80 --probe --image localhost/absent:1", "unknown", &["cannot start"]).map(drop)
    })
}

pub fn policies(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        lab.apply(
            "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: db-only, namespace: shop},
              spec: {podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: api}}}]}]}}",
        )?;
        eventually("the Service works", PATIENCE, || connects(lab, "web", "db:80")?.then_some(()).context("not yet"))?;
        let denied = "blocked policy-denies-ingress";
        let read = answers(
            lab,
            "web svc/db:80",
            denied,
            &["db-only admits app=api; web has app=web", "no CNI that enforces"],
        )?;
        answers(
            lab,
            "web svc/db:80 --probe",
            "reachable",
            &["policy-denies-ingress was read, but", "\"policy\":\"denied\""],
        )?;
        for verdict in ["drop", "reject"] {
            with_rule(lab, "w1", "forward", &format!("tcp dport 8080 {verdict}"), || {
                answers(lab, "web svc/db:80 --probe", denied, &["\"disagreements\":[]"]).map(drop)
            })?;
        }
        let suggested =
            read["steps"].as_array().into_iter().flatten().find_map(|step| step["suggested_policy"].as_str());
        lab.apply(suggested.unwrap_or_default())?;
        agrees(lab, "web", "db:80", "reachable", &["\"policy\":\"allowed\""])?;
        with_rule(lab, "w1", "forward", "tcp dport 8080 drop", || {
            answers(lab, "web svc/db:80 --probe", "blocked connection-fails", &[]).map(drop)
        })
    })
}

pub fn dns_down(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        let scale = |lab: &Lab, replicas| {
            lab.kubectl(&["-n", "kube-system", "scale", "deployment/coredns", "--replicas", replicas])
        };
        let _mend = lab.undo(|lab| scale(lab, "2"));
        scale(lab, "0")?;
        agrees(lab, "web", "db:80", "blocked dns-no-endpoints", &[])?;
        agrees(lab, "web", "10.96.0.81:80", "reachable", &[])?;
        answers(lab, "web db:80 --probe", "blocked dns-no-endpoints", &["no nameserver answers"]).map(drop)
    })
}

pub fn nodes(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        let direct = format!("{}:8080", field(lab, "pod/db", ".status.podIP")?);
        let over_ipv6 = format!("[{}]:8080", field(lab, "pod/db", ".status.podIPs[1].ip")?);
        let _mend = lab.undo(|lab| lab.sh("w1", "sysctl -w net.ipv4.ip_forward=1"));
        lab.sh("w1", "sysctl -w net.ipv4.ip_forward=0")?;
        eventually("the fault is on the path", PATIENCE, || {
            is_blocked_by(&super::why(lab, &format!("web {direct}"))?, "ip-forwarding-off")
        })?;
        ensure!(!connects(lab, "web", &direct)?);
        agrees(lab, "unready", &direct, "reachable", &["w1 reports nothing on this path"])?;
        agrees(lab, "web", &over_ipv6, "reachable", &[])
    })
}

fn is_blocked_by(answer: &serde_json::Value, id: &str) -> Result<()> {
    let mut causes = answer["causes"].as_array().into_iter().flatten();
    ensure!(causes.any(|cause| cause["id"] == id && cause["blocks"] == true), "no {id} in {answer:#}");
    Ok(())
}

pub fn lost_route(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        let direct = format!("{}:8080", field(lab, "pod/db", ".status.podIP")?);
        agrees(lab, "web", &direct, "reachable", &[])?;
        let route = lab.sh("w1", "ip route show 10.244.11.0/24 | sed 's/linkdown//'")?;
        let _mend = lab.undo(move |lab| lab.sh("w1", &format!("ip route replace {route}")));
        lab.sh("w1", "ip route del 10.244.11.0/24")?;
        eventually("the lost route is on the path", PATIENCE, || {
            is_blocked_by(&super::why(lab, &format!("web {direct}"))?, "pod-route-missing")
        })?;
        ensure!(!connects(lab, "web", &direct)?);
        Ok(())
    })
}

pub fn troubled_client(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        lab.apply(include_str!("spread.yaml"))?;
        lab.kubectl(&["-n", "shop", "rollout", "status", "deployment/spread", "--timeout=120s"])?;
        let question = format!("deploy/spread {}:8080", field(lab, "pod/db", ".status.podIP")?);
        // Each node in turn, since either one's pod may be listed first. The pod on w1 needs no forwarding to reach db.
        for (node, to) in [("w2", question.as_str()), ("w1", "deploy/spread 198.51.100.10:6443")] {
            let _mend = lab.undo(move |lab| lab.sh(node, "sysctl -w net.ipv4.ip_forward=1"));
            lab.sh(node, "sysctl -w net.ipv4.ip_forward=0")?;
            eventually("the fault is read", PATIENCE, || {
                let answer = super::why(lab, to)?;
                ensure!(answer.to_string().contains(&format!("{node}: Pods cannot leave")), "{answer:#}");
                Ok(())
            })?;
            let answer = super::why(lab, &format!("{to} --probe"))?;
            is_blocked_by(&answer, "ip-forwarding-off")?;
            ensure!(answer.to_string().contains("the connection times out"), "another pod was tried: {answer:#}");
        }
        Ok(())
    })
}

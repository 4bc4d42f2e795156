//! Every Service cause, built for real.

use anyhow::{Result, ensure};

use super::{agrees, answers, field, in_shop};
use crate::harness::{Lab, PATIENCE, eventually};

pub fn causes(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        for (to, wanted, phrase) in [
            ("db:80", "reachable", "cp and w1 report nothing on this path"),
            ("bd:80", "blocked service-not-found", "did you mean db?"),
            ("db:8080", "blocked port-not-exposed", "not 8080/TCP"),
            ("typo:80", "blocked selector-matches-nothing", "db has app=db"),
            ("unready:8080", "blocked no-ready-endpoint", "readiness"),
            ("db:84", "blocked target-port-wrong", "8080/TCP (http)"),
            ("db:85", "unknown target-port-wrong", "--probe"),
            ("local:80", "blocked no-local-endpoint", "no ready endpoint is on cp"),
        ] {
            agrees(lab, "web", to, wanted, &[phrase])?;
        }
        Ok(())
    })
}

pub fn doors_and_names(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        let second_address = format!("[{}]:8080", field(lab, "pod/db", ".status.podIPs[1].ip")?);
        for (pod, to, wanted) in [
            ("web", "published:8080", "reachable"),
            ("db", "local:80", "reachable"),
            ("web", "six:80", "reachable"),
            ("web", "headless:8080", "reachable"),
            ("web", "headless:80", "blocked target-port-wrong"),
            ("web", "db-0.headless:8080", "reachable"),
            ("web", "db-1.headless:8080", "blocked no-ready-endpoint"),
            ("web", "alias:80", "reachable"),
            ("web", "alias:8080", "blocked port-not-exposed"),
            ("web", "outside:53", "reachable"),
            ("web", "numeric:80", "blocked external-name-invalid"),
            ("web", "manual:80", "reachable"),
            ("web", "manual:81", "blocked target-port-wrong"),
            ("web", "empty:80", "blocked no-ready-endpoint"),
            ("web", "10.96.0.81:80", "reachable"),
            ("web", "10.96.0.1:443", "reachable"),
            ("web", "10.96.0.82:80", "blocked service-not-found"),
            ("web", &second_address, "reachable"),
            ("web", "legacy.example:80", "reachable"),
            ("web", "kubernetes:443", "blocked name-in-other-namespace service-not-found"),
            ("web", "kubernetes.default:443", "reachable"),
            ("unready", "db:80", "blocked dns-policy-skips-cluster"),
            ("web", "198.51.100.10:30080", "reachable"),
        ] {
            agrees(lab, pod, to, wanted, &[])?;
        }

        // The switch is a client outside the cluster.
        for (node, wanted) in [("198.51.100.11", "reachable"), ("198.51.100.10", "blocked no-local-endpoint")] {
            answers(lab, &format!("198.51.100.1 {node}:30080"), wanted, &["outside the cluster"])?;
            ensure!(
                lab.sh("switch", &format!("busybox nc -w 2 {node} 30080 </dev/null")).is_ok()
                    == (wanted == "reachable")
            );
        }
        answers(lab, "198.51.100.1 svc/db:80", "blocked service-is-internal", &[])?;
        answers(lab, "198.51.100.1 svc/door", "blocked load-balancer-pending", &[])?;
        let status = r#"{"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.80"}]}}}"#;
        lab.kubectl(&["-n", "shop", "patch", "service/door", "--subresource=status", "-p", status])?;
        answers(lab, "198.51.100.1 svc/door", "reachable", &[])?;
        agrees(lab, "web", "192.0.2.80:80", "reachable", &["load balancer of shop/door"])
    })
}

pub fn family(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        const CONFIG: &str = "/etc/cni/net.d/10-lab.conflist";
        let restore = lab.undo(|lab| lab.sh("w1", &format!("cat /run/both-families >{CONFIG}")));
        lab.sh(
            "w1",
            &format!(
                "cp {CONFIG} /run/both-families; jq '.plugins[0].ipam.ranges |= .[:1]' /run/both-families >{CONFIG}"
            ),
        )?;
        eventually("a pod has only IPv4", PATIENCE, || {
            lab.kubectl(&["-n", "shop", "delete", "pod/four", "--ignore-not-found", "--now"])?;
            lab.apply(
                "---\n{apiVersion: v1, kind: Pod, metadata: {name: four, namespace: shop},
                  spec: {nodeName: w1, containers: [{name: main, image: 'localhost/busybox:lab'}]}}",
            )?;
            lab.kubectl(&["-n", "shop", "wait", "--for=condition=Ready", "pod/four", "--timeout=60s"])?;
            ensure!(!field(lab, "pod/four", ".status.podIPs[*].ip")?.contains(':'));
            Ok(())
        })?;
        drop(restore);
        agrees(lab, "four", "six:80", "blocked family-mismatch", &["four has only IPv4"])?;
        agrees(lab, "four", "db:80", "reachable", &[])
    })
}

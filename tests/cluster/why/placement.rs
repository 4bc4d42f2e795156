//! Where `--probe` runs: on each of a workload's nodes, in a container that is used again, and on the user's machine.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::tenants::kubeconfig_of;
use super::{answers, connects, dropping, field, in_shop, is_answer, why, why_in};
use crate::harness::{Lab, PATIENCE, eventually, serving};

const OUTSIDE: &str = "198.51.100.1:8091";

fn probe_containers(lab: &Lab, pod: &str) -> Result<usize> {
    Ok(field(lab, &format!("pod/{pod}"), ".spec.ephemeralContainers[*].name")?.split_whitespace().count())
}

pub fn every_node(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        lab.apply(include_str!("spread.yaml"))?;
        lab.kubectl(&["-n", "shop", "rollout", "status", "deployment/spread", "--timeout=120s"])?;
        let on = |node: &str| {
            let place = format!("--field-selector=spec.nodeName={node}");
            lab.kubectl(&[
                "-n",
                "shop",
                "get",
                "pods",
                "-l",
                "app=spread",
                &place,
                "-o",
                "jsonpath={.items[0].metadata.name}",
            ])
        };
        let pods = [on("w1")?, on("w2")?];
        let question = format!("deploy/spread {OUTSIDE} --probe");
        serving(lab, "switch", OUTSIDE, String::new, || {
            answers(lab, &question, "reachable", &[&format!("{} on w1", pods[0]), &format!("{} on w2", pods[1])])?;
            answers(
                lab,
                &format!("{question} --max-nodes 1"),
                "unknown",
                &["nothing was sent from", "1 of the client's 2 nodes"],
            )?;
            // Each node in turn, since either one's pod may be listed first.
            for (pod, range) in pods.iter().zip(["10.244.11.0/24", "10.244.12.0/24"]) {
                dropping(lab, "switch", "prerouting", &format!("ip saddr {range} tcp dport 8091"), || {
                    let answer = why(lab, &question)?;
                    ensure!(
                        answer["verdict"] == "blocked" && answer["causes"][0]["id"] == "connection-fails",
                        "{answer:#}"
                    );
                    ensure!(answer["causes"][0]["summary"].to_string().contains(pod), "not {pod}: {answer:#}");
                    ensure!(!connects(lab, pod, OUTSIDE)?);
                    Ok(())
                })?;
            }
            Ok(())
        })?;
        for pod in &pods {
            ensure!(probe_containers(lab, pod)? == 1, "{pod} has collected containers");
        }
        Ok(())
    })
}

pub fn reuse(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        let sockets = || lab.kubectl(&["-n", "shop", "exec", "web", "-c", "main", "--", "netstat", "-lnutx"]);
        let before = sockets()?;
        eventually("db answers", PATIENCE, || answers(lab, "web http://db/?key=sesame --probe", "reachable", &[]))?;
        answers(lab, "web db:80 --probe", "reachable", &[])?;
        ensure!(probe_containers(lab, "web")? == 1);
        let spec = field(lab, "pod/web", ".spec.ephemeralContainers")?;
        ensure!(!spec.contains("sesame") && !spec.contains("stdin"), "{spec}");
        ensure!(sockets()? == before, "the waiting container listens");

        // Without the right to exec, the waiting container is of no use.
        let rule = |verbs: &[&str], resource| json!({"apiGroups": [""], "resources": [resource], "verbs": verbs});
        let rules = [rule(&["patch"], "pods/ephemeralcontainers"), rule(&["get"], "pods/log")];
        let metadata = json!({"name": "debugger", "namespace": "shop"});
        let version = "rbac.authorization.k8s.io/v1";
        lab.apply(&json!({"apiVersion": version, "kind": "Role", "metadata": metadata, "rules": rules}).to_string())?;
        lab.kubectl(&["-n", "shop", "create", "rolebinding", "debugger", "--role=debugger", "--user=debugger"])?;
        lab.kubectl(&["-n", "shop", "create", "rolebinding", "viewer", "--clusterrole=view", "--user=debugger"])?;
        let question = format!("web db:80 --probe --kubeconfig {}", kubeconfig_of(lab, "debugger")?);
        eventually("the rights hold", PATIENCE, || answers(lab, &question, "reachable", &["nothing on this path"]))?;
        ensure!(probe_containers(lab, "web")? == 2);

        for _ in 0..2 {
            answers(
                lab,
                "web db:80 --probe --image localhost/absent:1",
                "unknown",
                &["cannot start", "localhost/absent:1"],
            )?;
        }
        ensure!(probe_containers(lab, "web")? == 3);
        Ok(())
    })
}

pub fn here(lab: &Lab) -> Result<()> {
    let ask = |to: &str, wanted: &str, phrases: &[&str]| -> Result<Value> {
        is_answer(why_in(lab, "switch", &format!("-n shop here {to} --probe"))?, to, wanted, phrases)
    };
    in_shop(lab, || {
        lab.kubectl(&["-n", "shop", "create", "service", "nodeport", "open", "--tcp=80:8080", "--node-port=30081"])?;
        lab.kubectl(&["-n", "shop", "set", "selector", "service", "open", "app=db"])?;
        eventually("the node port works", PATIENCE, || ask("svc/open", "reachable", &["tried on cp, w1 and w2"]))?;
        dropping(lab, "w2", "prerouting", "tcp dport 30081", || {
            ensure!(lab.sh("switch", "curl -s -m 2 http://198.51.100.12:30081/").is_err());
            ask("svc/open", "blocked connection-fails", &["198.51.100.12:30081"])?;
            ask("198.51.100.11:30081", "reachable", &[])
        })?;
        ask("svc/db:80", "blocked service-is-internal", &["\"probed\":false"])?;
        ask("svc/door", "blocked load-balancer-pending", &["\"probed\":false"])?;

        // The switch plays the load balancer, by a route.
        let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "203.0.113.9"}]}}}).to_string();
        lab.kubectl(&["-n", "shop", "patch", "service", "door", "--subresource=status", "-p", &status])?;
        let _remove = lab.undo(|lab| lab.sh("switch", "ip route del 203.0.113.9"));
        lab.sh("switch", "ip route add 203.0.113.9 via 198.51.100.11")?;
        eventually("the load balancer works", PATIENCE, || ask("svc/door", "reachable", &["203.0.113.9:80"]))?;
        ask("http://203.0.113.9/", "reachable", &[])?;
        lab.sh("switch", "ip route replace 203.0.113.9 via 198.51.100.12")?;
        ask("svc/door", "blocked connection-fails", &[])?;
        ensure!(field(lab, "pods", ".items[*].spec.ephemeralContainers")?.is_empty(), "a pod was touched");

        // A name, as of an Ingress, needs no cluster.
        let url = "http://localhost:8091/ --kubeconfig /dev/null";
        serving(lab, "switch", "127.0.0.1:8091", String::new, || ask(url, "reachable", &[]))?;
        ask(url, "blocked connection-fails", &[]).map(drop)
    })
}

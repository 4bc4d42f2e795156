//! `--with`: each answer is given before its change, and held against the cluster after `kubectl apply`.

use std::fs;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{agrees, answers, field, in_shop};
use crate::harness::{Lab, PATIENCE, eventually};

fn object(version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}, "spec": spec})
}

fn service(selector: Value, port: u16) -> Value {
    object("v1", "Service", "api", json!({"selector": selector, "ports": [{"port": port, "targetPort": 8080}]}))
}

fn deployment(track: &str, replicas: u32) -> Value {
    let container = json!({
        "name": "main", "image": "localhost/busybox:lab", "command": ["httpd", "-f", "-p", "8080"],
        "ports": [{"containerPort": 8080}],
    });
    let template = json!({
        "metadata": {"labels": {"app": "api", "track": track}},
        "spec": {"terminationGracePeriodSeconds": 0, "containers": [container]},
    });
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": "api"}}, "template": template});
    object("apps/v1", "Deployment", "api", spec)
}

fn policy(spec: Value) -> Value {
    object("networking.k8s.io/v1", "NetworkPolicy", "api", spec)
}

fn foretells(lab: &Lab, change: &[Value], question: &str, wanted: &str, phrases: &[&str]) -> Result<()> {
    let (file, manifests) =
        (lab.state.join("change.json"), json!({"apiVersion": "v1", "kind": "List", "items": change}));
    fs::write(&file, manifests.to_string())?;
    let objects = || lab.kubectl(&["-n", "shop", "get", "svc,deploy,netpol", "-o", "jsonpath={.items[*].spec}"]);
    let before = objects()?;
    let question = format!("{question} --with {}", file.display());
    eventually("the answer is foretold", PATIENCE, || answers(lab, &question, wanted, phrases))?;
    ensure!(objects()? == before, "--with has changed the cluster");
    lab.apply(&manifests.to_string())?;
    lab.kubectl(&["-n", "shop", "rollout", "status", "deploy/api", "--timeout=120s"]).map(drop)
}

pub fn services_and_workloads(lab: &Lab) -> Result<()> {
    let holds = |change: &[Value], to: &str, wanted: &str, phrases: &[&str]| {
        foretells(lab, change, &format!("pod/web {to}"), wanted, phrases)?;
        agrees(lab, "web", to, wanted, &[])
    };
    let (blue, green) = (json!({"app": "api", "track": "blue"}), json!({"app": "api", "track": "green"}));
    in_shop(lab, || {
        let first = [deployment("blue", 1), service(blue.clone(), 80)];
        holds(&first, "api:80", "reachable", &["1 pod template"])?;
        holds(&first, "api:80", "reachable", &["1 ready pod", &field(lab, "svc/api", ".spec.clusterIP")?])?;
        holds(&[deployment("green", 1)], "api:80", "blocked selector-matches-nothing", &["track=green"])?;
        holds(&[service(green.clone(), 80)], "api:80", "reachable", &["1 ready pod"])?;
        holds(&[service(green, 81)], "api:80", "blocked port-not-exposed", &[])?;
        holds(&[service(blue, 81)], "api:81", "blocked selector-matches-nothing", &[])?;
        // A key that the last manifest had goes, and one that was added by hand stays.
        holds(&[service(json!({"app": "api"}), 81)], "api:81", "reachable", &[])?;
        holds(&[deployment("green", 0)], "api:81", "blocked no-ready-endpoint", &["scaled to zero"])?;
        holds(&[deployment("green", 1)], "api:81", "reachable", &[])?;
        lab.kubectl(&["-n", "shop", "patch", "svc", "api", "-p", r#"{"spec": {"selector": {"by": "hand"}}}"#])?;
        holds(&[service(json!({"app": "api"}), 81)], "api:81", "blocked selector-matches-nothing", &["by=hand"])
    })
}

/// The lab's CNI enforces no policy, so the answer afterwards is `why`'s own.
pub fn policies(lab: &Lab) -> Result<()> {
    let holds = |change: &[Value], question: &str, wanted: &str| {
        foretells(lab, change, question, wanted, &[])?;
        eventually("the answer has come true", PATIENCE, || answers(lab, question, wanted, &[]).map(drop))
    };
    let db = json!({"matchLabels": {"app": "db"}});
    let admits_blue =
        json!({"podSelector": db, "ingress": [{"from": [{"podSelector": {"matchLabels": {"track": "blue"}}}]}]});
    let (question, denied) = ("deploy/api svc/db:80", "blocked policy-denies-ingress");
    in_shop(lab, || {
        holds(&[deployment("blue", 1), policy(admits_blue.clone())], question, "reachable")?;
        holds(&[policy(json!({"podSelector": db}))], question, denied)?;
        holds(&[policy(admits_blue.clone())], question, "reachable")?;
        holds(&[deployment("green", 1)], question, denied)
    })
}

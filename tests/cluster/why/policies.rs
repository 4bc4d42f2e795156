//! The admin's and other vendors' policies on a real API server, under CRDs that take any spec.

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::rights::{clear_shop, write_shop};
use super::tenants::kubeconfig_of;
use super::{answers, connects, dropping, in_shop};
use crate::harness::{Lab, PATIENCE, eventually};

const ADMIN_GROUP: &str = "policy.networking.k8s.io";
const LABEL: &str = "made-by=policy-tests";
const DENIED: &str = "blocked policy-denies-ingress";

/// Serves a kind, and applies one object of it named `theirs`.
fn add(lab: &Lab, version: &str, kind: &str, namespace: Option<&str>, spec: Value) -> Result<()> {
    let (group, served) = version.split_once('/').context("no group")?;
    let plural = kind.to_lowercase().replace("policy", "policies");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let definition = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "labels": {"made-by": "policy-tests"},
                     "annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}},
        "spec": {"group": group, "scope": if namespace.is_some() { "Namespaced" } else { "Cluster" },
                 "names": {"kind": kind, "plural": plural},
                 "versions": [{"name": served, "served": true, "storage": true, "schema": schema}]},
    });
    lab.apply(&definition.to_string())?;
    let object = json!({"apiVersion": version, "kind": kind, "metadata": {"name": "theirs", "namespace": namespace}, "spec": spec});
    eventually("the kind is served", PATIENCE, || lab.apply(&object.to_string()))
}

fn remove_kinds(lab: &Lab) -> Result<String> {
    lab.kubectl(&["delete", "crd", "-l", LABEL])
}

fn remove_all(lab: &Lab) -> Result<String> {
    lab.kubectl(&["-n", "shop", "delete", "networkpolicies", "--all"])?;
    lab.kubectl(&["-n", "kube-system", "delete", "configmap", "amazon-vpc-cni", "--ignore-not-found"])?;
    remove_kinds(lab).and_then(|_| clear_shop(lab))
}

fn comes_to(lab: &Lab, question: &str, wanted: &str, phrases: &[&str]) -> Result<()> {
    eventually(question, PATIENCE, || answers(lab, question, wanted, phrases)).map(drop)
}

fn on_db(action: &str) -> Value {
    json!({"subject": {"pods": {"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "db"}}}},
           "priority": 5, "ingress": [{"action": action, "from": [{"namespaces": {}}]}]})
}

fn admit(lab: &Lab, peer: Value) -> Result<()> {
    let spec = json!({"podSelector": {"matchLabels": {"app": "db"}}, "ingress": [{"from": [peer]}]});
    let metadata = json!({"name": "own", "namespace": "shop"});
    lab.apply(
        &json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec})
            .to_string(),
    )
}

fn cilium_on(lab: &Lab, app: &str) -> Result<()> {
    add(
        lab,
        "cilium.io/v2",
        "CiliumNetworkPolicy",
        Some("shop"),
        json!({"endpointSelector": {"matchLabels": {"app": app}}}),
    )
}

pub fn are_found_in_each_version(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(remove_all);
    write_shop(lab)?;
    let ask = |wanted, phrases: &[&str]| comes_to(lab, "web svc/db:80", wanted, phrases);
    cilium_on(lab, "db")?;
    ask("unknown", &["CiliumNetworkPolicy shop/theirs may select db"])?;
    cilium_on(lab, "other")?;
    ask("reachable", &[])?;

    let mut baseline = on_db("Deny");
    baseline["tier"] = "Baseline".into();
    add(lab, &format!("{ADMIN_GROUP}/v1alpha2"), "ClusterNetworkPolicy", None, baseline)?;
    ask(DENIED, &["of ClusterNetworkPolicy theirs"])?;
    add(lab, &format!("{ADMIN_GROUP}/v1alpha1"), "AdminNetworkPolicy", None, on_db("Allow"))?;
    ask("reachable", &["of AdminNetworkPolicy theirs (priority 5) allows"])
}

pub fn that_cannot_be_read_or_enforced(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(remove_all);
    write_shop(lab)?;
    let ask = |wanted, phrases: &[&str]| comes_to(lab, "web svc/db:80", wanted, phrases);
    admit(lab, json!({"ipBlock": {"cidr": "0.0.0.0/0"}}))?;
    ask("unknown", &["CNIs differ", "\"policy\":null"])?;
    admit(lab, json!({"podSelector": {"matchLabels": {"app": "api"}}}))?;
    ask(DENIED, &[])?;

    let elsewhere = json!({"podSelector": {"matchLabels": {"app": "other"}}});
    add(lab, "networking.k8s.aws/v1alpha1", "ApplicationNetworkPolicy", Some("shop"), elsewhere)?;
    ask("unknown policy-denies-ingress", &["enable-network-policy-controller"])?;
    let setting = "--from-literal=enable-network-policy-controller=true";
    lab.kubectl(&["-n", "kube-system", "create", "configmap", "amazon-vpc-cni", setting])?;
    ask(DENIED, &[])?;

    let resources =
        "--resource=pods,services,networkpolicies.networking.k8s.io,applicationnetworkpolicies.networking.k8s.aws";
    lab.kubectl(&["-n", "shop", "create", "role", "reader", "--verb=get,list", resources])?;
    lab.kubectl(&["-n", "shop", "create", "rolebinding", "reader", "--role=reader", "--user=reader"])?;
    let as_reader = format!("web pod/db:8080 --kubeconfig {}", kubeconfig_of(lab, "reader")?);
    // The reader may not list EKS's other kind either, but that one is not served.
    comes_to(lab, &as_reader, DENIED, &[])?;
    add(lab, &format!("{ADMIN_GROUP}/v1alpha1"), "AdminNetworkPolicy", None, on_db("Allow"))?;
    let right = "kubectl auth can-i list adminnetworkpolicies.policy.networking.k8s.io -A";
    comes_to(lab, &as_reader, "unknown policy-denies-ingress", &[right])
}

pub fn that_name_a_sidecars_port(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(remove_all);
    write_shop(lab)?;
    let apply = |version: &str, kind: &str, spec: Value| {
        let metadata = json!({"name": "paired", "namespace": "shop", "labels": {"app": "paired"}});
        lab.apply(&json!({"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}).to_string())
    };
    let ports = json!([{"name": "side", "containerPort": 9090}]);
    let sidecar = json!({"name": "side", "image": "side", "restartPolicy": "Always", "ports": ports});
    let containers = json!([{"name": "app", "image": "app"}]);
    apply("v1", "Pod", json!({"nodeName": "w1", "initContainers": [sidecar], "containers": containers}))?;
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let status = json!({"status": {"phase": "Running", "podIP": "10.244.11.3", "conditions": ready}});
    lab.kubectl(&["-n", "shop", "patch", "pod", "paired", "--subresource=status", "-p", &status.to_string()])?;
    let by_name =
        json!({"podSelector": {"matchLabels": {"app": "paired"}}, "ingress": [{"ports": [{"port": "side"}]}]});
    apply("networking.k8s.io/v1", "NetworkPolicy", by_name)?;
    comes_to(lab, "web pod/paired:9090", "reachable", &[])?;
    add(lab, "crd.projectcalico.org/v1", "NetworkPolicy", Some("shop"), json!({"selector": "app == 'other'"}))?;
    comes_to(lab, "web pod/paired:9090", "unknown", &["Calico reads only from 3.30"])
}

pub fn are_decided_by_a_probe(lab: &Lab) -> Result<()> {
    in_shop(lab, || {
        let _remove = lab.undo(remove_kinds);
        let probe = |wanted, phrases: &[&str]| answers(lab, "web svc/db:80 --probe", wanted, phrases).map(drop);
        let dropped = |wanted| dropping(lab, "w1", "forward", "tcp dport 8080", || probe(wanted, &[]));
        eventually("the Service works", PATIENCE, || connects(lab, "web", "db:80")?.then_some(()).context("not yet"))?;
        cilium_on(lab, "db")?;
        comes_to(lab, "web svc/db:80", "unknown", &["is not evaluated"])?;
        probe("reachable", &["overruled"])?;
        dropped("blocked connection-fails")?;

        admit(lab, json!({"podSelector": {"matchLabels": {"app": "api"}}}))?;
        comes_to(lab, "web svc/db:80", "unknown policy-denies-ingress", &["may allow it all the same"])?;
        probe("reachable", &[])?;
        dropped(DENIED)
    })
}

//! What the chart does for platforms that admit or place pods in their own way.

use anyhow::Result;
use nodenet_testkit::Command;
use serde_json::{Value, json};

use crate::helm::{Release, items, output, text};

#[test]
#[ignore = "needs helm"]
fn no_pod_is_placed_on_a_node_that_runs_no_daemonsets() -> Result<()> {
    let real = [
        json!({"key": "eks.amazonaws.com/compute-type", "operator": "NotIn", "values": ["fargate"]}),
        json!({"key": "type", "operator": "NotIn", "values": ["virtual-kubelet"]}),
    ];
    let own = json!({"key": "pool", "operator": "Exists"});
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [own]}, {}]});
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}});
    let cases = [
        (json!({}), json!([{"matchExpressions": real}])),
        (json!({"podAntiAffinity": {}}), json!([{"matchExpressions": real}])),
        (affinity, json!([{"matchExpressions": [own, real[0], real[1]]}, {}])),
    ];
    for (given, terms) in cases {
        let release = Release::with(&json!({"agent": {"affinity": given}}).to_string())?;
        for pod in [release.pod("agent"), release.pod("canary"), release.get("Pod", "nodenet-test")] {
            let nodes = &pod["spec"]["affinity"]["nodeAffinity"];
            assert_eq!(nodes["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"], terms, "{given}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn on_openshift_the_constraints_admit_every_pod() -> Result<()> {
    let release = Release::with("platform: openshift")?;
    let constraints = release.get("SecurityContextConstraints", "nodenet");
    for pod in [release.pod("agent"), release.pod("canary"), release.get("Pod", "nodenet-test")] {
        let account = text(&pod["spec"]["serviceAccountName"]);
        assert!(release.find("ServiceAccount", account).is_some(), "{account}");
        assert!(items(&constraints["users"]).contains(&format!("system:serviceaccount:watch:{account}").into()));
        for volume in items(&pod["spec"]["volumes"]) {
            assert!(items(&constraints["volumes"]).iter().any(|kind| volume.get(text(kind)).is_some()), "{volume}");
        }
    }
    assert_eq!(release.settings()?["dns"]["service"], "openshift-dns/dns-default");
    assert_eq!(Release::with("{platform: openshift, dns: {service: a/b}}")?.settings()?["dns"]["service"], "a/b");
    assert!(Release::with("")?.find("SecurityContextConstraints", "nodenet").is_none());
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn both_pods_get_the_selinux_label() -> Result<()> {
    for (values, label) in [
        ("", Value::Null),
        ("platform: openshift", json!({"type": "spc_t"})),
        ("security: {seLinuxOptions: {type: own_t}}", json!({"type": "own_t"})),
    ] {
        let release = Release::with(values)?;
        for component in ["agent", "canary"] {
            assert_eq!(release.pod(component)["spec"]["securityContext"]["seLinuxOptions"], label, "{values}");
        }
    }
    Ok(())
}

#[test]
#[ignore = "needs helm"]
fn a_default_install_on_gke_gets_its_quota() -> Result<()> {
    for (version, wanted) in [("v1.33.4-gke.1134000", true), ("v1.33.4", false)] {
        let rendered = output(Command::new("helm").args(["template", "nodenet", "chart", "--kube-version", version]))?;
        assert_eq!(rendered.contains("kind: ResourceQuota"), wanted, "{version}");
    }
    Ok(())
}

use super::objects::{apply, object};
use super::*;

pub fn of_the_cluster(lab: &Lab) -> Result<()> {
    let _remove = lab.undo(|lab| {
        lab.sh("cp", "kubectl delete --ignore-not-found node/small service/open; kubectl -n kube-system delete --ignore-not-found configmap/kubeadm-config")
    });
    let before = capacity(lab, "")?;
    ensure!(has_fields(&before, &json!({"verdict": "healthy", "room_for_nodes": null})), "{before:#}");
    ensure!(has_fields(&before["pools"][0], &json!({"node": "cp", "family": "ipv4", "capacity": 253, "leaked": 0})));
    ensure!(capacity(lab, "--cluster-cidr 10.244.8.0/22")?["room_for_nodes"] == 3);

    let mut kubeadm = object("v1", "ConfigMap", "kubeadm-config", Value::Null);
    kubeadm["metadata"]["namespace"] = "kube-system".into();
    kubeadm["data"] = json!({"ClusterConfiguration": "networking:\n  podSubnet: 10.244.0.0/16,fd00:244::/56\n"});
    let mut small = object("v1", "Node", "small", json!({"podCIDR": "10.96.5.0/28", "podCIDRs": ["10.96.5.0/28"]}));
    small["status"] = json!({"allocatable": {"pods": "110"}, "capacity": {"pods": "110"}});
    let ports = json!(
        ["TCP", "UDP"].map(|it| json!({"name": it.to_lowercase(), "port": 53, "protocol": it, "nodePort": 30053}))
    );
    apply(lab, [kubeadm, small, object("v1", "Service", "open", json!({"type": "NodePort", "ports": ports}))])?;

    let after = capacity(lab, "")?;
    let services = |capacity: &Value| capacity["service_ranges"][0]["used"].as_u64().unwrap_or(0);
    ensure!(has_fields(&after, &json!({"verdict": "unknown", "room_for_nodes": 255})), "{after:#}");
    ensure!(services(&after) == services(&before) + 1 && after["node_ports"]["used"] == 1, "{after:#}");
    let text = nodenet(lab, "capacity")?;
    println!("\n{text}");
    for line in ["small: 110 pods, 13 IPv4 addresses", "10.96.5.0/28 (the pod CIDR of small) and 10.96.0.0/16"] {
        ensure!(text.contains(line), "no {line:?}");
    }
    Ok(())
}

//! What a user with the stock `edit` role in one namespace can do. Every node stays healthy.

use serde_json::{Value, json};

use super::quiet::{Quiet, quiet};
use super::step::*;
use super::surroundings::{install_portmap, remove_portmap};
use crate::harness::tenant;

fn as_tenant(name: &'static str) -> Quiet {
    quiet(name).during(Box::new(tenant::admit)).after(run_kubectl("delete pods,services,events --all"))
}

fn run_kubectl(words: &str) -> Step {
    sh("cp", format!("{} {words}", tenant::KUBECTL))
}

fn create(object: Value) -> Step {
    Box::new(move |lab| tenant::create(lab, &object))
}

fn running(name: &str, container: Value, spec: Value) -> Step {
    let is_ready = run_kubectl(&format!("wait --for condition=Ready pod/{name} --timeout 90s"));
    sequence([create(tenant::pod(name, container, spec)), is_ready])
}

fn proxy(no_proxy: &str) -> Value {
    json!({"env": [{"name": "HTTPS_PROXY", "value": "http://proxy.example:3128"}, {"name": "NO_PROXY", "value": no_proxy}]})
}

fn host_ports(ports: &[u16]) -> Value {
    json!({"ports": ports.iter().map(|port| json!({"containerPort": port, "hostPort": port})).collect::<Vec<_>>()})
}

/// Waits until w1's answer on this route meets a jq condition, so that quiet means something.
fn shows(route: &str, condition: &str) -> Step {
    until("w1", format!("curl -s localhost:9977/{route} | jq -e '{condition}'"))
}

fn notes(words: &str) -> Step {
    shows("status", &format!(r#"any(.notes[]; .text | test("{words}"))"#))
}

fn wait(seconds: u32) -> Step {
    sh("cp", format!("sleep {seconds}"))
}

/// The pod only waits for a ConfigMap. The Event is as the kubelet would write it.
fn forge_event(pod: &'static str, message: &'static str) -> Step {
    let volume = json!({"volumes": [{"name": "settings", "configMap": {"name": "not-yet"}}]});
    let waiting = tenant::pod(pod, json!({"volumeMounts": [{"name": "settings", "mountPath": "/settings"}]}), volume);
    let write: Step = Box::new(move |lab| {
        let uid = lab.kubectl(&["-n", "team", "get", "pod", pod, "-o", "jsonpath={.metadata.uid}"])?;
        let event = json!({
            "apiVersion": "v1", "kind": "Event", "metadata": {"name": format!("{pod}.1")},
            "type": "Warning", "reason": "FailedCreatePodSandBox", "count": 5, "message": message,
            "source": {"component": "kubelet", "host": "w1"}, "reportingComponent": "kubelet",
            "involvedObject": {"kind": "Pod", "namespace": "team", "name": pod, "uid": uid.trim()},
        });
        tenant::create(lab, &event)
    });
    sequence([create(waiting), write])
}

pub fn all() -> Vec<Quiet> {
    let long_list: String = (0..250 * 250).map(|n| format!("10.20.{}.{},", n / 250, n % 250)).collect();
    let refused: Step = Box::new(move |lab| {
        let pod = |n| tenant::pod(&format!("done-{n}"), proxy(&long_list), json!({"nodeSelector": {"no": "where"}}));
        (0..40).try_for_each(|n| tenant::create(lab, &pod(n)))
    });
    // The API server writes each `<` as six bytes. No single variable of a process may be longer than 128 KB.
    let pages: Vec<_> = (0..8).map(|n| json!({"name": format!("PAGE{n}"), "value": "<".repeat(100_000)})).collect();
    let labelled_headless = json!({
        "apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 80}]},
        "metadata": {"name": "copied", "labels": {"service.kubernetes.io/headless": ""}},
    });
    let mut namesake = tenant::pod("kube-proxy-abcde", json!({}), json!({}));
    namesake["metadata"]["labels"] =
        json!({"app.kubernetes.io/name": "nodenet", "app.kubernetes.io/component": "canary", "k8s-app": "kube-dns"});
    let remake = format!(
        "for _ in {{1..15}}; do {0} delete service kube-dns --ignore-not-found; {0} create service clusterip kube-dns --tcp 53; sleep 5; done",
        tenant::KUBECTL
    );
    vec![
        as_tenant("tenant::finished-pods-with-a-long-no-proxy")
            .during(refused)
            .confirm(shows("snapshot", r#"all(.cluster.pods.present[]; .name | startswith("team/") | not)"#))
            .confirm(Box::new(|lab| tenant::agents_memory(lab).map(drop))),
        as_tenant("tenant::one-large-pod")
            .quick()
            .during(running("large", json!({"env": pages}), json!({})))
            .confirm(notes("too large.*team/large"))
            .confirm(shows("snapshot", r#"any(.cluster.pods.present[]; .too_large and .addresses != [])"#)),
        as_tenant("tenant::forged-events")
            .quick()
            .during(forge_event("waits", "network plugin: connection refused"))
            .during(forge_event("waits-too", r#"failed to find plugin "loopback" in path [/opt/cni/bin]"#))
            .during(shows("snapshot", ".cluster.sandbox_failures | length == 2"))
            .confirm(notes("team/waits")),
        as_tenant("tenant::proxy-with-and-without-a-token")
            .during(running("scraper", proxy(".svc,192.168.77."), json!({"automountServiceAccountToken": false})))
            .during(running("operator", proxy(".svc"), json!({})))
            .confirm(notes("proxy.*: team/operator$")),
        as_tenant("tenant::service-labelled-headless")
            .during(running("resident", json!({}), json!({})))
            // A turn for each namespace before, and the finding's hold time after.
            .during(sequence([wait(40), create(labelled_headless)]))
            .during(shows("snapshot", r#".cluster.newest_service.name == "team/copied""#))
            .during(wait(35)),
        as_tenant("tenant::host-ports-of-kube-proxy-and-the-agent")
            .during(sequence([probed("kube_proxy"), install_portmap()]))
            .during(running("squatter", host_ports(&[10256]), json!({})))
            .during(create(tenant::pod("mesh", host_ports(&[9978]), json!({}))))
            .during(wait(50))
            .during(shows("snapshot", r#"any(.probes[]; .kind == "kube_proxy" and .failed == 0)"#))
            .during(running("second", host_ports(&[8001, 8002, 8003, 8004, 10249]), json!({})))
            .confirm(notes("kube-proxy.*team/second"))
            .after(remove_portmap()),
        as_tenant("tenant::namesakes-and-a-service-made-again-and-again")
            .during(sequence([create(namesake), sh("cp", remake)]))
            .confirm(shows("snapshot", r#"[.cluster.pods.present[] | select(.canary)] | length == 1"#))
            .confirm(shows("snapshot", r#".cluster.dns_service.present.name == "kube-system/kube-dns""#)),
    ]
}

//! Steps that change what surrounds the cluster's own network: resolvers and users' host ports.

use serde_json::json;

use super::step::*;

/// Written in place, as the agent's mount of the file would not follow a rename.
pub fn nodes_resolve_with(servers: &str) -> Step {
    let script = format!("{{ printf 'nameserver %s\\n' {servers}; echo search corp.example; }} >/etc/resolv.conf");
    Box::new(move |lab| lab.nodes().iter().try_for_each(|node| lab.sh(node, &script).map(drop)))
}

pub fn delete_replicas() -> Step {
    kubectl("-n kube-system delete pods -l k8s-app=kube-dns --grace-period 1")
}

pub fn restart_agents() -> Step {
    let delete = kubectl("-n nodenet delete pods -l app.kubernetes.io/component=agent");
    sequence([delete, agent_answers("cp"), agent_answers("w1"), agent_answers("w2")])
}

/// Does this while no agent runs, and starts new ones that remember nothing, as on a cluster's first day.
pub fn before_the_first_day(step: Step) -> Step {
    let forget: Step = Box::new(|lab| {
        lab.nodes().iter().try_for_each(|node| lab.sh(node, "rm -f /var/lib/nodenet/state.json").map(drop))
    });
    let park = r#"{"spec": {"template": {"spec": {"nodeSelector": {"off": "yes"}}}}}"#;
    sequence([
        kubectl(format!("-n nodenet patch daemonset nodenet-agent -p '{park}'")),
        kubectl("-n nodenet wait --for delete pods -l app.kubernetes.io/component=agent --timeout 60s"),
        forget,
        step,
        kubectl("-n nodenet rollout undo daemonset/nodenet-agent"),
        agent_answers("cp"),
        agent_answers("w1"),
        agent_answers("w2"),
    ])
}

/// The resolver outside gives this code for every name under the nodes' search domain.
pub fn search_domain_answers(code: &'static str) -> Step {
    Box::new(move |lab| {
        let zone = format!("corp.example {{\n  template ANY ANY {{\n    rcode {code}\n  }}\n}}\n");
        let corefile = lab.state.join("search.Corefile");
        std::fs::write(&corefile, zone + include_str!("../../lab/upstream.Corefile"))?;
        lab.cluster(&["upstream", "start", &corefile.to_string_lossy()]).map(drop)
    })
}

pub fn add_plugins(plugins: &str) -> Step {
    let script = format!(
        "cp {CNI_CONFIG} /run/plain; jq '.plugins += {plugins}' /run/plain >/run/next; cp /run/next {CNI_CONFIG}; sleep 2"
    );
    sh("w1", script)
}

pub fn install_portmap() -> Step {
    add_plugins(r#"[{type: "portmap", capabilities: {portMappings: true}}]"#)
}

pub fn remove_portmap() -> Step {
    sh("w1", format!("cp /run/plain {CNI_CONFIG}"))
}

/// A pod of the Deployment `door` on w1, whose host port 8088 is meant to lead to port 8080.
pub fn open_host_port(with_portmap: bool, listens_on: u16) -> Step {
    let configure = if with_portmap { install_portmap() } else { add_plugins("[]") };
    let labels = json!({"app": "door"});
    let pod = json!({"nodeName": "w1", "terminationGracePeriodSeconds": 1, "containers": [{
        "name": "door", "image": "localhost/busybox:lab",
        "command": ["sh", "-c", format!("mkdir /www; echo open >/www/index.html; exec httpd -f -p {listens_on} -h /www")],
        "ports": [{"containerPort": 8080, "hostPort": 8088}],
    }]});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "door"},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    });
    let start: Step = Box::new(move |lab| lab.apply(&deployment.to_string()));
    sequence([configure, start, kubectl("rollout status deployment/door --timeout 90s")])
}

pub fn remove_door() -> Step {
    kubectl("delete deployment door --cascade=foreground --ignore-not-found")
}

pub fn close_host_port() -> Step {
    sequence([remove_door(), remove_portmap()])
}

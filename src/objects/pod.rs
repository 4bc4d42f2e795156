use jiff::Timestamp;
use serde::Deserialize;

use super::{Condition, Meta, Object, clip};
use crate::kube::query::{Kind, PODS};
use crate::model::{Phase, Pod, PortMapping};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodFacts {
    /// `canary` is set for the canaries of any release.
    pub pod: Pod,
    pub uid: String,
    pub has_sandbox: bool,
    /// When a container last started again.
    pub restarted: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PodObject {
    metadata: Meta,
    spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    host_network: bool,
    dns_policy: String,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    env: Vec<Variable>,
    env_from: Vec<serde::de::IgnoredAny>,
    ports: Vec<Port>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    protocol: String,
    #[serde(rename = "hostIP")]
    host_ip: String,
    host_port: u16,
    container_port: u16,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Variable {
    name: String,
    value: String,
    value_from: Option<serde::de::IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    reason: Option<String>,
    #[serde(rename = "podIPs")]
    pod_ips: Vec<PodIp>,
    conditions: Vec<Condition>,
    init_container_statuses: Vec<ContainerStatus>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Deserialize)]
struct PodIp {
    ip: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    restart_count: u32,
    state: State,
    last_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Detail>,
    running: Option<Detail>,
    terminated: Option<Detail>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Detail {
    reason: String,
    exit_code: i32,
    started_at: Option<Timestamp>,
}

impl Object for PodObject {
    const KIND: Kind = PODS;
    type Slim = PodFacts;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn slim(self) -> PodFacts {
        let Self { metadata, spec, status } = self;
        let holds = |name| Condition::find(&status.conditions, name).is_some_and(Condition::holds);
        let pod = Pod {
            name: metadata.key().into(),
            created: metadata.creation_timestamp,
            addresses: status.pod_ips.iter().filter_map(|address| address.ip.parse().ok()).collect(),
            host_network: spec.host_network,
            phase: match status.phase.as_str() {
                "Succeeded" | "Failed" => Phase::Finished,
                "Pending" | "" => Phase::Pending,
                _ => Phase::Running,
            },
            ready: holds("Ready"),
            terminating: metadata.deletion_timestamp.is_some(),
            trouble: status.trouble().map(Into::into),
            canary: metadata.label("app.kubernetes.io/name") == Some("nodenet")
                && metadata.label("app.kubernetes.io/component") == Some("canary"),
            no_proxy: spec.containers.iter().filter_map(Container::no_proxy).map(Into::into).collect(),
            own_nameservers: spec.dns_policy == "None",
            host_ports: spec.host_ports(),
        };
        let restarts = status.container_statuses.iter().filter(|container| container.restart_count > 0);
        PodFacts {
            has_sandbox: !pod.addresses.is_empty() || holds("PodReadyToStartContainers"),
            restarted: restarts.filter_map(|container| container.state.running.as_ref()?.started_at).max(),
            uid: metadata.uid,
            pod,
        }
    }
}

impl Spec {
    fn host_ports(&self) -> Vec<PortMapping> {
        /// Some pods publish a range of thousands. A few show whether the mapping works.
        const MOST: usize = 4;
        let ports = self.containers.iter().flat_map(|container| &container.ports);
        let mapped = ports.filter(|port| !self.host_network && port.host_port != 0 && port.protocol == "TCP");
        let slim = |port: &Port| {
            let host_ip = if port.host_ip.is_empty() { None } else { Some(port.host_ip.parse().ok()?) };
            Some(PortMapping { host_ip, host_port: port.host_port, container_port: port.container_port })
        };
        mapped.filter_map(slim).take(MOST).collect()
    }
}

impl Status {
    fn trouble(&self) -> Option<String> {
        if let Some(scheduled) = Condition::find(&self.conditions, "PodScheduled").filter(|found| !found.holds()) {
            return Some(clip(&format!("{}: {}", scheduled.reason, scheduled.message)));
        }
        let mut containers = self.init_container_statuses.iter().chain(&self.container_statuses);
        self.reason.clone().or_else(|| containers.find_map(ContainerStatus::trouble))
    }
}

impl ContainerStatus {
    fn trouble(&self) -> Option<String> {
        match (&self.state.waiting, &self.state.terminated, &self.last_state.terminated) {
            (Some(waiting), _, Some(last)) => Some(format!("{} ({})", waiting.reason, last.reason)),
            (Some(waiting), _, None) => Some(waiting.reason.clone()),
            (None, Some(ended), _) if ended.exit_code != 0 => Some(ended.reason.clone()),
            _ => None,
        }
    }
}

impl Container {
    /// `None` unless the spec sets an HTTPS proxy and shows the whole list of exceptions.
    fn no_proxy(&self) -> Option<String> {
        self.variable("HTTPS_PROXY")?;
        let Some(exceptions) = self.variable("NO_PROXY") else {
            return self.env_from.is_empty().then(String::new);
        };
        // `$(NAME)` is filled in by the kubelet, and an `@` suggests a proxy's URL in the wrong variable.
        let literal = exceptions.value_from.is_none() && !exceptions.value.contains(['$', '@']);
        literal.then(|| exceptions.value.clone())
    }

    /// As Go's HTTP client reads it: the upper-case name first, and an empty value is none.
    fn variable(&self, upper_case: &str) -> Option<&Variable> {
        [upper_case, &upper_case.to_lowercase()].into_iter().find_map(|name| {
            let last = self.env.iter().rfind(|variable| variable.name == name);
            last.filter(|variable| !variable.value.is_empty() || variable.value_from.is_some())
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::super::slim;
    use super::*;

    fn with_container(container: Value) -> PodFacts {
        slim::<PodObject>(json!({"spec": {"containers": [container]}}))
    }

    #[test]
    fn proxy_exceptions_are_kept_only_where_the_spec_shows_them() {
        let proxy = json!({"name": "https_proxy", "value": "http://user:secret@proxy:3128"});
        let no_proxy = |value: &str| json!({"name": "NO_PROXY", "value": value});
        for (container, expected) in [
            (json!({"env": [proxy, no_proxy("old"), no_proxy(".svc")]}), vec![".svc"]),
            (json!({"env": [proxy]}), vec![""]),
            (json!({"env": [proxy], "envFrom": [{"configMapRef": {"name": "proxy"}}]}), vec![]),
            (json!({"env": [proxy, {"name": "no_proxy", "valueFrom": {}}]}), vec![]),
            (json!({"env": [proxy, no_proxy("$(KUBERNETES_SERVICE_HOST)")]}), vec![]),
            (json!({"env": [proxy, no_proxy("http://user:secret@proxy")]}), vec![]),
            (json!({"env": [{"name": "HTTP_PROXY", "value": "proxy"}, {"name": "HTTPS_PROXY"}]}), vec![]),
        ] {
            let facts = with_container(container.clone());
            assert_eq!(facts.pod.no_proxy, expected, "{container}");
            assert!(!format!("{facts:?}").contains("secret"));
        }
    }

    #[test]
    fn only_tcp_ports_that_the_cni_maps_are_host_ports() {
        let ports = json!([
            {"protocol": "TCP", "containerPort": 80},
            {"protocol": "UDP", "containerPort": 53, "hostPort": 53},
            {"protocol": "TCP", "containerPort": 81, "hostPort": 8081, "hostIP": "nonsense"},
            {"protocol": "TCP", "containerPort": 82, "hostPort": 8082, "hostIP": "fd00::1"},
        ]);
        let expected = PortMapping { host_ip: "fd00::1".parse().ok(), host_port: 8082, container_port: 82 };
        assert_eq!(with_container(json!({"ports": ports})).pod.host_ports, [expected]);
        let on_the_host = json!({"spec": {"hostNetwork": true, "containers": [{"ports": ports}]}});
        assert_eq!(slim::<PodObject>(on_the_host).pod.host_ports, []);
    }

    #[test]
    fn trouble_reads_as_kubectl_puts_it() {
        let trouble = |status: Value| slim::<PodObject>(json!({"status": status})).pod.trouble;
        let crashing = json!({"containerStatuses": [{
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
            "lastState": {"terminated": {"reason": "OOMKilled", "exitCode": 137}},
        }]});
        assert_eq!(trouble(crashing).unwrap(), "CrashLoopBackOff (OOMKilled)");
        let unplaced = json!({"conditions": [
            {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"},
        ]});
        assert_eq!(trouble(unplaced).unwrap(), "Unschedulable: no room");
        let running = json!({
            "initContainerStatuses": [{"state": {"terminated": {"reason": "Completed", "exitCode": 0}}}],
            "containerStatuses": [{"state": {"running": {}}}],
        });
        assert_eq!(trouble(running), None);
    }
}

//! What the agent keeps of a pod.

use std::net::{IpAddr, SocketAddr};

use jiff::Timestamp;
use nodenet_core::analysis::no_proxy;
use nodenet_core::analysis::no_proxy::Exception;
use nodenet_core::analysis::policy::{ContainerPort, Transport};
use nodenet_core::model::{self, Phase, PortMapping};

use super::Pod;
use super::spec::{Container, DnsPolicy, PodSpec, Variable};
use super::status::{ContainerStatus, PodStatus};
use crate::{Condition, Meta, Object, clip};

/// Some pods publish a range of thousands. A few show whether the mapping works.
const MOST_HOST_PORTS: usize = 4;
const MOST_PROXY_LISTS: usize = 4;
/// Of addresses and ranges, in all of a pod's lists together. A list that does not fit is not judged.
const MOST_EXCEPTIONS: usize = 128;
const TOKEN_FOLDER: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

/// Its size is bounded, and it holds no text of the spec.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct PodFacts {
    /// `canary` is set for the canaries of any release.
    pub pod: model::Pod,
    pub uid: String,
    pub has_sandbox: bool,
    /// When a container last started again.
    pub restarted: Option<Timestamp>,
    /// For the containers that have a token and an HTTPS proxy. The proxy's URL may hold a password, and is not kept.
    pub proxy_exceptions: Vec<Box<[Exception]>>,
}

impl PodFacts {
    pub fn proxies(&self, address: SocketAddr) -> bool {
        self.proxy_exceptions.iter().any(|list| !list.iter().any(|exception| exception.covers(address)))
    }
}

impl Object for Pod {
    /// A map of pods has many empty places, each as large as this.
    type Slim = Box<PodFacts>;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    /// Any number of pods can be bound to a node, but its kubelet takes up only so many.
    fn is_dispensable(&self) -> bool {
        self.status.start_time.is_none()
    }

    fn slim(self) -> Self::Slim {
        let addresses = self.addresses();
        let Self { metadata, spec, status, .. } = self;
        let holds = |name| Condition::find(&status.conditions, name).is_some_and(Condition::holds);
        let pod = model::Pod {
            name: metadata.key().into(),
            created: metadata.creation_timestamp,
            addresses,
            host_network: spec.host_network,
            phase: match status.phase.as_str() {
                "Succeeded" | "Failed" => Phase::Finished,
                "Pending" | "" => Phase::Pending,
                _ => Phase::Running,
            },
            ready: holds("Ready"),
            runs_unready: status.container_statuses.iter().all(|container| container.state.running.is_some())
                && status.container_statuses.iter().any(|container| !container.ready),
            terminating: metadata.deletion_timestamp.is_some(),
            trouble: status.trouble().map(Into::into),
            canary: metadata.label("app.kubernetes.io/name") == Some("nodenet")
                && metadata.label("app.kubernetes.io/component") == Some("canary"),
            own_nameservers: spec.dns_policy == DnsPolicy::None,
            host_ports: spec.host_ports().take(MOST_HOST_PORTS).collect(),
            other_host_ports: spec.other_host_ports(),
            too_large: spec.containers_too_large
                || spec.containers.iter().any(|container| container.env_too_large || container.ports_too_large),
            ..model::Pod::default()
        };
        let restarts = status.container_statuses.iter().filter(|container| container.restart_count > 0);
        Box::new(PodFacts {
            has_sandbox: !pod.addresses.is_empty() || holds("PodReadyToStartContainers"),
            restarted: restarts.filter_map(|container| container.state.running.as_ref()?.started_at).max(),
            uid: metadata.uid,
            proxy_exceptions: spec.proxy_exceptions(),
            pod,
        })
    }
}

impl PodSpec {
    fn host_ports(&self) -> impl Iterator<Item = PortMapping> {
        let ports = self.containers.iter().flat_map(|container| &container.ports);
        let mapped = ports.filter(|port| !self.host_network && port.protocol == Transport::Tcp);
        let slim = |port: &ContainerPort| {
            let host_ip =
                if port.host_ip.is_empty() { None } else { Some(port.host_ip.parse::<IpAddr>().ok()?.to_canonical()) };
            Some(PortMapping {
                host_ip,
                host_port: port.host_port.filter(|number| *number != 0)?,
                container_port: port.number,
            })
        };
        mapped.filter_map(slim)
    }

    fn other_host_ports(&self) -> Option<(u16, u16)> {
        if self.containers_too_large || self.containers.iter().any(|container| container.ports_too_large) {
            return (!self.host_network).then_some((1, u16::MAX));
        }
        let others = || self.host_ports().skip(MOST_HOST_PORTS).map(|mapping| mapping.host_port);
        others().min().zip(others().max())
    }

    fn proxy_exceptions(&self) -> Vec<Box<[Exception]>> {
        let (mut lists, mut room) = (Vec::new(), MOST_EXCEPTIONS);
        for text in self.containers.iter().filter(|container| container.has_token()).filter_map(Container::no_proxy) {
            let list: Box<[Exception]> = no_proxy::exceptions(text).take(room + 1).collect();
            if list.len() <= room && lists.len() < MOST_PROXY_LISTS && !lists.contains(&list) {
                room -= list.len();
                lists.push(list);
            }
        }
        lists
    }
}

impl PodStatus {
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
    fn has_token(&self) -> bool {
        self.volume_mounts.iter().any(|mount| mount.mount_path.trim_end_matches('/') == TOKEN_FOLDER)
    }

    /// `None` unless the spec sets an HTTPS proxy and shows the whole list of exceptions.
    fn no_proxy(&self) -> Option<&str> {
        self.variable("HTTPS_PROXY")?;
        let Some(exceptions) = self.variable("NO_PROXY") else {
            return (self.env_from.is_empty() && !self.env_from_too_large).then_some("");
        };
        // `$(NAME)` is filled in by the kubelet, and an `@` suggests a proxy's URL in the wrong variable.
        exceptions.value.as_str().filter(|list| exceptions.value_from.is_none() && !list.contains(['$', '@']))
    }

    /// As Go's HTTP client reads it: the upper-case name first, and an empty value is none.
    fn variable(&self, upper_case: &str) -> Option<&Variable> {
        [upper_case, &upper_case.to_lowercase()].into_iter().find_map(|name| {
            let last = self.env.iter().rfind(|variable| variable.name == name);
            last.filter(|variable| {
                variable.value.as_str().is_some_and(|value| !value.is_empty()) || variable.value_from.is_some()
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::slim;

    fn with_container(container: Value) -> PodFacts {
        *slim::<Pod>(json!({"spec": {"containers": [container]}}))
    }

    const API: SocketAddr = SocketAddr::new(IpAddr::V4(std::net::Ipv4Addr::new(10, 96, 0, 1)), 443);

    fn with_a_token(mut container: Value) -> PodFacts {
        container["volumeMounts"] = json!([{"mountPath": TOKEN_FOLDER}]);
        with_container(container)
    }

    #[test]
    fn a_proxy_is_judged_only_where_the_spec_shows_its_exceptions() {
        let proxy = json!({"name": "https_proxy", "value": "http://user:secret@proxy:3128"});
        let no_proxy = |value: &str| json!({"name": "NO_PROXY", "value": value});
        for (container, expected) in [
            (json!({"env": [proxy, no_proxy("*"), no_proxy("secret.example")]}), true),
            (json!({"env": [proxy, no_proxy("secret.example, 10.96.0.0/12")]}), false),
            (json!({"env": [proxy]}), true),
            (json!({"env": [proxy], "envFrom": [{"configMapRef": {"name": "proxy"}}]}), false),
            (json!({"env": [proxy, {"name": "no_proxy", "valueFrom": {}}]}), false),
            (json!({"env": [proxy, no_proxy("$(KUBERNETES_SERVICE_HOST)")]}), false),
            (json!({"env": [proxy, no_proxy("http://user:secret@proxy")]}), false),
            (json!({"env": [{"name": "HTTP_PROXY", "value": "proxy"}, {"name": "HTTPS_PROXY"}]}), false),
        ] {
            let facts = with_a_token(container.clone());
            assert_eq!(facts.proxies(API), expected, "{container}");
            assert!(!format!("{facts:?}").contains("secret"));
            assert!(!with_container(container).proxies(API), "with no token it cannot call the API");
        }
    }

    #[test]
    fn a_list_of_exceptions_that_is_too_long_is_neither_kept_nor_judged() {
        let list: String = (0..=MOST_EXCEPTIONS).map(|n| format!("10.20.0.{n},")).collect();
        let env = json!([{"name": "HTTPS_PROXY", "value": "proxy"}, {"name": "NO_PROXY", "value": list + "10.96.0.1"}]);
        assert_eq!(with_a_token(json!({"env": env})).proxy_exceptions, []);
    }

    #[test]
    fn a_host_port_is_known_to_be_taken_behind_any_number_of_others() {
        let ports = [1, 2, 3, 4, 9000, 10256].map(|port| json!({"protocol": "TCP", "hostPort": port}));
        let pod = with_container(json!({"ports": ports})).pod;
        assert_eq!([4, 5, 10256].map(|port| pod.may_take_loopback_port(port)), [true, false, true]);
        let mapped = json!([{"protocol": "TCP", "hostPort": 10256, "hostIP": "::ffff:0.0.0.0"}]);
        assert!(with_container(json!({"ports": mapped})).pod.may_take_loopback_port(10256));
        let unread = with_container(json!({"portsTooLarge": true})).pod;
        assert!(unread.too_large && unread.may_take_loopback_port(10256));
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
        assert_eq!(slim::<Pod>(on_the_host).pod.host_ports, []);
    }

    #[test]
    fn nothing_that_the_api_accepts_or_the_transport_trims_spoils_a_pod() {
        let aliases = json!([{"ip": "010.0.0.1", "hostnames": ["a"]}, {"ipTooLarge": true}]);
        let spec = json!({"hostAliases": aliases, "dnsPolicy": "None", "dnsConfig": {"nameservers": ["08.8.8.8"]}});
        assert!(slim::<Pod>(json!({"spec": spec})).pod.own_nameservers);
    }

    #[test]
    fn trouble_reads_as_kubectl_puts_it() {
        let trouble = |status: Value| slim::<Pod>(json!({"status": status})).pod.trouble;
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

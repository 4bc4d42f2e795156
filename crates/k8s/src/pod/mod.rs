//! A Pod, or a workload's template for one.

mod facts;
mod spec;
mod status;

use std::net::IpAddr;

use nodenet_core::analysis::policy::{ContainerPort, PortRef, Transport};
use serde::Deserialize;

pub use self::facts::PodFacts;
use self::spec::PodSpec;
pub use self::spec::{Container, DnsPolicy};
use self::status::{Address, PodStatus};
pub use self::status::{ContainerState, StateDetail};
use crate::kind::{Kind, POD};
use crate::{Condition, Meta, Resource};

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a pod or its template")]
pub struct Pod {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
    /// It stands in for a workload's pods, and does not exist itself.
    #[serde(skip)]
    pub stand_in: bool,
}

impl Resource for Pod {
    const KIND: &'static Kind = POD;
}

fn addresses(first: &str, all: &[Address]) -> Vec<IpAddr> {
    let all: Vec<IpAddr> = all.iter().filter_map(|address| address.ip.parse().ok()).collect();
    if all.is_empty() { first.parse().into_iter().collect() } else { all }
}

impl Pod {
    pub fn name(&self) -> &str {
        &self.metadata.name
    }

    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    pub fn addresses(&self) -> Vec<IpAddr> {
        addresses(&self.status.pod_ip, &self.status.pod_ips)
    }

    /// As a client sees it that dials this one of its addresses.
    pub fn only_at(mut self, address: IpAddr) -> Self {
        self.status.pod_ips = vec![Address { ip: address.to_string() }];
        self
    }

    pub fn node_addresses(&self) -> Vec<IpAddr> {
        addresses(&self.status.host_ip, &self.status.host_ips)
    }

    /// With the init containers that keep running.
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        let sidecars = self.spec.init_containers.iter().filter(|container| container.restart_policy == "Always");
        self.spec.containers.iter().chain(sidecars)
    }

    /// That of the container that declares this port, or else of the first, or of the whole pod if that is lower.
    pub fn cpu_limit_millis(&self, port: u16) -> Option<u64> {
        let serving = self.containers().find(|container| container.ports.iter().any(|own| own.number == port));
        let own = serving.or(self.spec.containers.first()).and_then(|container| container.resources.as_ref());
        own.into_iter().chain(&self.spec.resources).filter_map(spec::Resources::cpu_limit_millis).min()
    }

    pub fn ports(&self) -> impl Iterator<Item = &ContainerPort> {
        self.containers().flat_map(|container| &container.ports).filter(|port| port.number != 0)
    }

    pub fn port(&self, wanted: &PortRef, transport: Transport) -> Option<u16> {
        match wanted {
            PortRef::Number(number) => Some(*number),
            PortRef::Name(name) => {
                self.ports().find(|port| port.name == *name && port.protocol == transport).map(|port| port.number)
            }
        }
    }

    pub fn declares(&self, number: u16, transport: Transport) -> bool {
        self.ports().any(|port| port.number == number && port.protocol == transport)
            || (transport == Transport::Tcp && self.checks_readiness_on(number))
    }

    /// Kubelet connects to the pod's own address for this.
    pub fn checks_readiness_on(&self, number: u16) -> bool {
        let probes = self.containers().filter_map(|container| container.readiness_probe.as_deref());
        probes.filter_map(|probe| probe.port()).any(|port| self.port(port, Transport::Tcp) == Some(number))
    }

    /// A manifest has no status, and is taken to run and be ready.
    pub fn is_manifest(&self) -> bool {
        self.status.phase.is_empty() && self.status.conditions.is_empty()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    pub fn is_running(&self) -> bool {
        self.status.phase.is_empty() || self.status.phase == "Running"
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn is_ready(&self) -> bool {
        self.is_running() && Condition::find(&self.status.conditions, "Ready").is_none_or(Condition::holds)
    }

    pub fn stopped_container(&self) -> Option<String> {
        let initializing = self.status.init_container_statuses.iter().filter(|status| !status.ready);
        initializing.chain(&self.status.container_statuses).find_map(|status| {
            let stopped = status.state.stopped()?;
            Some(format!("container {} is in {}", status.name, stopped.reason))
        })
    }

    /// The control plane has marked it unready, which it does to every pod of a node that is not Ready.
    pub fn is_on_a_lost_node(&self) -> bool {
        let (conditions, containers) = (&self.status.conditions, &self.status.container_statuses);
        let is_overruled = Condition::find(conditions, "Ready").is_some_and(|it| !it.holds() && it.reason.is_empty());
        is_overruled && !containers.is_empty() && containers.iter().all(|status| status.ready)
    }

    /// Why it is not ready.
    pub fn trouble(&self) -> String {
        let unmet = |kind| Condition::find(&self.status.conditions, kind).filter(|found| !found.holds());
        let words = |condition: &Condition| format!("{} {}", condition.reason, condition.message).trim().to_owned();
        let unready = self.status.container_statuses.iter().find(|status| !status.ready);
        if self.is_terminating() {
            "it is terminating".into()
        } else if let Some(condition) = unmet("PodScheduled") {
            words(condition)
        } else if let Some(stopped) = self.stopped_container() {
            stopped
        } else if !self.is_running() {
            format!("it is {}", self.status.phase)
        } else if let Some(status) = unready {
            format!("container {} runs, and has not passed its readiness or startup probe", status.name)
        } else {
            unmet("Ready").map(words).filter(|text| !text.is_empty()).unwrap_or("it is not ready".into())
        }
    }

    /// The container of a service mesh that takes over the pod's connections.
    pub fn sidecar(&self) -> Option<&str> {
        self.containers().map(|container| container.name.as_str()).find(|name| Self::is_sidecar_name(name))
    }

    pub fn is_sidecar_name(name: &str) -> bool {
        const PROXIES: [&str; 6] =
            ["istio-proxy", "linkerd-proxy", "kuma-sidecar", "consul-dataplane", "envoy-sidecar", "osm-envoy"];
        PROXIES.contains(&name)
    }
}

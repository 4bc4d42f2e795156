//! Failures that only one vantage or one transport has, and that ordinary pods cannot feel.

use super::findings::dns_host_unreachable;
use super::selection::Probes;
use super::view::View;
use crate::model::ProbeKind::*;
use crate::model::{Family, ProbeResult, Protocol, Vantage};

impl<'a> View<'a> {
    /// The host's DNS queries that are lost while a pod's get through, where the host's other traffic works.
    pub fn lost_by_the_host_alone(&self) -> Probes<'a> {
        let host = self.probes.from(Vantage::Host).silent();
        let is_known = self.is_open(&dns_host_unreachable::FINDING);
        let pod_gets_through = |probe: &ProbeResult| {
            let Some(pod) = probe.pods_twin(self.probes.iter()) else { return false };
            // A fault that pods meet later does not change what the host has long been without.
            let did_before = is_known && pod.last_passed > probe.failing_since;
            did_before || (pod.passed() && Some(pod.at) >= probe.failing_since)
        };
        let is_wider = |lost: &ProbeResult| {
            let is_pods = |other: &&ProbeResult| other.id.vantage == Vantage::Pod && other.id.is_twin(&lost.id);
            self.probes.iter().find(is_pods).is_some_and(ProbeResult::passed)
        };
        let wider = host.of(&[ApiService, CanaryService]).filter(is_wider);
        host.of(&[DnsNameserver, DnsService, DnsReplica])
            .filter(|probe| pod_gets_through(probe) && !wider.iter().any(|other| other.id.family == probe.id.family))
    }
}

/// Whether it is a datagram to the mesh's port on another node, where those have never been answered and TCP is.
pub fn is_filtered_udp(all: &Probes, probe: &ProbeResult) -> bool {
    let is_mesh = matches!(probe.id.kind, Peer | PeerMtu | CanaryPod) && probe.id.protocol == Protocol::Udp;
    let (true, Some(ip), Some(node)) = (is_mesh, probe.ip(), &probe.id.node) else { return false };
    let echoes = all.of(&[Peer]).on_node(node).family(Family::of(ip));
    // A filter of the port would stop the machines' datagrams too. One that also stops a tunnel does harm.
    let is_alike = |udp: &ProbeResult| udp.ip() == Some(ip) || udp.id.vantage == Vantage::Host;
    echoes.over(Protocol::Udp).filter(is_alike).all(|udp| udp.silent() && !udp.ever_passed)
        && echoes.over(Protocol::Tcp).all(|tcp| tcp.ever_passed)
}

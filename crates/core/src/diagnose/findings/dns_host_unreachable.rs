//! Pods reach cluster DNS, and the host does not.

use super::prelude::*;
use super::shared::cluster_ips::is_at_the_translation;
use super::shared::node_cache::find_listener;

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    checks: &[Check::Dns],
    // As long as the causes that show in the same way take to open.
    hold: Duration::from_secs(3),
    explains: &[&dns_lossy::FINDING],
    explained_by: &[&tunnel_checksum_suspected::FINDING, &peer_pods_unreachable::FINDING],
    traced: Some(SummaryEdit::Added),
    takes: Takes::ByProbes(|view, stop| takes(view, stop) && !is_at_the_translation(view, stop)),
    raise,
    ..Definition::named("dns-host-unreachable")
};

pub(super) fn takes(view: &View, stop: &Stop) -> bool {
    stop.probes.without(&lost_by_the_host_alone(view)).iter().all(|probe| probe.id.kind.is_informational())
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let all = lost_by_the_host_alone(view).filter(|probe| probe.id.kind != DnsReplica || view.may_blame(probe));
    let suspicion = |family: Family| {
        let lost = all.family(family);
        lost.first()?;
        let to_replicas = lost.of(&[DnsReplica]).any();
        let some_answer = view.probes.from(Vantage::Host).family(family).of(&[DnsReplica]).any_passed();
        let what = if to_replicas && some_answer { "some DNS replicas" } else { "cluster DNS" };
        let pods_can = lost.all(|probe| probe.pods_twin(view.probes.iter()).is_some_and(ProbeResult::passed));
        let others = if pods_can { "Other pods can." } else { "That began while other pods could." };
        let summary =
            in_family(family, |ip| format!("Host-network pods on this node cannot reach {what} over {ip}. {others}"));
        let (reading, first_step) = if to_replicas {
            (
                "a NetworkPolicy on the DNS pods that admits only pods fits, as does a firewall rule for the host",
                steps::list_policies(),
            )
        } else if view.node_nameservers().next().is_some() {
            ("a firewall rule for the host fits", find_listener(view))
        } else {
            (
                "some platforms give host-network pods no cluster DNS; a firewall rule for the host fits too",
                step("See whether the nodes run a DNS cache.")
                    .command("kubectl get pods -A -o wide | grep node-local-dns"),
            )
        };
        let from_the_host = Flows { vantage: Some(Vantage::Host), ..family.into() };
        let suspicion = Suspicion::warning(summary)
            .family(family)
            .facts(view.quote(&lost))
            .fact(reading)
            .fact(match view.node_nameservers().next() {
                Some(_) => "this node's DNS cache feels it too, if it asks that way",
                None => "only pods with hostNetwork and dnsPolicy ClusterFirstWithHostNet feel it",
            })
            .next_steps([
                first_step,
                step("Look for port 53 in this node's OUTPUT chain.")
                    .command(format!("{} -S OUTPUT", steps::iptables(family))),
            ])
            .lost_at(view.stops(&FINDING, family))
            .extends_to(lost.addresses().into_iter().map(|ip| {
                let hop = if lost.to(ip).of(&[DnsService]).any() { Hop::ServiceNat(ip) } else { Hop::Backend(ip) };
                hop.has(Effect::DropsAtTimes, from_the_host)
            }))
            .shown_by(lost);
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

/// The host's DNS queries that are lost while a pod's get through, where the host's other traffic works.
pub(super) fn lost_by_the_host_alone<'a>(view: &View<'a>) -> Probes<'a> {
    let host = view.probes.from(Vantage::Host).silent();
    let is_known = view.is_open(&FINDING);
    let pod_gets_through = |probe: &ProbeResult| {
        let Some(pod) = probe.pods_twin(view.probes.iter()) else { return false };
        // A fault that pods meet later does not change what the host has long been without.
        let did_before = is_known && pod.last_passed > probe.failing_since;
        did_before || (pod.passed() && Some(pod.at) >= probe.failing_since)
    };
    let is_wider = |lost: &ProbeResult| {
        let is_pods = |other: &&ProbeResult| other.id.vantage == Vantage::Pod && other.id.is_twin(&lost.id);
        view.probes.iter().find(is_pods).is_some_and(ProbeResult::passed)
    };
    let wider = host.of(&[ApiService, CanaryService]).filter(is_wider);
    host.of(&[DnsNameserver, DnsService, DnsReplica])
        .filter(|probe| pod_gets_through(probe) && !wider.iter().any(|other| other.id.family == probe.id.family))
}

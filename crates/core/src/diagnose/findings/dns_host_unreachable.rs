//! Pods reach cluster DNS, and the host does not.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    checks: &[Check::Dns],
    // As long as the causes that show in the same way take to open.
    hold: Duration::from_secs(3),
    explains: &[&dns_lossy::FINDING],
    explained_by: &[&tunnel_checksum_suspected::FINDING, &peer_pods_unreachable::FINDING],
    traced: Some(SummaryEdit::Added),
    raise,
    ..Definition::named("dns-host-unreachable")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let all = view.lost_by_the_host_alone().filter(|probe| probe.id.kind != DnsReplica || view.may_blame(probe));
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
            .fact("only pods with hostNetwork and dnsPolicy ClusterFirstWithHostNet feel it")
            .next_steps([
                first_step,
                step("Look for port 53 in this node's OUTPUT chain.")
                    .command(format!("{} -S OUTPUT", steps::iptables(family))),
            ])
            .lost_at(view.stops(Site::HostsDns, family))
            .extends_to(lost.addresses().into_iter().map(|ip| {
                let hop = if lost.to(ip).of(&[DnsService]).any() { Hop::ServiceNat(ip) } else { Hop::Backend(ip) };
                hop.has(Effect::DropsAtTimes, from_the_host)
            }))
            .shown_by(lost);
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

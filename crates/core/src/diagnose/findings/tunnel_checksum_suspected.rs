//! Pods across a VXLAN tunnel answer at their own addresses, and not through their Service.

use super::prelude::*;
use super::shared::overlay::{offload_command, vxlan_behind};

pub static FINDING: Definition = Definition {
    rank: Rank::Services,
    checks: &[Check::Service],
    // As long as Service rules get to follow a change of endpoints.
    hold: Duration::from_secs(3),
    explains: &[&service_rules_stale::FINDING, &kube_proxy_down::FINDING],
    explained_by: &[&forward_blocked::FINDING, &service_route_missing::FINDING, &dns_node_cache_down::FINDING],
    reads: &[Source::Links, Source::Routes],
    traced: Some(SummaryEdit::Replaced),
    raise,
    ..Definition::named("tunnel-checksum-suspected")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let service = view.probes.family(family).of(&[DnsService]);
        let lost = service.dead().because(&[Reason::Timeout]);
        let link = vxlan_behind(view, &lost)?;
        let began = lost.iter().filter_map(|probe| probe.failing_since).max()?;
        // It is masqueraded packets and UDP that are known to suffer. That the rest passes shows that the rules are there.
        let flows = if lost.all(|probe| probe.id.vantage == Vantage::Host) {
            Flows { vantage: Some(Vantage::Host), ..family.into() }
        } else if lost.all(|probe| probe.id.protocol == Protocol::Udp) {
            Flows { transport: Some(Protocol::Udp), ..family.into() }
        } else {
            return None;
        };
        let is_spared = |probe: &ProbeResult| match flows.vantage {
            Some(vantage) => probe.id.vantage != vantage,
            None => probe.id.protocol != Protocol::Udp,
        };
        let spared = service.filter(|probe| is_spared(probe) && probe.at >= began);
        // A replica on this node would take its share of the tries without the tunnel.
        let has_local_replica = view.probes.family(family).of(&[DnsReplica]).on_node(&view.node).any();
        // Where Services that need no tunnel fail in the same way, the tunnel is not what they share.
        let others = view.probes.family(family).of(&[ApiService, CanaryService]).silent();
        if !spared.all_passed() || has_local_replica || others.filter(|probe| !is_spared(probe)).any() {
            return None;
        }
        let summary = in_family(family, |ip| {
            format!(
                "DNS pods across the tunnel answer over {ip}, but not through their Service; checksum offload is a suspect."
            )
        });
        let replicas = view.probes.family(family).of(&[DnsReplica]);
        let suspicion = Suspicion::critical(summary)
            .family(family)
            .fact(format!("every replica is behind {}", crate::analysis::tunnels::describe(link)))
            .facts(view.quote(&lost))
            .facts(view.quote(&replicas).into_iter().take(2))
            .fact("a firewall rule for translated packets fits too")
            .next_steps([
                step("See whether the tunnel offloads its checksums.").command(offload_command(link)),
                step("Test the suspicion as the runbook shows.").runbook(FINDING.id),
            ])
            .suspects(lost.addresses().into_iter().map(|ip| Hop::ServiceNat(ip).has(Effect::DropsAtTimes, flows)))
            .shown_by(lost);
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

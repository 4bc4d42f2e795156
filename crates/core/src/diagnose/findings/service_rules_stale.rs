//! A ClusterIP fails though its endpoints answer, or kube-proxy has stopped keeping the rules.

use super::prelude::*;
use super::shared::cluster_ips::{
    about_cluster_ips, broken_cluster_ips, is_at_the_translation, narrowed_to, proxy_is_down, read_replacements_log,
    replacement,
};
use super::shared::idle_proxy;

pub static FINDING: Definition = Definition {
    rank: Rank::Services,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Service],
    // kube-proxy normally follows an endpoint change within a second or two.
    hold: Duration::from_secs(3),
    explains: &[&dns_port_blocked::FINDING, &dns_host_unreachable::FINDING, &hairpin_off::FINDING],
    explained_by: &[&forward_blocked::FINDING],
    traced: Some(SummaryEdit::Replaced),
    takes: Takes::ByProbes(is_at_the_translation),
    raise,
    affects: Affects::Services,
    ..Definition::named("service-rules-stale")
};

/// A busy kube-proxy can take this long over a new endpoint, while its other rules work.
const SLOW_SYNC: Duration = Duration::from_secs(15);
const NEW_CANARY_SECONDS: u64 = 60;

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let broken = broken_cluster_ips(view);
    if broken.none() {
        return idle_proxy::stuck(view).into_iter().collect();
    }
    if proxy_is_down(view) {
        return Vec::new();
    }
    let steps = match replacement(view) {
        Some(name) => [read_replacements_log(name), step("If it is stuck, restart it.")],
        None => [steps::read_kube_proxy_log(view), step("If that pod is stuck, delete it.")],
    };
    let is_only_a_new_canary = broken.all(|probe| probe.id.kind == CanaryService)
        && view.canary.pod().is_some_and(|canary| canary.age_seconds < NEW_CANARY_SECONDS);
    let flows = narrowed_to(view, &broken);
    let whom = flows.vantage.map_or("", |vantage| if vantage == Vantage::Pod { " for pods" } else { " for the host" });
    let over = flows.transport.map(|it| format!(" over {}", it.to_string().to_uppercase())).unwrap_or_default();
    let spares_lookups = broken.all(|probe| probe.id.kind == DnsService)
        && (flows.vantage == Some(Vantage::Host) || flows.transport == Some(Protocol::Tcp));
    let is_proxy_healthy = view.probes.of(&[KubeProxy]).all_passed() && !view.history.had_other_proxy;
    // Restarting a proxy does nothing about another program's rules.
    let find_rules = broken.addresses().first().filter(|_| is_proxy_healthy).map(|ip| {
        step("Look for a rule that comes before kube-proxy's, such as an earlier proxy's.").command(format!(
            "{{ nft list ruleset; {}-legacy-save; }} | grep -wF {ip}",
            steps::iptables(Family::of(*ip))
        ))
    });
    let summary = format!(
        "A Service fails{over}{whom} on this node though its endpoints answer: the node's Service rules are out of date."
    );
    let suspicion = Suspicion::critical_if(!spares_lookups, summary)
        .hold(is_only_a_new_canary.then_some(SLOW_SYNC))
        .next_steps(find_rules.into_iter().chain(steps));
    let or_firewall = is_proxy_healthy.then_some(
        "kube-proxy calls itself healthy, so its rules having been flushed fits too, as does another program's NAT or firewall rule for the ClusterIP",
    );
    let unseen = replacement(view).map(|_| match view.history.had_other_proxy {
        true => "what answered on kube-proxy's health port was another program",
        false => "kube-proxy has never been seen to run on this node",
    });
    vec![about_cluster_ips(view, broken, suspicion).facts(or_firewall).facts(unseen)]
}

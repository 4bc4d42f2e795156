//! The node's resolv.conf makes cluster DNS forward outside names to itself.

use super::prelude::*;
use super::shared::dns::{dns_pods, pods_nameservers, servers_of};

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &[&dns_no_endpoints::FINDING, &dns_upstream_failing::FINDING],
    reads: &[Source::NodeResolver, Source::DnsService],
    raise,
    extent: Extent::Total,
    ..Definition::named("dns-forward-loop")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let (Some(service), Some(resolver)) = (view.dns_service(), view.host.node_resolver.get()) else {
        return Vec::new();
    };
    let worked_with = view.history.dns_worked_with.as_ref();
    // Many nodes have a loopback resolver that the kubelet is told to pass over. DNS that worked beside it shows that.
    let loops = |ip: &&IpAddr| {
        (ip.is_loopback() || ip.is_unspecified() || service.addresses.contains(ip))
            && !worked_with.is_some_and(|servers| servers.contains(ip))
    };
    let looping: Vec<&IpAddr> = resolver.nameservers.iter().filter(loops).collect();
    if looping.is_empty() {
        return Vec::new();
    }
    let Some(suspicion) = pods_exit(view).or_else(|| outside_names_circle(view)) else { return Vec::new() };
    let suspicion = suspicion
        .fact(format!(
            "this node's resolv.conf has the nameserver {}; in a DNS pod, that leads back to cluster DNS",
            list(looping, 3)
        ))
        .fact(match worked_with {
            Some(servers) => format!("DNS worked while it had {}", list(servers, 3)),
            None => "if the kubelet's resolvConf is another file, the pods exit for another reason".into(),
        })
        .next_steps([
            step("Look for a loop in the DNS pods' log.").command(format!("kubectl logs {} --tail 5", dns_pods(view))),
            step("If there is one, point kubelet's resolvConf at a file with the real nameservers."),
        ]);
    vec![suspicion]
}

/// CoreDNS's `loop` plugin notices, and ends the process.
fn pods_exit<'a>(view: &View<'a>) -> Option<Suspicion<'a>> {
    let is_open = view.is_open(&FINDING);
    let exits = |pod: &&Pod| match pod.trouble.as_deref() {
        Some(trouble) => matches!(trouble, "Error" | "CrashLoopBackOff (Error)"),
        // Each restart runs for a moment.
        None => is_open && pod.phase == Phase::Running && !pod.ready,
    };
    let inheriting = view.cluster.dns_pods.items().iter().filter(|pod| !pod.own_nameservers && !pod.terminating);
    let exiting: Vec<&str> = inheriting.filter(exits).map(|pod| &*pod.name).collect();
    let lookups = pods_nameservers(view).dead();
    if exiting.is_empty() || lookups.none() {
        return None;
    }
    let summary = "Pods cannot resolve names: the DNS pods exit, and the node's resolv.conf would have them forward to themselves.";
    let suspicion = Suspicion::critical(summary)
        .fact(format!("exiting with an error: {}", list(exiting, 3)))
        .facts(view.quote(&lookups).into_iter().take(2))
        .breaks(servers_of(&view.probes.of(&[DnsService])))
        .shown_by(lookups);
    Some(suspicion)
}

/// Without that plugin the pods stay up, and pass outside names round until they give up.
fn outside_names_circle<'a>(view: &View<'a>) -> Option<Suspicion<'a>> {
    let failing = view.probes.of(&[DnsUpstream]).dead().filter(|probe| probe.ever_passed);
    // A server that says NXDOMAIN has been reached, so there is no loop.
    let failing = failing.because(&[Reason::Timeout, Reason::Servfail, Reason::DnsRefused]);
    let was_changed = view.history.dns_worked_with.is_some() || view.is_open(&FINDING);
    if failing.none() || !was_changed || !pods_nameservers(view).over(Protocol::Udp).any_passed() {
        return None;
    }
    let summary = "Outside names have stopped resolving, and the node's resolv.conf would have cluster DNS forward them to itself.";
    let suspicion = Suspicion::critical(summary)
        .facts(view.quote(&failing))
        .suspects([Hop::Upstream.spoils(Flows::ALL)])
        .shown_by(failing);
    Some(suspicion)
}

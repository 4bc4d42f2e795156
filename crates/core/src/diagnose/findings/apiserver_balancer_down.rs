//! The address through which this node reaches the API is dead, though an API server is ready.

use super::prelude::*;
use super::shared::api_servers::{FAILOVER, backends, find_holder, is_on_the_link, servers};

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    scope: Scope::Cluster,
    checks: &[Check::Service],
    hold: FAILOVER,
    explained_by: &[&node_isolated::FINDING],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("apiserver-balancer-down")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    Vec::from_iter(suspicion(view))
}

fn suspicion<'a>(view: &View<'a>) -> Option<Suspicion<'a>> {
    let all = view.probes.of(&[ApiBalancer]);
    // One that picks its backend by the TLS server name has never served the probe, which sends none.
    let unserved = all.over(Protocol::Https).dead().filter(|probe| probe.ever_passed);
    // These are the word of a server behind it.
    let unserved = unserved.without(&unserved.because(&[Reason::Status, Reason::Certificate]));
    let silent = all.over(Protocol::Tcp).silent();
    let lost = if silent.any() { silent.clone() } else { unserved.reached() };
    let probe = lost.first()?;
    let ready = servers(view).over(Protocol::Https).filter(|it| it.passed() && Some(it.at) >= probe.failing_since);
    // Clients of a name with several addresses go on to the next.
    if ready.none() || silent.and(&unserved).addresses() != all.addresses() {
        return None;
    }
    let address = probe.id.address?;
    let is_cut_off = view.own_node().is_some_and(|node| !node.ready);
    let summary = format!(
        "This node reaches the API at {address}, which fails though an API server is ready. A kubelet or a Service proxy that uses it is cut off."
    );
    let suspicion = Suspicion::critical_if(probe.ever_passed || is_cut_off, summary)
        .facts(view.quote(&lost))
        .facts(view.quote(&ready).into_iter().take(1))
        .facts(is_cut_off.then_some("this Node is not Ready"));
    let suspicion = match probe.reason()? {
        Reason::Timeout | Reason::Unreachable if view.link_holding(address.ip()).is_none() => {
            about_the_address(view, suspicion, probe, address.ip())
        }
        _ => about_the_balancer(view, suspicion, &lost, address),
    };
    Some(suspicion.shown_by(lost))
}

fn about_the_address<'a>(view: &View<'a>, suspicion: Suspicion<'a>, probe: &ProbeResult, ip: IpAddr) -> Suspicion<'a> {
    let (holder, way) = (Hop::FarHost(Machine::At(ip)), Hop::Network(Machine::At(ip)));
    let is_on_the_link = is_on_the_link(view, probe);
    let suspicion = suspicion.next_steps([
        step("See whether other nodes have lost it too.").command("nodenet cluster"),
        find_holder(ip),
        step("If none does, read there the log of the program that moves it."),
        step("Otherwise check the load balancer, and the firewall in between."),
    ]);
    // Old kernels show no neighbours, and a tunnel has none.
    let neighbours = &view.host.routing.neighbours;
    let is_seen = !neighbours.is_empty() && !view.link_toward(ip).is_some_and(Link::is_tunnel);
    if is_on_the_link && is_seen && !neighbours.contains_key(&ip) {
        let fact = format!("no machine on this node's own network answers for {ip}, so nobody holds it");
        return suspicion.fact(fact).breaks([holder.drops(Flows::ALL)]);
    }
    suspicion
        .fact("silence means that nobody holds the address, or that a firewall drops its port")
        .suspects([holder.drops(Flows::ALL)])
        .suspects((!is_on_the_link).then(|| way.drops(Flows::ALL)))
}

fn about_the_balancer<'a>(view: &View, suspicion: Suspicion<'a>, lost: &Probes, address: SocketAddr) -> Suspicion<'a> {
    let ip = address.ip();
    let is_here = ip.is_loopback() || view.link_holding(ip).is_some();
    let place = if is_here { format!("On {}, which", view.node) } else { "On the machine that".to_owned() };
    let (reading, then) = match lost.all_silent() {
        true => ("nothing listens there, or a firewall rejects the port", "If nothing does, read the balancer's log."),
        false => (
            "it accepts connections, so the balancer is frozen or has no working backend",
            "Read that balancer's log, and compare its backends with the API servers' addresses.",
        ),
    };
    suspicion
        .fact(reading)
        .next_steps([
            step(format!("{place} holds {ip}, see what listens on the port."))
                .command(format!("ss -lntp 'sport = :{}'", address.port())),
            step(then),
        ])
        .suspects(backends(lost))
}

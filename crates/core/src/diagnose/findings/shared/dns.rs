//! What the findings about DNS share.

use crate::analysis::slow_dns;
use crate::diagnose::findings::prelude::*;
use crate::model::DNS_WAIT_FLOOR;

/// Above the 30 s for which cluster DNS usually caches an answer.
pub const PAST_THE_CACHE: Duration = Duration::from_secs(35);

pub fn dns_pods(view: &View) -> String {
    match view.dns_service().and_then(|service| Some((service.name.split_once('/')?.0, &service.selector))) {
        Some((namespace, selector)) if !selector.is_empty() => {
            format!("-n {} -l {}", shell_word(namespace), shell_word(selector))
        }
        _ => "-n kube-system -l k8s-app=kube-dns".into(),
    }
}

/// The probes from the same vantage to the same address.
pub fn same_way<'a>(view: &View<'a>, probe: &ProbeResult) -> Probes<'a> {
    view.probes.from(probe.id.vantage).filter(|other| other.ip() == probe.ip() && !other.id.kind.is_aside())
}

/// The probes of the addresses in pods' resolv.conf.
pub fn pods_nameservers<'a>(view: &View<'a>) -> Probes<'a> {
    view.probes
        .of(&[DnsNameserver, DnsService])
        .filter(|probe| probe.ip().is_some_and(|ip| view.nameservers().contains(&ip)))
}

/// The nameserver that gives glibc the right answer, if one does. It asks them in order, goes on past one that is
/// silent or reports an error, and believes any other reply.
pub fn lookups_end_on(view: &View) -> Option<IpAddr> {
    let vantage = if view.canary.pod().is_some() { Vantage::Pod } else { Vantage::Host };
    let queries = pods_nameservers(view).from(vantage).over(Protocol::Udp);
    let is_believed = |ip: &IpAddr| {
        queries.to(*ip).any_passed() || queries.to(*ip).because(&[Reason::Nxdomain, Reason::WrongAnswer]).any()
    };
    view.nameservers().iter().copied().find(is_believed).filter(|ip| queries.to(*ip).any_passed())
}

/// Whether glibc asks one of these servers before that one.
pub fn come_before(view: &View, servers: &Probes, other: IpAddr) -> bool {
    view.nameservers().iter().take_while(|ip| **ip != other).any(|ip| servers.to(*ip).any())
}

/// Whether the server that this probe asks shows signs of more queries than it can answer.
pub fn may_be_overloaded(view: &View, probe: &ProbeResult) -> bool {
    // One long wait is chance on a busy node, and must not hold up the naming of an outage.
    const RECENT: Duration = Duration::from_secs(15);
    let backlog = view.history.slow_dns.iter().filter(|wait| wait.time() >= slow_dns::BACKLOG);
    // A server that drops every datagram for lack of CPU still works off its connections, slowly.
    let is_its_slow_query = |query: &ProbeResult| {
        (query.id.kind, query.id.address) == (DnsReplica, probe.id.address)
            && query.last_wait_is(|wait| wait.is_answer_after(DNS_WAIT_FLOOR))
    };
    slow_dns::is_stalled(view, probe.id.address)
        || slow_dns::looks(view, backlog, RECENT) >= 2
        || (view.is_open(&dns_overloaded::FINDING) && view.probes.iter().any(is_its_slow_query))
}

pub fn canary_age(view: &View) -> Option<String> {
    let age = std::time::Duration::from_secs(view.canary.pod()?.age_seconds);
    Some(format!("this is what kubelet gave the canary {} ago; a pod keeps it until it is recreated", span(age)))
}

pub fn is_node_cache(view: &View, probe: &ProbeResult) -> bool {
    // NodeLocal DNSCache takes its link-local address away when it stops cleanly.
    let was_here = |ip: IpAddr| probe.ever_passed && matches!(ip, IpAddr::V4(ip) if ip.is_link_local());
    probe.ip().is_some_and(|ip| !ip.is_loopback() && (view.link_holding(ip).is_some() || was_here(ip)))
}

/// Whatever these probes asked, as the thing that fails them and every lookup through it.
pub fn servers_of(probes: &Probes) -> Vec<Break> {
    probes.addresses().into_iter().map(|ip| Hop::Backend(ip).spoils(Flows::ALL)).collect()
}

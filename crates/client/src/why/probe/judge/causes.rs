//! For each trouble of a connection: its sentence, its cause and what to do next.

use super::path::{Path, Trouble, is_answered_by_sidecar};
use super::words::{self, time};
use super::{Case, Place};
use crate::why::cause::FlowCause;
use crate::why::phrases::{ASK_THE_AGENTS, kubectl, list};
use crate::why::probe::wire::{Fault, STALL};
use crate::why::report::{State, Step};

fn commonest<'a>(trouble: Trouble, hit: &[&Path<'a>]) -> Option<&'a Fault> {
    let faults = hit.iter().flat_map(|path| &path.connection.faults).filter(|(fault, _)| Trouble::of(fault) == trouble);
    faults.max_by_key(|(_, count)| *count).map(|(fault, _)| fault)
}

fn slowest<'a, 'b>(hit: &[&'b Path<'a>]) -> &'b Path<'a> {
    hit.iter().copied().max_by_key(|path| path.connection.worst.total).unwrap_or(hit[0])
}

impl Case<'_> {
    /// `hit` is never empty, and `count` of its `tries` show the trouble.
    pub fn summary(&self, trouble: Trouble, hit: &[&Path], count: usize, tries: usize) -> String {
        let (to, first) = (self.receivers(hit), hit[0]);
        let share = if count < tries { format!(" in {count} of {tries} tries") } else { String::new() };
        let fault = commonest(trouble, hit).map_or_else(|| words::fate(first.connection), words::fault);
        let idle = humantime::format_duration(self.idle.unwrap_or_default());
        match trouble {
            Trouble::Dead | Trouble::Flaky | Trouble::Lossy if self.is_not_forwarded(trouble, hit) => {
                format!("the backends answer, but the Service's address {fault}{share}")
            }
            Trouble::Dead
                if self.paths.iter().filter(|path| path.shares_origin_with(first)).all(|path| path.has(trouble)) =>
            {
                format!("the connection {fault}")
            }
            Trouble::NoLocalPort => format!("no local port is free for a connection to {to}{share}"),
            Trouble::Lossy => {
                let percent = ((count * 100 + tries / 2) / tries.max(1)).max(1);
                format!("{count} of {tries} connections ({percent}%) to {to} lose a packet, and stall or time out")
            }
            Trouble::LargePackets => format!("the connection to {to} opens, and a reply comes only in small packets"),
            Trouble::Slow if count == 0 => {
                format!("a round trip to {to} takes {}, and nothing is lost", time(slowest(hit).connection.round_trip))
            }
            Trouble::Slow => {
                format!(
                    "{count} of {tries} tries to {to} stall, for up to {}, and nothing is lost",
                    time(slowest(hit).connection.worst.total)
                )
            }
            Trouble::IdleReset => {
                format!("after {idle} idle, {count} of {tries} connections to {to} are reset when they are used")
            }
            Trouble::IdleDropped => {
                format!("after {idle} idle, {count} of {tries} connections to {to} get no answer any more")
            }
            Trouble::Undecided => {
                match (commonest(trouble, hit), first.from.pod.as_ref().and_then(|pod| pod.sidecar())) {
                    (Some(Fault::Undecided(why)), _) => why.clone(),
                    (_, sidecar) => format!(
                        "{} accepts every connection itself, so these prove nothing",
                        sidecar.unwrap_or("a sidecar")
                    ),
                }
            }
            _ => format!("the connection to {to} {fault}{share}"),
        }
    }

    pub fn explain(&self, step: Step, trouble: Trouble, hit: &[&Path]) -> Step {
        let first = hit[0];
        let read_log = |step: Step| {
            let backends = hit.iter().copied().chain(&self.paths).filter_map(|path| path.to()?.pod.as_ref());
            match backends.into_iter().next() {
                Some(pod) => step.next_command("Read the server's log.", kubectl(pod.namespace(), "logs", pod.name())),
                None => step.next("Read the log of the server, and of any proxy in front of it."),
            }
        };
        let ask_agents = |step: Step| match first.origin.place {
            Place::Here => step.next("Ask the same from a pod, to see whether the fault lies outside the cluster."),
            _ => step.next_command(ASK_THE_AGENTS, "nodenet cluster"),
        };
        match trouble {
            Trouble::Dead | Trouble::Flaky | Trouble::Lossy if self.is_not_forwarded(trouble, hit) => {
                let nodes = list(hit.iter().map(|path| path.from.node.as_deref().unwrap_or("the client's node")));
                step.cause(FlowCause::ServiceNotForwarding).next(format!("Read the log of kube-proxy, or of what replaces it, on {nodes}."))
            }
            Trouble::Dead | Trouble::Flaky => {
                let is_for_some = self.origins.iter().any(|origin| hit.iter().all(|path| path.origin.client != origin.client));
                ask_agents(step.cause(FlowCause::ConnectionFails)).next(match is_for_some {
                    true => "Look for an allow-list, a firewall or a route that treats those pods or their nodes differently.",
                    false => "Look for a firewall or another kind of policy on the way.",
                })
            }
            Trouble::NoLocalPort => {
                let counted = first.origin.results.counters.map(|counters| {
                    format!("{} has {} TCP sockets, open or in TIME_WAIT, and {} local ports", first.from.name, counters.ports_in_use, counters.ports)
                });
                let step = step.cause(FlowCause::LocalPortsExhausted).details(counted);
                step.next("See which program in the pod holds the connections, with ss -tan.").next("Make it reuse connections, and close those that it is done with.")
            }
            Trouble::Lossy => ask_agents(step.cause(FlowCause::ConnectionLossy).details(words::retransmissions(first)))
                .next("Look for drops on the nodes at both ends: a full conntrack table, a rate limit, or errors on a link."),
            Trouble::LargePackets => {
                let size = hit.iter().filter_map(|path| path.connection.passing_packet).min().unwrap_or_default();
                let step = step.cause(FlowCause::LargePacketsLost);
                step.details([format!("the same request is answered when packets are kept to {size} bytes, and hangs with larger ones")])
                    .next("Compare the MTU of the client's link with that of each tunnel, VPN or gateway on the way.")
                    .next(format!("Let ICMP \"packet too big\" through there, or clamp TCP's segment size to fit {size} bytes."))
            }
            Trouble::Tls => self.explain_tls(step.cause(FlowCause::TlsInvalid), hit),
            Trouble::Reset => read_log(step.cause(FlowCause::ConnectionReset))
                .next("Check that the port speaks what the client does: TLS or not, and a mesh's mutual TLS."),
            Trouble::Hung => read_log(step.cause(FlowCause::NoResponse)).next("Look at what the server itself waits for, such as a database or a lock."),
            Trouble::Status => read_log(step.cause(FlowCause::HttpError)),
            Trouble::Slow => {
                let (step, worst) = (step.cause(FlowCause::ConnectionSlow), slowest(hit).connection);
                let times = &worst.worst;
                if times.tls + times.reply >= STALL + 4 * worst.round_trip {
                    let line = format!("the wait is for the server: a round trip takes {}, and the worst try {}", time(worst.round_trip), words::phases(self.flow, times));
                    read_log(step.details([line]))
                } else {
                    ask_agents(step).next("Look for a link on the way that is full, or a route that makes a detour.")
                }
            }
            Trouble::IdleReset | Trouble::IdleDropped => step
                .cause(if trouble == Trouble::IdleReset { FlowCause::ConnectionReset } else { FlowCause::NoResponse })
                .details(["new connections work, so something on the way forgets idle ones and tells neither end".into()])
                .next_command("On the nodes at both ends, read how long a connection is remembered.", "sysctl net.netfilter.nf_conntrack_tcp_timeout_established")
                .next("Look at the idle timeout of any NAT gateway, firewall or load balancer on the way.")
                .next("Have the client send keep-alives, or close idle connections, sooner than that."),
            Trouble::Undecided if is_answered_by_sidecar(self.flow, first.origin) => step.next("Give a URL as TO, since a reply does prove the way."),
            Trouble::Undecided if self.flow.url.is_some() => step.next("The connection opens. To judge only that, give HOST:PORT as TO."),
            Trouble::Undecided => step,
        }
    }

    fn explain_tls(&self, step: Step, hit: &[&Path]) -> Step {
        let faults = || hit.iter().flat_map(|path| &path.connection.faults).map(|(fault, _)| fault);
        let is_only_the_issuer = faults().all(|fault| match fault {
            Fault::Certificate { flaws, .. } => flaws.is_empty(),
            other => Trouble::of(other) != Trouble::Tls,
        });
        let step = match is_only_the_issuer {
            true => step,
            false if faults().any(|fault| matches!(fault, Fault::Handshake(_))) => {
                step.next("Check the URL's scheme, name and port against the server's settings.")
            }
            false => {
                step.next("Check which certificate the server has loaded, and renew it or call a name that it lists.")
            }
        };
        let Some(trusted) = self.trusted.as_ref() else { return step };
        let step = step
            .details([format!("the issuers that were trusted are {}", trusted.who)])
            .next("If the client trusts a private authority, give that with --cacert. --insecure skips the check.")
            .next("Otherwise have the server send its whole chain, or give the client the issuer's certificate.");
        match &trusted.doubt {
            Some(doubt) if is_only_the_issuer => {
                Step { state: State::Unknown, ..step.details([format!("the pod may trust more, since {doubt}")]) }
            }
            _ => step,
        }
    }
}

//! What was probed, held against what was read.

use std::net::SocketAddr;

use nodenet_core::analysis::policy::{Direction, Transport};
use nodenet_core::model::Family;

use crate::why::cause::FlowCause;
use crate::why::flow::{Flow, FlowEnd, Leg};
use crate::why::phrases::{ASK_THE_AGENTS, kubectl, list};
use crate::why::probe::wire::{Connection, Outcome, Results};
use crate::why::report::{Record, Stage, State, Step};
use crate::why::steps::policy::Policies;

const MOST_LINES: usize = 12;

pub struct Probed<'a> {
    pub flow: &'a Flow,
    pub client: &'a FlowEnd,
    pub policies: &'a Policies,
    pub results: &'a Results,
    /// For the backends that refused: whether they accept on loopback.
    pub forwards: &'a [(SocketAddr, Result<bool, String>)],
}

fn time(micros: u64) -> String {
    format!("{}.{} ms", micros / 1000, micros % 1000 / 100)
}

fn told(connection: &Connection, who: &str) -> String {
    let Connection { address, outcome, failed, tries, .. } = connection;
    match outcome {
        Outcome::Connected => format!("{address} ({who}) answers in {}", time(connection.micros)),
        _ if failed < tries => format!("{address} ({who}) {outcome} on {failed} of {tries} tries"),
        _ => format!("{address} ({who}) {outcome}"),
    }
}

/// Sets aside what the packets have disproved or settled.
fn overrule(record: &mut Record, seen: &str, is_settled: impl Fn(&Step) -> bool) {
    let is_open = |step: &&mut Step| matches!(step.state, State::Failed | State::Unknown) && !step.beyond_probes;
    for step in record.steps.iter_mut().filter(is_open).filter(|step| is_settled(step)) {
        if let Some(cause) = step.cause.as_ref().filter(|_| step.state == State::Failed) {
            let why = if cause.is_denial_by_policy() {
                "; the CNI does not enforce this policy, or another kind of policy overrides it"
            } else {
                ""
            };
            record.disagreements.push(format!("{cause} was read, but {seen}{why}"));
        }
        step.state = State::Overruled;
    }
}

fn has_failed(record: &Record, stages: &[Stage]) -> bool {
    record.steps.iter().any(|step| step.state == State::Failed && !step.beyond_probes && stages.contains(&step.stage))
}

/// Adds a failure that no object foretold.
fn surprise(record: &mut Record, step: Step) {
    if let Some(cause) = step.cause.as_ref().filter(|_| step.state == State::Failed) {
        record.disagreements.push(format!("nothing that was read shows it, but the probe finds {cause}"));
    }
    record.add(step.probed());
}

impl Probed<'_> {
    pub fn outrank(&self, record: &mut Record) {
        self.name(record);
        self.connections(record);
    }

    fn name(&self, record: &mut Record) {
        let Some(lookup) = &self.flow.lookup else { return };
        let (name, resolved, queries) = (&lookup.name, &self.results.resolved, &self.results.queries);
        let lines = queries.iter().map(|query| format!("{}: {} in {}", query.name, query.answer, time(query.micros)));
        let is_dns_finding =
            |step: &Step| step.stage == Stage::Nodes && step.cause.is_some() && step.concerns.legs.is_empty();
        let unanswered = queries.last().is_some_and(|query| query.unanswered);
        if !queries.is_empty() && !unanswered {
            overrule(record, "DNS replies", |step| step.is(&FlowCause::PolicyDeniesDns));
        }
        if resolved.is_empty() {
            let summary = if unanswered {
                format!("no nameserver answers for {name}")
            } else {
                format!("{name} does not resolve")
            };
            let step = Stage::Name.step(State::Failed, summary).details(lines);
            for suspicion in record.steps.iter_mut().filter(|step| step.state == State::Unknown) {
                let bears = suspicion.stage == Stage::Name || (unanswered && suspicion.stage == Stage::Nodes);
                if bears && suspicion.cause.is_some() && !suspicion.beyond_probes {
                    suspicion.state = State::Failed;
                }
            }
            let has_no_record = self.flow.fronts.is_empty() && !unanswered && has_failed(record, &[Stage::Service]);
            return if has_no_record
                || has_failed(record, &[Stage::Name])
                || record.steps.iter().any(|step| {
                    step.stage == Stage::Nodes && step.state == State::Failed && (unanswered || is_dns_finding(step))
                }) {
                record.add(step.probed());
            } else if unanswered {
                surprise(
                    record,
                    step.cause(FlowCause::DnsUnreachable)
                        .next_command(
                            "Look at the DNS pods.",
                            "kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide",
                        )
                        .next_command(ASK_THE_AGENTS, "nodenet cluster"),
                );
            } else {
                surprise(
                    record,
                    step.cause(FlowCause::NameNotResolved).next("Check the name's spelling and its DNS record."),
                );
            };
        }
        let step = Stage::Name.ok(format!("{name} resolves to {}", list(resolved))).details(lines);
        let ours = self.flow.service.iter().flat_map(|service| service.cluster_ips()).collect::<Vec<_>>();
        if lookup.asks_dns && !ours.is_empty() && !ours.iter().any(|address| resolved.contains(address)) {
            let step =
                Step { state: State::Failed, summary: format!("{}, not to {}", step.summary, list(ours)), ..step };
            return surprise(
                record,
                step.cause(FlowCause::NameResolvesElsewhere)
                    .next("Call it by its full name, with a final dot.")
                    .next("Look for a wildcard record under the search domains."),
            );
        }
        overrule(record, "the name resolves", |step| step.stage == Stage::Name || is_dns_finding(step));
        record.add(step.probed());
    }

    fn backends(&self) -> Vec<(&Leg, &Connection)> {
        let legs = self.flow.legs.iter().filter(|_| !self.flow.idle);
        legs.filter_map(|leg| Some((leg, self.results.connection(leg.socket()?)?))).collect()
    }

    fn connections(&self, record: &mut Record) {
        let (flow, backends) = (self.flow, self.backends());
        let mut fronts: Vec<&Connection> =
            flow.fronts.iter().filter_map(|front| self.results.connection(*front)).collect();
        if fronts.is_empty() && backends.is_empty() {
            // The objects led nowhere, and the name has an address all the same.
            fronts.extend(self.results.connections.iter().min_by_key(|connection| connection.outcome));
        }
        let who =
            flow.service.as_ref().map_or("the destination".into(), |service| format!("Service {}", service.key()));
        let mut lines: Vec<String> = fronts.iter().map(|front| told(front, &who)).collect();
        let mut ordered = backends.clone();
        ordered.sort_by_key(|(_, connection)| connection.outcome == Outcome::Connected);
        lines.extend(ordered.iter().map(|(leg, connection)| told(connection, &leg.to.name)));
        lines.truncate(MOST_LINES);
        let forwarded = self.forwards.iter().filter(|(_, accepts)| *accepts == Ok(true));
        lines.extend(
            forwarded.map(|(socket, _)| {
                format!("{socket} accepts a port-forward, so something listens, at least on loopback")
            }),
        );
        let front = fronts.first().map(|front| front.outcome);
        let Some(worst) = front.into_iter().chain(backends.iter().map(|(_, connection)| connection.outcome)).max()
        else {
            return;
        };
        let step = |state, summary: &str| {
            Stage::Connect.step(state, format!("from {}: {summary}", self.client.name)).details(lines.clone()).probed()
        };

        if let Some(sidecar) =
            self.client.pod.as_ref().and_then(|pod| pod.sidecar()).filter(|_| worst == Outcome::Connected)
        {
            return record.add(step(
                State::Unknown,
                &format!("{sidecar} accepts every connection itself, so these prove nothing"),
            ));
        }
        // A policy may admit a flow only by its Service's address, and the client dials nothing else.
        let only_direct_fails =
            front == Some(Outcome::Connected) && backends.iter().all(|(_, connection)| connection.outcome.is_failure());
        if worst == Outcome::Connected || only_direct_fails {
            // A connection to an address says nothing against the finding that explains a failed lookup.
            let is_unresolved = flow.lookup.is_some() && self.results.resolved.is_empty();
            overrule(record, "the connection gets through", |step| {
                step.stage != Stage::Name && !(is_unresolved && step.stage == Stage::Nodes)
            });

            record.steps.retain(|step| step.stage != Stage::Backend || step.state == State::Overruled);
            return record.add(step(
                State::Ok,
                if only_direct_fails && !backends.is_empty() {
                    "the Service answers, though its backends cannot be dialled directly"
                } else {
                    "the connection gets through"
                },
            ));
        }
        if !worst.is_failure() {
            let why = if flow.transport == Transport::Sctp {
                "SCTP is not probed"
            } else {
                "silence over UDP proves nothing"
            };
            return record.add(step(State::Unknown, why));
        }
        for (direction, stage) in [(Direction::Egress, Stage::Egress), (Direction::Ingress, Stage::Ingress)] {
            let mut denied = backends.iter().filter(|(leg, _)| self.policies.denies(flow, leg, direction)).peekable();
            let arrived = |(_, connection): &(&Leg, &Connection)| connection.outcome == Outcome::Connected;
            if denied.peek().is_some() && denied.all(arrived) {
                overrule(record, "those backends answer", |step| step.stage == stage);
            }
        }
        let failing: Vec<_> = backends.iter().filter(|(_, connection)| connection.outcome.is_failure()).collect();
        let summary = match failing.len() {
            0 if backends.is_empty() => format!("the connection {worst}"),
            0 => format!("the backends answer, but the Service's address {worst}"),
            count if count < backends.len() => format!("{count} of {} backends fail", backends.len()),
            _ => format!("the connection {worst}"),
        };
        let failed = step(State::Failed, &summary);
        let explained =
            failing.iter().filter_map(|(leg, connection)| self.listener(leg, connection, record)).collect::<Vec<_>>();
        if let Some(first) = explained.first() {
            let confirms = first.is(&FlowCause::NothingListening);
            for suspicion in record.steps.iter_mut().filter(|step| confirms && step.is(&FlowCause::TargetPortWrong)) {
                suspicion.state = State::Failed;
            }
            record.steps.retain(|step| step.stage != Stage::Backend || step.state == State::Failed);
            let mut seen = Vec::new();
            for step in explained {
                if !seen.contains(&step.cause) {
                    seen.push(step.cause.clone());
                    if has_failed(record, &[Stage::Service]) {
                        record.add(step.probed())
                    } else {
                        surprise(record, step)
                    }
                }
            }
            return record.add(failed);
        }
        for suspicion in record.steps.iter_mut().filter(|step| step.state == State::Unknown && step.cause.is_some()) {
            let is_borne_out = suspicion.stage == Stage::Nodes
                || suspicion.is(&FlowCause::NoLocalEndpoint)
                || suspicion.is(&FlowCause::PodNotRunning);
            if is_borne_out {
                suspicion.state = State::Failed;
            }
        }
        if has_failed(record, &[Stage::Service, Stage::Egress, Stage::Ingress, Stage::Nodes, Stage::Backend]) {
            record.add(failed);
        } else if failing.is_empty() && !backends.is_empty() {
            let node = self.client.node.as_deref().unwrap_or("the client's node");
            surprise(
                record,
                failed
                    .cause(FlowCause::ServiceNotForwarding)
                    .next(format!("Read the log of kube-proxy, or of what replaces it, on {node}.")),
            );
        } else {
            let step = failed.cause(FlowCause::ConnectionFails).next_command(ASK_THE_AGENTS, "nodenet cluster");
            surprise(record, step.next("Look for a firewall or another kind of policy on the way."));
        }
    }

    /// What a refusal says about the process in the pod.
    fn listener(&self, leg: &Leg, connection: &Connection, record: &Record) -> Option<Step> {
        let pod = leg
            .to
            .pod
            .as_ref()
            .filter(|_| connection.outcome == Outcome::Refused && connection.failed == connection.tries)?;
        let (name, port) = (pod.name(), leg.port);
        let nothing = |how: &str| {
            let step = Stage::Backend.failed(
                FlowCause::NothingListening,
                format!("nothing in {name} listens on {port}/{}: {how}", self.flow.transport),
            );
            step.next_command("See which port it has opened.", kubectl(pod.namespace(), "logs", name))
        };
        let forward =
            self.forwards.iter().find(|(socket, _)| *socket == connection.address).map(|(_, accepts)| accepts);
        // A policy or a node's firewall can refuse in the pod's name.
        let others_may_refuse = has_failed(record, &[Stage::Egress, Stage::Ingress, Stage::Nodes]);
        let answers = |address: &&std::net::IpAddr| {
            self.results.outcome(SocketAddr::new(**address, port)) == Some(Outcome::Connected)
        };
        if let Some(other) = leg.to.addresses.iter().find(answers).filter(|_| !others_may_refuse) {
            let (works, fails) = (Family::of(*other), Family::of(connection.address.ip()));
            let step = Stage::Backend.failed(
                FlowCause::ListensOnOneFamily,
                format!("{name} answers on {port} over {works}, and refuses over {fails}"),
            );
            return Some(step.next("Make the process listen on [::], which takes both families."));
        }
        match forward {
            Some(Ok(false)) => Some(nothing("its address and a port-forward are both refused")),
            _ if others_may_refuse => None,
            // Kubelet reaches that very port on the pod's address, so the refusal comes from something in between.
            Some(_) if pod.is_ready() && pod.checks_readiness_on(port) => None,
            Some(Ok(true)) => Some(
                Stage::Backend
                    .failed(
                        FlowCause::ListensOnLoopback,
                        format!("{name} accepts a port-forward to {port}, and refuses on its own address"),
                    )
                    .next_command(
                        format!("Confirm that it is bound to 127.0.0.1:{port}."),
                        format!("{} -- ss -ltn", kubectl(pod.namespace(), "exec", name)),
                    )
                    .next("Make it listen on 0.0.0.0 or [::]."),
            ),
            Some(Err(why)) => Some(Stage::Backend.failed(
                FlowCause::ConnectionFails,
                format!("{name} refuses, and may listen on loopback or not at all: {why}"),
            )),
            None if self.flow.transport == Transport::Udp => {
                Some(nothing("its address refuses; it may listen on loopback"))
            }
            None => None,
        }
    }
}

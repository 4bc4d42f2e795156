//! The Name step, from the lookups that were made.

use nodenet_core::model::Family;

use super::path::LONG_STALL;
use super::settle::{concerns, failures, is_dns_finding, surprise};
use super::words::time;
use super::{Case, Origin, Place};
use crate::why::cause::FlowCause;
use crate::why::phrases::{ASK_THE_AGENTS, list};
use crate::why::probe::wire::{Lookups, Query, STALL};
use crate::why::report::{Harm, Record, Stage, State, Step};

#[derive(Clone, Copy, PartialEq, Eq, strum::EnumIter)]
pub enum NameTrouble {
    Unanswered,
    NoAddress,
    Elsewhere,
    Slow,
}

fn kind(family: Family) -> &'static str {
    match family {
        Family::Ipv4 => "A",
        Family::Ipv6 => "AAAA",
    }
}

/// Which of the two queries held this name up, and how.
fn delay(query: &Query) -> Option<String> {
    let (kinds, servers): (Vec<&str>, Vec<&std::net::IpAddr>) =
        query.missed.iter().map(|(family, server)| (kind(*family), server)).unzip();
    Some(match &query.last {
        _ if !kinds.is_empty() => {
            format!("the {} query for {} got no reply in time from {}", list(kinds), query.name, list(servers))
        }
        Some((family, Some(code))) => format!("the {} query for {} ended in {code}", kind(*family), query.name),
        Some((family, None)) => format!("the {} query for {} was answered late", kind(*family), query.name),
        None => return None,
    })
}

fn lines(lookups: &Lookups) -> Vec<String> {
    let queries = &lookups.example.queries;
    let line = |query: &Query| {
        let why = delay(query).filter(|_| query.micros >= STALL && !query.unanswered);
        format!(
            "{}: {} in {}{}",
            query.name,
            query.answer,
            time(query.micros),
            why.map_or(String::new(), |why| format!("; {why}"))
        )
    };
    let Lookups { tries, failed, stalled, median, worst, .. } = lookups;
    let all = format!(
        "of {tries} lookups {failed} failed and {stalled} stalled; median {}, worst {}",
        time(*median),
        time(*worst)
    );
    queries.iter().map(line).chain((*tries > 1).then_some(all)).collect()
}

impl Case<'_> {
    pub fn resolves_elsewhere(&self, origin: &Origin) -> bool {
        let ours = self.flow.service.iter().flat_map(|service| service.cluster_ips()).collect::<Vec<_>>();
        let resolved = &origin.results.lookups.resolved;
        let asks_the_cluster = self.flow.asks_dns() && origin.place != Place::Here;
        asks_the_cluster && !ours.is_empty() && !ours.iter().any(|address| resolved.contains(address))
    }

    pub fn name_trouble(&self, origin: &Origin) -> Option<NameTrouble> {
        let lookups = &origin.results.lookups;
        let is_telling = lookups.worst >= LONG_STALL || lookups.example.has_missed_a_reply();
        match lookups.failed {
            _ if lookups.tries == 0 => None,
            0 if self.resolves_elsewhere(origin) => Some(NameTrouble::Elsewhere),
            0 => (lookups.stalled >= 2 || (lookups.stalled == 1 && is_telling)).then_some(NameTrouble::Slow),
            // Where some get through, the server is reached and queries are lost.
            _ if lookups.example.is_unanswered() && !lookups.resolved.is_empty() => Some(NameTrouble::Slow),
            _ if lookups.example.is_unanswered() => Some(NameTrouble::Unanswered),
            _ => Some(NameTrouble::NoAddress),
        }
    }

    /// `cut_off` are the clients whose own link explains whatever fails for them.
    pub fn name(&self, record: &mut Record, cut_off: &[usize]) {
        let Some(name) = self.flow.lookup.as_ref().map(|lookup| &lookup.name) else { return };
        let mut is_sound = true;
        for trouble in <NameTrouble as strum::IntoEnumIterator>::iter() {
            let hit: Vec<&Origin> =
                self.origins.iter().filter(|origin| self.name_trouble(origin) == Some(trouble)).collect();
            let Some(worst) = hit.iter().max_by_key(|origin| origin.results.lookups.worst) else { continue };
            is_sound = false;
            let lookups = &worst.results.lookups;
            let harm = match trouble {
                NameTrouble::Slow if lookups.failed == 0 => Harm::Slow,
                _ if trouble != NameTrouble::Elsewhere && lookups.failed < lookups.tries => Harm::Unreliable,
                _ if hit.len() < self.origins.len() => Harm::PartlyBlocked,
                _ => Harm::Blocked,
            };
            let from = if self.origins.len() > 1 { format!("from {}: ", self.senders(&hit)) } else { String::new() };
            let step = Stage::Name.step(State::Failed, from + &self.name_summary(name, trouble, lookups));
            let step = Step { harm, ..step.details(self.contrast(&hit)).details(lines(lookups)).probed() };
            let is_explained =
                |origin: &&Origin| cut_off.contains(&origin.client) || self.explains_lookup(record, origin, trouble);
            match trouble {
                NameTrouble::Slow => record.add(advise(step, trouble, name, lookups)),
                _ if hit.iter().all(is_explained) => record.add(step),
                _ => surprise(record, advise(step, trouble, name, lookups)),
            }
        }
        let slowest = self.origins.iter().map(|origin| &origin.results.lookups).max_by_key(|lookups| lookups.worst);
        if let Some(lookups) = slowest.filter(|lookups| is_sound && lookups.tries > 0) {
            let (state, but) = match lookups.stalled {
                0 => (State::Ok, String::new()),
                _ => (State::Warning, format!(", though one lookup took {}", time(lookups.worst))),
            };
            let summary = format!("{name} resolves to {} in {}{but}", list(&lookups.resolved), time(lookups.median));
            record.add(Stage::Name.step(state, summary).details(lines(lookups)).probed());
        }
    }

    fn name_summary(&self, name: &str, trouble: NameTrouble, lookups: &Lookups) -> String {
        let Lookups { tries, failed, stalled, resolved, .. } = lookups;
        match trouble {
            NameTrouble::Unanswered => format!("no nameserver answers for {name}"),
            NameTrouble::NoAddress if failed < tries => {
                format!("{name} does not resolve in {failed} of {tries} lookups")
            }
            NameTrouble::NoAddress => format!("{name} does not resolve"),
            NameTrouble::Elsewhere => {
                let ours = self.flow.service.iter().flat_map(|service| service.cluster_ips());
                format!("{name} resolves to {}, not to {}", list(resolved), list(ours))
            }
            NameTrouble::Slow => {
                let slowest = lookups.example.queries.iter().max_by_key(|query| query.micros);
                let why = slowest.and_then(delay).map_or(String::new(), |why| format!(": {why}"));
                let share =
                    if *tries > 1 { format!(" in {} of {tries} lookups", failed + stalled) } else { String::new() };
                format!("{name} keeps a program waiting for up to {}{share}{why}", time(lookups.worst))
            }
        }
    }

    fn explains_lookup(&self, record: &Record, origin: &Origin, trouble: NameTrouble) -> bool {
        let is_unanswered = trouble == NameTrouble::Unanswered;
        let explains = |step: &Step| match step.stage {
            _ if trouble == NameTrouble::Elsewhere => false,
            // A headless Service without endpoints has no record.
            Stage::Service => self.flow.fronts.is_empty() && !is_unanswered,
            Stage::Nodes => is_unanswered || is_dns_finding(step),
            _ => true,
        };
        // A finding that spoils only some lookups is beyond a probe's disproof, and explains all the same.
        let partial = record.steps.iter().filter(|step| step.state == State::Failed && is_dns_finding(step));
        failures(record, &[Stage::Name, Stage::Service, Stage::Nodes])
            .chain(partial)
            .any(|step| concerns(step, origin) && explains(step))
    }
}

fn advise(step: Step, trouble: NameTrouble, name: &str, lookups: &Lookups) -> Step {
    const DNS_PODS: &str = "kubectl -n kube-system get pods -l k8s-app=kube-dns -o wide";
    let queries = &lookups.example.queries;
    match trouble {
        NameTrouble::Unanswered => step
            .cause(FlowCause::DnsUnreachable)
            .next_command("Look at the DNS pods.", DNS_PODS)
            .next_command(ASK_THE_AGENTS, "nodenet cluster"),
        NameTrouble::NoAddress => {
            step.cause(FlowCause::NameNotResolved).next("Check the name's spelling and its DNS record.")
        }
        NameTrouble::Elsewhere => step
            .cause(FlowCause::NameResolvesElsewhere)
            .next("Call it by its full name, with a final dot.")
            .next("Look for a wildcard record under the search domains."),
        NameTrouble::Slow if queries.is_empty() => step
            .cause(FlowCause::DnsSlow)
            .next("Ask each of this machine's nameservers for the name, with dig or nslookup."),
        NameTrouble::Slow => {
            let step = step.cause(FlowCause::DnsSlow).next_command(
                "See whether cluster DNS logs timeouts or errors for that name.",
                "kubectl -n kube-system logs -l k8s-app=kube-dns --tail 20",
            );
            let step = step.next_command(ASK_THE_AGENTS, "nodenet cluster");
            match queries.last().filter(|last| queries.len() > 1 && last.name == name) {
                Some(_) => step
                    .next(format!("Call it \"{name}.\", with the final dot, which spares the search list's queries.")),
                None => step,
            }
        }
    }
}

//! An Ingress's rules: which of them a request meets, and where they lead.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use nodenet_core::analysis::policy::PortRef;
use nodenet_core::prose::count;
use nodenet_k8s::Ingress;
use nodenet_k8s::ingress::{self, Path, PathType, Rule};

use super::controller::is_traefik;
use super::doors::{Door, Doors};
use super::passage::{Backend, Certificate, Passage, Progress, Sample, add_once};
use super::request::{Fit, HostMatch, Port, Request, distance, has_prefix, match_expression, match_one_label};
use super::{annotations, entrance};
use crate::why::cause::FlowCause;
use crate::why::report::{Stage, State, Step};

struct Hit<'a> {
    ingress: &'a Ingress,
    rule: &'a Rule,
    path: &'a Path,
    host: HostMatch,
    fit: Fit,
}

impl Hit<'_> {
    /// The closest host, then the longest path, then an exact one.
    fn precedence(&self) -> (HostMatch, usize, bool) {
        (self.host, self.path.path.trim_end_matches('/').len(), self.path.path_type == PathType::Exact)
    }

    fn words(&self) -> String {
        let host = if self.rule.host.is_empty() { "any host" } else { &self.rule.host };
        format!("{host}, {:?} {} in {}", self.path.path_type, self.path.path, Door::Ingress(self.ingress).name())
    }
}

/// One passage for each class, since a controller merges all of its Ingresses.
pub fn route<'a>(doors: &'a Doors, request: &Request) -> Vec<Passage<'a>> {
    let mut classes: BTreeMap<&str, Vec<&Ingress>> = BTreeMap::new();
    for ingress in &doors.ingresses.found {
        let class = doors.ingress_class(ingress).map(|class| class.metadata.name.as_str());
        classes.entry(class.or(ingress.class_name()).unwrap_or_default()).or_default().push(ingress);
    }
    classes.values().map(|ingresses| route_in_class(doors, ingresses, request)).collect()
}

/// `ingresses` is never empty.
fn route_in_class<'a>(doors: &Doors, ingresses: &[&'a Ingress], request: &Request) -> Passage<'a> {
    let by_characters = is_traefik(doors, Door::Ingress(ingresses[0]));
    let closeness = |ingress: &Ingress| {
        let alias = annotations::has_alias(ingress, &request.host).then_some(HostMatch::Exact);
        alias.or(ingress.spec.rules.iter().filter_map(|rule| match_one_label(&rule.host, &request.host)).max())
    };
    let host = ingresses.iter().filter_map(|ingress| closeness(ingress)).max().unwrap_or_default();
    let hits = hits(ingresses, request, by_characters);
    let with_default = ingresses.iter().copied().filter(|ingress| ingress.spec.default_backend.is_some());
    let mut passage = match (hits.first(), with_default.max_by_key(|it| (closeness(it), it.spec.rules.is_empty()))) {
        (Some(best), _) => by_rule(best, &hits[1..], best.host < host && !by_characters),
        (None, Some(ingress)) => by_default(ingress, closeness(ingress).is_none() && !ingress.spec.rules.is_empty()),
        (None, None) => by_nothing(ingresses, request),
    };
    let is_chosen = |ingress: &Ingress| hits.first().is_some_and(|best| std::ptr::eq(best.ingress, ingress));
    let could_take_it = |ingress: &Ingress| {
        let is_near = hits.is_empty() || annotations::is_canary(ingress);
        is_near && closeness(ingress) == Some(host)
    };
    let concerned = ingresses.iter().filter(|ingress| is_chosen(ingress) || could_take_it(ingress));
    let doubts = Vec::from_iter(concerned.filter_map(|ingress| annotations::doubt(ingress, request.port)));
    if hits.is_empty() && ingresses.iter().any(|it| could_take_it(it) && annotations::adds_routes(it)) {
        passage.steps.iter_mut().for_each(|step| step.state = State::Unknown);
    }
    passage.steps.extend(doubts);
    passage.steps.extend(passage.door.and_then(|door| entrance::doubt_port(doors, door, request.port)));
    if request.port.tls {
        add_certificate_for(&mut passage, ingresses, &request.host);
    }
    Passage { host, ports: vec![request.port], ..passage }
}

/// The best first.
fn hits<'a>(ingresses: &[&'a Ingress], request: &Request, by_characters: bool) -> Vec<Hit<'a>> {
    let paths = ingresses.iter().flat_map(|&ingress| ingress.paths().map(move |(rule, path)| (ingress, rule, path)));
    let hits = paths.filter_map(|(ingress, rule, path)| {
        let host = match_one_label(&rule.host, &request.host)?;
        Some(Hit { ingress, rule, path, host, fit: fit(ingress, path, &request.path, by_characters) })
    });
    let mut hits = Vec::from_iter(hits.filter(|hit| hit.fit != Fit::No));
    hits.sort_by_key(|hit| {
        (Reverse(hit.precedence()), annotations::is_canary(hit.ingress), hit.ingress.metadata.creation_timestamp)
    });
    hits
}

/// Unless it is told otherwise, Traefik compares a prefix `by_characters`, and not by elements.
fn fit(ingress: &Ingress, rule: &Path, path: &str, by_characters: bool) -> Fit {
    let own = rule.path.as_str();
    let stem = own.split(['*', '(', '[', '{', '?', '$', '+', '\\']).next().unwrap_or(own).trim_end_matches('.');
    match rule.path_type {
        PathType::Exact => (own == path).into(),
        _ if has_prefix(path, own) => Fit::Yes,
        _ if annotations::uses_expressions(ingress) => match_expression(&format!("(?i)^{own}.*"), path),
        PathType::Prefix if !by_characters => Fit::No,
        // The load balancers of Google and AWS take `/api/*` so.
        PathType::ImplementationSpecific if own.strip_suffix('*') == Some(stem) && path.starts_with(stem) => Fit::Yes,
        _ if path.starts_with(stem) => Fit::Maybe,
        _ => Fit::No,
    }
}

fn by_rule<'a>(best: &Hit<'a>, others: &[Hit<'a>], passes_over_host: bool) -> Passage<'a> {
    let mut passage = Passage { progress: Progress::Routed, ..Passage::through(Door::Ingress(best.ingress)) };
    let target = lead_to(&mut passage, best.ingress, &best.path.backend);
    let is_rival = |other: &&Hit| {
        other.precedence() == best.precedence()
            && !std::ptr::eq(other.ingress, best.ingress)
            && !annotations::is_canary(other.ingress)
    };
    let doubt = match others.iter().find(is_rival) {
        Some(rival) => Some(format!("{} matches as well", rival.words())),
        None if best.fit == Fit::Maybe => Some("the path matches only as some controllers compare it".into()),
        None => passes_over_host.then(|| "some controllers try only the rules that name the host best".into()),
    };
    let step = Stage::Route.ok(format!("{} -> {target}", best.words()));
    passage.is_doubtful = doubt.is_some();
    passage.steps.insert(
        0,
        match doubt {
            Some(why) => Step { state: State::Unknown, ..step.details([why]).next("Try the URL with --probe.") },
            None => step,
        },
    );
    if others.is_empty() && passage.is_doubtful {
        passage.steps[0].cause = Some(FlowCause::NoRouteMatches);
    }
    passage
}

fn by_default(ingress: &Ingress, is_for_other_hosts: bool) -> Passage<'_> {
    let door = Door::Ingress(ingress);
    let mut passage = Passage { progress: Progress::Routed, ..Passage::through(door) };
    if let Some(backend) = &ingress.spec.default_backend {
        let target = lead_to(&mut passage, ingress, backend);
        let summary = format!("no rule matches, so the defaultBackend of {} -> {target}", door.name());
        let step = match is_for_other_hosts {
            true => Stage::Route
                .unknown(summary)
                .cause(FlowCause::NoRouteMatches)
                .details(["some controllers use it only for the hosts that this Ingress names".into()])
                .next("Try the URL with --probe."),
            false => Stage::Route.ok(summary),
        };
        passage.steps.insert(0, step);
        passage.is_doubtful = is_for_other_hosts;
    }
    passage
}

fn by_nothing<'a>(ingresses: &[&'a Ingress], request: &Request) -> Passage<'a> {
    let paths = ingresses.iter().flat_map(|&ingress| ingress.paths().map(move |(rule, path)| (ingress, rule, path)));
    let misses = paths.map(|(ingress, rule, path)| Hit { ingress, rule, path, host: HostMatch::Any, fit: Fit::No });
    let nearest = misses.min_by_key(|miss| distance(request, &miss.rule.host, &miss.path.path));
    let door = Door::Ingress(nearest.as_ref().map_or(ingresses[0], |miss| miss.ingress));
    let has_host = nearest.as_ref().is_some_and(|miss| match_one_label(&miss.rule.host, &request.host).is_some());
    let what = if has_host { "this path on" } else { "the host" };
    let step = Stage::Route
        .failed(FlowCause::NoRouteMatches, format!("no Ingress has a rule for {what} {}", request.host))
        .details(nearest.map(|miss| format!("nearest: {}", miss.words())))
        .next_command("Read the rules.", door.describe_command())
        .next("Correct the URL, or add a rule for it.");
    Passage { progress: Progress::NoRule, steps: vec![step], ..Passage::through(door) }
}

/// Gives the backend in words.
fn lead_to<'a>(passage: &mut Passage<'a>, ingress: &'a Ingress, backend: &'a ingress::Backend) -> String {
    let (door, namespace) = (Door::Ingress(ingress), ingress.metadata.namespace.as_str());
    // AWS's controller takes this port's name for an action that an annotation describes.
    let action = Some(PortRef::Name("use-annotation".into()));
    let other = match (&backend.service, &backend.resource) {
        (Some(service), _) if service.port() == action => format!("the action {}", service.name),
        (Some(service), _) => {
            let (name, port) = (service.name.as_str(), service.port());
            add_once(&mut passage.backends, Backend { from: namespace, namespace, name, port, is_resolved: false });
            return format!("the Service {name}");
        }
        (None, Some(resource)) => format!("the {} {}", resource.kind, resource.name),
        (None, None) => "a backend in no known form".into(),
    };
    let step = Stage::Route.unknown(format!("{} leads to {other}, which only its controller knows", door.name()));
    passage.steps.push(step.next("Try the URL with --probe."));
    other
}

/// Any Ingress of the class may bring the host's certificate.
fn add_certificate_for<'a>(passage: &mut Passage<'a>, ingresses: &[&'a Ingress], host: &str) {
    let is_own = |ingress: &Ingress| passage.door.is_some_and(|door| std::ptr::eq(door.metadata(), &ingress.metadata));
    let entries = ingresses.iter().flat_map(|&ingress| ingress.spec.tls.iter().map(move |tls| (ingress, tls)));
    let covering = entries.filter_map(|(ingress, tls)| {
        let unnamed = (tls.hosts.is_empty() && is_own(ingress)).then_some(HostMatch::Any);
        let closeness = tls.hosts.iter().filter_map(|own| match_one_label(own, host)).max().or(unnamed)?;
        Some(((closeness, tls.secret_name.is_some(), is_own(ingress)), ingress, tls))
    });
    match covering.max_by_key(|(rank, ..)| *rank) {
        Some((_, ingress, tls)) => add_certificate(passage, ingress, tls),
        None => {
            let summary = format!("no tls entry covers {host}, so the certificate is a default or a load balancer's");
            passage.steps.push(Stage::Listener.unknown(summary).next("Try the URL with --probe, or add a tls entry."));
        }
    }
}

fn add_certificate<'a>(passage: &mut Passage<'a>, ingress: &'a Ingress, tls: &'a ingress::Tls) {
    match tls.secret_name.as_deref().filter(|name| !name.is_empty()) {
        Some(name) => {
            let certificate = Certificate { namespace: &ingress.metadata.namespace, name, is_resolved: false };
            add_once(&mut passage.certificates, certificate);
        }
        None => passage.steps.push(Stage::Listener.ok("tls names no Secret, so the default certificate is used")),
    }
}

/// Every rule of one Ingress.
pub fn whole(ingress: &Ingress, port: Port) -> Passage<'_> {
    let door = Door::Ingress(ingress);
    let mut passage = Passage { ports: vec![port], ..Passage::through(door) };
    let mut lines = Vec::new();
    for (rule, path) in ingress.paths() {
        let target = lead_to(&mut passage, ingress, &path.backend);
        lines.push(format!("{}{} -> {target}", rule.host, path.path));
    }
    if let Some(backend) = &ingress.spec.default_backend {
        lines.push(format!("anything else -> {}", lead_to(&mut passage, ingress, backend)));
    }
    let step = match lines.len() {
        0 => Stage::Route
            .failed(FlowCause::NoRouteMatches, format!("{} has no path and no defaultBackend", door.name()))
            .next("Add a rule with a path."),
        rules => {
            lines.truncate(super::MOST_LINES);
            Stage::Route.ok(format!("{} has {}", door.name(), count(rules, "rule", "rules"))).details(lines)
        }
    };
    passage.steps.insert(0, step);
    passage.steps.extend(annotations::doubt(ingress, port));
    ingress.spec.tls.iter().filter(|_| port.tls).for_each(|tls| add_certificate(&mut passage, ingress, tls));
    Passage { sample: sample(ingress, port), ..passage }
}

fn sample(ingress: &Ingress, port: Port) -> Option<Sample<'_>> {
    let is_covered = |host: &str| {
        let mut entries = ingress.spec.tls.iter();
        entries.any(|tls| tls.hosts.is_empty() || tls.hosts.iter().any(|own| match_one_label(own, host).is_some()))
    };
    let mut plain = ingress.paths().filter(|(rule, path)| !rule.host.contains('*') && !path.path.contains(['(', '[']));
    let by_rule = plain.next().map(|(rule, path)| Sample {
        port: if is_covered(&rule.host) { port } else { Port::usual(false) },
        host: &rule.host,
        path: path.path.trim_end_matches('*'),
    });
    by_rule.or(ingress.spec.default_backend.as_ref().map(|_| Sample { port, host: "", path: "/" }))
}

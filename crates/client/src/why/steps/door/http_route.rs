//! An HTTPRoute's rules: which of them a request meets, and where they lead.

use std::cmp::Reverse;

use nodenet_core::analysis::policy::PortRef;
use nodenet_core::prose::count;
use nodenet_k8s::gateway::{Filter, HttpRoute, Match, MatchType, ObjectRef, Pair, Rule};
use nodenet_k8s::kind::{HTTP_ROUTE, SERVICE};

use super::attachment::name;
use super::doors::{Doors, describe_command};
use super::passage::{Backend, Passage, Progress, add_once};
use super::request::{Fit, HostMatch, Request, distance, has_prefix, match_expression, match_host};
use crate::why::cause::FlowCause;
use crate::why::phrases::list;
use crate::why::report::{Stage, State, Step};

/// These leave the request with its backend.
const PLAIN_FILTERS: [&str; 5] =
    ["RequestHeaderModifier", "ResponseHeaderModifier", "RequestMirror", "URLRewrite", "CORS"];

pub struct Hit<'a> {
    pub route: &'a HttpRoute,
    pub host: HostMatch,
    rule: &'a Rule,
    by: &'a Match,
    fit: Fit,
}

impl Hit<'_> {
    /// Gateway API's order. Equals stay in the order of their rules.
    fn order(&self) -> impl Ord + use<> {
        let (Self { by, route, .. }, (kind, path)) = (self, self.by.path());
        let length = path.trim_end_matches('/').len();
        let precedence =
            (self.host, kind == MatchType::Exact, length, by.method.is_some(), by.headers.len(), by.query_params.len());
        let created = route.metadata.creation_timestamp;
        (Reverse(precedence), created.is_none(), created, route.metadata.key())
    }

    fn is_by_expression(&self) -> bool {
        self.by.path().0 == MatchType::RegularExpression
    }
}

pub fn host_match(route: &HttpRoute, host: &str) -> Option<HostMatch> {
    let hosts = &route.spec.hostnames;
    hosts.iter().filter_map(|own| match_host(own, host)).max().or(hosts.is_empty().then_some(HostMatch::Any))
}

fn matches(route: &HttpRoute) -> impl Iterator<Item = (&Rule, &Match)> {
    route.spec.rules.iter().flat_map(|rule| rule.matches().iter().map(move |by| (rule, by)))
}

/// The best first. A route's hosts are narrowed to the `listener`'s.
pub fn hits<'a>(routes: impl Iterator<Item = &'a HttpRoute>, listener: HostMatch, request: &Request) -> Vec<Hit<'a>> {
    let mut hits = Vec::new();
    for (route, host) in routes.filter_map(|route| Some((route, host_match(route, &request.host)?.max(listener)))) {
        hits.extend(matches(route).map(|(rule, by)| Hit { route, host, rule, by, fit: fit(by, request) }));
    }
    hits.retain(|hit| hit.fit != Fit::No);
    hits.sort_by_cached_key(Hit::order);
    hits
}

fn fit(wanted: &Match, request: &Request) -> Fit {
    let compare = |kind, own: &str, given: &str| match kind {
        MatchType::Exact => (own == given).into(),
        MatchType::PathPrefix => has_prefix(given, own).into(),
        MatchType::RegularExpression => match_expression(own, given),
    };
    let among = |pair: &Pair, name: &str, given: &[(String, String)]| {
        let first = given.iter().find(|(other, _)| other == name);
        first.map_or(Fit::No, |(_, value)| compare(pair.r#type, &pair.value, value))
    };
    let (kind, path) = wanted.path();
    let method = wanted.method.iter().map(|method| (*method == request.method).into());
    let headers = wanted.headers.iter().map(|pair| among(pair, &pair.name.to_lowercase(), &request.headers));
    let parameters = wanted.query_params.iter().map(|pair| among(pair, &pair.name, &request.query));
    method.chain(headers).chain(parameters).fold(compare(kind, path, &request.path), Fit::min)
}

/// Leads on by the best of the hits. False if there is none.
pub fn take<'a>(doors: &Doors, passage: &mut Passage<'a>, hits: &[Hit<'a>]) -> bool {
    let Some(best) = hits.first() else { return false };
    let is_rival = |other: &&Hit| {
        other.host == best.host
            && !std::ptr::eq(other.rule, best.rule)
            && (other.is_by_expression() || best.is_by_expression())
            && best.by.path().0 != MatchType::Exact
    };
    let doubt = match hits.iter().find(is_rival) {
        Some(rival) => Some(format!("{} matches as well, and the controller decides which wins", rival.by)),
        None => (best.fit == Fit::Maybe).then(|| "the expression matches only as some controllers apply it".into()),
    };
    let at = passage.steps.len();
    let step = Stage::Route.ok(format!(
        "{} in {} -> {}",
        best.by,
        name(best.route),
        lead(doors, passage, best.route, best.rule)
    ));
    (passage.host, passage.progress) = (passage.host.max(best.host), Progress::Routed);
    passage.routes.push(best.route);
    passage.is_doubtful |= doubt.is_some();
    passage.steps.insert(
        at,
        match doubt {
            Some(why) => Step { state: State::Unknown, ..step.details([why]).next("Try the URL with --probe.") },
            None => step,
        },
    );
    true
}

/// `place` says where the request has found no rule.
pub fn no_match<'a>(routes: impl Iterator<Item = &'a HttpRoute>, request: &Request, place: &str) -> Step {
    let misses = routes.flat_map(|route| {
        let hosts = route.spec.hostnames.iter().map(String::as_str);
        let host = hosts.min_by_key(|host| distance(request, host, "")).unwrap_or_default();
        matches(route).map(move |(_, by)| (route, host, by))
    });
    let summary = format!("no rule matches this request for {} on {place}", request.host);
    let step = Stage::Route.failed(FlowCause::NoRouteMatches, summary);
    let Some((route, host, by)) = misses.min_by_key(|(_, host, by)| distance(request, host, by.path().1)) else {
        return step.next("Add an HTTPRoute that names it in parentRefs.");
    };
    let host = if host.is_empty() { "any host" } else { host };
    let is_conditional = by.method.is_some() || !by.headers.is_empty();
    step.details([format!("nearest: {host}, {by} in {}", name(route))])
        .details(is_conditional.then(|| "give the request's method with -X, and its headers with -H".into()))
        .next_command("Read the rules.", describe_command(HTTP_ROUTE, &route.metadata))
        .next("Correct the URL, or add a rule for it.")
}

/// Leads on by every rule.
pub fn take_all<'a>(doors: &Doors, passage: &mut Passage<'a>, route: &'a HttpRoute) {
    if route.spec.rules.is_empty() {
        let step = Stage::Route.failed(FlowCause::NoRouteMatches, format!("{} has no rule", name(route)));
        return passage.steps.push(step.next("Add a rule with a backend."));
    }
    passage.routes.push(route);
    let at = passage.steps.len();
    let rules = route.spec.rules.iter();
    let mut lines =
        Vec::from_iter(rules.map(|rule| format!("{} -> {}", rule.matches()[0], lead(doors, passage, route, rule))));
    let summary = format!("{} has {}", name(route), count(lines.len(), "rule", "rules"));
    lines.truncate(super::MOST_LINES);
    passage.steps.insert(at, Stage::Route.ok(summary).details(lines));
}

/// A path that a bare GET can be sent to.
pub fn sample_path(route: &HttpRoute) -> Option<&str> {
    let is_bare = |by: &&Match| by.method.is_none() && by.headers.is_empty() && by.query_params.is_empty();
    let mut paths = matches(route).map(|(_, by)| by).filter(is_bare).map(Match::path);
    paths.find(|(kind, _)| *kind != MatchType::RegularExpression).map(|(_, path)| path)
}

/// Gives what the rule does, in words.
fn lead<'a>(doors: &Doors, passage: &mut Passage<'a>, route: &'a HttpRoute, rule: &'a Rule) -> String {
    let weighted = Vec::from_iter(rule.backend_refs.iter().filter(|backend| backend.weight() > 0));
    let filters = || rule.filters.iter().chain(weighted.iter().flat_map(|backend| &backend.filters));
    let is_redirect = |filter: &&Filter| filter.r#type == "RequestRedirect";
    let opaque = filters().filter(|filter| !is_redirect(filter) && !PLAIN_FILTERS.contains(&filter.r#type.as_str()));
    let opaque = Vec::from_iter(opaque.map(|filter| &filter.r#type));
    if !opaque.is_empty() {
        let summary =
            format!("{} has the filter {}, which could reroute or refuse the request", name(route), list(&opaque));
        passage.steps.push(Stage::Route.unknown(summary).next("Try the URL with --probe."));
    }
    if let Some(redirect) = rule.filters.iter().find(is_redirect).map(|filter| &filter.request_redirect) {
        return format!("a redirect ({}) to {}", redirect.status_code.unwrap_or(302), list(redirect.parts()));
    }
    if weighted.is_empty() && opaque.is_empty() {
        let why = if rule.backend_refs.is_empty() { "names no backend" } else { "gives every backend the weight 0" };
        let step = Stage::Service.failed(FlowCause::ServiceNotFound, format!("a rule of {} {why}", name(route)));
        passage.steps.push(step.next("Give the rule a backend with a weight above 0."));
    }
    let total: u64 = weighted.iter().map(|backend| backend.weight()).sum();
    let targets = list(weighted.iter().map(|backend| {
        let share = if weighted.len() > 1 { format!(" ({}%)", backend.weight() * 100 / total) } else { String::new() };
        format!("the {} {}{share}", backend.to.kind.as_deref().unwrap_or(SERVICE.name), backend.to.name)
    }));
    weighted.iter().for_each(|backend| lead_to(doors, passage, route, &backend.to));
    match filters().find(|filter| filter.r#type == "URLRewrite") {
        Some(filter) => format!("{targets}, rewritten to {}", list(filter.url_rewrite.parts())),
        None => targets,
    }
}

fn lead_to<'a>(doors: &Doors, passage: &mut Passage<'a>, route: &'a HttpRoute, to: &'a ObjectRef) {
    let (from, is_resolved) = (route.metadata.namespace.as_str(), route.has_resolved_refs());
    if to.is_of(SERVICE) {
        let (namespace, port) = (to.namespace_or(from), to.port.map(PortRef::Number));
        return add_once(&mut passage.backends, Backend { from, namespace, name: &to.name, port, is_resolved });
    }
    let (group, kind) = (to.group.as_deref().unwrap_or_default(), to.kind.as_deref().unwrap_or(SERVICE.name));
    let leads = format!("{} leads to the {kind} {}", name(route), to.name);
    let mut conditions = route.spec.parent_refs.iter().filter_map(|parent| route.condition(parent, "ResolvedRefs"));
    let refusal = conditions.find(|it| it.fails() && it.reason == "InvalidKind");
    let step = match refusal {
        None if is_resolved || could_be_served(doors, group) => Stage::Service
            .unknown(format!("{leads}, which only its controller knows"))
            .next("Try the URL with --probe."),
        _ => Stage::Service
            .failed(FlowCause::ServiceNotFound, format!("{leads}, and the group {group:?} has no such backend"))
            .details(refusal.map(|condition| format!("its controller says: {condition}")))
            .next("Name a Service, with no group and no kind."),
    };
    passage.steps.push(step);
}

/// Files seldom hold the definition of a kind, so there only a group that cannot be anyone's is ruled out.
fn could_be_served(doors: &Doors, group: &str) -> bool {
    let is_reserved = [".example.com", ".example.org", ".example", ".invalid"].iter().any(|end| group.ends_with(end));
    doors.groups.iter().any(|known| known == group && !group.is_empty())
        || (!doors.is_live && group.contains('.') && !is_reserved)
}

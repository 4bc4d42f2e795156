//! DNS servers are slow with names that they know themselves, while the way to them is quick.

use super::prelude::*;
use super::shared::dns::dns_pods;
use super::shared::node_cache;
use crate::analysis::slow_dns::{self, BACKLOG, SlowServer, looks};
use crate::diagnose::phrases::round_trip;
use crate::model::{Endpoint, Onset, Reply, Wait};

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    is_rate: true,
    explains: &[
        &dns_port_blocked::FINDING,
        &dns_replica_failing::FINDING,
        &dns_host_unreachable::FINDING,
        &dns_node_cache_down::FINDING,
        &dns_no_endpoints::FINDING,
        &dns_lossy::FINDING,
    ],
    explained_by: &[&path_slow::FINDING],
    shows_in_a_pod: true,
    raise,
    extent: Extent::Partial,
    ..Definition::named("dns-overloaded")
};

/// A burst that the servers work off is over sooner.
const LEAST_SPAN: Duration = Duration::from_secs(12);
const LEAST_RUNS: usize = 4;
/// Until it lasts, it only keeps other findings from taking the timeouts for theirs.
const UNTIL_IT_LASTS: Duration = Duration::from_secs(15);
/// It is over once this long has had no more than one slow look.
const CALM: Duration = Duration::from_secs(20);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let (caches, replicas): (Vec<_>, Vec<_>) =
        slow_dns::servers(view.snapshot).into_iter().partition(SlowServer::is_cache);
    let of_caches: Vec<Wait> = caches.iter().flat_map(|cache| &cache.slow).map(|wait| **wait).collect();
    // A cache waits for slow replicas.
    let of_replicas = suspicion(view, &replicas, &view.history.slow_dns, "");
    of_replicas.or_else(|| suspicion(view, &caches, &of_caches, &view.node)).into_iter().collect()
}

fn spans_long_enough(waits: &[&Wait]) -> bool {
    waits.len() >= LEAST_RUNS && waits[waits.len() - 1].at.since(waits[0].at) >= LEAST_SPAN
}

fn lasts(view: &View, server: &SlowServer) -> bool {
    let runs = server.query.waits.iter().filter(|wait| wait.at >= server.slow[0].at).count();
    match view.mode().is_one_shot() {
        true => server.slow.len() >= 2 && server.is_slow_now(),
        false => spans_long_enough(&server.slow) && server.slow.len() * 2 >= runs,
    }
}

/// `waits` are the slow runs of these servers, and of those that were there a moment ago.
fn suspicion<'a>(view: &View<'a>, servers: &[SlowServer<'a>], waits: &[Wait], subject: &str) -> Option<Suspicion<'a>> {
    let is_this = |onset: &&Onset| onset.id == FINDING.id && onset.subject == subject && onset.stage.is_ongoing();
    let onset = view.history.onsets.iter().find(is_this);
    let open = onset.filter(|onset| onset.stage.is_open());
    let backlog: Vec<&Wait> = waits.iter().filter(|wait| wait.time() >= BACKLOG).collect();
    let has_lasted = servers.iter().any(|server| lasts(view, server)) || spans_long_enough(&backlog);
    let is_lasting = match open {
        Some(_) => looks(view, waits, CALM) >= 2,
        None => has_lasted && looks(view, waits, CALM / 2) >= 2,
    };
    let is_young = onset.is_none_or(|onset| view.age(onset.uptime) + Duration::from_secs(1) < UNTIL_IT_LASTS);
    let times_out = servers.iter().any(|server| server.is_slow_now() && !server.query.passed());
    let is_beginning = is_young && (times_out || looks(view, backlog.iter().copied(), CALM / 2) > 0);
    if !is_lasting && (!is_beginning || open.is_some() || view.mode().is_one_shot()) {
        return None;
    }
    // One slow answer of another replica is chance.
    let most = servers.iter().map(|server| server.slow.len()).max().unwrap_or(0);
    let tells = |server: &&SlowServer| server.slow.len() >= most.min(2) || !server.query.passed();
    let servers: Vec<&SlowServer> = servers.iter().filter(tells).collect();
    let is_cache = !subject.is_empty();
    let replicas = replicas(view, &servers);
    let addresses: BTreeSet<IpAddr> =
        servers.iter().filter_map(|server| server.query.ip()).chain(replicas.iter().map(|it| it.address)).collect();
    let queries: Probes = servers.iter().map(|server| server.query).collect();
    let quick = view.probes.of(&[DnsReplica]).over(Protocol::Udp).from(view.main_vantage());
    let quick = quick.filter(|probe| probe.passed() && probe.ip().is_some_and(|ip| !addresses.contains(&ip)));

    let who = match list(queries.nodes(), 3) {
        _ if is_cache => "This node's DNS cache is".to_owned(),
        nodes if quick.any() && !nodes.is_empty() => format!("Cluster DNS on {nodes} is"),
        _ => "Cluster DNS is".to_owned(),
    };
    let mut times: Vec<u64> = waits.iter().map(|wait| wait.millis * 1000).collect();
    times.sort_unstable();
    let usual = round_trip(*times.get(times.len() / 2)?);
    let summary = |harm: &str| format!("{who} overloaded: lookups there {harm}, while the way to it is quick.");
    // It does not get milder for one lookup that got through.
    let was_critical = open.and_then(|onset| onset.claim.as_ref()).is_some_and(|it| it.severity == Severity::Critical);
    let is_critical = (was_critical && looks(view, backlog, CALM) > 0) || (is_cache && queries.all_dead());
    let harm = if is_critical { "time out".to_owned() } else { format!("take {usual} or more") };

    // Replicas that miss their readiness probes come and go, and at times leave the Service empty.
    let service = view.dns_service().filter(|_| quick.none() && !is_cache);
    let endpoints = service.iter().flat_map(|service| service.endpoints.items()).map(|endpoint| endpoint.address);
    let whole_service = endpoints.chain(service.iter().flat_map(|service| service.addresses.iter().copied()));
    let spoilt = |ip| Hop::Backend(ip).spoils(Flows::ALL);
    let suspicion = Suspicion::critical_if(is_critical, summary(&harm))
        .critical_saying(Escalation::DnsOrApiLost, summary("time out"))
        .subject(subject)
        .facts(servers.iter().take(3).map(|server| evidence(server)))
        .hold((!is_lasting).then_some(UNTIL_IT_LASTS))
        .shown_by(queries)
        .extends_to(whole_service.filter(|ip| !addresses.contains(ip)).map(spoilt))
        .breaks(addresses.into_iter().map(spoilt));
    Some(if is_cache { about_the_cache(view, suspicion) } else { about_the_replicas(view, suspicion) })
}

/// Their endpoints in every family.
fn replicas<'a>(view: &View<'a>, servers: &[&SlowServer]) -> Vec<&'a Endpoint> {
    let endpoints = view.snapshot.dns_service().map_or(&[][..], |service| service.endpoints.items());
    let is_slow = |endpoint: &&Endpoint| servers.iter().any(|server| server.query.ip() == Some(endpoint.address));
    let slow: Vec<&Endpoint> = endpoints.iter().filter(is_slow).collect();
    let is_same_pod =
        |one: &Endpoint, other: &Endpoint| one == other || (one.pod == other.pod && one.node == other.node);
    endpoints.iter().filter(|endpoint| slow.iter().any(|slow| is_same_pod(slow, endpoint))).collect()
}

fn evidence(server: &SlowServer) -> Fact {
    let query = server.query;
    let answers = server.slow.iter().filter(|wait| wait.reply == Reply::Answer);
    let slowest = answers.clone().map(|wait| wait.millis).max();
    let took = slowest.map(|millis| format!("{} took up to {}", answers.count(), round_trip(millis * 1000)));
    let lost = server.slow.iter().filter(|wait| wait.reply == Reply::Silence).count();
    let outcomes: Vec<String> = took.into_iter().chain((lost > 0).then(|| format!("{lost} got no answer"))).collect();
    let way = round_trip(u64::try_from(server.way.as_micros()).unwrap_or(u64::MAX));
    let (role, way) = match &query.id.node {
        _ if server.is_cache() => ("the cache".into(), "the replicas behind it are quicker".into()),
        Some(node) => (format!("DNS replica on {node}"), format!("a connection to it opens in {way}")),
        None => ("DNS replica".to_owned(), format!("a connection to it opens in {way}")),
    };
    Fact::Probe(format!(
        "{} ({role}): of {} for a cluster name, {}; {way}",
        crate::diagnose::phrases::target(&query.id),
        count(query.waits.len(), "query", "queries"),
        outcomes.join(" and ")
    ))
}

fn about_the_cache<'a>(view: &View, suspicion: Suspicion<'a>) -> Suspicion<'a> {
    let busy_client = "find the pod on this node that sends the queries";
    suspicion.next_steps(match node_cache::pod(view) {
        Some(pod) => [
            node_cache::describe_pod("Read the CPU limit of the cache's pod.", pod),
            step(format!("Raise the limit, or {busy_client}.")),
        ],
        None => [node_cache::find_listener(view), step(format!("See whether it lacks CPU, and {busy_client}."))],
    })
}

fn about_the_replicas<'a>(view: &View, suspicion: Suspicion<'a>) -> Suspicion<'a> {
    let number = |which: fn(&&Endpoint) -> bool| {
        let endpoints = view.dns_service().map_or(&[][..], |service| service.endpoints.items());
        let in_family = |family| endpoints.iter().filter(which).filter(|it| Family::of(it.address) == family).count();
        Family::ALL.into_iter().map(in_family).max().unwrap_or(0)
    };
    let at_least = if view.dns_service().is_some_and(|service| service.polled) { "at least " } else { "" };
    let all = count(number(|replica| !replica.draining), "replica", "replicas");
    let unready = Some(number(|replica| !replica.draining && !replica.ready)).filter(|unready| *unready > 0);
    let unready = unready.map(|unready| format!("not ready just now: {}", count(unready, "replica", "replicas")));
    let pods = dns_pods(view);
    let columns = "NAME:.metadata.name,NODE:.spec.nodeName,CPU:.spec.containers[*].resources.limits.cpu";
    suspicion.fact(format!("cluster DNS has {at_least}{all}{}", cpu_limits(view))).facts(unready).next_steps([
        step("Read the DNS pods' CPU limits.")
            .command(format!("kubectl get pods {pods} -o {}", shell_word(format!("custom-columns={columns}")))),
        step("Compare them with what the pods use.").command(format!("kubectl top pods {pods}")),
        step("Raise or remove a limit that they reach. Otherwise add replicas, or find who sends the queries."),
    ])
}

/// The end of a sentence about the replicas.
fn cpu_limits(view: &View) -> String {
    let pods = match &view.cluster.dns_pods {
        Observed::Present(pods) => pods,
        Observed::Unknown(why) => return format!("; their CPU limits are unknown: {why}"),
        _ => return String::new(),
    };
    let mut by_limit: BTreeMap<Option<u64>, usize> = BTreeMap::new();
    pods.iter().filter(|pod| !pod.terminating).for_each(|pod| *by_limit.entry(pod.cpu_limit_millis).or_default() += 1);
    let limit =
        |millis: &Option<u64>| millis.map_or("no CPU limit".into(), |millis| format!("a CPU limit of {millis}m"));
    match Vec::from_iter(&by_limit)[..] {
        [] => String::new(),
        [(millis, _)] => format!(", with {}", limit(millis)),
        ref all => {
            format!(": {}", list(all.iter().map(|(millis, pods)| format!("{pods} with {}", limit(millis))), 4))
        }
    }
}

//! The Name step: what the client's own resolver makes of the name.

use std::net::IpAddr;

use nodenet_k8s::{Pod, Service};

use super::resolver::{Cluster, Meaning, NODE_CACHE, Resolver, Servers, candidates, dns_service};
use super::service::{Entry, Visit};
use super::unknown_name::{missing, not_found, unreadable};
use super::{Place, api_server, pods};
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, FlowEnd, Lookup, Stop, needed};
use crate::why::phrases::list;
use crate::why::question::Object;
use crate::why::report::{Stage, State};
use crate::why::source::Source;

/// A client calls a Service by its full name.
pub async fn of_service(context: &mut Context<'_>, cluster: &Cluster, object: &Object) -> Result<Place, Stop> {
    let namespace = object.namespace.as_deref().unwrap_or_default();
    let full = format!("{}.{namespace}.svc.{}", object.name, cluster.domain);
    let read = api_server::service(context.source, namespace, &object.name).await;
    if let Some(pod) = context.flow.client().pod.as_ref().filter(|_| read.is_err()) {
        // A probe can still try its name.
        let asks_cluster = Resolver::of(pod, cluster).servers == Servers::Cluster;
        context.flow.lookup = Some(Lookup { name: full.clone(), asks_dns: true, asks_cluster, outside: None });
    }
    let Some(service) = needed(Stage::Service, read)? else {
        return Err(match pods::missing_namespace(context.source, namespace).await {
            Some(stop) => stop,
            None => not_found(context.source, namespace, &object.name).await.into(),
        });
    };
    if let Some(pod) = context.flow.client().pod.clone() {
        if let Some(place) = from_hosts_file(context, &pod, &full) {
            return Ok(place);
        }
        found(context, &pod, cluster, &full, &full, &describe(&service, None)).await;
    }
    Ok(Place::Service(Box::new(Visit::new(service, Entry::Name))))
}

pub async fn resolve(context: &mut Context<'_>, cluster: &Cluster, name: &str) -> Result<Place, Stop> {
    let pod = context.flow.client().pod.clone();
    if let Some(place) = pod.as_ref().and_then(|pod| from_hosts_file(context, pod, name)) {
        return Ok(place);
    }
    let namespace = pod.as_ref().map_or(context.namespace.as_str(), Pod::namespace).to_owned();
    let own = pod.as_ref().map(|pod| Resolver::of(pod, cluster));
    let mut names = own.as_ref().map_or(Vec::new(), |own| candidates(name, &own.search, own.ndots));
    // What the name would mean to an ordinary pod shows what was intended.
    names.extend(candidates(name.trim_end_matches('.'), &cluster.suffixes(&namespace), usize::MAX));
    if let Some(own) = &own {
        let asks_cluster = own.servers == Servers::Cluster;
        context.flow.lookup = Some(Lookup { name: name.into(), asks_dns: true, asks_cluster, outside: None });
    }
    if let Some((full, place, what)) = first_known(context.source, cluster, name, &names).await? {
        if let Some(pod) = &pod {
            found(context, pod, cluster, name, &full, &what).await;
        }
        return Ok(place);
    }
    missing(context, cluster, name, &namespace, own.as_ref()).await?;
    if let Some(own) = own {
        let before =
            candidates(name, &own.search, own.ndots).iter().position(|full| full == name.trim_end_matches('.'));
        let step = Stage::Name.ok(format!("{name} is a name outside the cluster"));
        context.record.add(step.details(cost(before.unwrap_or(0), &own, name.trim_end_matches('.'), true)));
    }
    Ok(outside(context, name))
}

pub async fn resolve_alias(context: &mut Context<'_>, cluster: &Cluster, name: &str) -> Result<Place, Stop> {
    let name = name.trim_end_matches('.').to_lowercase();
    let invalid = |summary: String| Stage::Service.failed(FlowCause::ExternalNameInvalid, summary);
    if name.parse::<IpAddr>().is_ok() {
        let step = invalid(format!("externalName {name} is an address, and DNS treats it as a name"));
        return Err(step.next("Use a Service without a selector, and an EndpointSlice with that address.").into());
    }
    if let Some((_, place, _)) = first_known(context.source, cluster, &name, std::slice::from_ref(&name)).await? {
        return Ok(place);
    }
    let completed = candidates(&name, &cluster.suffixes(&context.namespace), usize::MAX);
    match (cluster.meaning(&name), first_known(context.source, cluster, &name, &completed).await) {
        (Meaning::Service { namespace, name, .. }, _) => Err(not_found(context.source, &namespace, &name).await.into()),
        (_, Ok(Some((full, ..)))) => {
            let step = invalid(format!("externalName {name} is not a full name, and no search list applies to it"));
            Err(step.next(format!("Set externalName to \"{full}\".")).into())
        }
        (Meaning::Outside, _) => Ok(outside(context, &name)),
        _ => Err(invalid(format!("the cluster's DNS has no name {name}")).next("Correct externalName.").into()),
    }
}

fn outside(context: &mut Context, name: &str) -> Place {
    context.flow.lookup.iter_mut().for_each(|lookup| lookup.outside = Some(name.into()));
    Place::Host(Box::new(FlowEnd { name: name.into(), ..FlowEnd::default() }))
}

fn from_hosts_file(context: &mut Context, pod: &Pod, name: &str) -> Option<Place> {
    let alias =
        pod.spec.host_aliases.iter().find(|alias| alias.hostnames.iter().any(|host| host.eq_ignore_ascii_case(name)));
    let (address, origin) = match alias.and_then(|alias| alias.ip) {
        Some(address) => (address, "hostAliases"),
        None if name == "localhost" => ([127, 0, 0, 1].into(), "hosts file"),
        None => return None,
    };
    context.record.add(Stage::Name.ok(format!("{name} is {address} by the pod's {origin}, so DNS is not asked")));
    context.flow.lookup = Some(Lookup { name: name.into(), asks_dns: false, asks_cluster: false, outside: None });
    Some(Place::Address(address))
}

/// The first of these completions of `typed` that the cluster's DNS knows, where it leads, and its answer in words.
async fn first_known(
    source: &Source,
    cluster: &Cluster,
    typed: &str,
    names: &[String],
) -> Result<Option<(String, Place, String)>, Stop> {
    let mut names: Vec<_> = names.iter().map(|full| (full, cluster.meaning(full))).collect();
    // `db.shop` could be the pod db behind a headless Service shop, but hardly ever is.
    names.sort_by_key(|(_, meaning)| matches!(meaning, Meaning::Service { host: Some(_), .. }));
    let mut asked = Vec::new();
    for (full, meaning) in names {
        if asked.contains(&full) {
            continue;
        }
        asked.push(full);
        match meaning {
            Meaning::Address(address) => return Ok(Some((full.clone(), Place::Address(address), address.to_string()))),
            Meaning::Service { namespace, name, host } => {
                let service = match api_server::service(source, &namespace, &name).await {
                    Ok(service) => service,
                    Err(unread) => unreadable(typed, &namespace, host.as_deref(), &unread).map(|()| None)?,
                };
                if let Some(service) = service.filter(|service| host.is_none() || service.is_headless()) {
                    let what = describe(&service, host.as_deref());
                    let visit = Visit { host, ..Visit::new(service, Entry::Name) };
                    return Ok(Some((full.clone(), Place::Service(Box::new(visit)), what)));
                }
            }
            Meaning::Nothing | Meaning::Outside => {}
        }
    }
    Ok(None)
}

fn describe(service: &Service, host: Option<&str>) -> String {
    match (service.cluster_ips(), host) {
        (_, Some(host)) => format!("the endpoint {host} of the headless Service {}", service.key()),
        _ if service.is_headless() => format!("the ready endpoints of the headless Service {}", service.key()),
        (addresses, _) if addresses.is_empty() => format!("the Service {}", service.key()),
        (addresses, _) => list(addresses),
    }
}

/// The step for a name that the cluster's DNS knows as `full`.
async fn found(context: &mut Context<'_>, pod: &Pod, cluster: &Cluster, name: &str, full: &str, what: &str) {
    let own = Resolver::of(pod, cluster);
    let skips = |why: String| {
        Stage::Name.failed(FlowCause::DnsPolicySkipsCluster, format!("{why}, which does not know {full}"))
    };
    let policy = if pod.spec.host_network { "ClusterFirstWithHostNet" } else { "ClusterFirst" };
    let mend = format!("Set dnsPolicy: {policy}.");
    let objection = match &own.servers {
        Servers::Cluster => None,
        Servers::Node(why) => {
            Some(skips(format!("{} has {why}, so it asks the node's resolver", pod.name())).next(mend))
        }
        Servers::Own(servers) => {
            let known = dns_service(context.source).await.ok().flatten().map_or(Vec::new(), |dns| dns.cluster_ips());
            let asks = format!("{} has dnsPolicy None and asks {}", pod.name(), list(servers));
            match servers.first() {
                Some(first) if known.contains(first) || *first == NODE_CACHE => None,
                Some(IpAddr::V4(first)) if !first.is_private() && !first.is_loopback() && !first.is_link_local() => {
                    Some(skips(asks).next(mend))
                }
                _ => {
                    let step = Stage::Name.unknown(format!("{asks}, which is not known to serve the cluster's names"));
                    Some(
                        step.cause(FlowCause::DnsPolicySkipsCluster)
                            .next(format!("Try it with --probe, or set dnsPolicy: {policy}.")),
                    )
                }
            }
        }
    };
    context.flow.lookup =
        Some(Lookup { name: name.into(), asks_dns: true, asks_cluster: objection.is_none(), outside: None });
    let position = candidates(name, &own.search, own.ndots).iter().position(|candidate| candidate == full);
    let step = objection.unwrap_or_else(|| match position {
        None => {
            let why = if name.ends_with('.') {
                "it ends in a dot".into()
            } else {
                format!("the pod searches {}", list(&own.search))
            };
            Stage::Name
                .failed(FlowCause::SearchListMissesName, format!("{name} is never completed to {full}: {why}"))
                .next(format!("Call it \"{full}\"."))
        }
        Some(before) if name != full && !name.ends_with('.') && name.matches('.').count() >= own.ndots => Stage::Name
            .step(
                State::Warning,
                format!("{full} is {what}, but with ndots:{} musl (Alpine) never completes {name}", own.ndots),
            )
            .details(cost(before, &own, full, false))
            .next(format!("Call it \"{full}\".")),
        Some(before) => Stage::Name.ok(format!("{full} is {what}")).details(cost(before, &own, full, name == full)),
    });
    context.record.add(step);
}

/// `before` names are asked in vain. A name that is asked as it stands comes after the node's suffixes too.
fn cost(before: usize, own: &Resolver, full: &str, comes_last: bool) -> Option<String> {
    let queries = format!("a lookup costs {} queries, A and AAAA", 2 * (before + 1));
    let inherited = if comes_last && own.servers == Servers::Cluster {
        ", and 2 more for each search domain of the node"
    } else {
        ""
    };
    Some(match before {
        0 => queries,
        _ => format!("{queries}, with ndots:{}{inherited}; \"{full}.\" costs 2", own.ndots),
    })
}

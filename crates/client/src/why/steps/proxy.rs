//! A proxy variable that captures the call.

use std::collections::BTreeMap;
use std::net::IpAddr;

use nodenet_core::analysis::no_proxy::exempts;
use nodenet_core::analysis::policy::{PortRef, Transport};
use nodenet_k8s::kind::SERVICE;
use nodenet_k8s::{ConfigMap, Container, Service};

use super::resolver::{Cluster, Meaning};
use crate::why::cause::FlowCause;
use crate::why::flow::Context;
use crate::why::question;
use crate::why::question::{Host, To};
use crate::why::report::{Stage, State, Step};
use crate::why::source::Source;

/// By name in upper case. `None` is a value that cannot be known, as from a Secret, which is never read.
type Variables = BTreeMap<String, Option<String>>;

/// A call to the outside is meant to go through the proxy, which then becomes the destination.
pub async fn divert(context: &mut Context<'_>, to: &mut To, cluster: &Cluster) {
    let Some(pod) = context.flow.client().pod.clone().filter(|_| context.flow.transport == Transport::Tcp) else {
        return;
    };
    let host = match &to.host {
        Host::Name(name) => name.trim_end_matches('.').to_owned(),
        Host::Address(address) => address.to_string(),
        Host::Object(object) if object.kind == SERVICE => {
            format!("{}.{}.svc.{}", object.name, object.namespace.as_deref().unwrap_or_default(), cluster.domain)
        }
        Host::Object(_) => return,
    };
    let names: &[&str] = match to.scheme.as_deref() {
        Some("http" | "ws") => &["HTTP_PROXY", "ALL_PROXY"],
        Some("https" | "wss") => &["HTTPS_PROXY", "ALL_PROXY"],
        Some(_) => return,
        None => &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"],
    };
    for container in &pod.spec.containers {
        let set = variables(context.source, pod.namespace(), container).await;
        let Some((variable, proxy)) = names.iter().find_map(|name| set.get_key_value(*name)) else { continue };
        let exceptions = set.get("NO_PROXY").cloned().unwrap_or(Some(String::new()));
        if exempts(exceptions.as_deref().unwrap_or_default(), &host, context.flow.port) {
            continue;
        }
        let sets = format!("the container {} sets {variable}", container.name);
        let add = format!("Add {host} to NO_PROXY. It is compared with the name as written, not with its address.");
        let captures =
            |state, summary: String| Stage::Name.step(state, summary).cause(FlowCause::ProxyCapturesCluster).next(&add);
        let is_inside = is_inside(context.source, &host, cluster).await;
        let step = match (&to.scheme, exceptions) {
            (None, _) if !is_inside => return,
            (None, _) => captures(State::Warning, format!("{sets}, so an HTTP client may send this call to the proxy")),
            (_, None) => captures(State::Unknown, format!("{sets}, and its NO_PROXY cannot be read")),
            _ if is_inside => {
                captures(State::Failed, format!("{sets} and NO_PROXY misses {host}, so the call goes to the proxy"))
            }
            _ => match proxy.as_deref().and_then(address_of) {
                Some(proxy) => {
                    context.flow.port = if let Some(PortRef::Number(port)) = proxy.port { Some(port) } else { None };
                    (*to, context.flow.url) = (proxy, None);
                    Stage::Name.unknown(format!("{sets}, so the steps below lead to the proxy, and not on to {host}"))
                }
                None => {
                    Stage::Name.unknown(format!("{sets}, so the call goes to a proxy whose address cannot be read"))
                }
            },
        };
        // The probe's container does not have the variable.
        return context.record.add(Step { beyond_probes: true, ..step });
    }
}

fn address_of(proxy: &str) -> Option<To> {
    let url = if proxy.contains("://") { proxy.into() } else { format!("http://{proxy}") };
    question::to(&url).ok().filter(|to| to.port.is_some())
}

async fn is_inside(source: &Source, host: &str, cluster: &Cluster) -> bool {
    match (host.parse::<IpAddr>(), host.split('.').collect::<Vec<_>>().as_slice()) {
        (Ok(IpAddr::V4(address)), _) => address.is_private(),
        (Ok(IpAddr::V6(address)), _) => address.is_unique_local(),
        (_, [_] | [.., "svc"]) => true,
        (_, [.., name, namespace]) if matches!(source.get::<Service>(namespace, name).await, Ok(Some(_))) => true,
        _ => cluster.meaning(host) != Meaning::Outside,
    }
}

async fn variables(source: &Source, namespace: &str, container: &Container) -> Variables {
    let config = async |name: &str| source.get::<ConfigMap>(namespace, name).await.ok().flatten().unwrap_or_default();
    let is_wanted = |name: &str| name.to_uppercase().ends_with("_PROXY");
    let mut set = Variables::new();
    for from in &container.env_from {
        let Some(reference) = &from.config_map_ref else { continue };
        let config = config(&reference.name).await;
        set.extend(config.keys().map(|key| (format!("{}{key}", from.prefix), config.get(key).map(String::from))));
    }
    for variable in container.env.iter().filter(|variable| is_wanted(&variable.name)) {
        let value = match variable.value_from.as_ref().map(|source| &source.config_map_key_ref) {
            None => Some(variable.text()),
            Some(Some(reference)) => config(&reference.name).await.get(&reference.key).map(String::from),
            Some(None) => None,
        };
        set.insert(variable.name.clone(), value);
    }
    set.retain(|name, value| is_wanted(name) && value.as_deref() != Some(""));
    // Lower case sorts last, and so wins, as it does for most clients.
    set.into_iter().map(|(name, value)| (name.to_uppercase(), value)).collect()
}

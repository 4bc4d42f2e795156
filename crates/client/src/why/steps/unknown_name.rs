//! A name that the cluster's DNS does not know: a mistake, or a name outside.

use nodenet_k8s::Service;
use nodenet_k8s::kind::SERVICE;

use super::files;
use super::resolver::{Cluster, Meaning, Resolver};
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, Stop};
use crate::why::phrases::{did_you_mean, kubectl, list};
use crate::why::report::{Stage, Step};
use crate::why::source::{Query, Source, Unread};

/// `example.com` reads as a Service in the namespace `com`, where the user may have no right to look.
pub const PUBLIC_SUFFIXES: [&str; 6] = ["com", "net", "org", "io", "edu", "gov"];
/// These end a DNS name far more often than they name a namespace, which decides only where that cannot be looked up.
const LIKELY_SUFFIXES: [&str; 12] =
    ["example", "invalid", "local", "info", "biz", "co", "ai", "uk", "de", "fr", "jp", "cn"];

/// A search list completes `typed` to a Service's name, or a `host` under it, in a namespace that cannot be read.
/// Stops unless the name is better taken for an outside one.
pub fn unreadable(typed: &str, namespace: &str, host: Option<&str>, unread: &Unread) -> Result<(), Stop> {
    let labels: Vec<&str> = typed.trim_end_matches('.').split('.').collect();
    // The namespace is then the pod's own, or the name says that it is the cluster's.
    if labels.last() != Some(&namespace) || labels.len() != 2 + usize::from(host.is_some()) {
        return Err(unread.step(Stage::Name).into());
    }
    // Pods' names under a headless Service end in an ordinal, or are dashed addresses.
    let is_a_pods = |host: &str| host.rsplit_once('-').is_some_and(|(_, last)| last.parse::<u32>().is_ok());
    let is_a_suffix = PUBLIC_SUFFIXES.contains(&namespace) || LIKELY_SUFFIXES.contains(&namespace);
    if is_a_suffix || host.is_some_and(|host| !is_a_pods(host)) {
        return Ok(());
    }
    let summary = format!("{typed} is a name outside the cluster, or one in a namespace that you cannot read");
    Err(Stage::Name.unknown(summary).details([unread.reason.clone()]).next("Try it with --probe.").into())
}

/// Stops if the name was meant for the cluster, which does not know it.
pub async fn missing(
    context: &mut Context<'_>,
    cluster: &Cluster,
    name: &str,
    namespace: &str,
    own: Option<&Resolver>,
) -> Result<(), Stop> {
    let (source, bare) = (context.source, name.trim_end_matches('.'));
    let labels: Vec<&str> = bare.split('.').collect();
    if let [short] = labels[..] {
        let namesakes = source.metadata(SERVICE, Query::everywhere().field("metadata.name", short)).await;
        let elsewhere = namesakes.iter().flatten().filter(|service| service.name == short);
        let names: Vec<_> = elsewhere.map(|service| format!("{short}.{}", service.namespace)).collect();
        let foreign = own.and_then(|own| own.search.iter().find(|suffix| !suffix.ends_with(&cluster.domain)));
        if let Some(suffix) = foreign {
            let step =
                Stage::Name.unknown(format!("{short} is no Service in {namespace}, but may exist under {suffix}"));
            context.record.add(step.next("Try it with --probe."));
            return Ok(());
        }
        let mut absent = not_found(source, namespace, short).await;
        if !names.is_empty() {
            let summary = format!(
                "{short} is looked for in the client's namespace, {namespace}; elsewhere there is {}",
                list(&names)
            );
            absent.advice = Default::default();
            context.record.add(
                Stage::Name.failed(FlowCause::NameInOtherNamespace, summary).next(format!("Call it \"{}\".", names[0])),
            );
        } else if let Err(unread) = namesakes {
            absent.details.push(format!("it may be in another namespace, but {}", unread.reason));
        }
        return Err(absent.into());
    }
    let meant = [bare.to_owned(), format!("{bare}.{}", cluster.domain), format!("{bare}.svc.{}", cluster.domain)];
    for (index, full) in meant.iter().enumerate() {
        match cluster.meaning(full) {
            Meaning::Service { namespace, name, host } => {
                let exists = !PUBLIC_SUFFIXES.contains(&namespace.as_str())
                    && source.has_namespace(&namespace).await.unwrap_or(true);
                // `api.example.dev` is an outside name, also where there is a namespace dev.
                let is_certain = index < 2;
                if host.is_some() && is_certain && matches!(source.get::<Service>(&namespace, &name).await, Ok(Some(_)))
                {
                    let step = Stage::Name.failed(
                        FlowCause::NameNotResolved,
                        format!("only a headless Service gives its pods names, and {name} is not one"),
                    );
                    return Err(step.next(format!("Call it \"{name}.{namespace}\".")).into());
                } else if is_certain || (exists && host.is_none()) {
                    return Err(not_found(source, &namespace, &name).await.into());
                } else if host.is_none() {
                    near_namespace(source, &namespace, &name).await?;
                }
            }
            Meaning::Nothing if index == 0 => {
                let step = Stage::Name
                    .failed(FlowCause::NameNotResolved, format!("the cluster's DNS has no name such as {bare}"));
                return Err(step.next(format!("Call a Service \"NAME.NAMESPACE.svc.{}\".", cluster.domain)).into());
            }
            _ => {}
        }
    }
    match bare.split_once(".svc.").filter(|(_, domain)| *domain != "clusterset.local") {
        Some((_, domain)) if cluster.domain_is_assumed => {
            let step = Stage::Name
                .unknown(format!("{domain} is not {}, which is taken to be the cluster's domain", cluster.domain));
            Err(step.next("If the cluster has another domain, give --cluster-domain.").into())
        }
        Some((start, domain)) if domain.ends_with("local") || strsim::levenshtein(domain, &cluster.domain) <= 2 => {
            let step = Stage::Name.failed(
                FlowCause::NameNotResolved,
                format!("the cluster's domain is {}, not {domain}", cluster.domain),
            );
            Err(step.next(format!("Call it \"{start}.svc.{}\".", cluster.domain)).into())
        }
        _ => Ok(()),
    }
}

/// `db.shpo` is no outside name, if a namespace one slip away has that Service.
async fn near_namespace(source: &Source, namespace: &str, name: &str) -> Result<(), Stop> {
    let namesakes =
        source.metadata(SERVICE, Query::everywhere().field("metadata.name", name)).await.unwrap_or_default();
    let mut namesakes = namesakes.into_iter().filter(|service| service.name == name);
    match namesakes.find(|service| strsim::damerau_levenshtein(&service.namespace, namespace) == 1) {
        Some(near) if !PUBLIC_SUFFIXES.contains(&namespace) => {
            let step = Stage::Service.failed(
                FlowCause::ServiceNotFound,
                format!("there is no namespace {namespace}; did you mean {name}.{}?", near.namespace),
            );
            Err(step.into())
        }
        _ => Ok(()),
    }
}

pub async fn not_found(source: &Source, namespace: &str, name: &str) -> Step {
    let hint = did_you_mean(name, source.names(SERVICE, namespace).await);
    let step = Stage::Service
        .failed(FlowCause::ServiceNotFound, format!("there is no Service {name} in the namespace {namespace}{hint}"));
    let step = if source.is_live() {
        step.next_command("See which Services there are.", kubectl(namespace, "get", "services"))
    } else {
        step.next("Correct the name, or add the Service's manifest with -f.")
    };
    files::doubt_missing_service(source, namespace, name, step)
}

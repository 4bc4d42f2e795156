//! What a door refers to: the Secret of a certificate, and the grant for whatever lies in another namespace.

use nodenet_k8s::gateway::ReferenceGrant;
use nodenet_k8s::kind::{GATEWAY, Kind, SECRET, kind};
use serde_json::Value;

use super::annotations;
use super::doors::{Door, Doors};
use super::passage::Certificate;
use crate::why::cause::FlowCause;
use crate::why::phrases::kubectl;
use crate::why::report::{Stage, State, Step};
use crate::why::source::{Query, Read, Source};

const CERT_MANAGERS: &Kind = &kind("Certificate", "cert-manager.io", "certificates", "cert");

pub struct Reference<'a> {
    pub from: &'static Kind,
    pub from_namespace: &'a str,
    pub to: &'static Kind,
    pub namespace: &'a str,
    pub name: &'a str,
    /// The controller says that it may use it.
    pub is_resolved: bool,
}

pub async fn lacks_grant(source: &Source, reference: &Reference<'_>, stage: Stage) -> Option<Step> {
    let &Reference { from, from_namespace, to, namespace, name, is_resolved } = reference;
    if from_namespace == namespace {
        return None;
    }
    let grants = match source.list::<ReferenceGrant>(Query::within(namespace)).await {
        Ok(grants) => grants,
        Err(unread) => return (!is_resolved).then(|| unread.step(stage)),
    };
    let (from_kind, to_kind) = (from.name, to.name);
    let summary =
        format!("no ReferenceGrant lets {from_kind}s in {from_namespace} use the {to_kind} {namespace}/{name}");
    (!grants.iter().any(|grant| grant.allows(from, from_namespace, to, name))).then(|| {
        stage
            .failed(FlowCause::ReferenceNotGranted, summary)
            .next_command("See which grants there are.", kubectl(namespace, "get", "referencegrants"))
            .next(format!(
                "Have the owner of {namespace} add one there, from that kind and namespace to the {to_kind}."
            ))
    })
}

/// The API server is asked for metadata alone, so a Secret's data never leaves it.
async fn has_secret(source: &Source, namespace: &str, name: &str) -> Read<bool> {
    let found = source.metadata(SECRET, Query::within(namespace).field("metadata.name", name)).await?;
    Ok(found.iter().any(|secret| secret.name == name))
}

pub async fn certificate(source: &Source, doors: &Doors, door: Door<'_>, certificate: &Certificate<'_>) -> Step {
    let &Certificate { namespace, name, is_resolved } = certificate;
    if let Door::Gateway(gateway) = door {
        let from_namespace = &gateway.metadata.namespace;
        let reference = Reference { from: GATEWAY, from_namespace, to: SECRET, namespace, name, is_resolved };
        if let Some(step) = lacks_grant(source, &reference, Stage::Listener).await {
            return step;
        }
    }
    let secret = format!("the Secret {namespace}/{name}");
    match has_secret(source, namespace, name).await {
        Ok(true) => Stage::Listener.ok(format!("{secret} exists; its certificate is not read")),
        Err(_) if is_resolved => Stage::Listener.ok(format!("the controller has loaded {secret}")),
        Err(unread) => Step {
            summary: format!("whether {secret} exists is not known: {}", unread.reason),
            ..unread.step(Stage::Listener).next("--probe checks the certificate, and needs no such right.")
        },
        Ok(false) if door.metadata().unapplied && will_be_made(source, door, certificate).await => {
            Stage::Listener.step(State::Skipped, format!("cert-manager is to make {secret}"))
        }
        Ok(false) if doors.is_live || holds_certificates(source, doors).await => Stage::Listener
            .failed(FlowCause::TlsSecretMissing, format!("{} names {secret}, and there is none", door.name()))
            .next_command("See which Secrets there are.", kubectl(namespace, "get", "secrets"))
            .next("Correct the name, make the Secret, or see why its issuer has not."),
        Ok(false) => Stage::Listener
            .unknown(format!("{secret} is not among the files"))
            .cause(FlowCause::TlsSecretMissing)
            .next("If it is made elsewhere, add a manifest with only its name, or ask the cluster by --with."),
    }
}

async fn will_be_made(source: &Source, door: Door<'_>, certificate: &Certificate<'_>) -> bool {
    let requests = source.list_as::<Value>(CERT_MANAGERS, Query::within(certificate.namespace)).await;
    annotations::asks_for_certificate(door)
        || requests.iter().flatten().any(|request| request["spec"]["secretName"] == certificate.name)
}

/// Most manifests leave their certificates out. Those that hold one are taken to hold all.
async fn holds_certificates(source: &Source, doors: &Doors) -> bool {
    let secrets = source.metadata(SECRET, Query::everywhere()).await.unwrap_or_default();
    let entries = doors.ingresses.found.iter().flat_map(|ingress| &ingress.spec.tls);
    let listeners = doors.gateways.found.iter().flat_map(|gateway| &gateway.spec.listeners);
    let of_listeners = listeners.flat_map(|listener| &listener.tls.certificate_refs).map(|to| &to.name);
    let mut names = entries.flat_map(|tls| &tls.secret_name).chain(of_listeners);
    names.any(|name| secrets.iter().any(|secret| secret.name == *name))
}

//! What a door refers to: the Secret of a certificate, and the grant for whatever lies in another namespace.

use nodenet_k8s::gateway::ReferenceGrant;
use nodenet_k8s::kind::{GATEWAY, Kind, REFERENCE_GRANT, SECRET, kind};
use serde_json::Value;

use super::annotations;
use super::doors::{Door, Doors};
use super::passage::Certificate;
use crate::why::cause::FlowCause;
use crate::why::phrases::kubectl;
use crate::why::report::{Stage, State, Step};
use crate::why::source::{Query, Source};
use crate::why::steps::files::misplaced;

/// Each with the field that names the Secret. Without that field, it has the object's own name.
const MAKERS: [(&str, &Kind, &str); 3] = [
    ("cert-manager", &kind("Certificate", "cert-manager.io", "certificates", "cert"), "/spec/secretName"),
    ("an ExternalSecret", &kind("ExternalSecret", "external-secrets.io", "externalsecrets", "es"), "/spec/target/name"),
    (
        "a SealedSecret",
        &Kind { version: "v1alpha1", ..kind("SealedSecret", "bitnami.com", "sealedsecrets", "") },
        "/metadata/name",
    ),
];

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
    let allows = |grant: &ReferenceGrant| grant.allows(from, from_namespace, to, name);
    (!grants.iter().any(allows)).then(|| {
        let step = stage
            .failed(FlowCause::ReferenceNotGranted, summary)
            .next_command("See which grants there are.", kubectl(namespace, "get", "referencegrants"))
            .next(format!(
                "Have the owner of {namespace} add one there, from that kind and namespace to the {to_kind}."
            ));
        match source.manifests.defaulted(REFERENCE_GRANT).find(|it| it.decode().is_ok_and(|grant| allows(&grant))) {
            Some(it) => misplaced(step, &format!("the grant {}", it.name), it.namespace, namespace),
            None => step,
        }
    })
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
    let exists = source.has(SECRET, namespace, name).await;
    if matches!(exists, Ok(false))
        && door.metadata().unapplied
        && let Some(maker) = maker(source, door, certificate).await
    {
        return Stage::Listener.step(State::Skipped, format!("{maker} is to make {secret}"));
    }
    match exists {
        Ok(true) => Stage::Listener.ok(format!("{secret} exists; its certificate is not read")),
        Err(_) if is_resolved => Stage::Listener.ok(format!("the controller has loaded {secret}")),
        Err(unread) => Step {
            summary: format!("whether {secret} exists is not known: {}", unread.reason),
            ..unread.step(Stage::Listener).next("--probe checks the certificate, and needs no such right.")
        },
        Ok(false) if doors.is_live || holds_certificates(source, doors) => Stage::Listener
            .failed(FlowCause::TlsSecretMissing, format!("{} names {secret}, and there is none", door.name()))
            .next_command("See which Secrets there are.", kubectl(namespace, "get", "secrets"))
            .next("Correct the name, make the Secret, or see why its issuer has not."),
        Ok(false) => Stage::Listener
            .unknown(format!("{secret} is not among the files"))
            .cause(FlowCause::TlsSecretMissing)
            .next("If it is made elsewhere, add a manifest with only its name, or ask the cluster by --with."),
    }
}

/// What will make the Secret, once the files are applied.
async fn maker(source: &Source, door: Door<'_>, certificate: &Certificate<'_>) -> Option<&'static str> {
    if annotations::asks_for_certificate(door) {
        return Some("cert-manager");
    }
    for (maker, kind, pointer) in MAKERS {
        let objects = source.list_as::<Value>(kind, Query::within(certificate.namespace)).await.unwrap_or_default();
        if objects.iter().any(|it| *it.pointer(pointer).unwrap_or(&it["metadata"]["name"]) == certificate.name) {
            return Some(maker);
        }
    }
    None
}

/// Most manifests leave their certificates out. Those that hold one are taken to hold all.
fn holds_certificates(source: &Source, doors: &Doors) -> bool {
    let entries = doors.ingresses.found.iter().flat_map(|ingress| &ingress.spec.tls);
    let listeners = doors.gateways.found.iter().flat_map(|gateway| &gateway.spec.listeners);
    let of_listeners = listeners.flat_map(|listener| &listener.tls.certificate_refs).map(|to| &to.name);
    let mut names = entries.flat_map(|tls| &tls.secret_name).chain(of_listeners);
    names.any(|name| source.manifests.get(SECRET, None, name).is_some())
}

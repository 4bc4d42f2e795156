//! The place where one run makes its objects.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::core::Request;
use nodenet_k8s::kind::Kind;
use nodenet_k8s::{Named, Pod, Service};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::leftovers::{Anchor, CLAIM, CLAIMED_UNTIL, EXCUSED_UNTIL, Leftovers, ServerClock};
use super::objects::{Blueprint, Manifest, RUN_LABEL, ServicePlan};
use crate::api::{self, Api, Query, Read, Unread, call};
use crate::{Failure, output};

pub const MADE_AT_ONCE: usize = 16;
const RENEW_EVERY: Duration = Duration::from_secs(3);
/// A run that holds connections must outlast an API server that is being upgraded.
const LONGEST_OUTAGE: Duration = Duration::from_secs(600);

pub struct Workspace<'a> {
    pub api: &'a Api,
    pub blueprint: &'a Blueprint,
    anchor: Anchor,
    owner: Value,
    clock: ServerClock,
}

impl<'a> Workspace<'a> {
    pub async fn open(api: &'a Api, blueprint: &'a Blueprint, leftovers: &Leftovers) -> Result<Self, Failure> {
        let manifest = blueprint.anchor();
        let anchor = Anchor { run: blueprint.run.clone(), namespace: blueprint.namespace.clone() };
        leftovers.expect(api, &anchor);
        let made: Named = create(api, anchor.place(), &manifest).await.map_err(|unread| {
            let hint = if blueprint.makes_namespace() { "; -n names an existing namespace to use" } else { "" };
            Failure::Unknown(format!("{}{hint}", unread.reason))
        })?;
        let clock = ServerClock::showing(made.metadata.creation_timestamp.unwrap_or_else(Timestamp::now));
        output::remark(&format!("made the {anchor}"));
        leftovers.confirm(clock).await;
        // With a controller, the pods hold up no drain.
        let (kind, uid) = (manifest.kind.name, made.metadata.uid);
        let owner = json!({"apiVersion": "v1", "kind": kind, "name": manifest.name, "uid": uid, "controller": true});
        Ok(Self { api, blueprint, anchor, owner, clock })
    }

    pub fn namespace(&self) -> &str {
        &self.blueprint.namespace
    }

    /// Shows other runs that this one is alive.
    pub async fn keep_claimed<Never>(&self) -> Never {
        let outage = self.blueprint.hold.unwrap_or_default().min(LONGEST_OUTAGE);
        loop {
            let until = self.clock.now() + CLAIM;
            let change = json!({"metadata": {"annotations": {CLAIMED_UNTIL: until, EXCUSED_UNTIL: until + outage}}});
            // One that is lost is made up for by the next.
            let renew = patch(self.api, self.anchor.kind(), self.anchor.place(), &self.anchor.run, &change);
            let _ = tokio::join!(tokio::time::timeout(RENEW_EVERY, renew), sleep(RENEW_EVERY));
        }
    }

    pub async fn create<T: DeserializeOwned>(&self, mut manifest: Manifest) -> Read<T> {
        manifest.body["metadata"]["ownerReferences"] = json!([self.owner]);
        create(self.api, Some(self.namespace()), &manifest).await
    }

    pub async fn create_service(&self, plan: ServicePlan) -> Read<Service> {
        self.create(self.blueprint.service(plan)).await
    }

    pub async fn create_services(&self, plans: impl Iterator<Item = ServicePlan>) -> Read<Vec<Service>> {
        stream::iter(plans).map(|plan| self.create_service(plan)).buffered(MADE_AT_ONCE).try_collect().await
    }

    /// Gives a Service that exists this plan's selector.
    pub async fn redirect(&self, plan: ServicePlan) -> Read<()> {
        let Manifest { kind, name, body } = self.blueprint.service(plan);
        let change = json!({"spec": {"selector": body["spec"]["selector"]}});
        patch(self.api, kind, Some(self.namespace()), &name, &change).await
    }

    pub async fn pods(&self) -> Read<Vec<Pod>> {
        let (namespace, labels) = (Some(self.namespace()), Some(format!("{RUN_LABEL}={}", self.blueprint.run)));
        let pods = self.api.list(Query { namespace, labels, field: None }).await;
        pods.map_err(|error| Unread::of(&error, self.api, "list", "pods", namespace))
    }
}

async fn create<T: DeserializeOwned>(api: &Api, namespace: Option<&str>, manifest: &Manifest) -> Read<T> {
    let made = api::create(api, manifest.kind, namespace, &manifest.body, false).await?;
    let made = made.ok_or_else(|| format!("there is no namespace {}", namespace.unwrap_or_default()))?;
    Ok(serde_json::from_slice(&made).map_err(|error| format!("not a {}: {error}", manifest.kind.name))?)
}

async fn patch(api: &Api, kind: &Kind, namespace: Option<&str>, name: &str, change: &Value) -> Read<()> {
    let request = Request::new(kind.path(namespace)).patch(name, &PatchParams::default(), &Patch::Merge(change));
    let changed = call(api, request, "patch", &kind.resource(), namespace).await?;
    Ok(changed.map(drop).ok_or_else(|| format!("the {} {name} is gone", kind.name))?)
}

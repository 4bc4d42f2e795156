//! Which kinds of policy a cluster serves. A list cannot tell, since it is forbidden before it is not found.

use futures_util::future::join_all;
use http::StatusCode;
use nodenet_k8s::kind::{API_GROUP, Kind};
use nodenet_k8s::{ApiGroup, Reference, policy_kinds};
use serde::Deserialize;

use crate::api::Api;
use crate::why::source::{Read, Source};

/// Empty without a cluster.
pub struct Served {
    groups: Read<Vec<String>>,
    /// Of the groups that have policies, each one's preferred version first.
    versions: Vec<Version>,
}

struct Version {
    group: String,
    name: String,
    plurals: Read<Vec<String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Listing {
    groups: Vec<ApiGroup>,
    resources: Vec<Reference>,
}

impl Served {
    pub async fn read(source: &Source) -> Self {
        let Some(api) = source.api() else { return Self { groups: Ok(Vec::new()), versions: Vec::new() } };
        let groups = get(api, &API_GROUP.path(None)).await.map(|listing| listing.groups);
        let has_policies = |group: &&ApiGroup| policy_kinds::ALL.iter().any(|(_, kind)| kind.group == group.name);
        let versions = groups.iter().flatten().filter(has_policies).flat_map(|group| {
            let others = group.versions.iter().filter(|it| it.version != group.preferred_version.version);
            [&group.preferred_version].into_iter().chain(others).map(|it| Version::read(api, &group.name, &it.version))
        });
        let versions = join_all(versions).await;
        Self { groups: groups.map(|groups| groups.into_iter().map(|group| group.name).collect()), versions }
    }

    pub fn groups(&self) -> impl Iterator<Item = &str> {
        self.groups.iter().flatten().map(String::as_str)
    }

    /// The kind in a version that has it. The kinds of one group may each be in another.
    pub fn version_of(&self, kind: &Kind) -> Read<Option<Kind>> {
        self.groups.as_ref().map_err(Clone::clone)?;
        let versions = || self.versions.iter().filter(|version| version.group == kind.group);
        match versions().find(|version| version.plurals.iter().flatten().any(|plural| plural == kind.plural)) {
            // A `Kind` is static, and a run makes only one of each.
            Some(version) => Ok(Some(Kind { version: version.name.clone().leak(), ..*kind })),
            None => versions().find_map(|version| version.plurals.clone().err()).map_or(Ok(None), Err),
        }
    }
}

impl Version {
    async fn read(api: &Api, group: &str, name: &str) -> Self {
        let listing = get(api, &format!("/apis/{group}/{name}")).await;
        let plurals = listing.map(|listing| listing.resources.into_iter().map(|resource| resource.name).collect());
        Self { group: group.into(), name: name.into(), plurals }
    }
}

async fn get(api: &Api, path: &str) -> Read<Listing> {
    let listing = api.get(path).await.and_then(|reply| match reply.status {
        StatusCode::NOT_FOUND => Ok(Listing::default()),
        status if status.is_success() => serde_json::from_slice(&reply.body).map_err(|error| error.to_string()),
        _ => Err(reply.complaint()),
    });
    listing.map_err(|cause| format!("cannot get {path} at {}: {cause}", api.server).into())
}

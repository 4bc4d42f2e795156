//! Reads the policies around the ends of a flow.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use nodenet_core::analysis::policy::admin::AdminPolicy;
use nodenet_core::analysis::policy::{NAMESPACE_NAME, Policy};
use nodenet_k8s::kind::{NAMESPACE, POLICY};
use nodenet_k8s::{Named, NetworkPolicy, Pod};

use super::cni::Cni;
use super::discovery::Served;
use super::dns::Dns;
use super::skipped::Skipped;
use super::{Namespace, Policies, mesh, other_kinds};
use crate::why::flow::{Flow, FlowEnd};
use crate::why::source::{Query, Source};

impl Policies {
    pub async fn read(source: &Source, flow: &Flow) -> Self {
        let (dns, served) = tokio::join!(Dns::read(source, flow), Served::read(source));
        let ends = flow.clients.iter().chain(flow.legs.iter().map(|leg| &*leg.to));
        let ends = Vec::from_iter(ends.chain(dns.servers.iter().map(|(server, _)| server)));
        let names: BTreeSet<&str> = ends.iter().flat_map(|end| &end.pod).map(Pod::namespace).collect();
        let namespaces =
            join_all(names.iter().map(async |name| ((*name).into(), Namespace::read(source, name, &ends).await)));
        let (namespaces, (admin, unevaluated)) = tokio::join!(namespaces, other_kinds::read(source, &served, &names));

        let goes_by_nodes = admin.iter().any(AdminPolicy::has_node_peers) || !unevaluated.is_empty();
        let may_be_node = |end: &&FlowEnd| end.on_pod_network().is_none();
        let nodes = match goes_by_nodes && ends.iter().any(may_be_node) {
            true => source.list(Query::everywhere()).await,
            false => Ok(Vec::new()),
        };
        let has_policies = |(_, namespace): &(String, Namespace)| namespace.policies.iter().flatten().next().is_some();
        let cni = match !admin.is_empty() || namespaces.iter().any(has_policies) {
            true => Cni::read(source, &served).await,
            false => Cni::default(),
        };
        let mut policies = Self {
            namespaces: namespaces.into_iter().collect(),
            admin,
            skipped: Skipped::default(),
            nodes,
            domain: flow.lookup.as_ref().and_then(|lookup| lookup.outside.clone()),
            dns: Dns::default(),
            cni,
        };
        policies.skipped = Skipped::among(unevaluated, &ends, &policies);
        Self { dns, ..policies }
    }
}

impl Namespace {
    async fn read(source: &Source, name: &str, ends: &[&FlowEnd]) -> Self {
        // Only a probe has a use for the others, and files may hold tens of thousands.
        let selects_an_end = |policy: &NetworkPolicy| {
            ends.iter().flat_map(|end| &end.pod).any(|pod| policy.spec.pod_selector.matches(&pod.metadata.labels))
        };
        let policies = async {
            match source.is_live() {
                true => source.list::<NetworkPolicy>(Query::within(name)).await,
                false => source.manifests.list_if(POLICY, &Query::within(name), selects_an_end),
            }
        };
        let (policies, object) = tokio::join!(policies, source.get_as::<Named>(NAMESPACE, "", name));
        let is_implied = matches!(object, Ok(None));
        let labels = object.map(|object| {
            let mut labels = object.unwrap_or_default().metadata.labels;
            labels.insert(NAMESPACE_NAME.into(), name.into());
            labels
        });
        let own = ends.iter().flat_map(|end| &end.pod).filter(|pod| pod.namespace() == name);
        let with_linkerd = own.filter(|pod| mesh::asks_for_linkerd(source, pod)).map(|pod| pod.name().into()).collect();
        Self {
            policies: policies.map(|all| all.into_iter().map(Policy::from).collect()),
            labels,
            is_implied,
            with_linkerd,
        }
    }
}

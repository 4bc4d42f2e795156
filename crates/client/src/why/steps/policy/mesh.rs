//! Service meshes, which take over a pod's connections.

use nodenet_k8s::kind::{Kind, NAMESPACE, POD, STATEFUL_SET, WORKLOADS};
use nodenet_k8s::policy_kinds::PEER_AUTHENTICATION;
use nodenet_k8s::{ConfigMap, Pod};
use serde::Deserialize;
use serde_json::Value;

use super::discovery::Served;
use super::{Case, Policies};
use crate::why::report::{Stage, Step};
use crate::why::source::Source;

/// Istio's own default, and that of AKS's add-on.
const USUAL_ROOTS: [&str; 2] = ["istio-system", "aks-istio-system"];

/// The namespaces whose Istio policies may apply in every other.
pub async fn istio_roots(source: &Source, served: &Served) -> Vec<String> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct MeshConfig {
        root_namespace: String,
    }
    let mut configured = None;
    if !source.is_live() || served.groups().any(|group| group == PEER_AUTHENTICATION.group) {
        let config = source.get::<ConfigMap>(USUAL_ROOTS[0], "istio").await.ok().flatten().unwrap_or_default();
        configured = config.get("mesh").and_then(|text| serde_saphyr::from_str::<MeshConfig>(text).ok());
    }
    let configured = configured.map(|mesh| mesh.root_namespace).filter(|name| crate::why::question::is_name(name));
    configured.map_or_else(|| USUAL_ROOTS.map(String::from).into(), |name| vec![name])
}

/// Whether an Istio policy can turn anyone away.
pub fn can_refuse(kind: &Kind, spec: &Value) -> bool {
    if kind != PEER_AUTHENTICATION {
        return spec["action"] != "AUDIT";
    }
    let by_port = spec["portLevelMtls"].as_object().into_iter().flat_map(|ports| ports.values());
    by_port.chain([&spec["mtls"]]).any(|mtls| mtls["mode"] == "STRICT")
}

/// It goes by annotations, which only the files keep. The pod's own outranks its namespace's.
pub fn asks_for_linkerd(source: &Source, pod: &Pod) -> bool {
    let wish = |kind: &Kind, name: &str| {
        let object: Value =
            source.manifests.get(kind, kind.namespaced.then_some(pod.namespace()), name)?.decode().ok()?;
        let own = object.pointer("/spec/jobTemplate/spec/template").or(object.pointer("/spec/template"));
        own.unwrap_or(&object)["metadata"]["annotations"]["linkerd.io/inject"].as_str().map(|value| value != "disabled")
    };
    let own = || match pod.name().split_once('/') {
        Some((short, name)) => wish(WORKLOADS.into_iter().find(|kind| kind.short == short)?, name),
        None if pod.stand_in => wish(STATEFUL_SET, pod.name().rsplit_once('-')?.0),
        None => wish(POD, pod.name()),
    };
    pod.is_manifest() && own().or_else(|| wish(NAMESPACE, pod.namespace())) == Some(true)
}

impl Policies {
    /// A step if one of these cases' own ends is in a mesh.
    pub(super) fn mesh_step(&self, cases: &[Case], stage: Stage, has_url: bool) -> Option<Step> {
        let pods = cases.iter().filter(|case| !case.flow.local).filter_map(|case| case.ends().0.on_pod_network());
        let (name, mesh) = pods.into_iter().find_map(|pod| Some((pod.name(), self.mesh_of(pod)?)))?;
        let step =
            stage.unknown(format!("{name} has {mesh}, whose routes, mutual TLS and authorization are not evaluated"));
        // The mesh's proxy accepts a connection before it judges it.
        Some(Step {
            beyond_probes: !has_url,
            ..step.next("Give a URL as TO, with --probe, since only a reply decides it.")
        })
    }

    /// A manifest shows no sidecar yet, only the request for one. The pod's own label outranks its namespace's.
    fn mesh_of(&self, pod: &Pod) -> Option<String> {
        if let Some(name) = pod.sidecar() {
            return Some(format!("the mesh sidecar {name}"));
        }
        if self.namespaces.get(pod.namespace()).is_some_and(|it| it.with_linkerd.iter().any(|name| name == pod.name()))
        {
            return Some("a mesh (linkerd.io/inject)".into());
        }
        let own = |key: &str| pod.metadata.label(key);
        let is_injected = pod.is_manifest() && own("sidecar.istio.io/inject") != Some("false");
        let namespace = self.namespaces.get(pod.namespace()).and_then(|namespace| namespace.labels.as_ref().ok());
        let mut labels = pod.metadata.labels.iter().chain(namespace.into_iter().flatten());
        let asked = labels.find(|(key, value)| match (key.as_str(), value.as_str()) {
            ("istio.io/dataplane-mode", "ambient") => own("istio.io/dataplane-mode") != Some("none"),
            ("istio-injection", "enabled") | ("sidecar.istio.io/inject", "true") | ("istio.io/rev", _) => is_injected,
            ("kuma.io/sidecar-injection", "enabled") => pod.is_manifest() && own(key) != Some("disabled"),
            _ => false,
        });
        asked.map(|(key, value)| format!("a mesh ({key}={value})"))
    }
}

//! Kubernetes objects with only the fields that nodenet uses: one type for each kind, for the agent and the client,
//! from the API and from manifests alike.
//!
//! The agent decodes what tenants write, so a type must accept everything that the API server does. It keeps only each
//! object's `Object::Slim`. k8s-openapi's types would hold every field while it is parsed, and add megabytes of code.

mod address;
mod annotated;
pub mod calico;
pub mod cilium;
pub mod condition;
mod endpoint_slice;
pub mod gateway;
pub mod ingress;
pub mod kind;
mod node;
mod object;
mod own_node;
mod pod;
pub mod policy_kinds;
mod service;
mod small_kinds;
mod tunnel_ends;
mod workload;

pub use annotated::Annotated;
pub use endpoint_slice::{Backend, EndpointSlice, Endpoints, SERVICE_NAME, SliceEndpoint, SliceFacts};
pub use ingress::{Ingress, IngressClass};
pub use node::Node;
pub use nodenet_core::model::clip;
pub use object::{Condition, ListMeta, Meta, Named, Object, Reference, Resource};
pub use own_node::{OwnNode, OwnNodeObject};
pub use pod::{Container, ContainerState, DnsPolicy, Pod, PodFacts, StateDetail};
pub use service::{Service, ServiceFacts, ServicePort, ServiceType};
pub use small_kinds::{ApiGroup, ConfigMap, Event, Lease, NetworkPolicy, ServiceCidr};
pub use workload::Workload;

#[cfg(test)]
fn slim<T: Object>(json: serde_json::Value) -> T::Slim {
    T::parse(json.to_string().as_bytes()).unwrap().slim()
}

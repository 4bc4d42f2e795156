//! Ingress and IngressClass.

use nodenet_core::analysis::policy::PortRef;
use serde::Deserialize;

use crate::kind::{INGRESS, INGRESS_CLASS, Kind};
use crate::{Annotated, Reference, Resource};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Ingress {
    pub metadata: Annotated,
    pub spec: Spec,
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an Ingress's spec")]
pub struct Spec {
    pub ingress_class_name: Option<String>,
    pub default_backend: Option<Backend>,
    pub tls: Vec<Tls>,
    pub rules: Vec<Rule>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "hosts and a secretName")]
pub struct Tls {
    pub hosts: Vec<String>,
    pub secret_name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an Ingress's rule")]
pub struct Rule {
    /// Empty for every host.
    pub host: String,
    pub http: Paths,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a rule's paths")]
pub struct Paths {
    pub paths: Vec<Path>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a path and its backend")]
pub struct Path {
    pub path: String,
    pub path_type: PathType,
    pub backend: Backend,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
pub enum PathType {
    Exact,
    Prefix,
    #[default]
    ImplementationSpecific,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a service or a resource")]
pub struct Backend {
    pub service: Option<ServiceBackend>,
    pub resource: Option<Reference>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a Service's name and port")]
pub struct ServiceBackend {
    pub name: String,
    port: BackendPort,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a port's number or name")]
struct BackendPort {
    name: Option<String>,
    number: Option<u16>,
}

impl ServiceBackend {
    pub fn port(&self) -> Option<PortRef> {
        let number = self.port.number.filter(|number| *number > 0).map(PortRef::Number);
        number.or_else(|| self.port.name.clone().map(PortRef::Name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    load_balancer: Balancer,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Balancer {
    ingress: Vec<Address>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    ip: Option<String>,
    hostname: Option<String>,
}

impl Resource for Ingress {
    const KIND: &'static Kind = INGRESS;
}

impl Ingress {
    /// The older annotation needs no IngressClass of that name.
    pub fn class_name(&self) -> Option<&str> {
        self.spec.ingress_class_name.as_deref().or(self.metadata.annotation("kubernetes.io/ingress.class"))
    }

    /// The addresses or names that its controller has published.
    pub fn addresses(&self) -> Vec<&str> {
        let published = self.status.load_balancer.ingress.iter();
        published.filter_map(|address| address.ip.as_deref().or(address.hostname.as_deref())).collect()
    }

    pub fn paths(&self) -> impl Iterator<Item = (&Rule, &Path)> {
        self.spec.rules.iter().flat_map(|rule| rule.http.paths.iter().map(move |path| (rule, path)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct IngressClass {
    pub metadata: Annotated,
    pub spec: ClassSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an IngressClass's spec")]
pub struct ClassSpec {
    pub controller: String,
}

impl Resource for IngressClass {
    const KIND: &'static Kind = INGRESS_CLASS;
}

impl IngressClass {
    pub fn is_default(&self) -> bool {
        self.metadata.annotation("ingressclass.kubernetes.io/is-default-class") == Some("true")
    }
}

//! Gateway API. Manifests lack the defaults that its schemas fill in, so these types supply them.

mod route;

use std::collections::BTreeMap;
use std::fmt;

use nodenet_core::analysis::selector::Selector;
use serde::Deserialize;
use serde_json::Value;

pub use self::route::{Filter, HttpRoute, Match, MatchType, Pair, Rule};
use crate::kind::{GATEWAY, GATEWAY_CLASS, Kind, REFERENCE_GRANT};
use crate::{Annotated, Resource};

/// A parent, a backend, a certificate, or one side of a grant.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a reference to an object")]
pub struct ObjectRef {
    pub group: Option<String>,
    pub kind: Option<String>,
    pub namespace: Option<String>,
    pub name: String,
    pub section_name: Option<String>,
    pub port: Option<u16>,
}

impl ObjectRef {
    /// Whether it is of the kind that such a reference means by default.
    pub fn is_of(&self, usual: &Kind) -> bool {
        self.group.as_deref().is_none_or(|group| group == usual.group)
            && self.kind.as_deref().is_none_or(|kind| kind == usual.name)
    }

    pub fn namespace_or<'a>(&'a self, own: &'a str) -> &'a str {
        self.namespace.as_deref().unwrap_or(own)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Condition {
    r#type: String,
    pub status: String,
    pub reason: String,
    message: String,
    observed_generation: Option<i64>,
}

impl Condition {
    pub fn holds(&self) -> bool {
        self.status == "True"
    }

    pub fn fails(&self) -> bool {
        self.status == "False"
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} is {} ({})", self.r#type, self.status, self.reason)?;
        if self.message.is_empty() { Ok(()) } else { write!(f, ": {}", crate::clip(&self.message)) }
    }
}

#[derive(Default, Deserialize)]
pub struct Conditions(Option<Vec<Condition>>);

impl Conditions {
    /// Only if the controller has said it of the object as it is now.
    pub fn current(&self, name: &str, of: &Annotated) -> Option<&Condition> {
        let is_current = |it: &&Condition| it.observed_generation.zip(of.generation).is_none_or(|(at, now)| at >= now);
        self.0.iter().flatten().find(|it| it.r#type == name).filter(|it| !of.unapplied && is_current(it))
    }

    /// Until a controller speaks, there are none, or only the schema's own, which are `Unknown`.
    pub fn are_pending(&self) -> bool {
        self.0.iter().flatten().all(|it| it.status == "Unknown")
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GatewayClass {
    pub metadata: Annotated,
    pub spec: ClassSpec,
    pub status: ClassStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a GatewayClass's spec")]
pub struct ClassSpec {
    pub controller_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ClassStatus {
    pub conditions: Conditions,
    /// Bare names before version 1.2.
    supported_features: Option<Vec<Value>>,
}

impl Resource for GatewayClass {
    const KIND: &'static Kind = GATEWAY_CLASS;
}

impl GatewayClass {
    pub fn supports(&self, feature: &str) -> bool {
        self.status.supported_features.iter().flatten().any(|it| it == feature || it["name"] == feature)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Gateway {
    pub metadata: Annotated,
    pub spec: GatewaySpec,
    pub status: GatewayStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a Gateway's spec")]
pub struct GatewaySpec {
    pub gateway_class_name: String,
    pub listeners: Vec<Listener>,
    tls: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a listener")]
pub struct Listener {
    pub name: String,
    /// Empty for every host.
    pub hostname: String,
    pub port: u16,
    pub protocol: String,
    pub tls: ListenerTls,
    pub allowed_routes: AllowedRoutes,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a listener's TLS settings")]
pub struct ListenerTls {
    pub certificate_refs: Vec<ObjectRef>,
    /// Some controllers are given their certificate here.
    pub options: BTreeMap<String, Value>,
    /// Before version 1.4.
    frontend_validation: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "namespaces and kinds")]
pub struct AllowedRoutes {
    pub namespaces: AllowedNamespaces,
    pub kinds: Vec<ObjectRef>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "from and a selector")]
pub struct AllowedNamespaces {
    pub from: FromNamespaces,
    pub selector: Option<Selector>,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
pub enum FromNamespaces {
    #[default]
    Same,
    All,
    Selector,
    None,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct GatewayStatus {
    pub conditions: Conditions,
    addresses: Option<Vec<Address>>,
    listeners: Option<Vec<ListenerStatus>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Address {
    value: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListenerStatus {
    name: String,
    conditions: Conditions,
}

impl Resource for Gateway {
    const KIND: &'static Kind = GATEWAY;
}

impl Gateway {
    /// The addresses or names that its controller has published.
    pub fn addresses(&self) -> Vec<&str> {
        self.status.addresses.iter().flatten().map(|address| address.value.as_str()).collect()
    }

    /// Whether this listener turns away a client that shows no certificate of its own.
    pub fn validates_clients(&self, listener: &Listener) -> bool {
        let frontend = &self.spec.tls["frontend"];
        let for_port = frontend["perPort"].as_array().into_iter().flatten().find(|it| it["port"] == listener.port);
        let validation = &for_port.map_or(&frontend["default"], |it| &it["tls"])["validation"];
        listener.tls.frontend_validation.is_some()
            || (validation.is_object() && validation["mode"] != "AllowInsecureFallback")
    }

    pub fn listener_condition(&self, listener: &Listener, name: &str) -> Option<&Condition> {
        let status = self.status.listeners.iter().flatten().find(|status| status.name == listener.name)?;
        status.conditions.current(name, &self.metadata)
    }
}

impl Listener {
    pub fn speaks_http(&self) -> bool {
        self.protocol == "HTTP" || self.protocol == "HTTPS"
    }

    pub fn speaks_tls(&self) -> bool {
        self.protocol == "HTTPS" || self.protocol == "TLS"
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct ReferenceGrant {
    spec: GrantSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a ReferenceGrant's spec")]
struct GrantSpec {
    from: Vec<ObjectRef>,
    to: Vec<ObjectRef>,
}

impl Resource for ReferenceGrant {
    const KIND: &'static Kind = REFERENCE_GRANT;
}

impl ReferenceGrant {
    /// Whether objects of one kind in `namespace` may refer to `name`, which is in the grant's own.
    pub fn allows(&self, from: &Kind, namespace: &str, to: &Kind, name: &str) -> bool {
        let names = |side: &ObjectRef, kind: &Kind| {
            side.group.as_deref().unwrap_or_default() == kind.group && side.kind.as_deref() == Some(kind.name)
        };
        self.spec.from.iter().any(|side| names(side, from) && side.namespace.as_deref() == Some(namespace))
            && self.spec.to.iter().any(|side| names(side, to) && (side.name.is_empty() || side.name == name))
    }
}

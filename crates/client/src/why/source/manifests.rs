//! The objects of the files, of every kind. Each is kept as text, and decoded when a step asks for it.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use nodenet_k8s::kind::Kind;
use nodenet_k8s::{Meta, Named};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::doubts::Doubt;
use super::{Query, Read, checks};

/// The kinds of Kubernetes itself are left out by their groups. These others make no pod and no Service either.
const INERT_KINDS: [&str; 9] =
    ["Policy", "Route", "Monitor", "Rule", "Secret", "Certificate", "Issuer", "Middleware", "ScaledObject"];
const INERT_GROUPS: [&str; 6] =
    ["networking.istio.io", "security.istio.io", "projectcalico.org", "cilium.io", "antrea.io", "cert-manager.io"];

#[derive(Default)]
pub struct Manifests {
    /// By API group and kind, then by namespace and name.
    objects: BTreeMap<(String, String), BTreeMap<(String, String), Stored>>,
    /// One for each API group.
    pub(super) versions: BTreeMap<String, String>,
    pub(super) namespaces: BTreeSet<String>,
    pub doubts: Vec<Doubt>,
    pub notes: Vec<String>,
    /// Where objects without a namespace went, if there were any.
    pub defaulted_to: Option<String>,
    /// Where they would go, unless the user has chosen that.
    pub assumed_namespace: Option<String>,
}

pub(super) struct Stored {
    pub json: Box<str>,
    pub file: Rc<str>,
    pub line: u64,
    pub is_defaulted: bool,
}

/// One object of the files.
#[derive(Clone, Copy)]
pub struct Written<'a> {
    /// Empty for a kind that has none.
    pub namespace: &'a str,
    pub name: &'a str,
    stored: &'a Stored,
}

impl Manifests {
    pub(super) fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.doubts.is_empty()
    }

    pub(super) fn insert(&mut self, (group, kind): (&str, &str), key: (String, String), stored: Stored) {
        let objects = self.objects.entry((group.into(), kind.into())).or_default();
        let is_read = Kind::in_manifests().any(|known| known.name == kind);
        if let Some(earlier) = objects.get(&key).filter(|earlier| is_read && earlier.json != stored.json) {
            self.notes.push(format!("the {kind} {} in {} replaces the one in {}", key.1, stored.file, earlier.file));
        }
        objects.insert(key, stored);
    }

    fn of_kind(&self, kind: &Kind) -> Option<&BTreeMap<(String, String), Stored>> {
        self.objects.get(&(kind.group.into(), kind.name.into()))
    }

    pub fn get(&self, kind: &Kind, namespace: Option<&str>, name: &str) -> Option<Written<'_>> {
        let Some(namespace) = namespace else { return self.all(kind, None).find(|object| object.name == name) };
        let ((namespace, name), stored) = self.of_kind(kind)?.get_key_value(&(namespace.into(), name.into()))?;
        Some(Written { namespace, name, stored })
    }

    /// In this namespace, or in all.
    pub fn all(&self, kind: &Kind, within: Option<&str>) -> impl Iterator<Item = Written<'_>> + use<'_> {
        let (namespaced, within) = (kind.namespaced, within.filter(|_| kind.namespaced).map(String::from));
        let objects = self.of_kind(kind).into_iter().flatten();
        let near = objects.filter(move |((namespace, _), _)| within.as_ref().is_none_or(|within| within == namespace));
        near.map(move |((namespace, name), stored)| Written {
            namespace: if namespaced { namespace } else { "" },
            name,
            stored,
        })
    }

    /// Those that name no namespace, unless the user has chosen one for them.
    pub fn defaulted(&self, kind: &Kind) -> impl Iterator<Item = Written<'_>> + use<'_> {
        self.all(kind, None).filter(|written| self.assumed_namespace.is_some() && written.is_defaulted())
    }

    pub(super) fn list<T: DeserializeOwned>(&self, kind: &Kind, query: &Query) -> Read<Vec<T>> {
        self.list_if(kind, query, |_| true)
    }

    /// For when all of them together could cost too much memory.
    pub fn list_if<T: DeserializeOwned>(&self, kind: &Kind, query: &Query, keep: impl Fn(&T) -> bool) -> Read<Vec<T>> {
        let mut found = Vec::new();
        for object in self.all(kind, query.namespace) {
            if query.labels.is_empty() || query.labels.matches(&object.metadata()?.labels) {
                found.extend(Some(object.decode::<T>()?).filter(&keep));
            }
        }
        Ok(found)
    }

    /// The objects of kinds that `why` does not know, whose operators may make pods and Services in this namespace.
    /// `wanted` is the name or selector of what is missing. What is made for a Gateway has the Gateway's name in it.
    pub fn may_make_more(&self, namespace: &str, wanted: &str) -> Vec<String> {
        let parts = format!("-{}-", wanted.replace(['=', ','], "-"));
        let mut makers = Vec::new();
        for ((group, kind), objects) in self.objects.iter().filter(|((group, kind), _)| is_an_operators(group, kind)) {
            // One that names no namespace may be of a kind that has none.
            let near = objects.iter().filter(|((own, _), stored)| own == namespace || stored.is_defaulted);
            let near = near.filter(|((_, name), _)| kind != "Gateway" || parts.contains(&format!("-{name}-")));
            makers.extend(near.map(|((_, name), _)| format!("the {kind} {name} ({group})")));
        }
        makers
    }
}

fn is_an_operators(group: &str, kind: &str) -> bool {
    let is_inert = !group.contains('.')
        || group.ends_with(".k8s.io")
        || INERT_GROUPS.iter().any(|inert| group.ends_with(inert))
        || INERT_KINDS.iter().any(|inert| kind.ends_with(inert))
        || Kind::ends().any(|known| (known.group, known.name) == (group, kind));
    // Many controllers make a Deployment and a Service for each Gateway.
    !is_inert || (group, kind) == ("gateway.networking.k8s.io", "Gateway")
}

impl Written<'_> {
    /// "FILE, line N".
    pub fn place(&self) -> String {
        format!("{}, line {}", self.stored.file, self.stored.line)
    }

    /// Its file gives it no namespace.
    pub fn is_defaulted(&self) -> bool {
        self.stored.is_defaulted
    }

    /// Of an Ingress or an HTTPRoute: the first key that the API does not know.
    pub fn stray_routing_key(&self, kind: &Kind) -> Option<String> {
        checks::stray_routing_key(kind, &self.json()).map(|path| path.join("."))
    }

    pub(super) fn json(&self) -> Value {
        let mut json: Value = serde_json::from_str(&self.stored.json).unwrap_or_default();
        if let Some(metadata) = json.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.insert("name".into(), self.name.into());
            metadata.insert("namespace".into(), self.namespace.into());
        }
        json
    }

    pub fn decode<T: DeserializeOwned>(&self) -> Read<T> {
        self.decode_as(&self.json())
    }

    /// `json` is this object, or what applying it would give.
    pub(super) fn decode_as<T: DeserializeOwned>(&self, json: &Value) -> Read<T> {
        checks::typed(json)
            .map_err(|(_, cause)| format!("{}: {} cannot be read: {cause}", self.place(), self.name).into())
    }

    pub(super) fn metadata(&self) -> Read<Meta> {
        // This spares a tree of the whole object, unless there is a flaw to name.
        let Named { metadata } = serde_json::from_str(&self.stored.json).or_else(|_| self.decode())?;
        Ok(Meta { name: self.name.into(), namespace: self.namespace.into(), ..metadata })
    }
}

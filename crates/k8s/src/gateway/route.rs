use std::fmt;

use serde::Deserialize;

use super::{Condition, Conditions, ObjectRef};
use crate::kind::{HTTP_ROUTE, Kind};
use crate::{Annotated, Resource};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HttpRoute {
    pub metadata: Annotated,
    pub spec: Spec,
    status: Status,
}

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an HTTPRoute's spec")]
pub struct Spec {
    pub parent_refs: Vec<ObjectRef>,
    pub hostnames: Vec<String>,
    pub rules: Vec<Rule>,
}

impl Default for Spec {
    fn default() -> Self {
        Self { parent_refs: Vec::new(), hostnames: Vec::new(), rules: vec![Rule::default()] }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "an HTTPRoute's rule")]
pub struct Rule {
    matches: Vec<Match>,
    pub filters: Vec<Filter>,
    pub backend_refs: Vec<BackendRef>,
}

impl Rule {
    /// A rule that lists none takes every request.
    pub fn matches(&self) -> &[Match] {
        static EVERYTHING: [Match; 1] = [Match {
            path: PathMatch { r#type: None, value: None },
            method: None,
            headers: Vec::new(),
            query_params: Vec::new(),
        }];
        if self.matches.is_empty() { &EVERYTHING } else { &self.matches }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a match")]
pub struct Match {
    path: PathMatch,
    pub method: Option<String>,
    pub headers: Vec<Pair>,
    pub query_params: Vec<Pair>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a type and a value")]
struct PathMatch {
    r#type: Option<MatchType>,
    value: Option<String>,
}

/// A header or a query parameter.
#[derive(Default, Deserialize)]
#[serde(default, expecting = "a name and a value")]
pub struct Pair {
    pub r#type: MatchType,
    pub name: String,
    pub value: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
pub enum MatchType {
    #[default]
    Exact,
    PathPrefix,
    RegularExpression,
}

impl Match {
    pub fn path(&self) -> (MatchType, &str) {
        (self.path.r#type.unwrap_or(MatchType::PathPrefix), self.path.value.as_deref().unwrap_or("/"))
    }
}

/// Without the values of headers and parameters, which may be keys.
impl fmt::Display for Match {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (kind, path) = self.path();
        write!(f, "{kind:?} {path}")?;
        self.method.iter().try_for_each(|method| write!(f, ", the method {method}"))?;
        self.headers.iter().try_for_each(|header| write!(f, ", the header {}", header.name))?;
        self.query_params.iter().try_for_each(|parameter| write!(f, ", the parameter {}", parameter.name))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a filter")]
pub struct Filter {
    pub r#type: String,
    pub request_redirect: Change,
    pub url_rewrite: Change,
}

/// What a redirect or a rewrite changes.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a redirect or a rewrite")]
pub struct Change {
    pub status_code: Option<u16>,
    scheme: Option<String>,
    hostname: Option<String>,
    port: Option<u16>,
    path: PathChange,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a new path or prefix")]
struct PathChange {
    replace_full_path: Option<String>,
    replace_prefix_match: Option<String>,
}

impl Change {
    /// Each as "the host example.org".
    pub fn parts(&self) -> impl Iterator<Item = String> {
        let parts = [
            ("scheme", self.scheme.clone()),
            ("host", self.hostname.clone()),
            ("port", self.port.map(|port| port.to_string())),
            ("path", self.path.replace_full_path.clone()),
            ("prefix", self.path.replace_prefix_match.clone()),
        ];
        parts.into_iter().filter_map(|(part, value)| Some(format!("the {part} {}", value?)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "a reference to a backend")]
pub struct BackendRef {
    #[serde(flatten)]
    pub to: ObjectRef,
    weight: Option<u32>,
    pub filters: Vec<Filter>,
}

impl BackendRef {
    pub fn weight(&self) -> u64 {
        self.weight.unwrap_or(1).into()
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    parents: Option<Vec<ParentStatus>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ParentStatus {
    parent_ref: ObjectRef,
    conditions: Conditions,
}

impl Resource for HttpRoute {
    const KIND: &'static Kind = HTTP_ROUTE;
}

impl HttpRoute {
    /// What the controller of this parent says of the route.
    pub fn condition(&self, parent: &ObjectRef, name: &str) -> Option<&Condition> {
        let own = &self.metadata.namespace;
        let is_same = |other: &ObjectRef| {
            (other.namespace_or(own), &other.name, &other.section_name, other.port)
                == (parent.namespace_or(own), &parent.name, &parent.section_name, parent.port)
        };
        let mut statuses = self.status.parents.iter().flatten().filter(|status| is_same(&status.parent_ref));
        statuses.find_map(|status| status.conditions.current(name, &self.metadata))
    }

    /// Whether the controller has found every backend, and may use it.
    pub fn has_resolved_refs(&self) -> bool {
        self.spec.parent_refs.iter().filter_map(|parent| self.condition(parent, "ResolvedRefs")).any(Condition::holds)
    }
}

//! Which objects to ask for.

use kube::core::Request;
use kube::core::params::ListParams;
use nodenet_k8s::SERVICE_NAME;
use nodenet_k8s::kind::{Kind, SLICE};

#[derive(Debug, Clone)]
pub struct Query {
    pub kind: &'static Kind,
    namespace: Option<String>,
    pub params: ListParams,
    /// A longer answer is broken off.
    pub most_bytes: usize,
}

/// Many times the largest object.
pub const MOST_BYTES: usize = 128 << 20;

/// Splits `namespace/name`; the namespace of a cluster-scoped object is empty.
pub fn split_name(name: &str) -> (&str, &str) {
    name.split_once('/').unwrap_or(("", name))
}

impl Query {
    /// Across all namespaces if `namespace` is empty.
    pub fn new(kind: &'static Kind, namespace: &str) -> Self {
        let namespace = (!namespace.is_empty()).then(|| namespace.to_owned());
        Self { kind, namespace, params: ListParams::default(), most_bytes: MOST_BYTES }
    }

    /// The one object `namespace/name`, or `name`.
    pub fn named(kind: &'static Kind, name: &str) -> Self {
        let (namespace, name) = split_name(name);
        Self::new(kind, namespace).fields(format!("metadata.name={name}"))
    }

    /// The EndpointSlices of the Service `namespace/name`.
    pub fn slices_of(service: &str) -> Self {
        let (namespace, name) = split_name(service);
        Self::new(SLICE, namespace).labels(format!("{SERVICE_NAME}={name}"))
    }

    pub fn fields(mut self, selector: String) -> Self {
        self.params.field_selector = Some(selector);
        self
    }

    pub fn labels(mut self, selector: String) -> Self {
        self.params.label_selector = Some(selector);
        self
    }

    pub fn limit(mut self, limit: u32) -> Self {
        self.params.limit = Some(limit);
        self
    }

    pub fn at_most_bytes(self, most_bytes: usize) -> Self {
        Self { most_bytes, ..self }
    }

    /// Lets the API server answer from its cache, which spares etcd and works while etcd does not.
    /// The cache takes no limit, and kube would keep the limit and leave out the version.
    pub fn cached(mut self) -> Self {
        self.params.limit = None;
        self.not_older_than("0")
    }

    pub fn not_older_than(mut self, version: &str) -> Self {
        self.params = self.params.at(version).matching(kube::core::params::VersionMatch::NotOlderThan);
        self
    }

    pub fn request(&self) -> Request {
        Request::new(self.kind.path(self.namespace.as_deref()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cached_list_reaches_the_cache_though_it_had_a_limit() {
        let query = Query::new(SLICE, "a").limit(4).cached();
        let uri = query.request().list(&query.params).unwrap().uri().to_string();
        assert!(uri.contains("resourceVersion=0") && !uri.contains("limit"), "{uri}");
    }
}

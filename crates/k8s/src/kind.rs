//! Where the API serves each kind of object.

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Kind {
    pub prefix: &'static str,
    pub plural: &'static str,
}

impl Kind {
    /// `prefix` is such as `/apis/GROUP/VERSION`.
    pub const fn new(prefix: &'static str, plural: &'static str) -> Self {
        Self { prefix, plural }
    }

    /// Whether the stock `edit` role can write such objects, and so make them as large as etcd allows.
    pub fn is_written_by_tenants(self) -> bool {
        [PODS, SERVICES, EVENTS].contains(&self)
    }
}

pub const NODES: Kind = Kind { prefix: "/api/v1", plural: "nodes" };
pub const NODE_STATUS: Kind = Kind { prefix: "/api/v1", plural: "nodes/status" };
pub const LEASES: Kind = Kind { prefix: "/apis/coordination.k8s.io/v1", plural: "leases" };
pub const PODS: Kind = Kind { prefix: "/api/v1", plural: "pods" };
pub const SERVICES: Kind = Kind { prefix: "/api/v1", plural: "services" };
pub const EVENTS: Kind = Kind { prefix: "/api/v1", plural: "events" };
pub const SLICES: Kind = Kind { prefix: "/apis/discovery.k8s.io/v1", plural: "endpointslices" };
pub const SERVICE_CIDRS: Kind = Kind { prefix: "/apis/networking.k8s.io/v1", plural: "servicecidrs" };
/// Kubernetes 1.31 and 1.32.
pub const BETA_SERVICE_CIDRS: Kind = Kind { prefix: "/apis/networking.k8s.io/v1beta1", plural: "servicecidrs" };

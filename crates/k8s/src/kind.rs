//! The kinds of object: where the API serves each, and what kubectl calls it.

#[derive(Debug, PartialEq)]
pub struct Kind {
    pub name: &'static str,
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub plural: &'static str,
    pub short: &'static str,
    pub namespaced: bool,
}

pub const fn kind(name: &'static str, group: &'static str, plural: &'static str, short: &'static str) -> Kind {
    Kind { name, group, version: "v1", plural, short, namespaced: true }
}

pub const POD: &Kind = &kind("Pod", "", "pods", "po");
pub const SERVICE: &Kind = &kind("Service", "", "services", "svc");
pub const NAMESPACE: &Kind = &kind("Namespace", "", "namespaces", "ns").cluster_wide();
pub const NODE: &Kind = &kind("Node", "", "nodes", "no").cluster_wide();
pub const NODE_STATUS: &Kind = &Kind { plural: "nodes/status", ..*NODE };
pub const EVENT: &Kind = &kind("Event", "", "events", "ev");
pub const LEASE: &Kind = &kind("Lease", "coordination.k8s.io", "leases", "lease");
/// These are at `/apis/NAME`.
pub const API_GROUP: &Kind = &kind("APIGroup", "", "apis", "");
pub const CONFIG_MAP: &Kind = &kind("ConfigMap", "", "configmaps", "cm");
pub const ENDPOINTS: &Kind = &kind("Endpoints", "", "endpoints", "ep");
pub const SLICE: &Kind = &kind("EndpointSlice", "discovery.k8s.io", "endpointslices", "endpointslice");
pub const POLICY: &Kind = &kind("NetworkPolicy", "networking.k8s.io", "networkpolicies", "netpol");
pub const SERVICE_CIDR: &Kind = &kind("ServiceCIDR", "networking.k8s.io", "servicecidrs", "servicecidr").cluster_wide();
/// Kubernetes 1.31 and 1.32.
pub const BETA_SERVICE_CIDR: &Kind = &Kind { version: "v1beta1", ..*SERVICE_CIDR };
pub const CILIUM_NODE: &Kind =
    &Kind { version: "v2", ..kind("CiliumNode", "cilium.io", "ciliumnodes", "cn").cluster_wide() };
pub const CILIUM_POOL: &Kind =
    &Kind { name: "CiliumPodIPPool", plural: "ciliumpodippools", short: "cpip", ..*CILIUM_NODE };
pub const ALPHA_CILIUM_POOL: &Kind = &Kind { version: "v2alpha1", ..*CILIUM_POOL };
/// All that is ever asked is whether one exists.
pub const SECRET: &Kind = &kind("Secret", "", "secrets", "secret");
pub const INGRESS: &Kind = &kind("Ingress", "networking.k8s.io", "ingresses", "ing");
pub const INGRESS_CLASS: &Kind = &kind("IngressClass", INGRESS.group, "ingressclasses", "ingressclass").cluster_wide();
pub const GATEWAY: &Kind = &kind("Gateway", "gateway.networking.k8s.io", "gateways", "gtw");
pub const GATEWAY_CLASS: &Kind = &kind("GatewayClass", GATEWAY.group, "gatewayclasses", "gc").cluster_wide();
pub const HTTP_ROUTE: &Kind = &kind("HTTPRoute", GATEWAY.group, "httproutes", "httproute");
pub const REFERENCE_GRANT: &Kind =
    &Kind { version: "v1beta1", ..kind("ReferenceGrant", GATEWAY.group, "referencegrants", "refgrant") };
pub const DEPLOYMENT: &Kind = &kind("Deployment", "apps", "deployments", "deploy");
pub const STATEFUL_SET: &Kind = &kind("StatefulSet", "apps", "statefulsets", "sts");
pub const DAEMON_SET: &Kind = &kind("DaemonSet", "apps", "daemonsets", "ds");
pub const JOB: &Kind = &kind("Job", "batch", "jobs", "job");
pub const CRON_JOB: &Kind = &kind("CronJob", "batch", "cronjobs", "cj");

pub const WORKLOADS: [&Kind; 9] = [
    DEPLOYMENT,
    STATEFUL_SET,
    DAEMON_SET,
    JOB,
    CRON_JOB,
    &kind("ReplicaSet", "apps", "replicasets", "rs"),
    &kind("ReplicationController", "", "replicationcontrollers", "rc"),
    &kind("DeploymentConfig", "apps.openshift.io", "deploymentconfigs", "dc"),
    &Kind { version: "v1alpha1", ..kind("Rollout", "argoproj.io", "rollouts", "ro") },
];

/// Those by which a request from outside comes in.
pub const DOORS: [&Kind; 3] = [INGRESS, GATEWAY, HTTP_ROUTE];

impl Kind {
    /// Those that can be an end of a flow.
    pub fn ends() -> impl Iterator<Item = &'static Self> {
        [POD, SERVICE].into_iter().chain(WORKLOADS)
    }

    /// Those that are read from manifests.
    pub fn in_manifests() -> impl Iterator<Item = &'static Self> {
        let policies = crate::policy_kinds::ALL.map(|(_, kind)| kind);
        let doors = DOORS.into_iter().chain([INGRESS_CLASS, GATEWAY_CLASS, REFERENCE_GRANT]);
        Self::ends().chain([NAMESPACE, NODE, CONFIG_MAP, ENDPOINTS, SLICE, POLICY]).chain(policies).chain(doors)
    }

    pub fn spellings(&self) -> [String; 3] {
        [self.name.to_lowercase(), self.plural.into(), self.short.into()]
    }

    pub const fn cluster_wide(self) -> Self {
        Self { namespaced: false, ..self }
    }

    /// Whether the stock `edit` role can write such objects, and so make them as large as etcd allows.
    pub fn is_written_by_tenants(&self) -> bool {
        [POD, SERVICE, EVENT].contains(&self)
    }

    /// As RBAC and `kubectl auth can-i` name it.
    pub fn resource(&self) -> String {
        if self.group.is_empty() { self.plural.into() } else { format!("{}.{}", self.plural, self.group) }
    }

    pub fn path(&self, namespace: Option<&str>) -> String {
        if self == API_GROUP {
            return "/apis".into();
        }
        let root = if self.group.is_empty() { "/api".into() } else { format!("/apis/{}", self.group) };
        let scope = namespace.map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        format!("{root}/{}{scope}/{}", self.version, self.plural)
    }
}

//! The kinds of policy other than NetworkPolicy. The versions here are the usual ones; discovery gives a cluster's own.

use nodenet_core::analysis::policy::Vendor::{self, Antrea, Calico, Cilium, Eks, Istio, Kubernetes};

use crate::kind::Kind;

pub const ADMIN_GROUP: &str = "policy.networking.k8s.io";
pub const EKS_GROUP: &str = "networking.k8s.aws";

pub const ADMIN: &Kind = &policy("AdminNetworkPolicy", ADMIN_GROUP, "v1alpha1", "adminnetworkpolicies").cluster_wide();
pub const BASELINE: &Kind =
    &Kind { name: "BaselineAdminNetworkPolicy", plural: "baselineadminnetworkpolicies", ..*ADMIN };
pub const CLUSTER: &Kind =
    &policy("ClusterNetworkPolicy", ADMIN_GROUP, "v1alpha2", "clusternetworkpolicies").cluster_wide();
pub const PEER_AUTHENTICATION: &Kind = &policy("PeerAuthentication", "security.istio.io", "v1", "peerauthentications");

const CALICO: &Kind = &policy("NetworkPolicy", "projectcalico.org", "v3", "networkpolicies");
const CALICO_GLOBAL: &Kind =
    &Kind { name: "GlobalNetworkPolicy", plural: "globalnetworkpolicies", ..*CALICO }.cluster_wide();
const CILIUM: &Kind = &policy("CiliumNetworkPolicy", "cilium.io", "v2", "ciliumnetworkpolicies");

pub const ALL: [(Vendor, &Kind); 15] = [
    (Kubernetes, ADMIN),
    (Kubernetes, BASELINE),
    (Kubernetes, CLUSTER),
    (Calico, CALICO),
    (Calico, CALICO_GLOBAL),
    (Calico, &Kind { group: "crd.projectcalico.org", version: "v1", ..*CALICO }),
    (Calico, &Kind { group: "crd.projectcalico.org", version: "v1", ..*CALICO_GLOBAL }),
    (Cilium, CILIUM),
    (
        Cilium,
        &Kind { name: "CiliumClusterwideNetworkPolicy", plural: "ciliumclusterwidenetworkpolicies", ..*CILIUM }
            .cluster_wide(),
    ),
    (Antrea, &Kind { group: "crd.antrea.io", version: "v1beta1", ..*CALICO }),
    (Antrea, &Kind { group: "crd.antrea.io", version: "v1beta1", ..*CLUSTER }),
    (Eks, &policy("ApplicationNetworkPolicy", EKS_GROUP, "v1alpha1", "applicationnetworkpolicies")),
    (Eks, &Kind { group: EKS_GROUP, version: "v1alpha1", ..*CLUSTER }),
    (Istio, &Kind { name: "AuthorizationPolicy", plural: "authorizationpolicies", ..*PEER_AUTHENTICATION }),
    (Istio, PEER_AUTHENTICATION),
];

const fn policy(name: &'static str, group: &'static str, version: &'static str, plural: &'static str) -> Kind {
    Kind { name, group, version, plural, short: "", namespaced: true }
}

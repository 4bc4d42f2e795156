//! Every object that a run makes.

use std::time::Duration;

use nodenet_core::analysis::selector::Labels;
use nodenet_k8s::kind::{CONFIG_MAP, Kind, NAMESPACE, POD, POLICY, SERVICE};
use serde_json::{Value, json};

use super::wire::{self, ECHO_PORT, WEB_PORT};
use crate::Failure;
use crate::in_pod::{container_spec, without_a_mesh};

/// On all of a run's objects, with the run's name.
pub const RUN_LABEL: &str = "nodenet-test";
const ROLE_LABEL: &str = "nodenet-test-role";
const NODE_LABEL: &str = "nodenet-test-node";
/// Longer than a run in which every test uses up its patience.
const LIFETIME: Duration = Duration::from_secs(240);
const LIFETIME_FOR_EACH_NODE: Duration = Duration::from_secs(2);
/// The API server may be away when a hold ends, as in an upgrade.
pub const AFTER_A_HOLD: Duration = Duration::from_secs(120);

/// Each node has one pod of each role. The client sends the probes, and both answer them.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Client,
    Server,
}

/// Nodes are given by their numbers in the run.
#[derive(Clone, Copy)]
pub enum ServicePlan {
    /// Leads to this pod alone.
    ClusterIp(Role, usize),
    Headless(usize),
    /// Leads each client back to itself.
    Hairpin,
    NodePort(usize),
    /// kube-proxy does not keep a pod's packets on the node that they enter, so each node needs a Service of its own.
    LocalNodePort(usize),
    /// Both pods of a node. With one backend, a connection that was forgotten would be picked up again unnoticed.
    Pool(usize),
}

#[derive(Clone, Copy)]
pub enum PolicyPlan {
    Deny,
    Allow,
}

pub struct Manifest {
    pub kind: &'static Kind,
    pub name: String,
    pub body: Value,
}

pub struct Blueprint {
    pub run: String,
    pub namespace: String,
    pub image: String,
    pub key: String,
    pub hold: Option<Duration>,
    lifetime: Duration,
}

impl Blueprint {
    pub fn new(namespace: Option<&str>, image: &str, nodes: usize, hold: Option<Duration>) -> Result<Self, Failure> {
        let no_randomness = |_| Failure::Unknown("the system gives no random numbers".into());
        let key: [u8; 16] = ring::rand::generate(&ring::rand::SystemRandom::new()).map_err(no_randomness)?.expose();
        let run = format!("{RUN_LABEL}-{}", String::from_iter(std::iter::repeat_with(fastrand::lowercase).take(6)));
        let held = hold.map_or(Duration::ZERO, |hold| hold + AFTER_A_HOLD);
        Ok(Self {
            namespace: namespace.unwrap_or(&run).into(),
            run,
            image: image.into(),
            key: u128::from_be_bytes(key).to_string(),
            hold,
            lifetime: LIFETIME + LIFETIME_FOR_EACH_NODE * nodes as u32 + held,
        })
    }

    pub fn makes_namespace(&self) -> bool {
        self.namespace == self.run
    }

    /// The object that owns all the others: the namespace, or a ConfigMap in one that was there.
    pub fn anchor(&self) -> Manifest {
        let kind = if self.makes_namespace() { NAMESPACE } else { CONFIG_MAP };
        let mut anchor = self.manifest(kind, self.run.clone(), None);
        if self.makes_namespace() {
            anchor.body["metadata"]["labels"]["pod-security.kubernetes.io/enforce"] = "restricted".into();
        }
        anchor
    }

    pub fn pod_name(&self, role: Role, number: usize) -> String {
        format!("{}-{role}-{number}", self.run)
    }

    pub fn labels(&self, role: Option<Role>, number: Option<usize>) -> Labels {
        let labels = [
            (RUN_LABEL, Some(self.run.clone())),
            (ROLE_LABEL, role.map(|role| role.to_string())),
            (NODE_LABEL, number.map(|number| number.to_string())),
        ];
        labels.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect()
    }

    /// It names its node and tolerates everything, so neither a cordon nor a taint keeps it away.
    pub fn pod(&self, role: Role, number: usize, node: &str, resources: &Value) -> Manifest {
        let name = self.pod_name(role, number);
        let args = ["test-pod".into(), name.clone(), wire::digest(&self.key)];
        let mut container = container_spec("test", &self.image, &args, &Value::Null);
        container["resources"] = resources.clone();
        let spec = json!({
            "nodeName": node,
            "tolerations": [{"operator": "Exists"}],
            "containers": [container],
            "restartPolicy": "Never",
            "activeDeadlineSeconds": self.lifetime.as_secs(),
            "terminationGracePeriodSeconds": 0,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
        });
        let mut pod = self.manifest(POD, name, Some(spec));
        pod.body["metadata"]["labels"] = json!(self.labels(Some(role), Some(number)));
        pod.body["metadata"]["annotations"] = without_a_mesh();
        pod
    }

    pub fn service(&self, plan: ServicePlan) -> Manifest {
        let server = |number| self.labels(Some(Role::Server), Some(number));
        let node_port = |policy| json!({"type": "NodePort", "externalTrafficPolicy": policy});
        let (name, selector, mut spec) = match plan {
            ServicePlan::ClusterIp(role, number) => ("new".into(), self.labels(Some(role), Some(number)), json!({})),
            ServicePlan::Headless(number) => ("headless".into(), server(number), json!({"clusterIP": "None"})),
            ServicePlan::Hairpin => {
                ("hairpin".into(), self.labels(Some(Role::Client), None), json!({"internalTrafficPolicy": "Local"}))
            }
            ServicePlan::NodePort(number) => ("node-port".into(), server(number), node_port("Cluster")),
            ServicePlan::LocalNodePort(number) => (format!("local-{number}"), server(number), node_port("Local")),
            ServicePlan::Pool(number) => (format!("pool-{number}"), self.labels(None, Some(number)), json!({})),
        };
        spec["selector"] = json!(selector);
        spec["ipFamilyPolicy"] = "PreferDualStack".into();
        spec["ports"] = json!([{"name": "web", "port": WEB_PORT}]);
        self.manifest(SERVICE, format!("{}-{name}", self.run), Some(spec))
    }

    pub fn policy(&self, plan: PolicyPlan) -> Manifest {
        let pods = |role| json!({"matchLabels": self.labels(Some(role), None)});
        let from_clients =
            json!({"from": [{"podSelector": pods(Role::Client)}], "ports": [{"port": ECHO_PORT}, {"port": WEB_PORT}]});
        let (name, ingress) = match plan {
            PolicyPlan::Deny => ("deny", json!([])),
            PolicyPlan::Allow => ("allow", json!([from_clients])),
        };
        let spec = json!({"podSelector": pods(Role::Server), "policyTypes": ["Ingress"], "ingress": ingress});
        self.manifest(POLICY, format!("{}-{name}", self.run), Some(spec))
    }

    fn manifest(&self, kind: &'static Kind, name: String, spec: Option<Value>) -> Manifest {
        let version = format!("{}/{}", kind.group, kind.version);
        let metadata = json!({"name": name, "labels": self.labels(None, None)});
        let mut body = json!({"apiVersion": version.trim_start_matches('/'), "kind": kind.name, "metadata": metadata});
        if kind.namespaced {
            body["metadata"]["namespace"] = self.namespace.as_str().into();
        }
        if let Some(spec) = spec {
            body["spec"] = spec;
        }
        Manifest { kind, name, body }
    }
}

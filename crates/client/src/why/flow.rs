//! What the steps learn of the connection, one after another.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use nodenet_core::analysis::policy::{ContainerPort, Transport};
use nodenet_core::model::Family;
use nodenet_k8s::{Pod, Service};

use super::Args;
use super::probe::wire::Url;
use super::report::{Record, Stage, Step};
use super::source::{Read, Source};

pub struct Context<'a> {
    pub source: &'a Source,
    pub args: &'a Args,
    /// Where an address is looked for first.
    pub namespace: String,
    pub flow: Flow,
    pub record: Record,
}

impl Context<'_> {
    /// For another connection on the way, such as a proxy's own.
    pub fn for_hop(&self, clients: Vec<FlowEnd>) -> Self {
        let (flow, record) = (Flow { clients, url: self.flow.url.clone(), ..Flow::default() }, Record::default());
        Self { source: self.source, args: self.args, namespace: self.namespace.clone(), flow, record }
    }

    /// The user has not typed a hop's destination, so what would be bad usage leaves this stage unknown.
    pub fn stop_at(&mut self, followed: Result<(), Stop>, stage: Stage) {
        match followed {
            Ok(()) => {}
            Err(Stop::At(step)) => self.record.add(*step),
            Err(Stop::Usage(message)) => self.record.add(stage.unknown(message)),
        }
    }
}

/// Why the way to the destination cannot be followed further.
pub enum Stop {
    Usage(String),
    At(Box<Step>),
}

impl From<Step> for Stop {
    fn from(step: Step) -> Self {
        Self::At(Box::new(step))
    }
}

/// Stops, with the missing right, where something could not be read.
pub fn needed<T>(stage: Stage, read: Read<T>) -> Result<T, Stop> {
    read.map_err(|unread| unread.step(stage).into())
}

#[derive(Default)]
pub struct Flow {
    /// Never empty. Of a workload's pods, one for each node and set of labels.
    pub clients: Vec<FlowEnd>,
    pub transport: Transport,
    pub lookup: Option<Lookup>,
    /// What the client requests, if TO is an HTTP URL and no proxy takes the call.
    pub url: Option<Url>,
    /// The port that the client dials.
    pub port: Option<u16>,
    /// The Service addresses that the client dials, the preferred family first. Empty when it dials a backend itself.
    pub fronts: Vec<SocketAddr>,
    pub service: Option<Service>,
    /// The node whose node port is dialled.
    pub entry_node: Option<String>,
    /// The backend sees a node's address in place of the client's.
    pub masqueraded: bool,
    pub legs: Vec<Leg>,
    /// The legs lead to backends that get no connections now, and are kept to judge the policies.
    pub idle: bool,
    /// Zone hints may keep a client from some of its legs, and its zone is not known.
    pub may_skip_legs: bool,
}

/// A name that the client resolves.
pub struct Lookup {
    pub name: String,
    /// False for an entry in the pod's hosts file.
    pub asks_dns: bool,
    /// False when the pod asks another resolver than the cluster's.
    pub asks_cluster: bool,
    /// The name outside the cluster that it leads to.
    pub outside: Option<String>,
}

#[derive(Clone, Default)]
pub struct FlowEnd {
    pub name: String,
    pub pod: Option<Pod>,
    pub addresses: Vec<IpAddr>,
    pub ports: Vec<ContainerPort>,
    /// An address in a node's pod range that no pod has.
    pub is_vacant: bool,
    /// A pod of which nothing is known, such as a controller that the files leave out.
    pub is_unseen_pod: bool,
    pub node: Option<String>,
}

/// From one client to one backend.
pub struct Leg {
    pub client: usize,
    pub to: Rc<FlowEnd>,
    pub address: Option<IpAddr>,
    pub port: u16,
}

impl FlowEnd {
    pub fn of(pod: Pod) -> Self {
        let ports = pod.ports().cloned().collect();
        Self {
            name: pod.name().into(),
            addresses: pod.addresses(),
            ports,
            is_vacant: false,
            is_unseen_pod: false,
            node: pod.spec.node_name.clone(),
            pod: Some(pod),
        }
    }

    pub fn at(address: IpAddr, node: Option<String>) -> Self {
        Self { name: address.to_string(), addresses: vec![address], node, ..Self::default() }
    }

    /// Its pod, unless that shares the node's network.
    pub fn on_pod_network(&self) -> Option<&Pod> {
        self.pod.as_ref().filter(|pod| !pod.spec.host_network)
    }

    pub fn is_outside(&self) -> bool {
        self.pod.is_none() && self.node.is_none()
    }

    pub fn families(&self) -> Vec<Family> {
        self.addresses.iter().copied().map(Family::of).collect()
    }

    /// The address that it sends from, towards this one.
    pub fn address_towards(&self, other: Option<IpAddr>) -> Option<IpAddr> {
        self.addresses.iter().copied().find(|own| other.is_none_or(|other| Family::of(other) == Family::of(*own)))
    }

    pub fn is_same_pod(&self, other: &Self) -> bool {
        self.pod.as_ref().zip(other.pod.as_ref()).is_some_and(|(one, other)| {
            !one.stand_in && one.name() == other.name() && one.namespace() == other.namespace()
        })
    }
}

impl Leg {
    pub fn socket(&self) -> Option<SocketAddr> {
        self.address.map(|address| SocketAddr::new(address, self.port))
    }
}

impl Flow {
    /// The client whose spec stands for all.
    pub fn client(&self) -> &FlowEnd {
        &self.clients[0]
    }

    /// The client is the user's machine. Its address, as the cluster sees it, is not known.
    pub fn is_from_here(&self) -> bool {
        self.client().is_outside() && self.client().addresses.is_empty()
    }

    pub fn asks_dns(&self) -> bool {
        self.lookup.as_ref().is_some_and(|lookup| lookup.asks_dns)
    }

    pub fn asks_cluster_dns(&self) -> bool {
        self.lookup.as_ref().is_some_and(|lookup| lookup.asks_dns && lookup.asks_cluster)
    }

    /// Whether a node's Service rules translate the connection.
    pub fn is_proxied(&self) -> bool {
        self.service.as_ref().is_some_and(|service| !service.is_headless())
    }

    /// The legs that carry connections and touch this node, with their indexes.
    pub fn legs_through<'a>(&'a self, node: &'a str) -> impl Iterator<Item = (usize, &'a Leg)> {
        self.legs.iter().enumerate().filter(move |(_, leg)| {
            let nodes = [&self.clients[leg.client].node, &self.entry_node, &leg.to.node];
            !self.idle && nodes.into_iter().flatten().any(|touched| touched == node)
        })
    }

    /// Every client dials this one end directly.
    pub fn lead_to(&mut self, end: FlowEnd, port: u16) {
        let to = Rc::new(end);
        for (index, client) in self.clients.iter().enumerate() {
            let shared = to.addresses.iter().find(|address| client.address_towards(Some(**address)).is_some());
            self.legs.push(Leg {
                client: index,
                to: to.clone(),
                address: shared.or(to.addresses.first()).copied(),
                port,
            });
        }
    }
}

//! Node w1 of a healthy three-node dual-stack cluster, to break one piece at a time.

use std::net::IpAddr;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};

use crate::diagnose::{examine, remember};
use crate::engine::plan::{self, Context};
use crate::model::*;

pub fn parse<T: FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn all<T: FromStr<Err: std::fmt::Debug>>(texts: &str) -> Vec<T> {
    texts.split(' ').map(parse).collect()
}

pub fn ids(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.id.as_str()).collect()
}

fn node(name: &str, number: u8) -> Node {
    Node {
        name: name.into(),
        addresses: all(&format!("198.51.100.{number} fd00:1::{number}")),
        pod_cidrs: all(&format!("10.244.{number}.0/24 fd00:244:0:{number}::/64")),
        max_pods: Some(110),
        ready: true,
        ..Node::default()
    }
}

fn pod_addresses(node: u8, host: u8) -> Vec<IpAddr> {
    all(&format!("10.244.{node}.{host} fd00:244:0:{node}::{host}"))
}

pub fn link(index: u32, name: &str, kind: &str, addresses: &str) -> Link {
    let addresses = all(addresses).into_iter().map(|cidr| Address { cidr, duplicate: false }).collect();
    Link {
        index,
        name: name.into(),
        kind: kind.into(),
        up: true,
        carrier: true,
        mtu: 1500,
        addresses,
        ..Link::default()
    }
}

fn host(resolver: &ResolvConf) -> Host {
    let default_route = |all: &str| Route { destination: parse(all), gateway: None, link: Some(2) };
    let sysctls = [
        "ipv4.ip_forward",
        "ipv6.conf.all.forwarding",
        "bridge.bridge-nf-call-iptables",
        "bridge.bridge-nf-call-ip6tables",
    ];
    Host {
        links: Observed::Present(vec![
            link(2, "eth0", "", "198.51.100.11/24 fd00:1::11/64"),
            Link { ports: 2, ..link(3, "cni0", "bridge", "10.244.11.1/24 fd00:244:0:11::1/64") },
        ]),
        default_routes: Observed::Present(vec![default_route("0.0.0.0/0"), default_route("::/0")]),
        sysctls: sysctls.map(|name| (format!("net.{name}"), Observed::Present(1))).into(),
        conntrack: Observed::Present(Conntrack { entries: 100, limit: 1000, dropped: Some(0), insert_failed: Some(0) }),
        neighbour_tables: Observed::Present(vec![NeighbourTable {
            family: Family::Ipv4,
            entries: 9,
            limit: 1024,
            table_fulls: 0,
        }]),
        resolver: Observed::Present(resolver.clone()),
        ..Host::default()
    }
}

fn cluster() -> Cluster {
    let replicas = [("w1", 11), ("w2", 12)].into_iter().flat_map(|(node, number)| {
        let endpoint =
            move |address| Endpoint { address, ready: true, draining: false, node: Some(node.into()), pod: None };
        pod_addresses(number, 2).into_iter().map(endpoint)
    });
    let service =
        |name: &str, addresses| Service { name: name.into(), addresses: all(addresses), ..Service::default() };
    let pod = |name: &str, host| Pod {
        name: name.into(),
        addresses: pod_addresses(11, host),
        phase: Phase::Running,
        ready: true,
        canary: name.contains("canary"),
        ..Pod::default()
    };
    let peer = |name, number| Peer { node: node(name, number), canary_addresses: pod_addresses(number, 3) };
    Cluster {
        api: Api { service: Some(parse("10.96.0.1:443")), servers: all("198.51.100.10:6443"), ..Api::default() },
        node: Observed::Present(Some(node("w1", 11))),
        pods: Observed::Present(vec![pod("kube-system/coredns", 2), pod("nodenet/canary", 3)]),
        service_cidrs: Observed::Present(all("10.96.0.0/16 fd00:96::/112")),
        dns_service: Observed::Present(Some(Service {
            endpoints: Observed::Present(replicas.collect()),
            ..service("kube-system/kube-dns", "10.96.0.10 fd00:96::a")
        })),
        canary_service: Observed::Present(Some(service("nodenet/canary", "10.96.0.99 fd00:96::99"))),
        peers: Observed::Present(vec![peer("cp", 10), peer("w2", 12)]),
        ..Cluster::default()
    }
}

/// How the network treats a probe: the reason for which it fails, and in how many of 8 tries.
type Treatment = Box<dyn Fn(&ProbeId) -> Option<(Reason, u32)>>;

pub struct Scene {
    pub snapshot: Snapshot,
    network: Treatment,
}

impl Scene {
    pub fn healthy() -> Self {
        let resolver = ResolvConf {
            nameservers: all("10.96.0.10"),
            search: all("a.svc.cluster.local svc.cluster.local cluster.local"),
            ndots: 5,
        };
        let sets = node("w1", 11).pod_cidrs.into_iter().map(|cidr| RangeSet(vec![Range::whole(cidr)])).collect();
        let ipam = Ipam::HostLocal(HostLocal {
            lease_folder: "/leases".into(),
            source: RangeSource::Config,
            range_sets: Observed::Present(sets),
        });
        let network = Network {
            file: "/10-net.conflist".into(),
            name: "net".into(),
            plugin: "bridge".into(),
            bridge: Some("cni0".into()),
            ipam,
        };
        let canary = CanaryPod {
            age_seconds: 60,
            addresses: pod_addresses(11, 3),
            resolver: Observed::Present(resolver.clone()),
            ..CanaryPod::default()
        };
        let snapshot = Snapshot {
            node: "w1".into(),
            taken: parse("2026-01-02T03:04:05Z"),
            policy: DiagnosisSettings { mesh_port: Some(9978), ..DiagnosisSettings::default() },
            host: host(&resolver),
            cni: Cni { config: Observed::Present(CniConfig::Active(network)), leases: Observed::Present(Vec::new()) },
            cluster: cluster(),
            canary: Canary::Connected { since: Uptime(0), pod: canary },
            ..Snapshot::default()
        };
        let mut scene = Self { snapshot, network: Box::new(|_| None) };
        for address in [2, 3].into_iter().flat_map(|host| pod_addresses(11, host)) {
            scene.lease(address, 3600);
        }
        scene
    }

    /// A scene in which everything has worked once.
    pub fn running() -> Self {
        let mut scene = Self::healthy();
        assert_eq!(scene.after(2).verdict, Status::Healthy);
        scene
    }

    pub fn seconds_ago(&self, seconds: i64) -> Timestamp {
        self.snapshot.taken - SignedDuration::from_secs(seconds)
    }

    pub fn lease(&mut self, address: IpAddr, age_seconds: i64) {
        let modified = Some(self.seconds_ago(age_seconds).as_second());
        let leases = present(&mut self.snapshot.cni.leases);
        leases.push(Lease { address, modified });
        leases.sort_by_key(|lease| lease.address);
    }

    pub fn sysctl(&mut self, name: &str, value: i64) {
        self.snapshot.host.sysctls.insert(name.into(), Observed::Present(value));
    }

    pub fn own_node(&mut self) -> &mut Node {
        present(&mut self.snapshot.cluster.node).as_mut().unwrap()
    }

    pub fn network(&mut self) -> &mut Network {
        let CniConfig::Active(network) = present(&mut self.snapshot.cni.config) else { panic!("no network") };
        network
    }

    pub fn fail(&mut self, reason: Reason, which: impl Fn(&ProbeId) -> bool + 'static) {
        self.lose(reason, 8, which);
    }

    pub fn lose(&mut self, reason: Reason, tries: u32, which: impl Fn(&ProbeId) -> bool + 'static) {
        let earlier = std::mem::replace(&mut self.network, Box::new(|_| None));
        self.network = Box::new(move |id| which(id).then_some((reason, tries)).or_else(|| earlier(id)));
    }

    pub fn mend(&mut self) {
        self.network = Box::new(|_| None);
    }

    /// Probes and diagnoses once a second for this long.
    pub fn after(&mut self, seconds: u32) -> Report {
        (0..seconds).map(|_| self.round()).last().unwrap()
    }

    fn round(&mut self) -> Report {
        let snapshot = &mut self.snapshot;
        snapshot.uptime.0 += 1000;
        snapshot.taken += SignedDuration::from_secs(1);
        let at = snapshot.uptime;
        let result = |planned: plan::Planned| {
            let last = snapshot.probes.iter().find(|last| last.id == planned.id);
            let loss = (self.network)(&planned.id);
            let failed = loss.map_or(0, |(_, tries)| tries);
            let earlier = last.into_iter().flat_map(|last| last.recent.iter().copied());
            ProbeResult {
                at,
                sent: 8,
                failed,
                failure: loss.map(|(reason, _)| Failure { reason, detail: String::new(), resolving: false }),
                learnt: None,
                micros: None,
                failing_since: loss.map(|_| last.and_then(|last| last.failing_since).unwrap_or(at)),
                ever_passed: failed < 8 || last.is_some_and(|last| last.ever_passed),
                recent: earlier.chain(loss.map(|_| Tally { at, sent: 8, failed, slow: 0 })).collect(),
                id: planned.id,
            }
        };
        snapshot.probes = plan::plan(snapshot, Context { round: 0, kube_proxy_port: 10256, responder_port: 9978 })
            .into_iter()
            .map(result)
            .collect();
        for ip in snapshot.probes.iter().filter_map(ProbeResult::ip) {
            snapshot.cluster.rechecks.entry(ip).or_insert(Recheck { at, should_answer: true, node: None }).at = at;
        }
        remember(snapshot);
        let diagnosis = examine(snapshot);
        snapshot.history.onsets = diagnosis.onsets;
        diagnosis.report
    }
}

pub fn present<T>(observed: &mut Observed<T>) -> &mut T {
    let Observed::Present(value) = observed else { panic!("not present") };
    value
}

pub fn from_a_pod(id: &ProbeId) -> bool {
    id.vantage == Vantage::Pod
}

pub fn on(id: &ProbeId, node: &str) -> bool {
    id.node.as_deref() == Some(node)
}

pub fn to_cluster_ip(id: &ProbeId) -> bool {
    use ProbeKind::*;
    matches!(id.kind, DnsService | ApiService | CanaryService | DnsSearch | DnsUpstream | DnsZone)
}

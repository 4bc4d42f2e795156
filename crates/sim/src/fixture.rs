//! Node w1 of a healthy three-node dual-stack cluster, to break one piece at a time.

use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use nodenet_core::engine::Config;
use nodenet_core::model::*;

use super::driver::EPOCH;

pub fn parse<T: FromStr<Err: std::fmt::Debug>>(text: &str) -> T {
    text.parse().unwrap()
}

pub fn all<T: FromStr<Err: std::fmt::Debug>>(texts: &str) -> Vec<T> {
    texts.split(' ').map(parse).collect()
}

pub fn node(name: &str, number: u8) -> Node {
    Node {
        name: name.into(),
        addresses: all(&format!("198.51.100.{number} fd00:1::{number}")),
        pod_cidrs: all(&format!("10.244.{number}.0/24 fd00:244:0:{number}::/64")),
        max_pods: Some(110),
        ready: true,
        ..Node::default()
    }
}

pub fn pod_addresses(node: u8, host: u8) -> Vec<IpAddr> {
    all(&format!("10.244.{node}.{host} fd00:244:0:{node}::{host}"))
}

/// One DNS replica's endpoints, in both families.
pub fn replica(node: &str, number: u8, host: u8) -> Vec<Endpoint> {
    let endpoint =
        |address| Endpoint { address, ready: true, draining: false, node: Some(node.into()), pod: None, hints: None };
    pod_addresses(number, host).into_iter().map(endpoint).collect()
}

/// A pod whose addresses come from another CNI config.
pub fn stray_pod(families: &[Family]) -> Pod {
    let mut addresses: Vec<IpAddr> = all("10.77.0.2 fd00:77::2");
    addresses.retain(|ip| families.contains(&Family::of(*ip)));
    Pod { name: "a/stray".into(), addresses, phase: Phase::Running, ..Pod::default() }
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
    let default_route = |all: &str| Route { destination: parse(all), gateway: None, link: Some(2), learnt: false };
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
        sysctls: sysctls.map(|name| (format!("net.{name}").into(), Observed::Present(1))).into(),
        conntrack: Observed::Present(Conntrack { entries: 100, limit: 1000, dropped: Some(0), insert_failed: Some(0) }),
        neighbour_tables: Observed::Present(vec![NeighbourTable {
            family: Family::Ipv4,
            entries: 9,
            exempt: 0,
            limit: 1024,
            table_fulls: 0,
        }]),
        resolver: Observed::Present(resolver.clone()),
        ..Host::default()
    }
}

fn cluster() -> Cluster {
    let replicas = [replica("w1", 11, 2), replica("w2", 12, 2)].concat();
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
        pods: Observed::Present(vec![pod("kube-system/coredns", 2), pod("nodenet/canary", 3)].into()),
        service_cidrs: Observed::Present(all("10.96.0.0/16 fd00:96::/112")),
        dns_service: Observed::Present(Some(Service {
            endpoints: Observed::Present(replicas),
            ..service("kube-system/kube-dns", "10.96.0.10 fd00:96::a")
        })),
        canary_service: Observed::Present(Some(service("nodenet/canary", "10.96.0.99 fd00:96::99"))),
        peers: Observed::Present(vec![peer("cp", 10), peer("w2", 12)]),
        ..Cluster::default()
    }
}

/// What its sources show.
pub fn healthy() -> Snapshot {
    let resolver = ResolvConf {
        nameservers: all("10.96.0.10"),
        search: ["a.svc.cluster.local", "svc.cluster.local", "cluster.local"].map(Into::into).into(),
        ndots: 5,
        written: None,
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
    let lease = |address| Lease { address, modified: Some(EPOCH.as_second() - 3600) };
    let mut leases: Vec<Lease> = [2, 3].into_iter().flat_map(|host| pod_addresses(11, host)).map(lease).collect();
    leases.sort_by_key(|lease| lease.address);
    Snapshot {
        node: "w1".into(),
        settings: DiagnosisSettings { mesh_port: Some(9978), ..DiagnosisSettings::default() },
        host: host(&resolver),
        cni: Cni {
            config: Observed::Present(CniConfig::Active(network)),
            leases: Observed::Present(leases),
            ..Cni::default()
        },
        cluster: cluster(),
        canary: Canary::Connected { since: Uptime(0), pod: canary },
        ..Snapshot::default()
    }
}

/// The default settings.
pub fn config(diagnosis: DiagnosisSettings) -> Config {
    Config {
        node: "w1".into(),
        diagnosis,
        interval: Duration::from_secs(5),
        probe_timeout: Duration::from_secs(1),
        kube_proxy_port: 10256,
        responder_port: 9978,
        one_shot: None,
        seed: 9977,
    }
}

/// Gives the DNS Service this many replicas, from 10.244.99.1 on, each on a node of its own.
pub fn set_replicas(sources: &mut Snapshot, count: u8) {
    let replica = |host| replica(&format!("n{host}"), 99, host);
    present(&mut sources.cluster.dns_service).as_mut().unwrap().endpoints =
        Observed::Present((1..=count).flat_map(replica).collect());
}

pub fn network(sources: &mut Snapshot) -> &mut Network {
    let CniConfig::Active(network) = present(&mut sources.cni.config) else { panic!("no network") };
    network
}

pub fn present<T>(observed: &mut Observed<T>) -> &mut T {
    let Observed::Present(value) = observed else { panic!("not present") };
    value
}

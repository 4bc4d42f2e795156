use std::fs;
use std::path::Path;

use netlink_packet_route::route::RouteType;
use nodenet_core::diagnose::diagnose;
use nodenet_core::model::{Address, Conntrack, Link, Route, RouteLookup, Snapshot};

use super::proc_files::ProcFiles;
use super::*;
use crate::sources::netlink::events::Event;

const STATISTICS: &str = include_str!("../../../fuzz/seeds/conntrack/two-cpus");

fn write(root: &Path, path: &str, text: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), text).unwrap();
}

#[test]
fn conntrack_is_read_from_its_three_files() {
    let folder = tempfile::tempdir().unwrap();
    let proc = folder.path();
    assert!(matches!(procfs::conntrack(&ProcFiles::new(proc)), Observed::Unknown(_)));
    write(proc, "sys/net/ipv4/ip_forward", "1\n");
    assert!(matches!(procfs::conntrack(&ProcFiles::new(proc)), Observed::NotApplicable(_)));

    write(proc, "sys/net/netfilter/nf_conntrack_count", "261900\n");
    write(proc, "sys/net/netfilter/nf_conntrack_max", "262144\n");
    let counts = Conntrack { entries: 261_900, limit: 262_144, dropped: None, insert_failed: None };
    assert_eq!(procfs::conntrack(&ProcFiles::new(proc)), Observed::Present(counts.clone()));
    write(proc, "net/stat/nf_conntrack", &STATISTICS[..STATISTICS.len() - 50]);
    assert_eq!(procfs::conntrack(&ProcFiles::new(proc)), Observed::Present(counts.clone()));
    write(proc, "net/stat/nf_conntrack", STATISTICS);
    let conntrack = procfs::conntrack(&ProcFiles::new(proc));
    assert_eq!(conntrack, Observed::Present(Conntrack { dropped: Some(274), insert_failed: Some(15), ..counts }));

    let mut snapshot = Snapshot { host: Host { conntrack, ..Host::default() }, ..Snapshot::default() };
    snapshot.history.one_shot = true;
    assert_eq!(diagnose(&snapshot).findings[0].id, "conntrack-full");

    write(proc, "sys/net/netfilter/nf_conntrack_count", "");
    assert!(procfs::conntrack(&ProcFiles::new(proc)).why_unknown().unwrap().contains("nf_conntrack_count"));
}

#[test]
fn a_link_with_a_dot_keeps_it_in_the_path() {
    let proc = tempfile::tempdir().unwrap();
    write(proc.path(), "sys/net/ipv4/conf/flannel.1/forwarding", "1\n");
    let sysctls = procfs::sysctls(&ProcFiles::new(proc.path()), ["flannel.1"].into_iter());
    assert_eq!(sysctls["net.ipv4.conf.flannel.1.forwarding"], Observed::Present(1));
    assert!(matches!(sysctls["net.bridge.bridge-nf-call-iptables"], Observed::NotApplicable(_)));
}

#[test]
fn a_links_own_ipv6_switch_is_read_while_the_nodes_is_off() {
    let proc = tempfile::tempdir().unwrap();
    write(proc.path(), "sys/net/ipv6/conf/br-ex/force_forwarding", "1\n");
    for (node, link) in [("1", None), ("0", Some(&Observed::Present(1)))] {
        write(proc.path(), "sys/net/ipv6/conf/all/forwarding", node);
        let sysctls = procfs::sysctls(&ProcFiles::new(proc.path()), ["br-ex"].into_iter());
        assert_eq!(sysctls.get("net.ipv6.conf.br-ex.force_forwarding"), link);
    }
}

#[test]
fn the_greater_rp_filter_counts_and_only_one_is_strict() {
    let proc = tempfile::tempdir().unwrap();
    for (link, value) in [("all", "0"), ("eth0", "0"), ("eth1", "1"), ("eth2", "2")] {
        write(proc.path(), &format!("sys/net/ipv4/conf/{link}/rp_filter"), value);
    }
    let strict = || procfs::strict_links(&ProcFiles::new(proc.path()), ["eth0", "eth1", "eth2"].into_iter());
    assert_eq!(strict(), ["eth1"]);
    write(proc.path(), "sys/net/ipv4/conf/all/rp_filter", "1");
    assert_eq!(strict(), ["eth0", "eth1"]);
    let behind_many = std::iter::repeat_n("eth2", 100).chain(["eth1"]);
    assert_eq!(procfs::strict_links(&ProcFiles::new(proc.path()), behind_many), ["eth1"]);

    write(proc.path(), "net/netstat", "TcpExt: Other IPReversePathFilter\nTcpExt: 3 41\nIpExt: A\nIpExt: 7\n");
    assert_eq!(procfs::reverse_path_drops(&ProcFiles::new(proc.path())), Observed::Present(41));
    write(proc.path(), "net/netstat", "TcpExt: Other IPReversePathFilter\nTcpExt: 3");
    assert!(procfs::reverse_path_drops(&ProcFiles::new(proc.path())).why_unknown().is_some());
}

/// Only asks the kernel; no packet is sent.
#[tokio::test]
async fn the_real_kernel_describes_loopback() {
    let loopback: IpAddr = "127.0.0.1".parse().unwrap();
    let host = HostReader::new(&Settings::default())
        .read(None, &[loopback], &[loopback].into(), Clues { probes_are_lost: true, ..Clues::default() })
        .await;
    let link = host.links.items().iter().find(|link| link.kind == "loopback").unwrap_or_else(|| panic!("{host:#?}"));
    assert!(link.up && link.addresses.iter().any(|address| address.cidr.ip() == loopback));
    assert_eq!(host.routes[&loopback], Observed::Present(RouteLookup::Local));
    assert!(host.sysctls["net.ipv4.conf.lo.forwarding"].get().is_some() && host.default_routes.get().is_some());
    assert!(host.routing.diversions.get().is_some() && host.routing.reverse_path_drops.get().is_some());
    assert!(host.neighbour_tables.items().iter().any(|table| table.limit > 0), "{:?}", host.neighbour_tables);
}

fn link(index: u32, name: &str, kind: &str) -> Link {
    Link { index, name: name.into(), kind: kind.into(), up: true, carrier: true, mtu: 1500, ..Link::default() }
}

fn address(link: u32, cidr: &str, present: bool) -> Event {
    Event::Address { link, address: Address { cidr: cidr.parse().unwrap(), duplicate: false }, present }
}

fn route_removed(destination: &str, gateway: &str, link: u32) -> Event {
    let route = Route {
        destination: destination.parse().unwrap(),
        gateway: gateway.parse().ok(),
        link: Some(link),
        learnt: false,
    };
    Event::Route { route, kind: RouteType::Unicast, present: false }
}

fn told(events: impl IntoIterator<Item = Event>) -> Option<Vec<String>> {
    let links = Observed::Present(vec![link(2, "eth0", ""), link(3, "kube-ipvs0", "dummy")]);
    let mut changes = Changes::default();
    changes.start_from(&Host { links, ..Host::default() }, &["10.244.11.5".parse().unwrap()].into());
    events.into_iter().for_each(|event| changes.note(event));
    changes.take().map(|notes| notes.into_iter().map(|change| change.text).collect())
}

#[test]
fn pods_services_and_far_nodes_start_no_round() {
    let churn = [
        Event::Netconf { link: Some(9) },
        Event::Link { link: link(9, "veth1", "veth"), present: true },
        Event::BridgePort,
        address(9, "10.244.1.1/32", true),
        route_removed("10.244.11.5/32", "", 9),
        address(3, "10.96.4.4/32", true),
        route_removed("10.244.99.0/24", "198.51.100.99", 2),
        Event::Link { link: link(2, "eth0", ""), present: true },
    ];
    assert_eq!(told(churn), None);
}

#[test]
fn changes_that_matter_are_told_once_and_a_storm_is_cut_short() {
    let events = [
        address(2, "2001:db8::1/64", true),
        route_removed("10.244.11.0/24", "198.51.100.11", 2),
        address(2, "2001:db8::1/64", true),
        Event::Link { link: Link { mtu: 1400, ..link(2, "eth0", "") }, present: true },
    ];
    let expected = [
        "address 2001:db8::1/64 added to eth0",
        "route 10.244.11.0/24 via 198.51.100.11 removed",
        "link eth0 changed its MTU from 1500 to 1400",
    ];
    assert_eq!(told(events).unwrap(), expected);
    assert_eq!(told([Event::Lost]), Some(vec![]));
    assert_eq!(told([Event::Netconf { link: None }]), Some(vec![]));
    assert_eq!(told((0..250).map(|host| address(2, &format!("10.0.0.{host}/24"), true))).unwrap().len(), 8);
}

//! The inspector against the real kernel, each test in an empty network namespace of its own.

use std::net::{SocketAddr, UdpSocket};

use nodenet_core::model::*;
use nodenet_testkit::Command;

use super::census::{self, Counter, Entry};
use super::events::{Header, Place};
use super::netlink::explained;
use super::owner::owner;
use super::taps::taps;
use super::trace::Trace;

const FIRST_PORT: u16 = 40_000;

fn sh(script: &str) -> String {
    let script = format!("PATH=$PATH:/usr/sbin; {script}");
    let output = Command::new("bash").args(["-euc", &script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Its one link leads nowhere.
fn isolated(test: impl FnOnce() + Send) {
    let inside = || {
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNET).unwrap();
        sh("ip link set lo up; ip link add out0 up type veth peer name far0; ip link set far0 up
            ip addr add 192.0.2.1/24 dev out0; ip addr add 2001:db8::1/64 dev out0 nodad");
        test();
    };
    std::thread::scope(|scope| scope.spawn(inside).join()).unwrap();
}

fn request(to: SocketAddr) -> TraceRequest {
    let sender = ProbeSender::Agent { first_port: FIRST_PORT };
    let flow =
        ProbeFlow { family: Family::of(to.ip()), is_tcp: false, sender, destination: Some(to.ip()), port: to.port() };
    TraceRequest { flows: vec![flow], ..TraceRequest::default() }
}

fn send(port: u16, to: SocketAddr, times: usize) {
    let socket = UdpSocket::bind((if to.is_ipv4() { "0.0.0.0" } else { "::" }, port)).unwrap();
    // A drop on the way out is an error here.
    (0..times).for_each(|_| drop(socket.send_to(b"probe", to)));
}

fn journey_to(to: &str) -> Journey {
    let to = to.parse().unwrap();
    let trace = Trace::start(&request(to), 9978).unwrap();
    send(FIRST_PORT, to, 1);
    let mut journeys = trace.finish().unwrap();
    assert_eq!(journeys.len(), 1, "{journeys:#?}");
    journeys.remove(0).1
}

#[test]
#[ignore = "needs root"]
fn in_a_namespace_nft_rules_read_as_they_were_written() {
    let rules = [
        "drop",
        "udp dport 53 reject",
        "ip saddr 192.0.2.0/24 ip daddr 192.0.0.0/22 udp dport != 80 drop comment \"asked for by the auditors\"",
        "ip saddr 192.0.2.1 ip daddr 192.0.2.9 udp sport 40000 udp dport 53 drop",
        "oifname \"out*\" ct state new drop",
        "udp dport { 22, 53, 8000-8080 } drop",
        "ip daddr @blocked log prefix \"no: \" drop",
        "udp dport vmap { 53 : drop, 80 : accept }",
        "fib saddr type local meta mark & 0xff00 == 0x0 limit rate 100/second drop",
        "ip6 daddr 2001:db8::/32 udp dport 53 drop",
    ];
    isolated(|| {
        sh("nft 'table inet t { set blocked { type ipv4_addr; elements = { 192.0.2.9 }; }
            chain c { type filter hook output priority 0; }; }'");
        for rule in rules {
            let added = sh(&format!("nft flush chain inet t c; nft -ae 'add rule inet t c {rule}'"));
            let journey = journey_to(if rule.starts_with("ip6") { "[2001:db8::9]:53" } else { "192.0.2.9:53" });
            let Blockage { rule: named, hook, is_iptables, .. } = journey.blockage().expect(rule);
            assert_eq!((&*named.family, &*named.table, &*named.chain, &*named.rule), ("inet", "t", "c", rule));
            assert!(added.contains(&format!("# handle {}\n", named.handle.unwrap())), "{added}");
            assert_eq!((*hook, *is_iptables, named.owner), (Hook::Output, false, RuleOwner::Unknown));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn in_a_namespace_iptables_rules_and_policies_are_named() {
    let rules = [
        (
            "-A OUTPUT -p udp --dport 53 -m comment --comment 'no DNS' -j REJECT",
            "udp dport 53 reject comment \"no DNS\"",
        ),
        ("-A OUTPUT -p udp -m multiport --dports 53,80:90 -j DROP", "udp dport { 53, 80-90 } drop"),
        ("-A OUTPUT -m conntrack --ctstate NEW,INVALID -j DROP", "ct state invalid,new drop"),
        ("-A OUTPUT -m state ! --state ESTABLISHED -j DROP", "ct state != established drop"),
        ("-A OUTPUT -o out0 -m addrtype ! --dst-type LOCAL -j DROP", "oifname \"out0\" fib daddr type != local drop"),
        ("-A OUTPUT -m ttl --ttl-gt 1 -m length --length 1:999 -j DROP", "[length] drop"),
        ("-P OUTPUT DROP", "policy drop"),
    ];
    isolated(|| {
        for (rule, text) in rules {
            sh(&format!("iptables-nft -F; iptables-nft {rule}"));
            let journey = journey_to("192.0.2.9:53");
            let Blockage { rule: named, is_iptables, .. } = journey.blockage().expect(rule);
            assert!(named.rule.ends_with(text) && *is_iptables, "{rule}: {named:?}");
            assert_eq!((&*named.chain, named.handle.is_none()), ("OUTPUT", text == "policy drop"));
        }
    });
}

#[test]
#[ignore = "needs root"]
fn in_a_namespace_a_drop_is_placed_on_its_hook() {
    let hooks = [
        ("inet", "prerouting priority -500", Hook::Prerouting),
        ("ip", "input priority 100", Hook::Input),
        ("inet", "postrouting priority 500", Hook::Postrouting),
        ("netdev", "ingress device lo priority 0", Hook::Link),
        ("netdev", "egress device lo priority 0", Hook::Link),
    ];
    isolated(|| {
        for (family, hook, expected) in hooks {
            sh(&format!(
                "nft flush ruleset; nft 'table {family} t {{ chain c {{ type filter hook {hook}; policy drop; }}; }}'"
            ));
            let journey = journey_to("127.0.0.1:53");
            let blockage = journey.blockage().expect(hook);
            assert_eq!((&*blockage.rule.family, blockage.hook), (family, expected));
        }
        sh("nft flush ruleset");
        assert_eq!(journey_to("127.0.0.1:53").end, JourneyEnd::Delivered);
        assert!(matches!(journey_to("192.0.2.9:53").end, JourneyEnd::Sent(link) if link > 1));
        sh("iptables-legacy -A OUTPUT -j DROP");
        assert_eq!(journey_to("192.0.2.9:53").end, JourneyEnd::Vanished(Hook::Output));
    });
}

#[test]
#[ignore = "needs root"]
fn in_a_namespace_the_rule_that_translates_is_named() {
    isolated(|| {
        sh(
            "iptables-nft -t nat -A OUTPUT -p udp -d 192.0.2.9 -j DNAT --to 192.0.2.7:5353
            nft 'table ip6 t { chain c { type nat hook output priority 0; udp dport 53 dnat to [2001:db8::7]:54; }; }'",
        );
        for (to, new) in [("192.0.2.9:53", "192.0.2.7:5353"), ("[2001:db8::9]:53", "[2001:db8::7]:54")] {
            let journey = journey_to(to);
            assert_eq!(journey.sent_to, new.parse().ok());
            assert!(journey.sent_by.as_ref().unwrap().rule.ends_with(&format!("dnat to {new}")), "{journey:?}");
        }
    });
}

#[test]
#[ignore = "needs root"]
fn in_a_namespace_a_tunnels_packet_is_followed() {
    isolated(|| {
        sh("ip link add tun0 up type vxlan id 1 dstport 8472 remote 192.0.2.9; ip addr add 10.0.0.1/24 dev tun0
            ip neigh add 10.0.0.2 lladdr 02:00:00:00:00:02 dev tun0; iptables-nft -A OUTPUT -p udp --dport 8472 -j DROP");
        let to = "10.0.0.2:53".parse().unwrap();
        let trace =
            Trace::start(&TraceRequest { tunnels: vec![Wrapping::Vxlan { port: 8472 }], ..request(to) }, 0).unwrap();
        send(FIRST_PORT, to, 1);
        let journeys = trace.finish().unwrap();
        let [(_, outer), (_, inner)] = &journeys[..] else { panic!("{journeys:#?}") };
        assert!(outer.is_tunnelled && outer.blockage().is_some_and(|blockage| blockage.packet.port == 8472));
        assert!(!inner.is_tunnelled && matches!(inner.end, JourneyEnd::Sent(_)));
    });
}

#[test]
#[ignore = "needs root"]
fn in_a_namespace_a_trace_touches_nothing_else_and_leaves_nothing() {
    isolated(|| {
        sh("nft 'table inet t { chain c { type filter hook output priority 0; udp dport 54 drop; }; }'");
        let before = sh("nft -a list ruleset");
        let server = UdpSocket::bind("127.0.0.1:53").unwrap();
        server.set_nonblocking(true).unwrap();
        let to = server.local_addr().unwrap();

        let trace = Trace::start(&request(to), 0).unwrap();
        send(FIRST_PORT + AGENT_PORTS, to, 1);
        send(FIRST_PORT, "127.0.0.1:54".parse().unwrap(), 1);
        assert_eq!(trace.finish().unwrap(), []);

        // Far more than the rate allows, and every one arrives, traced or not.
        let trace = Trace::start(&request(to), 0).unwrap();
        assert!(sh("nft list ruleset").contains("limit rate 20/second"));
        send(FIRST_PORT, to, 150);
        assert_eq!(std::iter::from_fn(|| server.recv(&mut [0; 8]).ok()).count(), 151);
        drop(trace);
        assert_eq!(sh("nft -a list ruleset"), before);

        let trace = Trace::start(&request(to), 0).unwrap();
        sh("nft flush ruleset");
        send(FIRST_PORT, to, 1);
        assert_eq!(trace.finish().unwrap().len(), 1);

        sh("nft add table inet nodenet-trace");
        assert!(Trace::start(&request(to), 0).is_err());
        assert_eq!(sh("nft list ruleset"), "table inet nodenet-trace {\n}\n");
    });
}

#[test]
#[ignore = "needs root"]
fn in_a_namespace_a_census_finds_the_heavy_the_stale_and_the_exhausted() {
    isolated(|| {
        sh("ip addr add 192.0.2.2/24 dev out0; nft 'table ip t {
            chain d { type nat hook output priority 0; udp dport 53 dnat to 192.0.2.7; }
            chain s { type nat hook postrouting priority 0; udp dport 80 snat to 192.0.2.2:5000-5063; }; }'");
        let service = "192.0.2.9:53".parse().unwrap();
        send(FIRST_PORT, service, 1);
        (0..100).for_each(|turn| send(FIRST_PORT + turn, "192.0.2.9:80".parse().unwrap(), 1));
        let take = |endpoint: &str| {
            let services = vec![UdpService { address: service, endpoints: vec![endpoint.parse().unwrap()] }];
            census::take(&CensusRequest { services, ..CensusRequest::default() }).unwrap()
        };
        let census = take("192.0.2.8");
        assert_eq!(census.stale.iter().map(|entry| entry.endpoint.to_string()).collect::<Vec<_>>(), ["192.0.2.7"]);
        assert_eq!(census.heaviest_sources[0].address.to_string(), "192.0.2.1");
        let mapping = census.fullest_mapping.unwrap();
        assert!(mapping.is_exhausted() && mapping.destination.port() == 80, "{mapping:?}");
        assert_eq!(take("192.0.2.7").stale, []);

        sh("conntrack -I -p tcp -s 192.0.2.1 -d 192.0.2.9 --sport 1 --dport 2 --state ESTABLISHED -t 60");
        let pod_ranges = vec!["192.0.2.4/30".parse().unwrap()];
        let departed = ["192.0.2.7".parse().unwrap()].into();
        let routine =
            census::take(&CensusRequest { only_udp: true, pod_ranges, departed, ..CensusRequest::default() }).unwrap();
        assert_eq!(routine.entries + 1, take("192.0.2.7").entries, "the kernel leaves out the TCP entry");
        assert_eq!((routine.stale.len(), routine.fronts), (1, vec![service]));
    });
}

#[test]
#[ignore = "needs root"]
fn in_a_namespace_untranslated_entries_are_stale_only_until_one_is_answered() {
    isolated(|| {
        let [dns, statsd]: [SocketAddr; 2] = ["192.0.2.9:53", "192.0.2.9:8125"].map(|front| front.parse().unwrap());
        let services = [dns, statsd].map(|address| UdpService { address, endpoints: vec![[192, 0, 2, 8].into()] });
        let request = CensusRequest { services: services.into(), ..CensusRequest::default() };
        let stale_after = |entry: &str| {
            sh(&format!("conntrack -I -p udp -s 192.0.2.1 -d 192.0.2.9 -t 60 {entry}"));
            Vec::from_iter(census::take(&request).unwrap().stale.iter().map(|entry| entry.client.port()))
        };
        assert_eq!(stale_after("--sport 1 --dport 8125"), [1]);
        assert_eq!(stale_after("--sport 2 --dport 53 --dst-nat 192.0.2.7 --status SEEN_REPLY"), [1, 2]);
        assert_eq!(stale_after("--sport 3 --dport 53 --status SEEN_REPLY"), [2]);
    });
}

#[test]
fn the_heaviest_source_is_found_among_more_sources_than_are_kept() {
    let request = CensusRequest::default();
    let (mut counter, server) = (Counter::new(&request), "192.0.2.9:80".parse().unwrap());
    for number in 0..60_000_u32 {
        let source =
            SocketAddr::new(std::net::Ipv4Addr::from_bits(if number % 3 == 0 { 1 } else { number + 1 }).into(), 1);
        let header = |source, destination| Header { protocol: TCP, source, destination };
        let (original, reply) = (header(source, server), header(server, source));
        counter.note(Entry { original, reply, seconds_left: 30, is_answered: false });
    }
    assert_eq!(counter.finish().heaviest_sources[0], SourceCount { address: [0, 0, 0, 1].into(), entries: 20_000 });
}

#[test]
fn requests_that_could_match_other_traffic_are_refused() {
    let good = request("192.0.2.9:443".parse().unwrap());
    let with = |sender| TraceRequest { flows: vec![ProbeFlow { sender, ..good.flows[0] }], ..good.clone() };
    let refusals = [
        (with(ProbeSender::Peer), "mesh's port"),
        (with(ProbeSender::Agent { first_port: 22 }), "client's ports"),
        (with(ProbeSender::Agent { first_port: u16::MAX }), "client's ports"),
        (with(ProbeSender::Canary("fd00::1".parse().unwrap())), "another family"),
        (TraceRequest { millis: 60_000, ..good.clone() }, "milliseconds"),
        (TraceRequest { flows: vec![good.flows[0]; 49], ..good.clone() }, "49 flows"),
    ];
    assert!(taps(&good, 9978).is_ok());
    for (request, reason) in refusals {
        assert!(taps(&request, 9978).unwrap_err().to_string().contains(reason), "{request:?}");
    }
}

#[test]
fn a_refusal_of_the_kernel_names_what_is_lacking() {
    use rustix::io::Errno;
    let said = |errno: Errno| explained(errno.into(), "owned tables").to_string();
    assert!(said(Errno::PERM).starts_with("it lacks CAP_NET_ADMIN"));
    // For an unknown flag of a table, and for no nftables at all.
    for errno in [Errno::INVAL, Errno::OPNOTSUPP, Errno::PROTONOSUPPORT] {
        assert!(said(errno).starts_with("this kernel lacks owned tables"));
    }
}

#[test]
fn owners_are_told_by_their_names() {
    use RuleOwner::*;
    let cases = [
        ("filter", "FORWARD DOCKER-USER ufw-before-forward ufw-user-forward", "FORWARD", "policy drop", Ufw),
        ("filter", "FORWARD DOCKER-USER ufw-before-forward", "FORWARD", "policy drop", Docker),
        ("filter", "FORWARD KUBE-FORWARD", "FORWARD", "policy drop", Unknown),
        ("filter", "FORWARD DOCKER-USER", "FORWARD", "drop", Unknown),
        ("filter", "FORWARD DOCKER-USER", "DOCKER-USER", "drop", Unknown),
        ("filter", "INPUT", "ufw6-user-input", "drop", Ufw),
        ("filter", "INPUT INPUT_ZONES", "INPUT", "reject", Firewalld),
        ("firewalld", "filter_FORWARD", "filter_FWD_public", "reject", Firewalld),
        ("kube-proxy", "filter-forward", "reject-chain", "reject", KubeProxy),
        ("filter", "INPUT", "KUBE-FIREWALL", "drop", KubeProxy),
        ("filter", "FORWARD", "KUBE-POD-FW-ABC", "reject", KubeRouter),
        ("filter", "FORWARD", "cali-tw-cali1", "drop", Calico),
        ("filter", "FORWARD", "FORWARD", "drop comment \"cali:abc\"", Calico),
        ("filter", "FORWARD", "CILIUM_FORWARD", "drop", Cilium),
        ("filter", "INPUT", "ts-input", "drop", Tailscale),
    ];
    for (table, chains, chain, text, expected) in cases {
        let place =
            Place { family: 2, table: table.into(), chain: chain.into(), handle: (text != "policy drop").then_some(7) };
        let chains: Vec<String> = chains.split(' ').map(String::from).collect();
        assert_eq!(owner(&place, &chains, text), expected, "{place:?} after {chains:?}");
    }
}

use std::fs;

use netlink_packet_route::tc::TcHandle;
use nix::sched::{CloneFlags, unshare};
use nodenet_core::model::{Counter, LinkTraffic, Queue, Volume};
use nodenet_testkit::Command;

use super::driver::Layout;
use super::*;
use crate::sources::netlink;

#[test]
fn the_nodes_counters_are_read_from_whichever_files_the_kernel_has() {
    let folder = tempfile::tempdir().unwrap();
    let proc = ProcFiles::new(folder.path());
    assert_eq!((node::counters(&proc), node::cpu_wait(&proc)), (Counters::new(), None));
    let files = [
        (
            "net/snmp",
            "Tcp: MaxConn OutSegs RetransSegs\nTcp: -1 900 7\nUdp: RcvbufErrors\nUdp: 4\nUdpLite: RcvbufErrors\n",
        ),
        ("net/snmp6", "UdpLite6RcvbufErrors \t50\nUdp6RcvbufErrors    \t2\n"),
        ("net/softnet_stat", "000000ff 0000000a 00000001\n000000ff 00000010 00000001\n"),
        ("net/stat/nf_conntrack", "entries invalid insert_failed\n00000009 00000003 00000001\n00000009 0000"),
        ("pressure/cpu", "some avg10=1.00 avg60=0.50 avg300=0.10 total=2500000\nfull avg10=0.00 total=0\n"),
    ];
    for (name, text) in files {
        fs::create_dir_all(proc.path(name).parent().unwrap()).unwrap();
        fs::write(proc.path(name), text).unwrap();
    }
    let expected = [
        (Counter::TcpSegmentsSent, 900),
        (Counter::TcpRetransmits, 7),
        (Counter::UdpBufferErrors, 6),
        (Counter::SoftnetDrops, 26),
        (Counter::ConntrackInvalid, 3),
    ];
    assert_eq!(node::counters(&proc), Counters::from(expected));
    assert_eq!(node::cpu_wait(&proc), Some(Duration::from_millis(2500)));
}

#[test]
fn a_counter_that_is_old_new_reset_or_another_qdiscs_has_not_risen() {
    let totals = |packets, major, counters: &[(Counter, u64)]| LinkTotals {
        totals: LinkTraffic {
            sent: Volume { bytes: packets * 100, packets },
            counters: counters.iter().copied().collect(),
            ..LinkTraffic::default()
        },
        qdisc: Some(TcHandle { major, minor: 0 }),
    };
    let before = totals(50, 1, &[(Counter::QueueDrops, 10), (Counter::SendErrors, 900), (Counter::SendDrops, 900)]);
    let now =
        [(Counter::QueueDrops, 15), (Counter::SendErrors, 900), (Counter::SendDrops, 3), (Counter::FilterDrops, 8)];
    assert_eq!(totals(60, 1, &now).since(&before).unwrap().counters, Counters::from([(Counter::QueueDrops, 5)]));
    assert_eq!(totals(60, 2, &now).since(&before).unwrap().counters, Counters::new());
    assert_eq!(totals(5, 1, &now).since(&before), None);
}

#[test]
fn a_drivers_values_are_picked_by_name_while_their_number_stays() {
    let names = ["tx_timeout", "linklocal_allowance_exceeded", "pkts rx OOB", "queue_0_tx_cnt", "pkts rx OOB"];
    let layout = Layout::of(&names.map(String::from));
    let expected = [(Counter::LinkLocalAllowance, 2), (Counter::ReceiveOverruns, 8)];
    assert_eq!(layout.pick(&[1, 2, 3, 4, 5]), Some(expected.into()));
    assert_eq!(layout.pick(&[1, 2, 3, 4, 5, 6]), None);
}

#[test]
fn the_window_keeps_its_length_and_a_few_samples_of_long_rounds() {
    let kept = |millis| {
        let mut samples = vec![TrafficSample { millis, ..TrafficSample::default() }; 30];
        keep_the_window(&mut samples);
        samples.len()
    };
    assert_eq!([4000, 5000, 60_000].map(kept), [12, 9, 4]);
}

fn shell(script: &str) {
    assert!(Command::new("sh").args(["-ec", script]).status().unwrap().success(), "{script}");
}

#[test]
#[ignore = "needs root; `make test` runs it"]
fn in_a_namespace_each_kind_of_queue_shows_its_drops_and_backlog() {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    shell(
        "ip link add near numtxqueues 2 numrxqueues 2 type veth peer name far numtxqueues 2 numrxqueues 2
        ip link set near up; ip link set far up; ip addr add 192.0.2.1/24 dev near
        ip neigh add 192.0.2.2 lladdr 02:00:00:00:00:01 dev near",
    );
    let (client, proc) = (&mut Client::default(), ProcFiles::new("/proc/thread-self"));
    let links: Vec<Link> = netlink::links::dump(client).unwrap().into_iter().map(|it| it.link).collect();
    let query = TrafficQuery { links: &links, is_uplink: &|link| link.name == "near", wants_pods: false };
    let tbf = "tbf rate 8kbit burst 2k limit 3k";
    let shapes = [
        (format!("tc qdisc add dev near root {tbf}"), "tbf", true, Some(1000)),
        (
            format!(
                "tc qdisc add dev near root handle 1: mq
                tc qdisc add dev near parent 1:1 {tbf}; tc qdisc add dev near parent 1:2 {tbf}"
            ),
            "mq",
            false,
            None,
        ),
        (
            "tc qdisc add dev near root handle 1: htb default 1; tc class add dev near parent 1: classid 1:1 htb rate 8kbit
            tc qdisc add dev near parent 1:1 pfifo limit 3"
                .into(),
            "htb",
            false,
            None,
        ),
    ];
    for (script, kind, single_line, limit) in shapes {
        shell(&script);
        let (mut sampler, began) = (Sampler::default(), Instant::now());
        assert_eq!(sampler.read(client, &proc, &query, began).unwrap(), []);
        let socket = std::net::UdpSocket::bind("192.0.2.1:0").unwrap();
        (0..50).for_each(|_| _ = socket.send_to(&[0; 1000], "192.0.2.2:9"));
        let samples = sampler.read(client, &proc, &query, began + SHORTEST_SAMPLE).unwrap();
        let [link] = &samples[0].links[..] else { panic!("{samples:?}") };
        let queue = link.queue.clone().unwrap();
        assert!((40..60).contains(&link.count(Counter::QueueDrops)) && queue.backlog >= 1000, "{link:?}");
        assert_eq!(Queue { backlog: 0, ..queue }, Queue { kind: kind.into(), single_line, backlog: 0, limit });
        shell("tc qdisc del dev near root");
    }
}

#[test]
#[ignore = "needs root; `make test` runs it"]
fn in_a_namespace_a_real_driver_gives_its_statistics() {
    unshare(CloneFlags::CLONE_NEWNET).unwrap();
    shell("ip link add near index 7 type veth peer name far index 42");
    let (names, values) = (nodenet_sys::ethtool::names("near").unwrap(), nodenet_sys::ethtool::values("near").unwrap());
    assert_eq!((names.len(), names[0].as_str(), values[0]), (values.len(), "peer_ifindex", 42));
}

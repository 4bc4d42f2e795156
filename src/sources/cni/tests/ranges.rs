//! Capacity: known cases, counting against arithmetic, and the real plugin.

use std::net::IpAddr;

use ipnetwork::IpNetwork;
use nodenet_testkit::{Command, seeded};
use proptest::prelude::*;

use super::*;

fn one(subnet: &str) -> Value {
    json!({"ranges": [[{"subnet": subnet}]]})
}

fn accepted() -> Vec<(Value, Vec<u128>)> {
    let small = "10.0.0.0/29";
    vec![
        (one("10.0.0.0/26"), vec![61]),
        (one("10.0.0.0/30"), vec![1]),
        (one("fd00::/123"), vec![30]),
        (one("fd00::/126"), vec![2]),
        (json!({"subnet": small, "rangeStart": "10.0.0.0", "rangeEnd": "10.0.0.7"}), vec![7]),
        (json!({"subnet": small, "gateway": "10.9.9.9"}), vec![6]),
        (json!({"SUBNET": small, "RangeStart": "10.0.0.4"}), vec![3]),
        (json!({"ranges": [[{"subnet": small}, {"subnet": "10.0.1.0/29"}]]}), vec![10]),
        (json!({"subnet": small, "ranges": [[{"subnet": "fd00::/120"}]]}), vec![5, 254]),
    ]
}

fn refused() -> Vec<(Value, &'static str)> {
    let small = "10.0.0.0/29";
    vec![
        (one("10.0.0.0/31"), "too small"),
        (one("fd00::/127"), "too small"),
        (one("10.0.0.1/24"), "host bits"),
        (one("10.0.0.0"), "not a CIDR"),
        (one("10.0.0.0/255.255.255.0"), "not a CIDR"),
        (one("usePodCidr"), "not a CIDR"),
        (json!({}), "no \"subnet\" or \"ranges\""),
        (json!({"ranges": [[]]}), "empty"),
        (json!({"ranges": [{"subnet": small}]}), "must be a list"),
        (json!({"subnet": small, "rangeStart": "10.0.1.1"}), "is not in"),
        (json!({"subnet": small, "rangeStart": "10.0.0.5", "rangeEnd": "10.0.0.4"}), "before"),
        (json!({"subnet": small, "gateway": "none"}), "not an address"),
        (json!({"ranges": [[{"subnet": small}, {"subnet": "fd00::/120"}]]}), "mixes"),
        (json!({"subnet": small, "ranges": [[{"subnet": "10.0.0.0/24"}]]}), "overlap"),
    ]
}

#[test]
fn known_configs_have_their_capacity_or_their_refusal() {
    for (ipam, capacities) in accepted().into_iter().chain([(one("::/0"), vec![u128::MAX - 1])]) {
        assert_eq!(Disk::with_ipam(ipam.clone()).capacities(), capacities, "{ipam}");
    }
    for (ipam, cause) in refused().into_iter().chain([(json!({"ranges": [vec![json!({}); 257]]}), "more than 256")]) {
        assert_mentions(&Disk::with_ipam(ipam).refusal(), &[cause]);
    }
}

/// Small ranges near each other, so that some overlap and some have their bounds the wrong way round.
fn any_ipam() -> impl Strategy<Value = Value> {
    let place = || prop::option::weighted(0.4, 0..16_u8);
    let range = (0..6_u8, 2..=4_u8, place(), place(), place());
    let set = (any::<bool>(), prop::collection::vec(range, 1..=2)).prop_map(|(ipv6, ranges)| {
        let describe = |(block, bits, start, end, gateway): (u8, u8, Option<u8>, Option<u8>, Option<u8>)| {
            let at = |host: u8| if ipv6 { format!("fd00::{block}:{host:x}") } else { format!("10.0.{block}.{host}") };
            let size = 1 << bits;
            json!({
                "subnet": format!("{}/{}", at(0), if ipv6 { 128 } else { 32 } - bits),
                // A start past the default end sends the real plugin beyond the subnet.
                "rangeStart": start.map(|host| at(host % (size - 1))),
                "rangeEnd": end.map(|host| at(host % size)),
                "gateway": gateway.map(at),
            })
        };
        ranges.into_iter().map(describe).collect::<Vec<_>>()
    });
    prop::collection::vec(set, 1..=2).prop_map(|sets| json!({"ranges": sets}))
}

/// `None` if the config is refused.
fn sets(disk: &mut Disk) -> Option<Vec<RangeSet>> {
    matches!(disk.read().config.get()?, CniConfig::Active(_)).then(|| disk.host_local().range_sets.items().to_vec())
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn capacity_is_the_number_of_addresses_that_can_be_leased(ipam in any_ipam()) {
        for set in sets(&mut Disk::with_ipam(ipam)).unwrap_or_default() {
            let subnets = set.0.iter().map(|range| range.subnet);
            let all: std::collections::BTreeSet<IpAddr> = subnets.flat_map(|it: IpNetwork| it.iter()).collect();
            prop_assert_eq!(all.into_iter().filter(|address| set.can_lease(*address)).count() as u128, set.capacity());
        }
    }
}

/// Lets host-local allocate until it refuses. It only writes files, so it needs neither root nor a network.
fn compare_with_plugin(mut ipam: Value) {
    let tools = std::env::var("LAB_TOOLS").unwrap_or_else(|_| "/opt/lab/k8s".into());
    let mut disk = Disk::with_ipam(ipam.clone());
    ipam["type"] = "host-local".into();
    ipam["dataDir"] = json!(disk.path("/var/lib/cni/networks"));
    disk.write("/input", json!({"cniVersion": "1.0.0", "name": "pods", "ipam": ipam}).to_string());
    let add = |pod: &u32| {
        let mut plugin = Command::new(format!("{tools}/lib/cni/host-local"));
        plugin.envs([("CNI_COMMAND", "ADD"), ("CNI_NETNS", "/none"), ("CNI_IFNAME", "eth0"), ("CNI_PATH", "/none")]);
        plugin.env("CNI_CONTAINERID", format!("pod{pod}")).stdin(fs::File::open(disk.path("/input")).unwrap());
        let output = plugin.output().expect("host-local is installed by `make setup`");
        (!output.status.success()).then(|| (*pod, String::from_utf8_lossy(&output.stdout).into_owned()))
    };
    let (pods, refusal) = (0..300).find_map(|pod| add(&pod)).expect("the plugin runs out");
    let sets = sets(&mut disk);
    assert_eq!(sets.is_some(), refusal.contains("no IP addresses available"), "{ipam}: {refusal}");
    let Some(sets) = sets else { return };
    assert_eq!(sets.iter().map(RangeSet::capacity).min(), Some(pods.into()), "{ipam}");
    let leases = disk.read().leases;
    for set in sets {
        assert_eq!(leases.items().iter().filter(|lease| set.can_lease(lease.address)).count(), pods as usize, "{ipam}");
    }
}

#[test]
#[ignore = "needs the real host-local plugin; `make test` runs it"]
fn real_plugin_agrees_on_known_configs() {
    let known = accepted().into_iter().map(|(ipam, _)| ipam).chain(refused().into_iter().map(|(ipam, _)| ipam));
    known.for_each(compare_with_plugin);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    #[ignore = "needs the real host-local plugin; `make test` runs it"]
    fn real_plugin_agrees_on_generated_ranges(ipam in any_ipam()) {
        compare_with_plugin(ipam);
    }
}

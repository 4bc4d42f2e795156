//! Counting each address pool: its capacity, what is used, and what is leaked.

pub mod aws;
pub mod calico;
pub mod cilium;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use ipnetwork::IpNetwork;

use crate::model::{
    Family, Ipam, IpamRecords, Ipamd, Lease, Link, Observed, Pod, Pool, PoolLimit, Range, RangeSet, Snapshot,
};

/// The kernel refuses a bridge's 1,024th port.
pub const MOST_BRIDGE_PORTS: u64 = 1023;
/// Allows for whole-second timestamps, and for the API server's clock being a little ahead of the node's.
const CLOCK_SLACK_SECONDS: i64 = 5;

pub struct PoolCount {
    pub family: Family,
    pub cidr: String,
    pub capacity: u64,
    pub used: Option<u64>,
    pub leaks: Option<Leaks>,
    pub basis: Basis,
    pub estimate: bool,
    pub limit: PoolLimit,
    /// Kubernetes pods draw on it, as opposed to Docker's own containers.
    pub serves_pods: bool,
}

/// What was counted.
pub enum Basis {
    Leases,
    /// The ports of this bridge, where there were no leases to count.
    Bridge(String),
    /// Pods, against the Node's pod CIDR.
    PodCidr,
    Calico(calico::Standing),
    Cilium(cilium::Standing),
    Aws(Ipamd),
}

#[derive(Default)]
pub struct Leaks {
    /// No pod can hold these.
    pub certain: Vec<IpAddr>,
    /// How many more are leaked, among leases of which starting or deleted pods may hold some.
    pub among_doubtful: u64,
    /// Some lease is newer than the last full pod list.
    pub unconfirmed: bool,
    /// The IPAM frees leaks itself, and is not late with any of these.
    pub soon_freed: bool,
}

impl Leaks {
    pub fn total(&self) -> u64 {
        self.certain.len() as u64 + self.among_doubtful
    }
}

impl PoolCount {
    fn new(family: Family, cidr: String, capacity: u64, basis: Basis) -> Self {
        let limit = PoolLimit::Fixed;
        Self { family, cidr, capacity, used: None, leaks: None, basis, estimate: false, limit, serves_pods: true }
    }

    pub fn leaked(&self) -> Option<u64> {
        self.leaks.as_ref().map(Leaks::total)
    }

    pub fn report(&self) -> Pool {
        Pool {
            family: self.family,
            cidr: self.cidr.clone(),
            capacity: Some(self.capacity),
            used: self.used,
            leaked: self.leaked(),
            source: match &self.basis {
                Basis::Leases => "host-local",
                Basis::Bridge(name) => name,
                Basis::PodCidr => "pod-cidr",
                Basis::Calico(_) => "calico",
                Basis::Cilium(_) => "cilium",
                Basis::Aws(_) => "aws-vpc-cni",
            }
            .into(),
            estimate: self.estimate,
            limit: self.limit,
        }
    }
}

pub fn count(snapshot: &Snapshot) -> Vec<PoolCount> {
    let mut pools = match snapshot.records().and_then(Observed::get) {
        Some(IpamRecords::Calico(records)) => calico::count(snapshot, records),
        Some(IpamRecords::Cilium(records)) => cilium::count(snapshot, records),
        Some(IpamRecords::Aws(ipamd)) => Vec::from_iter(aws::count(snapshot, ipamd)),
        None if has_no_records(snapshot) => {
            snapshot.pod_cidrs().iter().filter_map(|cidr| estimated_pool(snapshot, *cidr)).collect()
        }
        None => snapshot.range_sets().iter().filter_map(|set| leased_pool(snapshot, set)).collect(),
    };
    let pod_bridge = snapshot.pod_bridge().map(|bridge| bridge.index);
    let pods_are_counted = !pools.is_empty();
    for bridge in snapshot.settings.counted_bridges.iter().filter_map(|name| snapshot.link(name)) {
        let serves_pods = Some(bridge.index) == pod_bridge;
        if !(serves_pods && pods_are_counted) {
            pools.extend(bridge.addresses.iter().map(|address| bridge_pool(bridge, address.cidr, serves_pods)));
        }
    }
    // Two sets may share a subnet, and the name is a metric label.
    let mut names = BTreeSet::new();
    for (index, pool) in pools.iter_mut().enumerate() {
        if !names.insert(pool.cidr.clone()) {
            pool.cidr = format!("{}#{index}", pool.cidr);
        }
    }
    pools
}

/// Whether the IPAM leaves nothing to read, so that only pods can be counted.
pub fn has_no_records(snapshot: &Snapshot) -> bool {
    snapshot.network().is_some_and(|network| match network.ipam {
        Ipam::HostLocal(_) => matches!(snapshot.cni.leases, Observed::NotApplicable(_)),
        Ipam::Other(_) => network.ipam_kind().is_none(),
    })
}

pub fn is_nearly_full(snapshot: &Snapshot, used: u64, capacity: u64) -> bool {
    used > 0 && u128::from(used) * 100 >= u128::from(capacity) * u128::from(snapshot.settings.nearly_full_percent)
}

pub fn addresses_in(cidr: IpNetwork) -> u128 {
    let host_bits = if cidr.is_ipv4() { 32 } else { 128 } - cidr.prefix();
    1_u128.checked_shl(host_bits.into()).unwrap_or(u128::MAX)
}

pub fn reported(capacity: u128) -> u64 {
    u64::try_from(capacity).unwrap_or(u64::MAX).min(Pool::MOST_REPORTED)
}

fn network_of(cidr: IpNetwork) -> String {
    format!("{}/{}", cidr.network(), cidr.prefix())
}

fn bridge_pool(bridge: &Link, address: IpNetwork, serves_pods: bool) -> PoolCount {
    let capacity = reported(Range { gateway: address.ip(), ..Range::whole(address) }.capacity());
    let basis = Basis::Bridge(bridge.name.to_string());
    PoolCount {
        used: Some(bridge.ports.into()),
        serves_pods,
        ..PoolCount::new(Family::of(address.ip()), network_of(address), capacity, basis)
    }
}

/// Only where the pods show that their addresses come from the pod CIDR.
fn estimated_pool(snapshot: &Snapshot, cidr: IpNetwork) -> Option<PoolCount> {
    let family = Family::of(cidr.ip());
    let addresses = snapshot.live_pods().flat_map(|pod| &pod.addresses).filter(|ip| Family::of(**ip) == family);
    let (inside, outside): (BTreeSet<&IpAddr>, BTreeSet<&IpAddr>) = addresses.partition(|ip| cidr.contains(**ip));
    (inside.len() > outside.len()).then(|| PoolCount {
        used: Some(inside.len() as u64),
        estimate: true,
        ..PoolCount::new(family, network_of(cidr), reported(Range::whole(cidr).capacity()), Basis::PodCidr)
    })
}

fn leased_pool(snapshot: &Snapshot, set: &RangeSet) -> Option<PoolCount> {
    let mut subnets: Vec<String> = set.0.iter().map(|range| network_of(range.subnet)).collect();
    subnets.dedup();
    let leases: Option<Vec<&Lease>> =
        snapshot.cni.leases.get().map(|leases| leases.iter().filter(|lease| set.can_lease(lease.address)).collect());
    Some(PoolCount {
        used: leases.as_ref().map(|leases| leases.len() as u64),
        leaks: leases.and_then(|leases| leaks(snapshot, &leases, Duration::ZERO)),
        ..PoolCount::new(set.family()?, subnets.join(","), reported(set.capacity()), Basis::Leases)
    })
}

/// `age` is the time since the leases were read.
fn leaks(snapshot: &Snapshot, leases: &[&Lease], age: Duration) -> Option<Leaks> {
    snapshot.cluster.pods.get().filter(|_| snapshot.cluster.api.stale_since.is_none())?;
    let held: BTreeSet<IpAddr> = snapshot.live_pods().flat_map(|pod| pod.addresses.iter().copied()).collect();
    let starting: Vec<i64> = snapshot
        .live_pods()
        .filter(|pod| pod.addresses.is_empty())
        .map(|pod| pod.created.map_or(i64::MIN, |created| created.as_second() - CLOCK_SLACK_SECONDS))
        .collect();
    let oldest_starting = starting.iter().min();
    let seconds_ago = |seconds: u64| snapshot.taken.as_second().saturating_sub_unsigned(seconds);
    let old_enough = seconds_ago(snapshot.settings.leak_grace.saturating_add(age).as_secs());
    // A pod exists before its lease does, so a list taken after the lease was written would have shown the holder.
    let listed = snapshot.cluster.pods_listed_at.map(|at| seconds_ago(snapshot.uptime.since(at).as_secs() + 1));

    let mut leaks = Leaks::default();
    let (mut too_new, mut doubtful, mut of_deleted_pods) = (0, 0, 0);
    for lease in leases.iter().filter(|lease| !held.contains(&lease.address)) {
        let last_held = snapshot.history.last_held.get(&lease.address);
        // The sandbox of a pod that has finished or was deleted by force takes a while to go.
        if last_held.is_some_and(|when| snapshot.uptime.since(*when) < snapshot.settings.leak_grace) {
            too_new += 1;
            continue;
        }
        match lease.modified? {
            written if written > old_enough => too_new += 1,
            written if listed.is_none_or(|listed| written >= listed) => {
                leaks.unconfirmed = true;
                too_new += 1;
            }
            _ if last_held.is_some() => of_deleted_pods += 1,
            written if oldest_starting.is_some_and(|created| written >= *created) => doubtful += 1,
            _ => leaks.certain.push(lease.address),
        }
    }
    let of_starting_pods = starting.len().min(doubtful);
    // Each link that nothing else accounts for is a sandbox that still runs, and holds one of these leases.
    let links = links_without_a_pod(snapshot).saturating_sub(too_new + of_starting_pods);
    if links > of_deleted_pods {
        doubtful += std::mem::take(&mut leaks.certain).len();
    }
    leaks.among_doubtful = (doubtful - of_starting_pods + of_deleted_pods).saturating_sub(links) as u64;
    Some(leaks)
}

/// How many more links lead to pods than the API has pods with an address.
pub fn links_without_a_pod(snapshot: &Snapshot) -> usize {
    // A pod that ends gives up its link and its lease before its status says so.
    let has_link = |pod: &&Pod| pod.addresses.iter().any(|address| is_leased(snapshot, *address) != Some(false));
    let links = snapshot.host.pod_links.unwrap_or(0) as usize;
    links.saturating_sub(snapshot.live_pods().filter(has_link).count())
}

/// `None` where host-local does not manage the address, or its leases are unknown.
pub fn is_leased(snapshot: &Snapshot, address: IpAddr) -> Option<bool> {
    let leases = snapshot.cni.leases.get()?;
    let managed = snapshot.range_sets().iter().any(|set| set.can_lease(address));
    managed.then(|| leases.binary_search_by_key(&address, |lease| lease.address).is_ok())
}

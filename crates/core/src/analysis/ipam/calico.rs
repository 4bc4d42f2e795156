//! Calico: a node fills its own blocks, then claims free ones up to its limit, and then borrows from other nodes'.

use std::time::Duration;

use super::{Basis, Leaks, PoolCount, addresses_in, leaks, reported};
use crate::model::{Calico, CalicoBlock, CalicoPool, Family, Lease, Snapshot};

/// kube-controllers frees a leak once it has seen it for 15 minutes, and looks every 7.5.
const COLLECTED_WITHIN: Duration = Duration::from_secs(30 * 60);

/// Where a node stands in one family.
pub struct Standing {
    pub pools: Vec<String>,
    pub own_blocks: u64,
    pub most_blocks: u64,
    pub own_used: u64,
    pub own_free: u64,
    pub borrowed: u64,
    /// Unknown in a large cluster.
    pub free_blocks: Option<u64>,
    pub strict_affinity: bool,
    /// The limit on blocks ends the supply, and not the size of the pools.
    pub limited_by_blocks: bool,
}

pub fn count(snapshot: &Snapshot, calico: &Calico) -> Vec<PoolCount> {
    Family::ALL.into_iter().filter_map(|family| in_family(snapshot, calico, family)).collect()
}

fn in_family(snapshot: &Snapshot, calico: &Calico, family: Family) -> Option<PoolCount> {
    let blocks: Vec<&CalicoBlock> = calico.blocks.iter().filter(|it| Family::of(it.cidr.ip()) == family).collect();
    let blocks_in = |pool: &CalicoPool| -> Vec<&CalicoBlock> {
        blocks.iter().copied().filter(|block| pool.cidr.contains(block.cidr.ip())).collect()
    };
    if blocks.is_empty() && !snapshot.pod_families().contains(&family) {
        return None;
    }
    // Selectors are not evaluated: a block here shows that a pool selects this node.
    let of_family = || calico.pools.iter().filter(|pool| Family::of(pool.cidr.ip()) == family);
    let (open, doubtful): (Vec<_>, Vec<_>) =
        of_family().filter(|pool| pool.serves_pods).partition(|pool| !pool.selective || !blocks_in(pool).is_empty());
    let named =
        if open.is_empty() { of_family().filter(|it| !blocks_in(it).is_empty()).collect() } else { open.clone() };
    if named.is_empty() {
        return None;
    }

    let own_in = |pool: &CalicoPool| blocks_in(pool).into_iter().filter(|block| block.own);
    let own_blocks = open.iter().flat_map(|pool| own_in(pool)).count() as u64;
    let own_free = sum(open.iter().flat_map(|pool| own_in(pool)).map(|block| block.free));
    let mut claims_left = calico.most_blocks.saturating_sub(own_blocks);
    let (mut free_blocks, mut claimable, mut borrowable) = (0_u64, 0_u64, 0_u64);
    for pool in &open {
        let others = pool.others.unwrap_or_default();
        let free = pool.blocks().saturating_sub(others.blocks).saturating_sub(own_in(pool).count() as u64);
        let claims = free.min(claims_left);
        claims_left -= claims;
        free_blocks = free_blocks.saturating_add(free);
        claimable = claimable.saturating_add(claims.saturating_mul(pool.block_size()));
        borrowable = borrowable.saturating_add(others.free_addresses);
    }
    // At its limit a node fails without trying to borrow.
    if calico.strict_affinity || claims_left == 0 {
        borrowable = 0;
    }
    let used_where = |own: bool| sum(blocks.iter().filter(|block| block.own == own).map(|block| block.used));
    let (own_used, borrowed) = (used_where(true), used_where(false));
    let used = own_used.saturating_add(borrowed);
    let surveyed = named.iter().all(|pool| pool.others.is_some());
    let is_counted = surveyed || snapshot.cluster.pods.get().is_some();
    let at_the_limit = own_blocks >= calico.most_blocks;
    let unheld: Vec<&Lease> = calico.unheld.iter().filter(|lease| Family::of(lease.address) == family).collect();
    let cidrs: Vec<String> = named.iter().map(|pool| pool.cidr.to_string()).collect();
    let standing = Standing {
        pools: named.iter().map(|pool| pool.name.to_string()).collect(),
        own_blocks,
        most_blocks: calico.most_blocks,
        own_used,
        own_free,
        borrowed,
        free_blocks: surveyed.then_some(free_blocks),
        strict_affinity: calico.strict_affinity,
        limited_by_blocks: claims_left == 0,
    };
    let capacity = reported(sum([used, own_free, claimable, borrowable]).into());
    Some(PoolCount {
        used: is_counted.then_some(used),
        leaks: collected_leaks(snapshot, &unheld, snapshot.uptime.since(calico.read_at)),
        estimate: !at_the_limit && (!surveyed || !doubtful.is_empty()),
        ..PoolCount::new(family, cidrs.join(","), capacity, Basis::Calico(standing))
    })
}

fn collected_leaks(snapshot: &Snapshot, unheld: &[&Lease], age: Duration) -> Option<Leaks> {
    let longer = COLLECTED_WITHIN.saturating_sub(snapshot.settings.leak_grace);
    let overdue = leaks(snapshot, unheld, age.saturating_add(longer))?;
    Some(Leaks { soon_freed: overdue.total() == 0, ..leaks(snapshot, unheld, age)? })
}

fn sum(numbers: impl IntoIterator<Item = u64>) -> u64 {
    numbers.into_iter().fold(0, u64::saturating_add)
}

impl CalicoPool {
    fn blocks(&self) -> u64 {
        1_u64.checked_shl(self.block_prefix.saturating_sub(self.cidr.prefix()).into()).unwrap_or(u64::MAX)
    }

    fn block_size(&self) -> u64 {
        ipnetwork::IpNetwork::new(self.cidr.ip(), self.block_prefix).map_or(0, |block| reported(addresses_in(block)))
    }
}

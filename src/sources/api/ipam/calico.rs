//! Polls Calico's pools and this node's blocks. Blocks cannot be selected by node, so a watch would be cluster-wide.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipnetwork::IpNetwork;
use nodenet_core::model::{
    Calico, CalicoBlock, CalicoPool, Cluster, IpamRecords, Lease, Observed, OtherBlocks, Phase, Pod,
};
use nodenet_io::clock;
use nodenet_k8s::calico::{
    AffinitySpec, Allocation, Block, BlockSpec, ConfigSpec, CustomResource, Group, PoolSpec, V1, V3, block_name,
    block_of,
};
use nodenet_k8s::kind::Kind;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep, timeout_at};

use super::{Context, publish, why_not_served};
use crate::apiserver::backoff::{Budget, about, spread};
use crate::apiserver::query::Query;
use crate::apiserver::{Client, Error, feed};

const PERIOD: Duration = Duration::from_secs(10);
const FLEET_READS_PER_SECOND: u32 = 10;
/// Slows the reads of a node with many full blocks.
const BYTES_PER_SECOND: f64 = 2000.0;
/// Up to this many blocks in the cluster, all are read now and then, which tells how much of each pool is left.
const MOST_SURVEYED: usize = 128;
const TOO_MANY_LASTS: Duration = Duration::from_secs(3600);
const MOST_POOLS: usize = 256;
const MOST_BLOCKS: usize = 256;
const MOST_UNHELD: usize = 4096;
/// One failed read says little, and the figures are still fresh.
const FAILURES_BORNE: u32 = 2;
/// A migration to the other API group is rare, and asking about it costs a read.
const POLLS_PER_GROUP_CHECK: u32 = 6;
/// On BlockAffinities, from Calico 3.31.
const NODE_LABEL: &str = "projectcalico.org/hostname-hash";

pub async fn follow(context: Arc<Context>) {
    let (client, node) = (&context.client, &context.settings.node_name);
    let mut changes = context.cluster.subscribe();
    // The peers tell the cluster's size, and so whether all its blocks may be read.
    let _ = changes.wait_for(|cluster| !cluster.pods.is_pending() && !cluster.peers.is_pending()).await;
    let (mut reader, mut holders) = (Reader::new(client, node), Holders::default());
    let (mut budget, mut failures) = (Budget::new(BYTES_PER_SECOND, 0.0), 0);
    loop {
        let addresses: Vec<IpAddr> = context.read(|it| live(it).flat_map(|pod| pod.addresses.clone()).collect());
        let read_at = clock::uptime();
        let outcome = reader.read(&addresses).await;
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        match outcome {
            Ok((calico, allocations)) => {
                let unheld = context.read(|cluster| holders.unheld(cluster, &allocations, clock::now().as_second()));
                publish(&context, Observed::Present(IpamRecords::Calico(Calico { unheld, read_at, ..calico })));
            }
            Err(Error::NotFound) => {
                let reason = why_not_served(client, "ippools and ipamblocks", &reader.group.pools).await;
                publish(&context, Observed::Unknown(reason.into()));
            }
            Err(Error::Malformed(cause)) => {
                let reason = format!("Calico's objects have a form that nodenet does not know: {cause}");
                publish(&context, Observed::Unknown(reason.into()));
            }
            Err(error) => {
                let is_borne = failures <= FAILURES_BORNE || client.status.get().stale_since.is_some();
                let has_figures = context.read(|it| it.ipam.as_ref().is_some_and(|it| it.get().is_some()));
                if !(error.is_passing() && is_borne && has_figures) {
                    publish(&context, Observed::Unknown(error.to_string().into()));
                }
            }
        }
        budget.spend(std::mem::take(&mut reader.bytes));
        let pause = about(PERIOD.max(spread(client.nodes(), FLEET_READS_PER_SECOND)).max(budget.until_full()));
        let due = Instant::now() + pause;
        while timeout_at(due, feed::changed(&mut changes)).await.is_ok() {
            context.read(|cluster| holders.note(cluster));
            sleep(Duration::from_millis(200)).await;
        }
    }
}

fn live(cluster: &Cluster) -> impl Iterator<Item = &Pod> {
    cluster.pods.items().iter().filter(|pod| !pod.host_network && pod.phase != Phase::Finished)
}

/// Dates the allocations that no pod holds. A block says when an address was given, and not when its pod went.
#[derive(Default)]
pub(super) struct Holders {
    held_since_last_read: BTreeSet<IpAddr>,
    unheld_since: BTreeMap<IpAddr, i64>,
}

impl Holders {
    pub(super) fn note(&mut self, cluster: &Cluster) {
        self.held_since_last_read.extend(live(cluster).flat_map(|pod| &pod.addresses));
    }

    pub(super) fn unheld(&mut self, cluster: &Cluster, allocations: &[Allocation], now: i64) -> Vec<Lease> {
        let was_held = std::mem::take(&mut self.held_since_last_read);
        self.note(cluster);
        // A pod's second interface has an address that its status does not show.
        let is_held = |allocation: &&Allocation| {
            let is_its_pod = |pod: &Pod| allocation.pod.as_deref() == Some(&pod.name);
            let is_no_successor = |pod: &Pod| allocation.made.is_none() || pod.created <= allocation.made;
            self.held_since_last_read.contains(&allocation.address)
                || live(cluster).any(|pod| is_its_pod(pod) && is_no_successor(pod))
        };
        let since = |allocation: &Allocation| {
            let made = allocation.made.map(|made| made.as_second());
            let known = self.unheld_since.get(&allocation.address).copied().max(made);
            (allocation.address, known.filter(|_| !was_held.contains(&allocation.address)).unwrap_or(now))
        };
        let unheld = allocations.iter().filter(|allocation| allocation.pod.is_some() && !is_held(allocation));
        self.unheld_since = unheld.take(MOST_UNHELD).map(since).collect();
        self.unheld_since.iter().map(|(address, since)| Lease { address: *address, modified: Some(*since) }).collect()
    }
}

struct Reader<'a> {
    client: &'a Client,
    node: &'a str,
    group: &'static Group,
    v3_has_blocks: bool,
    polls: u32,
    /// The blocks that concerned this node at the last read. One whose addresses have all leaked has no pod to show it.
    known: BTreeSet<IpNetwork>,
    /// The other blocks' free addresses, at the last survey.
    surveyed: Option<BTreeMap<IpNetwork, u64>>,
    next_survey: Instant,
    bytes: usize,
}

impl<'a> Reader<'a> {
    fn new(client: &'a Client, node: &'a str) -> Self {
        let (known, next_survey) = (BTreeSet::new(), Instant::now());
        Self { client, node, group: V1, v3_has_blocks: false, polls: 0, known, surveyed: None, next_survey, bytes: 0 }
    }

    async fn read(&mut self, addresses: &[IpAddr]) -> Result<(Calico, Vec<Allocation>), Error> {
        self.check_group_if_due().await;
        let mut pools = self.pools().await?;
        let config =
            self.get::<ConfigSpec>(&self.group.configs, "default").await?.map(|it| it.spec).unwrap_or_default();
        let mut blocks = match self.survey_if_due().await? {
            Some(blocks) => blocks,
            None => self.own_blocks(addresses.iter().filter_map(|address| block_of(&pools, *address))).await?,
        };
        if let Some(surveyed) = &mut self.surveyed {
            surveyed.extend(blocks.iter().map(|block| (block.cidr, block.free)));
            surveyed.retain(|cidr, _| !blocks.iter().any(|it| (it.own || it.reclaimable) && it.cidr == *cidr));
            for pool in &mut pools {
                let free = || surveyed.iter().filter(|(cidr, _)| pool.cidr.contains(cidr.ip())).map(|(_, free)| free);
                pool.others = Some(OtherBlocks { blocks: free().count() as u64, free_addresses: free().sum() });
            }
        }
        blocks.retain(|block| block.own || !block.allocations.is_empty());
        self.known = blocks.iter().map(|block| block.cidr).collect();
        let tally =
            |it: &Block| CalicoBlock { cidr: it.cidr, own: it.own, used: it.allocations.len() as u64, free: it.free };
        let calico = Calico {
            group: self.group.pools.group.into(),
            pools,
            blocks: blocks.iter().map(tally).collect(),
            strict_affinity: config.strict_affinity,
            most_blocks: config.most_blocks(),
            ..Calico::default()
        };
        Ok((calico, blocks.into_iter().flat_map(|block| block.allocations).collect()))
    }

    async fn check_group_if_due(&mut self) {
        if self.polls.is_multiple_of(POLLS_PER_GROUP_CHECK) {
            match self.has_blocks(V3).await {
                Err(error) if error.is_passing() && self.polls == 0 => return,
                // Calico's own API server may be down, which changes nothing once it has answered.
                Err(error) if error.is_passing() => {}
                answer => self.v3_has_blocks = answer.unwrap_or(false),
            }
        }
        self.polls = self.polls.wrapping_add(1);
    }

    async fn has_blocks(&mut self, group: &'static Group) -> Result<bool, Error> {
        let query = Query::new(&group.blocks, "").limit(1);
        Ok(self.list(&query, 0, |_: CustomResource<BlockSpec>| ()).await?.is_none())
    }

    /// From the first group that has any.
    async fn pools(&mut self) -> Result<Vec<CalicoPool>, Error> {
        let mut first = None;
        let groups = if self.v3_has_blocks { [V3, V1] } else { [V1, V3] };
        self.group = groups[0];
        for group in groups {
            let query = Query::new(&group.pools, "").cached();
            match self.list(&query, MOST_POOLS, CustomResource::<PoolSpec>::into_pool).await {
                Ok(Some(pools)) if !pools.is_empty() => {
                    self.group = group;
                    return Ok(pools);
                }
                Ok(None) => return Err(Error::Malformed(format!("there are more than {MOST_POOLS} IPPools"))),
                Ok(Some(none)) => _ = first.get_or_insert(Ok(none)),
                Err(Error::NotFound) => {}
                Err(error) => return first.unwrap_or(Err(error)),
            }
        }
        first.unwrap_or(Err(Error::NotFound))
    }

    /// Every block, if it is time and they are few.
    async fn survey_if_due(&mut self) -> Result<Option<Vec<Block>>, Error> {
        if Instant::now() < self.next_survey {
            return Ok(None);
        }
        // Each node has a block. A list of one still shows whether the CRD is there.
        let most = if self.client.nodes() > MOST_SURVEYED { 0 } else { MOST_SURVEYED };
        let query = Query::new(&self.group.blocks, "").limit(most as u32 + 1);
        let (node, spent) = (self.node, self.bytes);
        let blocks = self.list(&query, most, |block: CustomResource<BlockSpec>| block.spec.seen_from(node)).await?;
        // It has an allowance of its own, so that the node's own blocks are still read often.
        let earned_back = Duration::from_secs_f64((self.bytes - spent) as f64 / BYTES_PER_SECOND);
        self.bytes = spent;
        self.next_survey = Instant::now() + if blocks.is_some() { earned_back } else { about(TOO_MANY_LASTS) };
        self.surveyed = blocks.as_ref().map(|_| BTreeMap::new());
        Ok(blocks)
    }

    async fn own_blocks(&mut self, of_pods: impl Iterator<Item = IpNetwork>) -> Result<Vec<Block>, Error> {
        let mut wanted: BTreeSet<IpNetwork> = self.known.iter().copied().chain(of_pods).collect();
        if self.surveyed.is_none() {
            let affine = self.affine_blocks(&wanted).await?;
            wanted.extend(affine);
        }
        let mut blocks = Vec::new();
        for cidr in wanted.into_iter().take(MOST_BLOCKS) {
            let block = self.get::<BlockSpec>(&self.group.blocks, &block_name(cidr)).await?;
            blocks.extend(block.map(|block| block.spec.seen_from(self.node)));
        }
        if blocks.is_empty() {
            // Only a list tells blocks that are absent from a CRD that is.
            self.has_blocks(self.group).await?;
        }
        Ok(blocks)
    }

    /// One of this node's BlockAffinities gives the label by which to list the rest.
    async fn affine_blocks(&mut self, candidates: &BTreeSet<IpNetwork>) -> Result<Vec<IpNetwork>, Error> {
        for cidr in candidates.iter().take(3) {
            let name = format!("{}-{}", self.node, block_name(*cidr));
            let Some(affinity) = self.get::<AffinitySpec>(&self.group.affinities, &name).await? else { continue };
            let Some(hash) = affinity.metadata.label(NODE_LABEL) else { break };
            let query = Query::new(&self.group.affinities, "");
            let query = query.labels(format!("{NODE_LABEL}={hash}")).cached();
            let cidrs =
                self.list(&query, MOST_BLOCKS, |affinity: CustomResource<AffinitySpec>| affinity.spec.cidr).await?;
            return Ok(cidrs.unwrap_or_default());
        }
        Ok(Vec::new())
    }

    async fn get<Spec: DeserializeOwned + Send>(
        &mut self,
        kind: &'static Kind,
        name: &str,
    ) -> Result<Option<CustomResource<Spec>>, Error> {
        self.client.get_of(kind, name, &mut self.bytes).await
    }

    /// `None` if there are more than `most`.
    async fn list<Spec: DeserializeOwned, T: Send>(
        &mut self,
        query: &Query,
        most: usize,
        slim: impl Fn(CustomResource<Spec>) -> T + Sync,
    ) -> Result<Option<Vec<T>>, Error> {
        let mut items = Vec::new();
        let mut keep = |object: &[u8]| {
            if items.len() <= most {
                items.push(slim(serde_json::from_slice(object)?));
            }
            Ok(())
        };
        self.bytes += self.client.list(query, &mut keep).await?.bytes;
        Ok((items.len() <= most).then_some(items))
    }
}

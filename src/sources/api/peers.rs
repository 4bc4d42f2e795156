//! Keeps a few peers, found among the endpoints of the canaries' headless Service, so that no agent lists all Nodes.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use nodenet_core::model::Observed;
use nodenet_k8s::Backend;
use tokio::time::{Instant, sleep_until};

use super::context::Context;
use super::endpoints::{self, Endpoints, Plan, gone_addresses};
use super::peer_reads::{self, Unfit};
use super::peer_selection::{self, Member};
use crate::apiserver::backoff::{Backoff, about, slowing};
use crate::apiserver::feed::changed;
use crate::apiserver::{Error, lock};

/// Ten dual-stack nodes. Above that, a rollout would send every agent more than polling does.
const WATCH_UP_TO: usize = 20;
/// A node that turned out unfit is passed over for longer each time, and for long at once where there are many others.
const SHORTEST_PASS_OVER: Duration = Duration::from_secs(4);
const LONGEST_PASS_OVER: Duration = Duration::from_secs(300);
const MANY_ENDPOINTS: usize = 100;
/// Enough to tell one bad peer from a fault on this node. More are read only with bytes to spare.
const QUORUM: usize = 3;
/// How long after its canary went a node is asked for the next, and how often.
const SUCCESSION: Duration = Duration::from_secs(15);
const SUCCESSION_TRIES: u8 = 2;
/// This many listed canaries gone in a row show that the sample is from before a rollout.
const STALE_AFTER: u8 = 5;
/// Nodes tend to be readdressed together, so the peers are read again this many seconds after this one was.
const AFTER_READDRESSING: [u64; 4] = [45, 25, 10, 0];

pub async fn follow(context: Arc<Context>, service: String) {
    let mesh = &context.settings.mesh;
    // A Pod gives the addresses of both families; without pod reads, the slices must.
    let families = if context.settings.api.read_pods { 1 } else { 2 };
    let budget = context.sampling.clone();
    let mut listing = endpoints::follow(&context, Plan { service, watch_up_to: WATCH_UP_TO, families, budget });
    let mut cluster = context.cluster.subscribe();
    let mut peers = Peers {
        context: &context,
        members: Vec::new(),
        awaited: Vec::new(),
        is_sampled: false,
        gone_in_a_row: 0,
        passed_over: BTreeMap::new(),
        rotate_at: Instant::now() + about(mesh.rotation),
        own_addresses: None,
        rereads: Vec::new(),
    };
    let mut backoff = Backoff::default();
    let mut endpoints = Observed::default();
    loop {
        tokio::select! {
            () = listing.changed() => (endpoints, peers.gone_in_a_row) = (listing.get().clone(), 0),
            () = changed(&mut cluster) => {}
            () = sleep_until(peers.next_look()), if endpoints.get().is_some() => {}
        }
        let Some(endpoints) = endpoints.get() else {
            context.set(|cluster| &mut cluster.peers, Observed::map(&endpoints, |_| Vec::new()));
            continue;
        };
        context.client.set_nodes(estimate_nodes(&context, endpoints));
        match peers.update(endpoints).await {
            Ok(()) => backoff.reset(),
            Err(error) => {
                context.cluster.send_if_modified(|cluster| error.mark(&mut cluster.peers));
                context.client.pause_after(&error, &mut backoff).await;
                cluster.mark_changed();
            }
        }
    }
}

fn estimate_nodes(context: &Context, endpoints: &Endpoints) -> usize {
    let dual_stack = context.read(|cluster| {
        let ranges = cluster.service_cidrs.items();
        ranges.iter().any(|range| range.is_ipv4()) && ranges.iter().any(|range| range.is_ipv6())
    });
    (endpoints.total / if dual_stack { 2 } else { 1 }).max(1)
}

struct Peers<'a> {
    context: &'a Context,
    /// Oldest first.
    members: Vec<Member>,
    awaited: Vec<Awaited>,
    /// Nodes not to choose: until when, and how many times in a row.
    passed_over: BTreeMap<String, (Instant, u32)>,
    is_sampled: bool,
    gone_in_a_row: u8,
    rotate_at: Instant,
    own_addresses: Option<Vec<IpAddr>>,
    /// When to read every peer again, the latest first.
    rereads: Vec<Instant>,
}

/// A peer whose canary is being replaced. It keeps its place, and is not probed meanwhile.
struct Awaited {
    member: Member,
    due: Instant,
    tries: u8,
}

impl Peers<'_> {
    fn next_look(&self) -> Instant {
        let now = Instant::now();
        let pardons = self.passed_over.values().map(|(until, _)| *until).filter(|until| *until > now);
        let pick = match self.until_next_pick() {
            None => now + SUCCESSION,
            Some(Duration::ZERO) => pardons.fold(self.rotate_at, Instant::min),
            Some(wait) => now + wait,
        };
        let due = self.awaited.iter().map(|awaited| awaited.due).chain(self.rereads.last().copied());
        due.fold(pick, Instant::min).max(now + Duration::from_millis(100))
    }

    fn places_taken(&self) -> usize {
        self.members.len() + self.awaited.len()
    }

    /// `None`: not before the sample is read again.
    fn until_next_pick(&self) -> Option<Duration> {
        let budget = lock(&self.context.sampling);
        if !self.is_sampled || self.places_taken() < QUORUM.min(self.context.settings.mesh.peers) {
            return Some(budget.until_available());
        }
        (self.gone_in_a_row < STALE_AFTER).then(|| budget.until_ample())
    }

    async fn update(&mut self, endpoints: &Endpoints) -> Result<(), Error> {
        let mesh = &self.context.settings.mesh;
        self.passed_over.retain(|_, (until, _)| until.elapsed() < LONGEST_PASS_OVER);
        self.is_sampled = endpoints.polled;
        self.drop_departed(endpoints);
        if !self.members.is_empty() || self.context.read(|cluster| cluster.peers.get().is_some()) {
            self.publish();
        }
        self.find_successors(endpoints).await?;
        self.follow_readdressing(endpoints).await?;
        while self.until_next_pick() == Some(Duration::ZERO) {
            let full = self.places_taken() >= mesh.peers;
            let due = Instant::now() >= self.rotate_at;
            if full && !due {
                break;
            }
            let Some(canary) = self.pick(endpoints) else {
                if due {
                    self.rotate_at = Instant::now() + about(mesh.rotation);
                    self.reread_oldest(endpoints).await?;
                }
                break;
            };
            let Some(member) = self.read(canary, endpoints).await? else { continue };
            if full {
                let failing = &self.context.queries.borrow().failing;
                if let Some(place) =
                    peer_selection::next_to_leave(&self.members, |address| failing.contains_key(address))
                {
                    self.members.remove(place);
                }
            }
            if due {
                self.rotate_at = Instant::now() + about(mesh.rotation);
            }
            self.members.push(member);
        }
        self.publish();
        Ok(())
    }

    fn publish(&self) {
        self.context.set_backends("peers", self.members.iter().flat_map(Member::backends).collect());
        let mut peers: Vec<_> = self.members.iter().map(Member::peer).collect();
        peers.sort_by(|a, b| a.node.name.cmp(&b.node.name));
        self.context.set(|cluster| &mut cluster.peers, Observed::Present(peers));
    }

    fn drop_departed(&mut self, endpoints: &Endpoints) {
        let gone = self.context.read(gone_addresses);
        let unfit = |member: &mut Member| member.has_address(|address| gone.contains(address));
        for member in self.members.extract_if(.., unfit).collect::<Vec<_>>() {
            self.pass_over(member.node.name.to_string(), endpoints);
            let is_node_gone = member.node.addresses.iter().any(|address| gone.contains(address));
            if self.context.settings.api.read_pods && !is_node_gone {
                self.awaited.push(Awaited { member, due: Instant::now() + SUCCESSION, tries: 0 });
            }
        }
        // A sample says nothing about the canaries that it leaves out.
        if !endpoints.polled {
            self.awaited.clear();
            let mut current = peer_selection::canaries(&endpoints.backends, &self.context.settings.node_name);
            self.members.retain_mut(|member| {
                member.canary = current.remove(member.node.name.as_str()).unwrap_or_default();
                !member.canary.is_empty()
            });
        }
    }

    async fn find_successors(&mut self, endpoints: &Endpoints) -> Result<(), Error> {
        while let Some(place) = self.awaited.iter().position(|awaited| awaited.due <= Instant::now()) {
            let Awaited { member, tries, .. } = self.awaited.swap_remove(place);
            let mut bytes = 0;
            let found = peer_reads::next_canary(self.context, &member, &mut bytes).await;
            lock(&self.context.sampling).spend(bytes);
            match found? {
                Some(canary) => self.members.push(Member { canary, ..member }),
                None if tries + 1 < SUCCESSION_TRIES => {
                    self.awaited.push(Awaited { member, due: Instant::now() + SUCCESSION * 2, tries: tries + 1 });
                }
                None => self.pass_over(member.node.name.into(), endpoints),
            }
        }
        Ok(())
    }

    async fn follow_readdressing(&mut self, endpoints: &Endpoints) -> Result<(), Error> {
        let own = self.context.read(|cluster| Some(cluster.node.get()?.as_ref()?.addresses.clone()));
        if let Some(own) = own
            && self.own_addresses.replace(own.clone()).is_some_and(|before| before != own)
        {
            self.rereads = AFTER_READDRESSING.map(|seconds| Instant::now() + Duration::from_secs(seconds)).into();
        }
        if self.rereads.pop_if(|due| *due <= Instant::now()).is_some() {
            for _ in 0..self.members.len() {
                self.reread_oldest(endpoints).await?;
            }
        }
        Ok(())
    }

    fn pass_over(&mut self, node: String, endpoints: &Endpoints) {
        let times = self.passed_over.get(&node).map_or(1, |(_, times)| times + 1);
        let first = if endpoints.total > MANY_ENDPOINTS { LONGEST_PASS_OVER } else { SHORTEST_PASS_OVER };
        self.passed_over.insert(node, (Instant::now() + slowing(times, first, LONGEST_PASS_OVER), times));
    }

    fn pick(&self, endpoints: &Endpoints) -> Option<Vec<Backend>> {
        let mut candidates = peer_selection::canaries(&endpoints.backends, &self.context.settings.node_name);
        candidates.retain(|&node, _| {
            self.passed_over.get(node).is_none_or(|(until, _)| *until <= Instant::now())
                && self.members.iter().all(|member| member.node.name != node)
                && self.awaited.iter().all(|awaited| awaited.member.node.name != node)
        });
        let own_zone = self.context.read(|cluster| cluster.node.get()?.as_ref()?.zone.clone());
        peer_selection::pick(candidates.into_values().collect(), own_zone.as_deref())
    }

    /// Where every other node is a peer already, rotation only keeps their Nodes current.
    async fn reread_oldest(&mut self, endpoints: &Endpoints) -> Result<(), Error> {
        if let Some(oldest) = self.members.first() {
            let current = self.read(oldest.canary.clone(), endpoints).await?;
            self.members.remove(0);
            self.members.extend(current);
        }
        Ok(())
    }

    /// `None`, and the node is passed over, if it is unfit to be probed.
    async fn read(&mut self, canary: Vec<Backend>, endpoints: &Endpoints) -> Result<Option<Member>, Error> {
        let name = canary.first().and_then(|backend| backend.endpoint.node.clone()).unwrap_or_default();
        let mut bytes = 0;
        let read = peer_reads::member(self.context, &name, canary, endpoints.polled, &mut bytes).await;
        lock(&self.context.sampling).spend(bytes);
        let member = read?;
        self.gone_in_a_row =
            if matches!(member, Err(Unfit::Canary)) { self.gone_in_a_row.saturating_add(1) } else { 0 };
        match member {
            Ok(_) => drop(self.passed_over.remove(&*name)),
            Err(_) => self.pass_over(name.into(), endpoints),
        }
        Ok(member.ok())
    }
}

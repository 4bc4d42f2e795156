//! Keeps a few peers, found among the endpoints of the canaries' headless Service, so that no agent lists all Nodes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::context::Context;
use super::endpoints::{self, Endpoints, Plan, gone_addresses};
use super::peer_selection::{self, Member};
use crate::kube::backoff::{Backoff, about, slowing};
use crate::kube::feed::changed;
use crate::kube::{Error, lock};
use crate::model::{Endpoint, Observed};
use crate::objects::{Backend, NodeObject, PodObject};

/// Ten dual-stack nodes. Above that, a rollout would send every agent more than polling does.
const WATCH_UP_TO: usize = 20;
/// A node that turned out unfit is passed over for longer each time, and for long at once where there are many others.
const SHORTEST_PASS_OVER: Duration = Duration::from_secs(4);
const LONGEST_PASS_OVER: Duration = Duration::from_secs(300);
const MANY_ENDPOINTS: usize = 100;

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
        passed_over: BTreeMap::new(),
        rotate_at: Instant::now() + about(mesh.rotation),
    };
    let mut backoff = Backoff::default();
    let mut endpoints = Observed::default();
    loop {
        tokio::select! {
            () = listing.changed() => endpoints = listing.get().clone(),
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
    /// Nodes not to choose: until when, and how many times in a row.
    passed_over: BTreeMap<String, (Instant, u32)>,

    rotate_at: Instant,
}

impl Peers<'_> {
    fn next_look(&self) -> Instant {
        let now = Instant::now();
        let wait = lock(&self.context.sampling).until_available();
        if !wait.is_zero() {
            return now + wait;
        }
        let pardons = self.passed_over.values().map(|(until, _)| *until).filter(|until| *until > now);
        pardons.fold(self.rotate_at, Instant::min).max(now + Duration::from_millis(100))
    }

    async fn update(&mut self, endpoints: &Endpoints) -> Result<(), Error> {
        let mesh = &self.context.settings.mesh;
        self.passed_over.retain(|_, (until, _)| until.elapsed() < LONGEST_PASS_OVER);
        self.drop_departed(endpoints);
        if !self.members.is_empty() || self.context.read(|cluster| cluster.peers.get().is_some()) {
            self.publish();
        }
        while lock(&self.context.sampling).until_available().is_zero() {
            let full = self.members.len() >= mesh.peers;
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
            self.pass_over(member.node.name, endpoints);
        }
        // A sample says nothing about the canaries that it leaves out.
        if !endpoints.polled {
            let mut current = peer_selection::canaries(&endpoints.backends, &self.context.settings.node_name);
            self.members.retain_mut(|member| {
                member.canary = current.remove(member.node.name.as_str()).unwrap_or_default();
                !member.canary.is_empty()
            });
        }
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
        let member = read_member(self.context, &name, canary, endpoints.polled, &mut bytes).await;
        lock(&self.context.sampling).spend(bytes);
        match member {
            Ok(Some(_)) => drop(self.passed_over.remove(&name)),
            Ok(None) => self.pass_over(name, endpoints),
            Err(_) => {}
        }
        member
    }
}

async fn read_member(
    context: &Context,
    node: &str,
    mut canary: Vec<Backend>,
    polled: bool,
    bytes: &mut usize,
) -> Result<Option<Member>, Error> {
    if let Some(listed) = canary.first().filter(|_| polled && context.settings.api.read_pods).cloned()
        && let Some(pod) = &listed.endpoint.pod
    {
        match context.client.get::<PodObject>(pod, bytes).await {
            Ok(Some(facts)) if facts.pod.ready && !facts.pod.terminating => {
                let at =
                    |&address| Backend { endpoint: Endpoint { address, ..listed.endpoint.clone() }, ..listed.clone() };
                canary = facts.pod.addresses.iter().map(at).collect();
            }
            Ok(_) => return Ok(None),
            Err(Error::Forbidden(_)) => {}
            Err(error) => return Err(error),
        }
    }
    let node = context.client.get::<NodeObject>(node, bytes).await?;
    Ok(node.filter(|node| node.ready && !node.leaving).map(|node| Member { node, canary }))
}

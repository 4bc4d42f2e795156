//! What a backend's own pod says about connections that do not open.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use futures_util::future::join_all;
use nodenet_core::analysis::policy::Transport;
use nodenet_core::model::Family;
use nodenet_k8s::Pod;

use super::path::{Path, Trouble};
use super::{Case, forward};
use crate::api::Api;
use crate::why::cause::FlowCause;
use crate::why::phrases::kubectl;
use crate::why::probe::wire::{Order, Results};
use crate::why::report::{Record, Stage, Step};
use crate::why::source::Read;

const MOST_FORWARDS: usize = 4;
/// Each visit may add a container to a pod.
const MOST_VISITS: usize = 2;
/// These can refuse or drop in a pod's name.
const ON_THE_WAY: [Stage; 3] = [Stage::Egress, Stage::Ingress, Stage::Nodes];

#[derive(Default)]
pub struct Answers {
    /// Of those that refuse: whether they accept on loopback.
    pub forwards: BTreeMap<SocketAddr, Result<bool, String>>,
    /// Of those that stall: what their own network shows.
    pub visits: BTreeMap<SocketAddr, Read<Results>>,
}

pub async fn ask(
    case: &Case<'_>,
    record: &Record,
    api: Option<&Api>,
    beside: impl AsyncFn(&Pod, &Order) -> Read<Results>,
) -> Answers {
    let Some(api) = api.filter(|_| case.flow.transport == Transport::Tcp) else { return Answers::default() };
    let pods = |most: usize, is_wanted: &dyn Fn(&Path) -> bool| {
        let mut paths: Vec<&Path> = case.paths.iter().filter(|path| is_wanted(path)).collect();
        paths.sort_by_key(|path| path.connection.opened - path.connection.resent);
        let mut pods = BTreeMap::new();
        for path in paths {
            if let Some(pod) = path.to().and_then(|to| to.pod.as_ref()).filter(|_| pods.len() < most) {
                pods.insert(path.connection.address, pod);
            }
        }
        pods
    };
    let refusing = pods(MOST_FORWARDS, &|path| path.connection.is_refused());
    let stalling = pods(MOST_VISITS, &|path| {
        let is_same = |other: &&Path| other.connection.address == path.connection.address;
        let is_dead_for_all = case.paths.iter().filter(is_same).all(|other| !other.troubles.is_empty());
        (path.has(Trouble::Lossy) || (path.has(Trouble::Dead) && is_dead_for_all && !path.connection.is_refused()))
            && path.origin.results.silence.is_none()
            && !case.is_foretold(record, path, &ON_THE_WAY)
    });
    let forward = async |(socket, pod): (SocketAddr, &Pod)| (socket, forward::accepts(api, pod, socket.port()).await);
    let visit = async |(socket, pod): (SocketAddr, &Pod)| {
        let in_pod = !pod.spec.host_network;
        let order = Order { glances: [socket].into(), listener: Some(socket.port()), in_pod, ..Order::default() };
        (socket, Box::pin(beside(pod, &order)).await)
    };
    let (forwards, visits) =
        tokio::join!(join_all(refusing.into_iter().map(forward)), join_all(stalling.into_iter().map(visit)));
    Answers { forwards: forwards.into_iter().collect(), visits: visits.into_iter().collect() }
}

impl Case<'_> {
    /// The cause in the backend's own pod, if there is one.
    pub fn in_backend(&self, record: &Record, path: &Path) -> Option<Step> {
        match self.backends.visits.get(&path.connection.address) {
            _ if path.connection.is_refused() => self.listener(record, path),
            Some(Ok(results)) => {
                full_queue(path, results).or_else(|| self.broken_link(Stage::Backend, path.to()?, results))
            }
            _ => None,
        }
    }

    /// What was seen in the backend's pod, where that is no cause.
    pub fn seen_in_backend(&self, path: &Path) -> Option<String> {
        let (socket, name) = (path.connection.address, &path.to()?.name);
        if self.backends.forwards.get(&socket) == Some(&Ok(true)) {
            return Some(format!("{socket} accepts a port-forward, so something listens, at least on loopback"));
        }
        Some(match self.backends.visits.get(&socket)? {
            Err(why) => format!("the accept queue of {name} may be full, and could not be read: {}", why.reason),
            Ok(Results { queue: Some(queue), counters, .. }) => {
                let overflows = match counters.map_or(0, |counters| counters.listen_overflows_ever) {
                    0 => "has never overflowed".into(),
                    count => format!("has room now, though the pod's queues have turned away {count} since it started"),
                };
                format!("the accept queue of {name} holds {} of {}, and {overflows}", queue.waiting, queue.limit)
            }
            Ok(_) => return None,
        })
    }

    /// What a refusal says about the process in the pod.
    fn listener(&self, record: &Record, path: &Path) -> Option<Step> {
        let (to, socket) = (path.to()?, path.connection.address);
        let pod = to.pod.as_ref()?;
        let (name, port) = (pod.name(), socket.port());
        let nothing = |how: &str| {
            let summary = format!("nothing in {name} listens on {port}/{}: {how}", self.flow.transport);
            let step = Stage::Backend.failed(FlowCause::NothingListening, summary);
            step.next_command("See which port it has opened.", kubectl(pod.namespace(), "logs", name))
        };
        let others_may_refuse = self.is_foretold(record, path, &ON_THE_WAY);
        let answers = |address: &&IpAddr| {
            path.origin.results.connection(SocketAddr::new(**address, port)).is_some_and(|other| other.opened > 0)
        };
        if let Some(other) = to.addresses.iter().find(answers).filter(|_| !others_may_refuse) {
            let (works, fails) = (Family::of(*other), Family::of(socket.ip()));
            let summary = format!("{name} answers on {port} over {works}, and refuses over {fails}");
            let step = Stage::Backend.failed(FlowCause::ListensOnOneFamily, summary);
            return Some(step.next("Make the process listen on [::], which takes both families."));
        }
        let admits_another =
            self.paths.iter().any(|other| other.connection.address == socket && other.connection.opened > 0);
        match self.backends.forwards.get(&socket) {
            Some(Ok(false)) => Some(nothing("its address and a port-forward are both refused")),
            _ if others_may_refuse || admits_another => None,
            // Kubelet reaches that very port on the pod's address, so the refusal comes from something in between.
            Some(_) if pod.is_ready() && pod.checks_readiness_on(port) => None,
            Some(Ok(true)) => Some(
                Stage::Backend
                    .failed(
                        FlowCause::ListensOnLoopback,
                        format!("{name} accepts a port-forward to {port}, and refuses on its own address"),
                    )
                    .next_command(
                        format!("Confirm that it is bound to 127.0.0.1:{port}."),
                        format!("{} -- ss -ltn", kubectl(pod.namespace(), "exec", name)),
                    )
                    .next("Make it listen on 0.0.0.0 or [::]."),
            ),
            Some(Err(why)) => Some(Stage::Backend.failed(
                FlowCause::ConnectionFails,
                format!("{name} refuses, and may listen on loopback or not at all: {why}"),
            )),
            None if self.flow.transport == Transport::Udp => {
                Some(nothing("its address refuses; it may listen on loopback"))
            }
            None => None,
        }
    }
}

fn full_queue(path: &Path, results: &Results) -> Option<Step> {
    let (queue, pod) = (results.queue?, path.to()?.pod.as_ref()?);
    let (now, ever) =
        results.counters.map_or((0, 0), |counters| (counters.listen_overflows, counters.listen_overflows_ever));
    // The kernel lets in one more than the limit. The counter is of all the pod's ports, so it alone is not enough.
    if queue.waiting <= queue.limit && (now == 0 || queue.waiting * 2 <= queue.limit) {
        return None;
    }
    let (name, port) = (pod.name(), path.connection.address.port());
    let summary = format!(
        "{name} does not accept connections as fast as they come: {} wait on port {port}, whose queue is for {}",
        queue.waiting, queue.limit
    );
    let counted = format!(
        "its kernel turned away {now} while it was watched, and {ever} since the pod started (ListenOverflows)"
    );
    Some(
        Stage::Backend
            .failed(FlowCause::AcceptQueueFull, summary)
            .details((ever > 0).then_some(counted))
            .next_command("See whether the program is stuck or out of workers.", kubectl(pod.namespace(), "logs", name))
            .next("Give it more workers, CPU or replicas. A longer backlog helps only with bursts."),
    )
}

//! `new-pod`: two pods start on each node, with their addresses. Every other test uses them.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nodenet_core::analysis::sandboxes::{mentions_network, plugin_in};
use nodenet_core::model::{Family, Node};
use nodenet_k8s::{Event, Named, Pod, clip};
use serde_json::Value;
use tokio::time::{Instant, sleep};

use super::seconds;
use crate::api::{Query, Read};
use crate::connectivity::objects::Role;
use crate::connectivity::tally::Tally;
use crate::connectivity::trial::{Site, TestPod};
use crate::connectivity::workspace::{MADE_AT_ONCE, Workspace};
use crate::in_pod::{TO_BE_TAKEN_UP, TO_START, resources_to_try};

const ROLES: [Role; 2] = [Role::Client, Role::Server];
/// For a new namespace to get its account, and for a new quota to be counted.
const TO_BE_ADMITTED: Duration = Duration::from_secs(10);
/// The kubelet has then tried three times. A CNI that must first fetch addresses has had time to.
const TO_GET_A_NETWORK: Duration = Duration::from_secs(30);
/// The image is pulled only once the network is there.
const PULLS: [&str; 2] = ["Pulling", "Pulled"];
const POLL: Duration = Duration::from_millis(400);

enum Start {
    Running(Box<Pod>, Duration),
    Failed(String),
    /// It says nothing against the network.
    Unknown(String),
}

pub async fn run(workspace: &Workspace<'_>, nodes: &[Node]) -> (Tally, Vec<Rc<Site>>) {
    let (made, mut starts) = create(workspace, nodes).await;
    starts.extend(watch(workspace, made).await);
    let (mut tally, mut sites, mut slowest) = (Tally::default(), Vec::new(), None);
    for (number, node) in nodes.iter().enumerate() {
        match ROLES.map(|role| starts.remove(&workspace.blueprint.pod_name(role, number))) {
            [Some(Start::Running(client, one)), Some(Start::Running(server, other))] => {
                slowest = slowest.max(Some((one.max(other), node.name.as_str())));
                sites.push(Rc::new(site(number, node, &client, &server)));
            }
            [Some(Start::Failed(why)), _] | [_, Some(Start::Failed(why))] => tally.fail(&node.name, why),
            [Some(Start::Unknown(why)), _] | [_, Some(Start::Unknown(why))] => tally.miss(&node.name, why, None),
            _ => not_ready(node, &mut tally),
        }
    }
    sites.iter().for_each(|site| check_families(site, &nodes[site.number], &sites, &mut tally));
    tally.families = sites.iter().flat_map(|site| &site.client.addresses).map(|address| Family::of(*address)).collect();
    tally.detail =
        slowest.map(|(took, node)| format!("new pods had their network within {} (on {node})", seconds(took)));
    (tally, sites)
}

fn not_ready(node: &Node, tally: &mut Tally) {
    let why = node.not_ready_reason.as_ref().map_or("it has not reported", |reason| reason.as_str());
    let cause = format!("the node is NotReady: {why}");
    if mentions_network(why) { tally.fail(&node.name, cause) } else { tally.miss(&node.name, cause, None) }
}

fn site(number: usize, node: &Node, client: &Pod, server: &Pod) -> Site {
    let of = |pod: &Pod| TestPod { name: pod.name().into(), addresses: pod.addresses() };
    let inner = if node.addresses.is_empty() { client.node_addresses() } else { node.addresses.clone() };
    let node_addresses = inner.into_iter().chain(node.outer_addresses.iter().copied()).collect();
    Site { node: node.name.to_string(), number, node_addresses, client: of(client), server: of(server) }
}

/// A node's ranges say which families its pods should have. Where it has none, the other nodes' pods do.
fn check_families(site: &Site, node: &Node, all: &[Rc<Site>], tally: &mut Tally) {
    let (expected, witness): (BTreeSet<_>, _) = match &node.pod_cidrs[..] {
        [] => (all.iter().flat_map(|it| it.client.addresses.clone()).map(Family::of).collect(), "other pods get one"),
        ranges => (ranges.iter().map(|range| Family::of(range.ip())).collect(), "the node has such a range"),
    };
    match expected.into_iter().find(|family| site.client.address(*family).and(site.server.address(*family)).is_none()) {
        Some(family) => tally.fail(&site.node, format!("a new pod gets no {family} address, though {witness}")),
        None => tally.pass(&site.node),
    }
}

/// When each pod was made, and why the others were not.
async fn create(workspace: &Workspace<'_>, nodes: &[Node]) -> (BTreeMap<String, Instant>, BTreeMap<String, Start>) {
    let ready = nodes.iter().enumerate().filter(|(_, node)| node.ready);
    let pods = ready.flat_map(|(number, node)| ROLES.map(|role| (role, number, node)));
    let began = Instant::now();
    let made = stream::iter(pods).map(async |(role, number, node)| {
        let name = workspace.blueprint.pod_name(role, number);
        loop {
            let made = create_one(workspace, role, number, node).await;
            let is_early = |why: &str| why.contains("serviceaccount") || why.contains("status unknown for quota");
            match made {
                Err(unread) if is_early(&unread.reason) && began.elapsed() < TO_BE_ADMITTED => sleep(POLL).await,
                // Without its name, pods that are refused alike are told once.
                Err(unread) => return (name.clone(), Err(unread.reason.replace(&format!(" \"{name}\""), ""))),
                Ok(()) => return (name, Ok(Instant::now())),
            }
        }
    });
    let (mut times, mut refusals) = (BTreeMap::new(), BTreeMap::new());
    for (name, made) in made.buffered(MADE_AT_ONCE).collect::<Vec<_>>().await {
        match made {
            Ok(at) => drop(times.insert(name, at)),
            Err(why) => drop(refusals.insert(name, Start::Unknown(why))),
        }
    }
    (times, refusals)
}

async fn create_one(workspace: &Workspace<'_>, role: Role, number: usize, node: &Node) -> Read<()> {
    let [least, capped, fixed, _] = resources_to_try(&Value::Null);
    let mut made = Ok(());
    for resources in [least, capped, fixed] {
        let pod = || workspace.blueprint.pod(role, number, &node.name, &resources);
        made = workspace.create::<Named>(pod()).await.map(drop);
        // OpenShift gives each namespace its own range of users.
        if made.as_ref().is_err_and(|unread| unread.reason.contains("runAsUser")) {
            let mut pod = pod();
            pod.body["spec"]["containers"][0]["securityContext"]["runAsUser"] = Value::Null;
            made = workspace.create::<Named>(pod).await.map(drop);
        }
        if !made.as_ref().is_err_and(|unread| unread.reason.contains("cpu") || unread.reason.contains("memory")) {
            break;
        }
    }
    made
}

async fn watch(workspace: &Workspace<'_>, mut waiting: BTreeMap<String, Instant>) -> BTreeMap<String, Start> {
    let (mut starts, mut networked) = (BTreeMap::new(), BTreeMap::new());
    while !waiting.is_empty() {
        let asked = Instant::now();
        sleep(POLL).await;
        let query = Query { namespace: Some(workspace.namespace()), ..Query::default() };
        let (pods, events) = tokio::join!(workspace.pods(), workspace.api.list::<Event>(query));
        let events = events.ok();
        waiting.retain(|name, made| {
            let start = match pods.as_ref().map(|pods| pods.iter().find(|pod| pod.name() == name)) {
                Ok(Some(pod)) => {
                    let is_its = |event: &&Event| event.involved_object.name == *name;
                    let events = events.as_ref().map(|events| Vec::from_iter(events.iter().filter(is_its)));
                    let has_address = !pod.addresses().is_empty();
                    if has_address || events.iter().flatten().any(|event| PULLS.contains(&event.reason.as_str())) {
                        networked.entry(name.clone()).or_insert_with(|| made.elapsed());
                    }
                    judge(pod, events.as_deref(), made.elapsed(), networked.get(name).copied().filter(|_| has_address))
                }
                Ok(None) => Some(Start::Unknown("the pod was removed before it had started".into())),
                Err(unread) if unread.right.is_some() || made.elapsed() > TO_START => {
                    Some(Start::Unknown(unread.reason.clone()))
                }
                Err(_) => None,
            };
            start.map(|start| starts.insert(name.clone(), start)).is_none()
        });
        // Resting as long as the asking took halves the load on a large cluster.
        sleep(asked.elapsed().saturating_sub(2 * POLL)).await;
    }
    starts
}

/// `None` while it may yet start. `events` are the pod's, if they can be read.
fn judge(pod: &Pod, events: Option<&[&Event]>, age: Duration, addressed: Option<Duration>) -> Option<Start> {
    let unknown = |why: String| Some(Start::Unknown(why));
    let image = pod.spec.containers.first().map_or("", |container| &container.image);
    let state = pod.status.container_statuses.iter().find(|status| status.name == "test").map(|status| &status.state);
    if pod.is_finished() && !pod.status.message.is_empty() {
        return unknown(format!("the kubelet refuses the pod: {}", clip(&pod.status.message)));
    }
    let Some(state) = state else {
        let why = format!("the kubelet has not taken the pod up in {} s", TO_BE_TAKEN_UP.as_secs());
        return (age > TO_BE_TAKEN_UP).then_some(Start::Unknown(why));
    };
    match (&state.terminated, &state.waiting, addressed) {
        (Some(end), ..) => {
            let said = clip(end.message.lines().next().unwrap_or(&end.reason));
            unknown(format!("{image} ends at once ({said}); if it is not this release's image, give --image"))
        }
        (None, None, Some(took)) => Some(Start::Running(Box::new(pod.clone()), took)),
        (None, Some(wait), _) if wait.reason.contains("Image") => {
            unknown(format!("the image {image} cannot be pulled; --image names another: {}", clip(&wait.message)))
        }
        (None, Some(wait), _) if wait.reason.contains("Err") => {
            unknown(format!("the container cannot start: {}: {}", wait.reason, clip(&wait.message)))
        }
        (.., Some(_)) => (age > TO_START).then(|| Start::Unknown("the container has not started in time".into())),
        (.., None) => without_an_address(events, age, image),
    }
}

fn without_an_address(events: Option<&[&Event]>, age: Duration, image: &str) -> Option<Start> {
    let last = |reasons: &[&str]| events?.iter().rev().find(|event| reasons.contains(&event.reason.as_str()));
    let late = format!("after {} s", TO_START.as_secs());
    if last(&PULLS).is_some() {
        return (age > TO_START).then(|| Start::Unknown(format!("the image {image} is not running {late}")));
    }
    let Some(Event { message, .. }) = last(&["FailedCreatePodSandBox", "NetworkNotReady"]) else {
        return (age > TO_START).then(|| match events {
            Some(_) => Start::Failed(format!("a new pod has no address {late}, and the kubelet reports no error")),
            None => Start::Unknown(format!("a new pod has not started {late}, and its Events cannot be read")),
        });
    };
    if let Some((plugin, folder)) = plugin_in(message) {
        return Some(Start::Failed(format!("the runtime cannot find the CNI plugin \"{plugin}\" in {folder}")));
    }
    // What comes before it is the same for every failure, but for the sandbox's id.
    let error = message.split_once("for sandbox \"").and_then(|(_, rest)| rest.split_once("\": "));
    let error = clip(error.map_or(message.as_str(), |(_, error)| error));
    (age > TO_GET_A_NETWORK).then(|| match mentions_network(message) && !message.contains("image") {
        true => Start::Failed(format!("a new pod gets no network: {error}")),
        false => Start::Unknown(format!("the runtime cannot make the pod's sandbox: {error}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn told(events: &[(&str, &str)], age: u64) -> String {
        let event = |(reason, message): &(&str, &str)| Event {
            reason: (*reason).into(),
            message: (*message).into(),
            ..Event::default()
        };
        let events = Vec::from_iter(events.iter().map(event));
        match without_an_address(Some(&Vec::from_iter(&events)), Duration::from_secs(age), "nodenet") {
            Some(Start::Failed(why)) => format!("failed: {why}"),
            Some(_) => "unknown".into(),
            None => "waits".into(),
        }
    }

    #[test]
    fn only_the_networks_errors_are_faults_and_a_passing_one_is_waited_out() {
        let full = ("FailedCreatePodSandBox", "failed to setup network for sandbox \"1f\": no IP addresses available");
        let no_pause = ("FailedCreatePodSandBox", "failed to get sandbox image \"pause\": network is unreachable");
        assert_eq!(told(&[full], 10), "waits");
        assert_eq!(told(&[full], 31), "failed: a new pod gets no network: no IP addresses available");
        assert_eq!(told(&[full, ("Pulling", "")], 31), "waits");
        assert_eq!(told(&[("Pulling", "")], 91), "unknown");
        assert_eq!(told(&[no_pause], 31), "unknown");
        assert!(told(&[], 91).starts_with("failed: a new pod has no address"));
    }
}

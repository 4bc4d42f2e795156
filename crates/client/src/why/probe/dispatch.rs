//! Getting one errand done in a pod, or in a stand-in where no ephemeral container is allowed.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use nodenet_core::analysis::selector::Labels;
use nodenet_k8s::Pod;

use super::errand::{Done, Errand, Said};
use super::judge::Place;
use super::wire::{Order, Progress, Results};
use crate::api::{Read, Unread};
use crate::in_pod::{Launcher, Task, Trouble, stand_in_labels};
use crate::why::cause::FlowCause;
use crate::why::flow::Flow;
use crate::why::report::{Stage, State, Step};
use crate::why::steps::policy::Policies;

const COMMAND: &str = "why-probe";

pub struct Dispatcher<'a> {
    pub launcher: &'a Launcher<'a>,
    pub flow: &'a Flow,
    pub policies: &'a Policies,
}

pub struct Returned {
    pub place: Place,
    pub done: Done,
    /// Why no ephemeral container was used, and what else sets the stand-in apart.
    pub notes: Vec<String>,
    /// A warning for each finding that the stand-in may have mended.
    pub mended: Vec<Step>,
    /// Why the order was not carried out, though the agents were asked.
    pub unsent: Option<Unread>,
}

impl Dispatcher<'_> {
    pub async fn send(&self, client: usize, mut errand: Errand, progress: impl Fn(Progress)) -> Read<Returned> {
        let Some(pod) = self.flow.clients[client].pod.as_ref() else { return Err("it is no pod".to_owned().into()) };
        if !pod.is_running() {
            return Err(format!("{} cannot send anything: {}", pod.name(), pod.trouble()).into());
        }
        let refusal = match run(&errand, &progress, async |task| self.launcher.inside(pod, task).await).await {
            Ok(done) => {
                return Ok(Returned { place: Place::Pod, done, notes: Vec::new(), mended: Vec::new(), unsent: None });
            }
            Err(Trouble::Failed(unread)) => return Err(unread),
            Err(Trouble::Refused(unread)) => unread,
        };
        let after_refusal = |second: Unread| match second.reason == refusal.reason {
            true => second,
            false => Unread {
                reason: format!("{} (a stand-in is needed because {})", second.reason, refusal.reason),
                right: second.right.or(refusal.right.clone()),
            },
        };
        let mut notes = vec![format!(
            "a stand-in sent the probe, because {}. It has the client's node, labels, account and DNS settings, but its own \
             address and link, so it cannot see a fault of the client's own link, routes, firewall rules, sockets or files",
            refusal.reason
        )];
        let (labels, unsent) = match self.likeness(client, pod, &mut notes).await {
            Ok(labels) => (labels, None),
            Err(unlike) if errand.agents.is_empty() => return Err(after_refusal(unlike)),
            Err(unlike) => {
                (errand.order, notes) = (None, Vec::new());
                (Labels::new(), Some(after_refusal(unlike)))
            }
        };
        let began = Instant::now();
        let in_stand_in = async |task: &Task<'_>| Ok(self.launcher.in_stand_in(pod, &labels, task).await?);
        let done = run(&errand, &progress, in_stand_in).await.map_err(|trouble| after_refusal(trouble.into()))?;
        let mended = mended(pod, &done, began.elapsed());
        Ok(Returned { place: Place::StandIn, done, notes, mended, unsent })
    }

    /// The labels with which another pod would fare as the client does, or why none would.
    async fn likeness(&self, client: usize, pod: &Pod, notes: &mut Vec<String>) -> Read<Labels> {
        if let Some(sidecar) = pod.sidecar() {
            return Err(format!("a stand-in would not go through the client's {sidecar}").into());
        }
        let cost = |labels: &Labels| self.policies.selectors_changed_by(pod, labels);
        let labels = stand_in_labels(self.launcher.api, pod, cost).await?;
        let is_alike = self.policies.treat_alike(self.flow, client, &labels.kept);
        for (key, service) in &labels.dropped {
            let dilemma = format!("with the label {key} the Service {service} would list a stand-in, ready or not");
            if !is_alike {
                return Err(format!("{dilemma}, and without it NetworkPolicies would treat it differently").into());
            }
            notes.push(format!("the stand-in lacks one label: {dilemma}"));
        }
        Ok(labels.kept)
    }
}

/// A CNI plugin sets up the node again for each new pod: `bridge` switches forwarding back on, for one.
fn mended(client: &Pod, done: &Done, since: Duration) -> Vec<Step> {
    let own = client.spec.node_name.as_ref().and_then(|node| done.agents.get_key_value(node));
    let Some((node, Ok(told))) = own else { return Vec::new() };
    let warning = |id: &str| {
        let summary = format!("{node} had {id} until the stand-in started, which may have mended it through the CNI");
        let step = Stage::Nodes.step(State::Warning, summary).cause(FlowCause::Finding(id.into()));
        step.next(format!("Tell whoever runs {node}, since it may come back."))
    };
    told.closed_within(since).map(warning).collect()
}

/// In a backend's own network, for which nothing can stand in.
pub async fn beside(launcher: &Launcher<'_>, pod: &Pod, order: &Order) -> Read<Results> {
    let errand = Errand { order: Some(order.clone()), ..Errand::default() };
    let done = run(&errand, &drop, async |task| launcher.inside(pod, task).await).await?;
    done.results.ok_or_else(|| no_result().into())
}

async fn run(
    errand: &Errand,
    progress: &dyn Fn(Progress),
    launch: impl AsyncFnOnce(&Task<'_>) -> Result<(), Trouble>,
) -> Result<Done, Trouble> {
    let done = RefCell::new(None);
    let on_line = |line: &str| match serde_json::from_str(line) {
        Ok(Said::Progress(so_far)) => progress(so_far),
        Ok(Said::Done(all)) => drop(done.replace(Some(*all))),
        Err(_) => {}
    };
    let input = serde_json::to_string(errand).map_err(|error| Unread::from(error.to_string()))?;
    let is_private = errand.order.iter().flat_map(|order| &order.url).any(|url| url.path.contains('?'));
    launch(&Task { command: COMMAND, input, is_private, longest: errand.longest(), on_line: &on_line }).await?;
    done.take().ok_or_else(|| Unread::from(no_result()).into())
}

fn no_result() -> String {
    "the probe's answer cannot be read; upgrade the agents, or name this release's image with --image".into()
}

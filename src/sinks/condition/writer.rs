//! Keeps the Node's condition current.
//!
//! A node with a cause of its own holds a Lease, labelled with that cause. So each can ask whether any other has it,
//! exactly and at a flat cost, where a sample of peers would miss a node pool. A healthy node sends nothing.

use std::sync::Arc;
use std::time::Duration;

use kube::core::params::{DeleteParams, Patch, PatchParams};
use nodenet_core::model::{Report, Snapshot};
use nodenet_io::clock;
use nodenet_k8s::condition::Condition;
use nodenet_k8s::kind::{LEASE, NODE, NODE_STATUS};
use nodenet_k8s::{Named, OwnNode};
use serde_json::{Map, Value, json};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::{Assessment, Claim, Judge, MOST_OTHERS, Others};
use crate::apiserver::backoff::{Budget, about, spread, up_to};
use crate::apiserver::feed::{changed, replace};
use crate::apiserver::query::Query;
use crate::apiserver::{Client, Error};
use crate::config::Settings;
use crate::sources::api::ApiSource;

const CRITICAL_LABEL: &str = "nodenet/critical";
/// When every node has something to write or ask, each spreads it so that together they stay near these rates.
const FLEET_WRITES_PER_SECOND: u32 = 50;
const FLEET_READS_PER_SECOND: u32 = 10;
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// How long the watch may take to show a write.
const ECHO_PATIENCE: Duration = Duration::from_secs(5);

fn cause_label(id: &str) -> String {
    format!("cause.nodenet/{id}")
}

pub struct ConditionSink {
    assessments: watch::Sender<Assessment>,
    _task: JoinSet<()>,
}

impl ConditionSink {
    /// `None` unless the settings ask for it.
    pub fn start(settings: &Settings, api: &ApiSource) -> Option<Self> {
        if !settings.node_conditions.enabled {
            return None;
        }
        let (client, nodes) = api.own_node();
        let writer = ConditionWriter {
            settings: settings.clone(),
            client,
            nodes,
            started: Instant::now(),
            judge: Judge::default(),
            claimed: None,
            writes: Budget::new(1.0 / 30.0, 30.0),
            last_error: None,
        };
        let (assessments, mut task) = (watch::Sender::default(), JoinSet::new());
        task.spawn(keep(writer, assessments.subscribe()));
        Some(Self { assessments, _task: task })
    }

    pub fn publish(&self, snapshot: &Snapshot, report: &Report) {
        self.assessments.send_if_modified(|assessment| replace(assessment, Assessment::of(snapshot, report)));
    }
}

async fn keep(mut writer: ConditionWriter, mut assessments: watch::Receiver<Assessment>) {
    let mut nodes = writer.nodes.clone();
    loop {
        let (assessment, node) = (assessments.borrow_and_update().clone(), nodes.borrow_and_update().clone());
        let pause = match node {
            Some(node) => writer.step(&assessment, &node).await,
            None => LONGEST_PAUSE,
        };
        let news = async {
            // The summary of a fault can change at every round, and must not set the pace of requests.
            let is_news = |now: &Assessment| {
                now.claim != assessment.claim || (now.claim.critical.is_empty() && *now != assessment)
            };
            tokio::select! {
                Ok(()) = async { assessments.wait_for(is_news).await.map(drop) } => {}
                () = changed(&mut nodes) => {}
            }
        };
        let _ = timeout(about(pause), news).await;
    }
}

struct ConditionWriter {
    settings: Settings,
    client: Arc<Client>,
    nodes: watch::Receiver<Option<OwnNode>>,
    started: Instant,
    judge: Judge,
    /// What the Lease says, and the uid of the Node that owns it. `None` until it has been written or removed.
    claimed: Option<(Claim, String)>,
    /// Only writes that succeed are counted, or an outage of the API would delay the first ones after it.
    writes: Budget,
    last_error: Option<Error>,
}

impl ConditionWriter {
    /// Says when to look again.
    async fn step(&mut self, assessment: &Assessment, node: &OwnNode) -> Duration {
        let (after, nodes) = (self.settings.node_conditions.after, self.client.nodes());
        let is_true = node.condition.as_ref().is_some_and(Condition::is_true);
        let others = match self.claim(assessment, node, is_true).await {
            Ok(()) if assessment.claim.critical.is_empty() => Ok(None),
            Ok(()) => self.read_others(&assessment.claim).await.map(Some),
            Err(error) => Err(error),
        };
        // The others may see the fault a round later, and take as long to write their claims as this node.
        let wait = after + self.settings.interval + spread(nodes, FLEET_WRITES_PER_SECOND);
        let known = others.as_ref().ok().and_then(Option::as_ref);
        let wanted = self.judge.decide(self.started.elapsed(), assessment, known, node.condition.as_ref(), wait);
        let published =
            match wanted.filter(|wanted| !node.condition.as_ref().is_some_and(|it| it.says_the_same(wanted))) {
                Some(wanted) => self.publish(&wanted, node).await,
                None => Ok(()),
            };
        let is_common = known.is_none_or(|others| others.sharing.is_some() || others.in_trouble > MOST_OTHERS);
        let error = others.err().or(published.err());
        if let Some(error) = error.as_ref().filter(|error| self.last_error.as_ref() != Some(error)) {
            tracing::warn!(%error, "cannot keep the Node's condition current");
        }
        self.last_error = error;
        let pause = (after / 4).min(LONGEST_PAUSE);
        if is_common && !is_true { pause.max(spread(nodes, FLEET_READS_PER_SECOND)) } else { pause }
    }

    /// Few nodes have a True condition, and to withdraw it is urgent.
    async fn take_turn(&self, is_urgent: bool) {
        if !is_urgent {
            self.writes.available().await;
            sleep(up_to(spread(self.client.nodes(), FLEET_WRITES_PER_SECOND))).await;
        }
    }

    fn leases(&self) -> Query {
        Query::new(LEASE, &self.settings.namespace)
    }

    async fn claim(&mut self, assessment: &Assessment, node: &OwnNode, is_urgent: bool) -> Result<(), Error> {
        let wanted = (assessment.claim.clone(), node.uid.clone());
        if self.claimed.as_ref() == Some(&wanted) || !assessment.is_judged() {
            return Ok(());
        }
        self.take_turn(is_urgent).await;
        let (client, name, request) = (&self.client, &node.node.name, self.leases().request());
        if assessment.claim.causes.is_empty() {
            match client.write("delete", LEASE, request.delete(name, &DeleteParams::default())).await {
                Err(Error::NotFound) => {}
                other => other?,
            }
        } else {
            let (params, patch) = (PatchParams::apply("nodenet").force(), Patch::Apply(lease(&assessment.claim, node)));
            client.write("patch", LEASE, request.patch(name, &params, &patch)).await?;
        }
        self.writes.spend(1);
        self.claimed = Some(wanted);
        Ok(())
    }

    /// Up to `most` other nodes whose Lease has this label.
    async fn holders(&self, label: String, most: usize) -> Result<Vec<String>, Error> {
        let others = self.leases().labels(label).fields(format!("metadata.name!={}", self.settings.node_name));
        let mut names = Vec::new();
        let mut note = |json: &[u8]| {
            names.push(serde_json::from_slice::<Named>(json)?.metadata.name);
            Ok(())
        };
        self.client.list(&others.limit(most as u32), &mut note).await?;
        Ok(names)
    }

    async fn read_others(&self, claim: &Claim) -> Result<Others, Error> {
        let mut others = Others { cluster_size: self.client.nodes(), ..Others::default() };
        for id in &claim.critical {
            others.sharing = self.holders(cause_label(id), 1).await?.pop();
            if others.sharing.is_some() {
                return Ok(others);
            }
        }
        others.in_trouble = self.holders(CRITICAL_LABEL.into(), MOST_OTHERS + 1).await?.len();
        Ok(others)
    }

    async fn publish(&mut self, wanted: &Condition, node: &OwnNode) -> Result<(), Error> {
        // A True condition rests on claims that were read just now, so it may not wait either.
        self.take_turn(wanted.is_true() || node.condition.as_ref().is_some_and(Condition::is_true)).await;
        let patch = Patch::Strategic(wanted.patch(node.condition.as_ref(), clock::now()));
        let request = Query::new(NODE, "").request();
        let request = request.patch_subresource("status", &node.node.name, &PatchParams::default(), &patch);
        self.client.write("patch", NODE_STATUS, request).await?;
        self.writes.spend(1);
        tracing::info!(status = wanted.status, reason = wanted.reason, "set the Node's condition");
        let mut nodes = self.nodes.clone();
        let shows_it = |now: &Option<OwnNode>| {
            now.as_ref().and_then(|now| now.condition.as_ref()).is_some_and(|it| it.says_the_same(wanted))
        };
        let _ = timeout(ECHO_PATIENCE, async { nodes.wait_for(shows_it).await.map(drop) }).await;
        Ok(())
    }
}

/// The Node owns it, so it goes when the node is replaced.
fn lease(claim: &Claim, node: &OwnNode) -> Value {
    let critical = (!claim.critical.is_empty()).then(|| CRITICAL_LABEL.to_owned());
    let labels = claim.causes.iter().map(|id| cause_label(id)).chain(critical);
    let mut labels: Map<_, _> = labels.map(|label| (label, json!("true"))).collect();
    labels.insert("app.kubernetes.io/name".into(), json!("nodenet"));
    let name = &node.node.name;
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": name,
            "labels": labels,
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.uid}],
        },
        "spec": {"holderIdentity": name},
    })
}

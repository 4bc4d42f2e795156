//! `kubelet`: the API server reaches each kubelet, and pods reach the API.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use nodenet_core::model::Node;
use nodenet_core::request::ProbeAction;
use nodenet_k8s::kind::{CONFIG_MAP, POD};
use nodenet_k8s::{ConfigMap, Named, clip};

use crate::api::{Api, Unread};
use crate::connectivity::locate::at_senders;
use crate::connectivity::objects::Role;
use crate::connectivity::report::TestId;
use crate::connectivity::rig::{Rig, Scope};
use crate::connectivity::tally::{Fault, Gap, Tally};
use crate::connectivity::trial::{Site, Trial, Tried, Via};
use crate::connectivity::wire::{Goal, Probe};
use crate::connectivity::workspace::Workspace;
use crate::request::wire::{Effort, Order, Trust, Url};

const ASKED_AT_ONCE: usize = 64;
const TRIES: usize = 4;
/// Nothing here is new, so this is only for a second look.
const PATIENCE: Duration = Duration::from_secs(4);

enum Reach {
    Works,
    Fails(String),
    Unknown(String),
    NoPod,
}

/// Opens the ways to the pods. A port-forward that works proves the kubelet, and where none does, a log tells why.
pub async fn reach<'a>(workspace: &'a Workspace<'a>, nodes: &[Node], sites: Vec<Rc<Site>>) -> (Rig<'a>, Tally) {
    let logs = stream::iter(0..nodes.len()).map(async |number| {
        read_log(workspace.api, workspace.namespace(), &workspace.blueprint.pod_name(Role::Client, number)).await
    });
    let (rig, logs) = tokio::join!(Rig::connect(workspace, sites), logs.buffered(ASKED_AT_ONCE).collect::<Vec<_>>());
    let mut tally = Tally::default();
    for (node, log) in nodes.iter().map(|node| node.name.as_str()).zip(logs) {
        let is_forwarded = rig.sites.iter().any(|site| site.node == node) && !rig.unreached.contains_key(node);
        match if is_forwarded { Reach::Works } else { log } {
            Reach::Works => tally.pass(node),
            Reach::Fails(why) => {
                let cause = "the API server cannot reach the kubelet, so logs, exec and port-forward fail";
                tally.fail(node, format!("{cause}: {why}"));
            }
            Reach::Unknown(why) => tally.miss(node, why, None),
            Reach::NoPod => tally.miss(node, "no test pod has started".into(), Some(TestId::NewPod)),
        }
    }
    (rig, tally)
}

async fn read_log(api: &Api, namespace: &str, pod: &str) -> Reach {
    let why = match api.get(&format!("{}/{pod}/log?container=test&limitBytes=1", POD.path(Some(namespace)))).await {
        // It is the kubelet that says that a container has not started.
        Ok(reply) if reply.status.is_success() || reply.status == StatusCode::BAD_REQUEST => return Reach::Works,
        Ok(reply) if reply.status == StatusCode::NOT_FOUND => return Reach::NoPod,
        Ok(reply) if reply.status == StatusCode::TOO_MANY_REQUESTS => return Reach::Unknown(reply.complaint()),
        Ok(reply) if reply.status == StatusCode::FORBIDDEN && reply.complaint().contains("pods/log") => {
            return Reach::Unknown(Unread::forbidden("get", "pods/log", Some(namespace)).reason);
        }
        // Without the URL, which has the pod's name.
        Ok(reply) => clip(reply.complaint().rsplit("\": ").next().unwrap_or_default()),
        Err(why) => why,
    };
    // The silence may be the API server's own.
    match api.object::<Named>(POD, Some(namespace), pod).await {
        Ok(Some(_)) => Reach::Fails(why),
        Ok(None) => Reach::NoPod,
        Err(error) => Reach::Unknown(format!("the API server does not answer: {}", error.cause)),
    }
}

pub async fn to_the_api(rig: &Rig<'_>, scope: &Scope, excuses: &[Gap], tally: &mut Tally) {
    let trust = trust(rig.workspace).await;
    let ask_version = |address: SocketAddr| {
        let url = Url { tls: true, host: address.ip().to_string(), port: address.port(), path: "/version".into() };
        let (addresses, effort) = ([address].into(), Effort { count: Some(TRIES), ..Effort::default() });
        Probe::Order(Box::new(Order { addresses, url: Some(url), trust: trust.clone(), effort, ..Order::default() }))
    };
    let connect = |address| Probe::repeat(ProbeAction::Connect { address }, Goal::Steady, PATIENCE);
    let mut trials = Vec::new();
    for site in &scope.sites {
        let Some(address) = rig.surroundings(site).and_then(|told| told.api) else {
            tally.miss(&site.node, "KUBERNETES_SERVICE_HOST gives pods no address".into(), None);
            continue;
        };
        let what = format!("from a pod to the API at {address}");
        trials.extend(Trial::each(site, None, (Via::Api, &what), (&[address.ip()], address.port()), connect));
    }
    // Many connections first, since a few requests would meet one dead address among several only by chance.
    let (open, mut tried): (Vec<_>, Vec<_>) =
        rig.send(trials).await.into_iter().partition(|it| it.passed_after().is_some());
    let requests = open.into_iter().filter_map(|it| Some(Trial { probe: ask_version(it.trial.dialled?), ..it.trial }));
    tried.extend(rig.send(requests).await);
    tally.excuse(&mut tried, excuses);
    tally.record(&tried, at_the_api);
}

/// What several nodes suffer alike is more likely the API's own.
fn at_the_api(tried: &[Tried]) -> Vec<Fault> {
    let mut faults = at_senders(tried);
    for fault in faults.iter_mut().filter(|fault| fault.nodes.len() > 1) {
        fault.cause += "; check each address in `kubectl -n default get endpointslice kubernetes`";
    }
    faults
}

/// What pods are given to verify the API server with. If that cannot be read, any answer proves the way.
async fn trust(workspace: &Workspace<'_>) -> Trust {
    let map = workspace.api.object::<ConfigMap>(CONFIG_MAP, Some(workspace.namespace()), "kube-root-ca.crt").await;
    map.ok().flatten().and_then(|map| Some(Trust::Only(map.get("ca.crt")?.into()))).unwrap_or(Trust::Anything)
}

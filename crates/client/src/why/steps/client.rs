//! Who FROM is.

use super::{address, pods};
use crate::why::flow::{Context, FlowEnd, Stop};
use crate::why::phrases::{kubectl, list};
use crate::why::question::From;
use crate::why::report::{Stage, State};

/// Each is judged against each backend.
pub const MOST_CLIENTS: usize = 200;

pub async fn find_client(context: &mut Context<'_>, from: &From) -> Result<(), Stop> {
    let mut pods = match from {
        From::Object(object) => pods::of(context, object, Stage::Client).await?,
        From::Here => {
            context.flow.clients = vec![FlowEnd { name: "this machine".into(), ..FlowEnd::default() }];
            return Ok(());
        }
        From::Address(address) => {
            let end = address::owner(context, *address, Stage::Client).await;
            let what = match (&end.pod, &end.node) {
                (Some(pod), _) => format!("the pod {}/{}", pod.namespace(), pod.name()),
                (None, Some(node)) if end.is_vacant => format!("in the pod range of {node}, and no pod has it"),
                (None, Some(node)) => format!("the node {node}"),
                (None, None) => "no known pod or node, so it is taken to be outside the cluster".into(),
            };
            context.record.add(Stage::Client.ok(format!("{address} is {what}")));
            context.flow.clients = vec![FlowEnd { addresses: vec![*address], ..end }];
            return Ok(());
        }
    };
    if pods.iter().any(|pod| pod.is_running()) {
        pods.retain(|pod| pod.is_running());
    }
    pods.sort_by_key(|pod| (pod.is_terminating(), !pod.is_ready()));
    let source = context.source;
    if let Some(pod) = pods.first().filter(|pod| source.is_absent(pod) || (source.is_live() && !pod.is_running())) {
        let (name, why) = (pod.name(), if pod.stand_in { "it has no pods".into() } else { pod.trouble() });
        let step =
            Stage::Client.step(State::Warning, format!("{name} is not running ({why}); this is what it would meet"));
        let object = if name.contains('/') { name.into() } else { format!("pod/{name}") };
        context
            .record
            .add(step.next_command("See why it is not running.", kubectl(pod.namespace(), "describe", &object)));
    }
    let lost = Vec::from_iter(pods.iter().filter(|pod| pod.is_on_a_lost_node()));
    if !lost.is_empty() {
        let (names, nodes) =
            (list(lost.iter().map(|pod| pod.name())), list(lost.iter().flat_map(|pod| &pod.spec.node_name)));
        let summary = format!("the control plane has marked {names} unready, as it does when {nodes} is not Ready");
        context.record.add(Stage::Client.step(State::Warning, summary));
    }
    let mut seen = std::collections::BTreeSet::new();
    pods.retain(|pod| seen.insert((pod.spec.node_name.clone(), pod.metadata.labels.clone())));
    if pods.len() > MOST_CLIENTS {
        let step =
            Stage::Client.unknown(format!("only {MOST_CLIENTS} of the client's {} pods were judged", pods.len()));
        context.record.add(step.next("Ask about one of its pods by name."));
    }
    context.flow.clients = pods.into_iter().take(MOST_CLIENTS).map(FlowEnd::of).collect();
    Ok(())
}

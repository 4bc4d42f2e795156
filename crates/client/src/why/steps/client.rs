//! Who FROM is.

use super::{address, pods};
use crate::why::answer::{Stage, State};
use crate::why::flow::{Inquiry, Party, Stop};
use crate::why::question::From;
use crate::why::words::kubectl;

/// Each is judged against each backend.
const MOST_CLIENTS: usize = 200;

pub async fn find_client(inquiry: &mut Inquiry<'_>, from: &From) -> Result<(), Stop> {
    let mut pods = match from {
        From::Object(object) => pods::of(inquiry, object, Stage::Client).await?,
        From::Address(address) => {
            let party = address::owner(inquiry, *address, Stage::Client).await;
            let what = match (&party.pod, &party.node) {
                (Some(pod), _) => format!("the pod {}/{}", pod.namespace(), pod.name()),
                (None, Some(node)) if party.is_vacant => format!("in the pod range of {node}, and no pod has it"),
                (None, Some(node)) => format!("the node {node}"),
                (None, None) => "no known pod or node, so it is taken to be outside the cluster".into(),
            };
            inquiry.record.add(Stage::Client.ok(format!("{address} is {what}")));
            inquiry.flow.clients = vec![Party { addresses: vec![*address], ..party }];
            return Ok(());
        }
    };
    if pods.iter().any(|pod| pod.is_running()) {
        pods.retain(|pod| pod.is_running());
    }
    pods.sort_by_key(|pod| (pod.is_terminating(), !pod.is_ready()));
    if let Some(pod) = pods.first().filter(|pod| inquiry.source.is_live() && (pod.stand_in || !pod.is_running())) {
        let (name, why) = (pod.name(), if pod.stand_in { "it has no pods".into() } else { pod.trouble() });
        let step =
            Stage::Client.step(State::Warning, format!("{name} is not running ({why}); this is what it would meet"));
        let object = if name.contains('/') { name.into() } else { format!("pod/{name}") };
        inquiry.record.add(step.next(kubectl(pod.namespace(), "describe", &object)));
    }
    let mut seen = std::collections::BTreeSet::new();
    pods.retain(|pod| seen.insert((pod.spec.node_name.clone(), pod.metadata.labels.clone())));
    if pods.len() > MOST_CLIENTS {
        let step =
            Stage::Client.unknown(format!("only {MOST_CLIENTS} of the client's {} pods were judged", pods.len()));
        inquiry.record.add(step.next("ask about one of its pods by name"));
    }
    inquiry.flow.clients = pods.into_iter().take(MOST_CLIENTS).map(Party::of).collect();
    Ok(())
}

//! Watches the one CiliumNode that is named after this node.

use std::sync::Arc;
use std::time::Duration;

use nodenet_core::model::{IpamRecords, Observed};
use nodenet_k8s::cilium::CiliumNode;
use nodenet_k8s::kind::CILIUM_NODE;
use tokio::time::sleep;

use super::{Context, publish, why_not_served};
use crate::apiserver::backoff::{about, spread};
use crate::apiserver::mirror;
use crate::apiserver::query::Query;

const WITHOUT_A_CRD: Duration = Duration::from_secs(20);

pub async fn follow(context: Arc<Context>) {
    let (client, node) = (&context.client, &context.settings.node_name);
    loop {
        let mut nodes = mirror::start::<CiliumNode>(client, Query::named(CILIUM_NODE, node));
        loop {
            nodes.changed().await;
            let records = match &nodes.get().objects {
                Observed::Present(found) => match found.values().next() {
                    Some(cilium) => cilium.clone().map(IpamRecords::Cilium).into(),
                    None => Observed::Unknown(format!("there is no CiliumNode named {node}").into()),
                },
                Observed::Unknown(reason) => Observed::Unknown(reason.clone()),
                Observed::Pending => Observed::Pending,
                Observed::NotApplicable(_) => break,
            };
            publish(&context, records);
        }
        // The mirror would wait ten minutes, as for a built-in kind.
        drop(nodes);
        publish(&context, Observed::Unknown(why_not_served(client, CILIUM_NODE.plural, CILIUM_NODE).await.into()));
        sleep(about(WITHOUT_A_CRD.max(spread(client.nodes(), 10)))).await;
    }
}

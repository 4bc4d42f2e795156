//! Only the room for more nodes, for those who have asked the agents already.

use ipnetwork::IpNetwork;
use nodenet_core::model::Node;

use super::declared::Declared;
use super::objects::Objects;
use super::pools::Pools;
use super::{pod_ranges, services, text};
use crate::api::Api;
use crate::cluster::AgentReports;

pub struct Room {
    pub for_nodes: Option<u64>,
    /// The ranges that it was counted in, or why it is unknown.
    pub grounds: Vec<String>,
}

impl Room {
    /// `given` are the pod ranges that the user has named.
    pub async fn find(api: &Api, given: &[IpNetwork], answers: AgentReports, nodes: &[Node]) -> Self {
        let (mut objects, mut pools) = (Objects::new(api), Pools::default());
        pools.extend(answers);
        let declared = Declared::find(&mut objects).await;
        let found = pod_ranges::find(&mut objects, given, &declared, &pools, nodes).await;
        let notes = std::mem::take(&mut objects.notes);
        let of_services = services::ranges(&mut objects, &[], &declared).await;
        let found = found.without(&Vec::from_iter(of_services.iter().map(|range| range.cidr)));
        let ranges = found.ranges.iter().map(text::pod_range).collect();
        let for_nodes = found.room_for_nodes();
        Self { for_nodes, grounds: if for_nodes.is_some() { ranges } else { notes } }
    }

    pub fn words(&self) -> String {
        text::room(self.for_nodes)
    }
}

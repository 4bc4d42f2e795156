//! The labels of a stand-in. Policies select by them, and so do Services.

use nodenet_core::analysis::selector::Labels;
use nodenet_k8s::{Pod, Service};

use crate::api::{Api, Query, Read, Unread};

#[derive(Debug, Default, PartialEq)]
pub struct StandInLabels {
    pub kept: Labels,
    /// Each key that is left out, and the Service that would have listed the stand-in.
    pub dropped: Vec<(String, String)>,
}

/// The pod's own. A stand-in is never ready, so only a Service that publishes unready pods must be escaped: by leaving
/// out the one label of its selector that has the least `cost`.
pub async fn stand_in_labels(api: &Api, pod: &Pod, cost: impl Fn(&Labels) -> usize) -> Read<StandInLabels> {
    let namespace = Some(pod.namespace());
    let services = api.list(Query { namespace, ..Query::default() }).await;
    let services = services.map_err(|error| Unread::of(&error, api, "list", "services", namespace))?;
    Ok(escape(&pod.metadata.labels, &services, cost))
}

fn escape(own: &Labels, services: &[Service], cost: impl Fn(&Labels) -> usize) -> StandInLabels {
    let mut labels = StandInLabels { kept: own.clone(), dropped: Vec::new() };
    let mut publishing = Vec::from_iter(services.iter().filter(|service| service.spec.publish_not_ready_addresses));
    // Those that leave no choice come first, and may settle the others.
    publishing.sort_by_key(|service| service.spec.selector.len());
    for service in publishing {
        let without = |key: &String| {
            let mut rest = labels.kept.clone();
            rest.remove(key);
            rest
        };
        let cheapest = service.spec.selector.keys().min_by_key(|key| cost(&without(key)));
        if let Some(key) = cheapest.filter(|_| service.selector().matches(&labels.kept)) {
            labels.kept = without(key);
            labels.dropped.push((key.clone(), service.metadata.name.clone()));
        }
    }
    labels
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn dropped(selectors: &[(bool, Value)]) -> Vec<String> {
        let own = serde_json::from_value(json!({"app": "db", "role": "peer", "tier": "back"})).unwrap();
        let service = |(publishes, selector): &(bool, Value)| {
            serde_json::from_value(json!({"spec": {"selector": selector, "publishNotReadyAddresses": publishes}}))
                .unwrap()
        };
        let services = Vec::from_iter(selectors.iter().map(service));
        let labels = escape(&own, &services, |labels| usize::from(!labels.contains_key("app")));
        labels.dropped.into_iter().map(|(key, _)| key).collect()
    }

    #[test]
    fn only_a_service_that_lists_unready_pods_costs_a_label_and_that_the_cheapest() {
        let (app, both) = (json!({"app": "db"}), json!({"app": "db", "role": "peer"}));
        assert!(dropped(&[(false, app.clone()), (true, json!({})), (true, json!({"app": "web"}))]).is_empty());
        assert_eq!(dropped(&[(true, both.clone())]), ["role"]);
        assert_eq!(dropped(&[(true, both.clone()), (true, app)]), ["app"]);
        assert_eq!(dropped(&[(true, both), (true, json!({"tier": "back"}))]), ["tier", "role"]);
    }
}

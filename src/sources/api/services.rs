//! Services that are known by name: the canaries' and the user's targets.

use std::sync::{Arc, Mutex};

use nodenet_core::model::{Observed, Service};
use nodenet_k8s::kind::SERVICE;
use nodenet_k8s::{self as k8s, ServiceFacts};

use super::context::Context;
use super::endpoints::{self, Endpoints, Plan};
use crate::apiserver::backoff::Budget;
use crate::apiserver::feed::{Feed, any_changed, replace};
use crate::apiserver::mirror;
use crate::apiserver::query::Query;

const WATCH_UP_TO: usize = 100;

pub async fn follow_canary(context: Arc<Context>, name: String) {
    let mut services = mirror::start::<k8s::Service>(&context.client, Query::named(SERVICE, &name));
    let without_endpoints = |facts: &ServiceFacts| Service {
        endpoints: Observed::NotApplicable("they grow with the cluster".into()),
        ..facts.service.clone()
    };
    loop {
        services.changed().await;
        let service = Observed::map(&services.get().objects, |services| services.get(&name).map(without_endpoints));
        context.set(|cluster| &mut cluster.canary_service, service);
    }
}

pub async fn follow_target(context: Arc<Context>, name: String) {
    let mut services = mirror::start::<k8s::Service>(&context.client, Query::named(SERVICE, &name));
    let mut joiner = Joiner::new(&context, format!("target {name}"), &context.target_sampling);
    loop {
        tokio::select! {
            () = services.changed() => {}
            () = joiner.changed() => {}
        }
        let found =
            Observed::map(&services.get().objects, |services| services.get(&name).map(|facts| facts.service.clone()));
        if let Some(service) = joiner.join(found) {
            context.cluster.send_if_modified(|cluster| {
                cluster.target_services.get_mut(&*name).is_some_and(|known| replace(known, service))
            });
        }
    }
}

/// Adds the endpoints to a Service, following whichever Service it was last given.
pub struct Joiner {
    context: Arc<Context>,
    /// The name under which the endpoints are offered for rechecks, if they are probed.
    owner: Option<String>,
    budget: Arc<Mutex<Budget>>,
    followed: Option<(String, Feed<Observed<Endpoints>>)>,
}

impl Joiner {
    pub fn new(context: &Arc<Context>, owner: String, budget: &Arc<Mutex<Budget>>) -> Self {
        Self { owner: Some(owner), ..Self::unprobed(context, budget) }
    }

    pub fn unprobed(context: &Arc<Context>, budget: &Arc<Mutex<Budget>>) -> Self {
        Self { context: context.clone(), owner: None, budget: budget.clone(), followed: None }
    }

    pub async fn changed(&mut self) {
        any_changed(self.followed.as_mut().map(|(_, feed)| feed)).await;
    }

    /// `None` until the first read of the endpoints has answered or failed.
    pub fn join(&mut self, found: Observed<Option<Service>>) -> Option<Observed<Option<Service>>> {
        let Observed::Present(Some(mut service)) = found else {
            self.followed = None;
            self.owner.iter().for_each(|owner| self.context.set_backends(owner, Vec::new()));
            return Some(found);
        };
        self.followed.take_if(|(name, _)| *name != service.name);
        let (_, feed) = self.followed.get_or_insert_with(|| {
            let plan = Plan {
                service: service.name.to_string(),
                watch_up_to: WATCH_UP_TO,
                families: service.addresses.len().max(1),
                budget: self.budget.clone(),
            };
            (service.name.to_string(), endpoints::follow(&self.context, plan))
        });
        let observed = feed.get();
        if observed.is_pending() {
            return None;
        }
        service.endpoints = Observed::map(&observed, |endpoints| {
            endpoints.backends.iter().map(|backend| backend.endpoint.clone()).collect()
        });
        if let Some(endpoints) = observed.get() {
            service.polled = endpoints.polled;
            for port in &mut service.ports {
                port.endpoint_port = endpoints.ports.get(&*port.name).copied();
            }
            self.owner.iter().for_each(|owner| self.context.set_backends(owner, endpoints.backends.clone()));
        }
        Some(Observed::Present(Some(service)))
    }
}

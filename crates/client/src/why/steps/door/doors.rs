//! The Ingresses, Gateways and routes that there are, with their classes.

use nodenet_k8s::gateway::{Gateway, GatewayClass, HttpRoute};
use nodenet_k8s::kind::{GATEWAY, HTTP_ROUTE, INGRESS, Kind, NAMESPACE};
use nodenet_k8s::{Annotated, Ingress, IngressClass, Meta, Resource, Service};

use crate::why::flow::Context;
use crate::why::phrases::kubectl;
use crate::why::report::State;
use crate::why::source::{Query, Read, Source, Unread};

pub struct Doors {
    pub ingresses: Listed<Ingress>,
    pub gateways: Listed<Gateway>,
    pub routes: Listed<HttpRoute>,
    pub ingress_classes: Read<Vec<IngressClass>>,
    pub gateway_classes: Read<Vec<GatewayClass>>,
    /// Among them are the controllers' own.
    pub services: Read<Vec<Service>>,
    pub namespaces: Read<Vec<Meta>>,
    pub groups: Vec<String>,
    pub is_live: bool,
    /// The namespaces of which the files hold anything, where there is no cluster.
    pub written_namespaces: Vec<String>,
    /// The keys of the routes that are in their namespace only because they name none.
    pub defaulted_routes: Vec<String>,
    /// What a controller's complaint counts as. Files that are laid over the cluster may remove its reason.
    pub complaint: State,
}

pub struct Listed<T> {
    pub found: Vec<T>,
    /// Why there may be more.
    pub unread: Option<Unread>,
}

/// A user who may not look everywhere still gets their own namespace.
async fn list<T: Resource>(source: &Source, is_served: bool, namespace: &str) -> Listed<T> {
    match list_if(source, is_served).await {
        Ok(found) => Listed { found, unread: None },
        Err(unread) => {
            Listed { found: source.list(Query::within(namespace)).await.unwrap_or_default(), unread: Some(unread) }
        }
    }
}

async fn list_if<T: Resource>(source: &Source, is_wanted: bool) -> Read<Vec<T>> {
    if is_wanted { source.list(Query::everywhere()).await } else { Ok(Vec::new()) }
}

impl Doors {
    pub async fn read(context: &Context<'_>, namespace: &str) -> Self {
        let source = context.source;
        let groups = Vec::from_iter(source.groups().await.into_iter().map(|(group, _)| group));
        // A kind that is not served is forbidden to most users, and not absent.
        let has_gateways = groups.is_empty() || groups.iter().any(|group| group == GATEWAY.group);
        let (ingresses, gateways, routes) = tokio::join!(
            list::<Ingress>(source, true, namespace),
            list::<Gateway>(source, has_gateways, namespace),
            list::<HttpRoute>(source, has_gateways, namespace),
        );
        let mut listeners = gateways.found.iter().flat_map(|gateway| &gateway.spec.listeners);
        let selects = listeners.any(|listener| listener.allowed_routes.namespaces.selector.is_some());
        let (any_ingress, any_gateway) = (!ingresses.found.is_empty(), !gateways.found.is_empty());
        let (ingress_classes, gateway_classes, services, namespaces) = tokio::join!(
            list_if(source, any_ingress),
            list_if(source, any_gateway),
            list_if(source, any_ingress || any_gateway),
            async { if selects { source.metadata(NAMESPACE, Query::everywhere()).await } else { Ok(Vec::new()) } },
        );
        let is_live = source.is_live();
        let complaint = if context.args.with.is_empty() { State::Failed } else { State::Unknown };
        Self {
            ingresses,
            gateways,
            routes,
            ingress_classes,
            gateway_classes,
            services,
            namespaces,
            groups,
            is_live,
            written_namespaces: if is_live { Vec::new() } else { source.names(NAMESPACE, "").await },
            defaulted_routes: source
                .manifests
                .defaulted(HTTP_ROUTE)
                .map(|it| format!("{}/{}", it.namespace, it.name))
                .collect(),
            complaint,
        }
    }

    pub fn unread(&self) -> Option<&Unread> {
        [&self.ingresses.unread, &self.routes.unread, &self.gateways.unread].into_iter().flatten().next()
    }

    /// The one that it names, or else the default.
    pub fn ingress_class(&self, ingress: &Ingress) -> Option<&IngressClass> {
        let classes = self.ingress_classes.iter().flatten();
        let is_meant = |class: &&IngressClass| {
            ingress.class_name().map_or_else(|| class.is_default(), |name| class.metadata.name == name)
        };
        classes.filter(is_meant).max_by_key(|class| class.metadata.creation_timestamp)
    }

    pub fn gateway_class(&self, gateway: &Gateway) -> Option<&GatewayClass> {
        self.gateway_classes.iter().flatten().find(|class| class.metadata.name == gateway.spec.gateway_class_name)
    }

    /// The name of its controller, or of its class where that is all there is to go by.
    pub fn controller_name<'a>(&'a self, door: Door<'a>) -> &'a str {
        match door {
            Door::Ingress(ingress) => {
                let class = self.ingress_class(ingress).map(|class| class.spec.controller.as_str());
                class.or(ingress.class_name()).unwrap_or_default()
            }
            Door::Gateway(gateway) => self
                .gateway_class(gateway)
                .map_or(&gateway.spec.gateway_class_name, |class| &class.spec.controller_name),
        }
    }

    /// Every host that is named, with its wildcard.
    pub fn hosts(&self) -> impl Iterator<Item = &String> {
        let rules = self.ingresses.found.iter().flat_map(|ingress| &ingress.spec.rules).map(|rule| &rule.host);
        let listeners = self.gateways.found.iter().flat_map(|gateway| &gateway.spec.listeners).map(|it| &it.hostname);
        let routes = self.routes.found.iter().flat_map(|route| &route.spec.hostnames);
        rules.chain(listeners).chain(routes).filter(|host| !host.is_empty())
    }
}

/// What a controller takes on, and gives an address.
#[derive(Clone, Copy)]
pub enum Door<'a> {
    Ingress(&'a Ingress),
    Gateway(&'a Gateway),
}

impl<'a> Door<'a> {
    pub fn kind(self) -> &'static Kind {
        match self {
            Self::Ingress(_) => INGRESS,
            Self::Gateway(_) => GATEWAY,
        }
    }

    pub fn metadata(self) -> &'a Annotated {
        match self {
            Self::Ingress(ingress) => &ingress.metadata,
            Self::Gateway(gateway) => &gateway.metadata,
        }
    }

    pub fn addresses(self) -> Vec<&'a str> {
        match self {
            Self::Ingress(ingress) => ingress.addresses(),
            Self::Gateway(gateway) => gateway.addresses(),
        }
    }

    pub fn name(self) -> String {
        format!("the {} {}", self.kind().name, self.metadata().key())
    }

    pub fn describe_command(self) -> String {
        describe_command(self.kind(), self.metadata())
    }
}

/// With the group, since Istio has a Gateway too.
pub fn describe_command(kind: &Kind, object: &Meta) -> String {
    kubectl(&object.namespace, "describe", &format!("{}/{}", kind.resource(), object.name))
}

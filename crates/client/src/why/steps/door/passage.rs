//! What the rules of one door make of a question, before anything beyond them is read.

use nodenet_core::analysis::policy::PortRef;
use nodenet_k8s::gateway::HttpRoute;

use super::doors::Door;
use super::request::{HostMatch, Port};
use crate::why::report::{State, Step};

#[derive(Default)]
pub struct Passage<'a> {
    /// `None` for a route whose Gateway is not there.
    pub door: Option<Door<'a>>,
    pub ports: Vec<Port>,
    pub steps: Vec<Step>,
    pub certificates: Vec<Certificate<'a>>,
    /// Those whose rules it has taken.
    pub routes: Vec<&'a HttpRoute>,
    pub backends: Vec<Backend<'a>>,
    /// The controller may send the request to other backends than these.
    pub is_doubtful: bool,
    /// For a URL: how closely the door names its host, and how far the request gets.
    pub host: HostMatch,
    pub progress: Progress,
    /// For an object: a request that it should serve.
    pub sample: Option<Sample<'a>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Progress {
    #[default]
    NoListener,
    NoRoute,
    NoRule,
    /// A rule matches, and its route is not attached.
    Refused,
    Routed,
}

pub struct Sample<'a> {
    pub port: Port,
    /// Empty for any.
    pub host: &'a str,
    pub path: &'a str,
}

#[derive(PartialEq)]
pub struct Certificate<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// The controller says that it has loaded it.
    pub is_resolved: bool,
}

#[derive(PartialEq)]
pub struct Backend<'a> {
    /// That of the route, which needs a grant if the Service is in another.
    pub from: &'a str,
    pub namespace: &'a str,
    pub name: &'a str,
    pub port: Option<PortRef>,
    /// The controller says that it may use it.
    pub is_resolved: bool,
}

impl<'a> Passage<'a> {
    pub fn through(door: Door<'a>) -> Self {
        Self { door: Some(door), ..Self::default() }
    }

    /// Something that was not followed may take the request first.
    pub fn doubt(&mut self) {
        self.is_doubtful = true;
        self.steps.iter_mut().filter(|step| step.state == State::Failed).for_each(|step| step.state = State::Unknown);
    }

    pub fn is_blocked(&self) -> bool {
        self.steps.iter().any(|step| step.state == State::Failed)
    }
}

pub fn add_once<T: PartialEq>(items: &mut Vec<T>, item: T) {
    if !items.contains(&item) {
        items.push(item);
    }
}

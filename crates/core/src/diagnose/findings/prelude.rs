//! The vocabulary in which findings are written.

pub(super) use std::collections::{BTreeMap, BTreeSet};
pub(super) use std::net::{IpAddr, SocketAddr};
pub(super) use std::time::Duration;

pub(super) use ipnetwork::IpNetwork;

pub(super) use super::shared::steps;
pub(super) use super::*;
pub(super) use crate::diagnose::definition::{Affects, Extent, Ownership, PeerRole, Rank};
pub(super) use crate::diagnose::firewall::SummaryEdit;
pub(super) use crate::diagnose::phrases::{excerpt, span};
pub(super) use crate::diagnose::selection::Probes;
pub(super) use crate::diagnose::source::Source;
pub(super) use crate::diagnose::stops::{Stop, Takes};
pub(super) use crate::diagnose::suspicion::{Escalation, Hides, Suspicion, in_family};
pub(super) use crate::diagnose::view::View;
pub(super) use crate::model::ProbeKind::*;
pub(super) use crate::model::{
    Break, Canary, Check, CniConfig, Effect, Fact, Family, Flows, Hop, Learnt, Link, Machine, Name, NextStep, Node,
    Observed, Phase, Pod, ProbeKind, ProbeResult, Protocol, Reachability, Reason, RouteLookup, Scope, Service, Setting,
    Severity, Vantage, step,
};
pub(super) use crate::prose::{count, kubectl_name, list, shell_word};

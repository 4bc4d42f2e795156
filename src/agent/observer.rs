//! Looking at the node: reading every source, running the plan, and keeping the snapshot.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use super::canary_link::CanaryLink;
use super::ledger::Efforts;
use super::runner::{Recorder, Runner};
use super::timeline;
use crate::config::Settings;
use crate::engine::plan::{self, Planned};
use crate::model::{ApiQueries, Host, ProbeKind, SNAPSHOT_FORMAT, Snapshot, Uptime};
use crate::sources::api::ApiSource;
use crate::sources::cni::CniReader;
use crate::sources::host::HostReader;
use crate::{clock, diagnose};

pub struct Observer {
    pub snapshot: Snapshot,
    pub api: ApiSource,
    pub host: HostReader,
    pub canary: CanaryLink,
    pub runner: Runner,
    wants_pod_list: bool,
    cni: CniReader,
    context: plan::Context,
    plan: Vec<Planned>,
}

impl Observer {
    pub fn start(settings: &Settings, recorder: Recorder) -> Self {
        let canary = CanaryLink::start(settings);
        let snapshot = Snapshot {
            format: SNAPSHOT_FORMAT,
            version: env!("CARGO_PKG_VERSION").into(),
            node: settings.node_name.clone(),
            policy: settings.for_diagnosis(),
            ..Snapshot::default()
        };
        Self {
            snapshot,
            api: ApiSource::start(settings),
            host: HostReader::new(settings),
            runner: Runner::new(canary.clone(), settings.probe_timeout, recorder),
            canary,
            wants_pod_list: false,
            cni: CniReader::new(settings),
            context: plan::Context {
                round: fastrand::u32(..).into(),
                kube_proxy_port: settings.kube_proxy_port,
                responder_port: settings.mesh.port,
            },
            plan: Vec::new(),
        }
    }

    /// Gives the API and the canary this long to answer, so that the first look is a whole one.
    pub async fn settle(&mut self, patience: Duration) {
        self.read().await;
        let _ = timeout(patience, async { tokio::join!(self.api.settled(), self.canary.not_absent()) }).await;
        // What was read before the API answered is no past to compare with.
        self.snapshot.cni = Default::default();
    }

    pub fn next_round(&mut self) -> u64 {
        self.context.round += 1;
        self.context.round
    }

    pub fn round(&self) -> u64 {
        self.context.round
    }

    /// Reads and probes. Without a round, only probes that are new to the plan run.
    pub async fn look(&mut self, round: Option<u64>, at_least: Efforts) {
        self.read().await;
        self.runner.probe(&self.plan, round, at_least).await;
        // Probes that fail take seconds, and whatever broke them may have changed since the first reading.
        if self.runner.ledger.efforts(clock::uptime()) != Efforts::default() {
            self.snapshot.probes = self.runner.ledger.results();
            self.read().await;
        }
        self.conclude();
    }

    /// Brings the snapshot up to date with the results that are in.
    pub fn conclude(&mut self) {
        self.stamp();
        self.runner.ledger.follow(&self.plan, self.snapshot.uptime);
        self.snapshot.probes = self.runner.ledger.results();
        diagnose::remember(&mut self.snapshot);
        self.wish();
    }

    pub fn want_pod_list(&mut self, wanted: bool) {
        self.wants_pod_list = wanted;
        self.wish();
    }

    pub fn share(&self) -> Arc<Snapshot> {
        Arc::new(self.snapshot.clone())
    }

    fn stamp(&mut self) {
        (self.snapshot.taken, self.snapshot.uptime) = (clock::now(), clock::uptime());
    }

    async fn read(&mut self) {
        self.stamp();
        if let Some(credentials) = self.api.credentials() {
            self.runner.prober.trust(&credentials.ca_pem, credentials.token.as_deref());
            self.canary.trust(&credentials.ca_pem);
        }
        let now = &mut self.snapshot;
        let mut before =
            Snapshot { cluster: std::mem::replace(&mut now.cluster, self.api.cluster()), ..Snapshot::default() };
        now.canary = self.canary.state(now.uptime);
        let cni = self.cni.read(now.own_node()).await;
        before.cni = std::mem::replace(&mut now.cni, cni);

        let routed = addresses(&self.plan);
        before.host = self.read_host(&routed).await;
        self.plan = plan::plan(&self.snapshot, self.context);
        if !addresses(&self.plan).is_subset(&routed) {
            self.read_host(&addresses(&self.plan)).await;
        }

        diagnose::remember_counters(&mut self.snapshot, &before.host);
        for (kind, text) in timeline::changes(&before, &self.snapshot) {
            timeline::note(&mut self.snapshot.history.timeline, self.snapshot.taken, kind, text);
        }
        self.wish();
    }

    /// Gives the reading that this one replaces.
    async fn read_host(&mut self, routed: &BTreeSet<IpAddr>) -> Host {
        let snapshot = &self.snapshot;
        let bridge = snapshot.network().and_then(|network| network.bridge.as_deref());
        let host = self.host.read(bridge, snapshot.own_node().map_or(&[], |node| &node.addresses), routed).await;
        std::mem::replace(&mut self.snapshot.host, host)
    }

    fn wish(&self) {
        let can_leave = |kind| matches!(kind, ProbeKind::DnsReplica | ProbeKind::Peer | ProbeKind::TargetEndpoint);
        let mut failing: BTreeMap<IpAddr, Uptime> = BTreeMap::new();
        for probe in self.snapshot.probes.iter().filter(|probe| can_leave(probe.id.kind) && probe.all_failed()) {
            if let (Some(ip), Some(since)) = (probe.ip(), probe.failing_since) {
                failing.entry(ip).and_modify(|latest| *latest = since.max(*latest)).or_insert(since);
            }
        }
        self.api.query(ApiQueries {
            nameservers: self.snapshot.nameservers().to_vec(),
            failing,
            fresh_pod_list: self.wants_pod_list,
        });
    }
}

fn addresses(plan: &[Planned]) -> BTreeSet<IpAddr> {
    plan.iter()
        .filter(|planned| planned.id.kind != ProbeKind::KubeProxy)
        .filter_map(|planned| Some(planned.id.address?.ip()))
        .collect()
}

//! Running planned probes from both vantages, and gathering their results.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::canary_link::CanaryLink;
use super::ledger::{Efforts, Ledger, is_slow};
use crate::clock;
use crate::engine::plan::Planned;
use crate::model::{Attempt, ProbeId, ProbeKind, Uptime, Vantage};
use crate::probes::{Prober, Request};

/// How long a round waits for slow probes, which on a healthy node is long enough. Later ones report by themselves.
const SLOW_GRACE: Duration = Duration::from_millis(200);
/// Outside names come from afar, and cluster DNS takes 2 s to give up on an upstream.
const UPSTREAM_TIMEOUTS: u32 = 3;

pub type Recorder = Box<dyn Fn(&ProbeId, &Attempt) + Send + Sync>;

pub struct Runner {
    pub ledger: Ledger,
    pub prober: Arc<Prober>,
    canary: CanaryLink,
    timeout: Duration,
    recorder: Recorder,
    /// When each probe that is under way began.
    running: BTreeMap<ProbeId, Uptime>,
    tasks: JoinSet<(ProbeId, Vec<Attempt>)>,
    /// The vantages whose other probes were late too, in the run that is under way.
    lagging: BTreeSet<Vantage>,
}

impl Runner {
    pub fn new(canary: CanaryLink, timeout: Duration, recorder: Recorder) -> Self {
        Self {
            ledger: Ledger::default(),
            prober: Arc::default(),
            canary,
            timeout,
            recorder,
            running: BTreeMap::new(),
            tasks: JoinSet::new(),
            lagging: BTreeSet::new(),
        }
    }

    /// Runs what is due. If that shows new trouble, runs everything again at once, so that the results that the
    /// rules compare were all taken after the fault began.
    pub async fn probe(&mut self, plan: &[Planned], round: Option<u64>, at_least: Efforts) {
        let known = self.ledger.efforts(clock::uptime());
        let efforts = if round.is_some() { known.max(at_least) } else { at_least };
        self.run(plan, efforts, round).await;
        let called_for = self.ledger.efforts(clock::uptime());
        if called_for.max(known).max(efforts) != known.max(efforts) {
            self.run(plan, called_for, None).await;
        }
    }

    async fn run(&mut self, plan: &[Planned], efforts: Efforts, round: Option<u64>) {
        let now = clock::uptime();
        for planned in plan {
            if !self.running.contains_key(&planned.id)
                && let Some(tries) = self.ledger.tries(planned, efforts, round, now)
            {
                self.launch(planned, tries, now);
            }
        }
        let grace = Instant::now() + SLOW_GRACE;
        while self.running.keys().any(|id| !is_slow(id)) {
            self.next_result().await;
        }
        // On a busy node the prober itself waits for the CPU, which must not pass for slow DNS.
        for vantage in std::mem::take(&mut self.lagging) {
            self.ledger.forget_slowness(vantage, now);
        }
        while self.running.values().any(|began| *began == now) && timeout_at(grace, self.next_result()).await.is_ok() {}
    }

    fn launch(&mut self, planned: &Planned, tries: u32, now: Uptime) {
        let timeout =
            if planned.id.kind == ProbeKind::DnsUpstream { self.timeout * UPSTREAM_TIMEOUTS } else { self.timeout };
        let request = Request {
            action: planned.action.clone(),
            tries,
            timeout_ms: u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX),
        };
        let id = planned.id.clone();
        self.running.insert(id.clone(), now);
        if id.vantage == Vantage::Pod {
            let canary = self.canary.clone();
            self.tasks.spawn(async move { (id, canary.run(request).await) });
        } else {
            let prober = self.prober.clone();
            self.tasks.spawn(async move { (id, prober.run(&request).await) });
        }
    }

    /// Takes in one result, and says whether it changed anything. Cancel-safe; pending while nothing runs.
    pub async fn next_result(&mut self) -> bool {
        match self.tasks.join_next().await {
            Some(Ok((id, attempts))) => {
                attempts.iter().for_each(|attempt| (self.recorder)(&id, attempt));
                let is_late = |attempt: &Attempt| {
                    attempt.failure.is_none() && Duration::from_micros(attempt.micros) > self.timeout / 4
                };
                if matches!(id.kind, ProbeKind::ApiService | ProbeKind::CanaryService)
                    && !is_slow(&id)
                    && attempts.iter().any(is_late)
                {
                    self.lagging.insert(id.vantage);
                }
                let began = self.running.remove(&id).unwrap_or_default();
                self.ledger.record(id, began, &attempts, self.timeout / 2)
            }
            // Which probe it was is lost with it, so start them all afresh.
            Some(Err(_)) => {
                self.tasks = JoinSet::new();
                self.running.clear();
                false
            }
            None => std::future::pending().await,
        }
    }

    pub async fn finish(&mut self) {
        while !self.running.is_empty() {
            self.next_result().await;
        }
    }
}

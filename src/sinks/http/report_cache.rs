//! Where the agent leaves its results for the server. Nothing is rendered until it is asked for.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError, Weak};
use std::time::Duration;

use bytes::Bytes;
use nodenet_core::hide::Public;
use nodenet_core::model::{Attempt, Check, Note, ProbeId, ProbeKind, REPORT_SCHEMA, Report, Snapshot, Status};
use nodenet_io::clock;
use nodenet_render::page;
use strum::IntoEnumIterator;
use tokio::time::Instant;

use super::{Audience, CONNECTION_LIFETIME, Incidents};
use crate::config::Settings;
use crate::sinks::metrics::Metrics;

/// What a round may spend beside its probes: a slow `/readyz`, and a source that has hung.
const ROUND_ALLOWANCE: Duration = Duration::from_secs(10);

pub struct ReportCache {
    node: String,
    stale_after: Duration,
    /// The page doubts sooner, since that restarts nothing.
    overdue_after: Duration,
    progress: Mutex<Progress>,
    metrics: Mutex<Metrics>,
    /// For each audience.
    snapshot_json: [Mutex<Option<Rendering>>; 2],
    incidents: OnceLock<Arc<dyn Incidents>>,
}

/// The latest snapshot that was asked for, which can be megabytes.
struct Rendering {
    of: Weak<RenderedReport>,
    made: Instant,
    json: Bytes,
}

impl Rendering {
    fn is_being_sent(&self) -> bool {
        !self.json.is_unique()
    }
}

struct Progress {
    /// When the last report came; before the first, when the loop last turned.
    at: Instant,
    latest: Option<Arc<RenderedReport>>,
}

/// One report, and each rendering of it that somebody has asked for. Slow clients share these bytes.
pub struct RenderedReport {
    pub report: Report,
    snapshot: Option<Arc<Snapshot>>,
    report_json: OnceLock<Option<Bytes>>,
    page: OnceLock<Bytes>,
    public: OnceLock<Arc<RenderedReport>>,
}

impl ReportCache {
    pub fn new(settings: &Settings) -> Arc<Self> {
        let longest_round = settings.probe_timeout.saturating_mul(5).saturating_add(ROUND_ALLOWANCE);
        Arc::new(Self {
            node: settings.node_name.clone(),
            stale_after: settings.interval.saturating_mul(3).saturating_add(longest_round),
            overdue_after: settings.interval.saturating_add(longest_round),
            progress: Mutex::new(Progress { at: Instant::now(), latest: None }),
            metrics: Mutex::new(Metrics::new()),
            snapshot_json: Default::default(),
            incidents: OnceLock::new(),
        })
    }

    pub fn publish(&self, snapshot: Arc<Snapshot>, report: Report) {
        for last in &self.snapshot_json {
            lock(last).take_if(|last| !last.is_being_sent());
        }
        lock(&self.metrics).record_findings(&report);
        *lock(&self.progress) =
            Progress { at: Instant::now(), latest: Some(RenderedReport::new(report, Some(snapshot))) };
    }

    /// The loop is turning. Once it has made a report, only the next report proves that.
    pub fn beat(&self) {
        let mut progress = lock(&self.progress);
        if progress.latest.is_none() {
            progress.at = Instant::now();
        }
    }

    pub fn record(&self, probe: &ProbeId, attempt: &Attempt) {
        lock(&self.metrics).record(probe, attempt);
    }

    pub fn show_incidents(&self, incidents: Arc<dyn Incidents>) {
        let _ = self.incidents.set(incidents);
    }

    pub(super) fn incidents(&self) -> Option<&dyn Incidents> {
        self.incidents.get().map(Arc::as_ref)
    }

    pub(super) fn page(&self, audience: Audience) -> Bytes {
        // One more than are shown tells the page that there are more.
        let list = |kept: &dyn Incidents| kept.list(jiff::Timestamp::MIN, page::incidents::MOST_SHOWN + 1, audience);
        let current = self.current(audience);
        if let Some(why) = self.why_idle(self.overdue_after) {
            return page::render_overdue(&current.report, self.last_round(), why).into();
        }
        let node = current.snapshot.as_ref().and_then(|snapshot| snapshot.own_node());
        let not_ready = node.and_then(|node| node.not_ready_reason.as_deref());
        let render =
            || page::render(&current.report, not_ready, &self.incidents().map(list).unwrap_or_default()).into();
        current.page.get_or_init(render).clone()
    }

    pub(super) fn has_reported(&self) -> bool {
        lock(&self.progress).latest.is_some()
    }

    /// Why the agent counts as stuck, if it does.
    pub(super) fn why_stuck(&self) -> Option<String> {
        self.why_idle(self.stale_after)
    }

    fn why_idle(&self, longer_than: Duration) -> Option<String> {
        let idle = lock(&self.progress).at.elapsed();
        (idle > longer_than).then(|| format!("the agent has finished no round for {} s", idle.as_secs()))
    }

    fn last_round(&self) -> Option<jiff::Timestamp> {
        lock(&self.progress).latest.as_ref().map(|rendered| rendered.report.time)
    }

    /// The last report while it is fresh; otherwise one that says that nothing is known.
    pub(super) fn current(&self, audience: Audience) -> Arc<RenderedReport> {
        if let Some(reason) = self.why_stuck() {
            return self.unknown(reason);
        }
        let latest = lock(&self.progress).latest.clone();
        match (latest, audience) {
            (None, _) => self.unknown("the agent has not finished its first round".into()),
            (Some(full), Audience::Node) => full,
            (Some(full), Audience::Anyone) => full.public.get_or_init(|| self.public(&full)).clone(),
        }
    }

    fn public(&self, full: &RenderedReport) -> Arc<RenderedReport> {
        match Public::round(&full.report, full.snapshot.as_deref().unwrap_or(&Snapshot::default())) {
            Ok((report, snapshot)) => RenderedReport::new(report, Some(snapshot.into())),
            Err(error) => self.unknown(format!("the report is withheld, since {error}")),
        }
    }

    pub(super) fn metrics(&self, audience: Audience) -> prometheus::Result<String> {
        let last_round = self.last_round();
        // Every node is scraped all day, and most have no label to hide.
        let full = self.current(Audience::Node);
        let current = if has_only_public_labels(&full.report) { full } else { self.current(audience) };
        lock(&self.metrics).render(&current.report, last_round)
    }

    /// While one snapshot is being sent, later clients get that one too. Otherwise clients that do not read would hold
    /// one for each round; this way an audience never has more than two.
    pub(super) fn snapshot_json(&self, audience: Audience) -> Option<Bytes> {
        let current = self.current(audience);
        let snapshot = current.snapshot.as_ref()?;
        let (mut last, of) = (lock(&self.snapshot_json[audience as usize]), Arc::downgrade(&current));
        last.take_if(|last| {
            !(last.of.ptr_eq(&of) || last.is_being_sent() && last.made.elapsed() < CONNECTION_LIFETIME)
        });
        if last.is_none() {
            *last = Some(Rendering { of, made: Instant::now(), json: json(snapshot)? });
        }
        last.as_ref().map(|last| last.json.clone())
    }

    fn unknown(&self, reason: String) -> Arc<RenderedReport> {
        let report = Report {
            schema: REPORT_SCHEMA,
            node: self.node.clone(),
            verdict: Status::Unknown,
            checks: Check::iter().map(|check| (check, Status::Unknown)).collect(),
            time: clock::now(),
            version: env!("CARGO_PKG_VERSION").into(),
            notes: vec![Note::new(None, reason)],
            ..Report::default()
        };
        RenderedReport::new(report, None)
    }
}

impl RenderedReport {
    fn new(report: Report, snapshot: Option<Arc<Snapshot>>) -> Arc<Self> {
        let (report_json, page, public) = Default::default();
        Arc::new(Self { report, snapshot, report_json, page, public })
    }

    pub fn report_json(&self) -> Option<Bytes> {
        self.report_json.get_or_init(|| json(&self.report)).clone()
    }
}

fn has_only_public_labels(report: &Report) -> bool {
    let targets = report.probes.iter().filter(|probe| probe.probe == ProbeKind::Target).map(|probe| &*probe.target);
    report.findings.iter().map(|finding| &*finding.subject).chain(targets).all(Public::shows)
}

fn json(value: &impl serde::Serialize) -> Option<Bytes> {
    let mut json = serde_json::to_vec(value).ok()?;
    json.push(b'\n');
    Some(json.into())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn clients_that_do_not_read_share_one_snapshot_and_others_get_the_latest() {
        let cache = ReportCache::new(&Settings::default());
        let after_a_round = |node: &str| {
            cache.publish(Arc::new(Snapshot { node: node.into(), ..Snapshot::default() }), Report::default());
            cache.snapshot_json(Audience::Node).unwrap()
        };
        let node = |json: Bytes| serde_json::from_slice::<Snapshot>(&json).unwrap().node;
        assert_eq!([node(after_a_round("1")), node(after_a_round("2"))], ["1", "2"]);
        let unread = after_a_round("3");
        assert_eq!(after_a_round("4").as_ptr(), unread.as_ptr());
        tokio::time::advance(CONNECTION_LIFETIME).await;
        assert_eq!(node(after_a_round("5")), "5");
    }
}

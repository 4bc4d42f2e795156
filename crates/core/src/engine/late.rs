//! Answers that come after their try was counted as lost. Either the way is slow, or the responder sat on the try.

use std::time::Duration;

use super::Engine;
use super::in_flight::timeout_of;
use super::schedule::Look;
use crate::model::{Attempt, LateAnswer, ProbeId, ProbeKind, ProbeResult, Reason, Uptime};

/// Reaches the next round, whose own late answers come only after it has been judged. An outage that follows a late
/// answer may pass for slowness this long.
const RECENT: Duration = Duration::from_secs(10);

/// What still counts of a result's `late` and `responder_stalled`.
pub fn still_recent(last: &ProbeResult, now: Uptime) -> (Option<LateAnswer>, Option<Uptime>) {
    let is_recent = |at: &Uptime| now.since(*at) <= RECENT;
    (last.late.filter(|late| is_recent(&late.at)), last.responder_stalled.filter(is_recent))
}

/// Since when the responder is known to stall: it has owned up to it, or its kernel takes connections that it ignores.
pub fn stalled_since(result: &ProbeResult) -> Option<Uptime> {
    let is_frozen =
        result.id.kind == ProbeKind::Peer && result.all_failed() && result.reason() == Some(Reason::NoReply);
    result.responder_stalled.or(result.failing_since.filter(|_| is_frozen))
}

impl Engine {
    pub(super) fn answered_late(&mut self, now: Uptime, id: &ProbeId, launched: Uptime, answer: &Attempt) {
        self.delays.record(id, launched, std::slice::from_ref(answer));
        let timeout = timeout_of(id, self.probe_timeout);
        let Some(result) = self.results.last_mut(id) else { return };
        let was_held = answer.failure.is_none() && Duration::from_micros(answer.micros) <= timeout;
        if let Some(run) = result.recent.iter_mut().rfind(|run| run.at <= launched)
            && run.failed > 0
        {
            run.failed -= 1;
            run.slow += u32::from(!was_held && id.kind != ProbeKind::Peer);
        }
        super::waits::amend(&mut result.waits, launched, answer);
        let is_news = if was_held {
            count_as_passed(result, launched, answer);
            result.responder_stalled.replace(now).is_none()
        } else {
            result.late.replace(LateAnswer { at: now, micros: answer.micros }).is_none()
        };
        if is_news {
            self.schedule.ask(now, Look::News);
        }
    }
}

/// The network carried this try in time.
fn count_as_passed(result: &mut ProbeResult, launched: Uptime, answer: &Attempt) {
    result.ever_passed = true;
    if result.passed() {
        return;
    }
    result.last_passed = result.last_passed.max(Some(launched.min(result.at)));
    if result.at > launched {
        // An earlier run's try: only the latest run is still known to fail.
        result.failing_since = Some(result.at);
        result.lost_in_a_row = result.lost_in_a_row.min(result.sent);
    } else if result.reason() == Some(Reason::Timeout) {
        result.failed -= 1;
        result.lost_in_a_row = 0;
        result.micros = result.micros.into_iter().chain([answer.micros]).min();
        result.learnt = result.learnt.take().or_else(|| answer.learnt.clone());
        if result.passed() {
            (result.failure, result.failing_since, result.last_passed) = (None, None, None);
        }
    }
}

//! What the Node's condition should say. A remediator may replace the node on it, so every doubt means False.

#[cfg(test)]
mod tests;
mod writer;

use std::collections::BTreeSet;
use std::time::Duration;

use nodenet_core::diagnose::{Ownership, definition};
use nodenet_core::model::{Finding, Learnt, ProbeKind, ProbeResult, Report, Severity, Snapshot, Status, Vantage, clip};
use nodenet_k8s::condition::Condition;
use nodenet_render::plain;
pub use writer::ConditionSink;

/// However large the cluster, no more other nodes may have critical causes of their own.
const MOST_OTHERS: usize = 5;
/// A restarted agent knows nothing for a moment, which is no reason to change the condition.
const UNKNOWN_PATIENCE: Duration = Duration::from_secs(60);

/// What this node tells the others, so that each can see whether it is alone.
#[derive(Debug, Clone, Default, PartialEq)]
struct Claim {
    /// Also warnings and ignored ones: a sysctl that is wrong everywhere may be felt on only one node.
    causes: BTreeSet<String>,
    critical: BTreeSet<String>,
}

/// What one report means for the condition.
#[derive(Debug, Clone, Default, PartialEq)]
struct Assessment {
    claim: Claim,
    verdict: Status,
    /// The id and summary of the first critical cause that is this node's own.
    cause: Option<(String, String)>,
    /// The cause's evidence can be read, and the agent of some other node answers and admits no fault.
    is_witnessed: bool,
}

/// The other nodes' claims.
#[derive(Debug, Clone, Default, PartialEq)]
struct Others {
    /// One that has any of this node's critical causes.
    sharing: Option<String>,
    /// How many have a critical cause of their own.
    in_trouble: usize,
    cluster_size: usize,
}

impl Assessment {
    fn is_judged(&self) -> bool {
        self.verdict != Status::Unknown
    }

    fn of(snapshot: &Snapshot, report: &Report) -> Self {
        let may_be_own = |finding: &&Finding| !matches!(ownership(finding), Ownership::Unsure);
        let is_own = |finding: &&Finding| match ownership(finding) {
            Ownership::Unsure => false,
            Ownership::ThisNodes => true,
            Ownership::ThisNodesIf(shown) => shown(snapshot, finding),
        };
        let critical =
            || report.findings.iter().filter(|finding| finding.severity == Severity::Critical).filter(is_own);
        let causes = report.findings.iter().chain(&report.ignored).filter(may_be_own);
        let has_sound_peer = snapshot.probes.iter().any(|probe| {
            let of_agent = probe.id.kind == ProbeKind::Peer && probe.id.vantage == Vantage::Host;
            let admits_fault =
                |other: &ProbeResult| other.id.node == probe.id.node && other.learnt == Some(Learnt::PeerAtFault);
            of_agent && probe.passed() && !snapshot.probes.iter().any(admits_fault)
        });
        Self {
            claim: Claim {
                causes: causes.map(|finding| finding.id.clone()).collect(),
                critical: critical().map(|finding| finding.id.clone()).collect(),
            },
            verdict: report.verdict,
            cause: critical().next().map(|finding| (finding.id.clone(), finding.summary.clone())),
            is_witnessed: has_sound_peer && critical().any(|finding| !finding.unverifiable),
        }
    }
}

impl Others {
    /// One outage can look like a different local fault from each node, so many with any cause count as sharing.
    fn objection(&self) -> Option<String> {
        let tolerated = (self.cluster_size / 10).min(MOST_OTHERS);
        let many = (self.in_trouble > tolerated).then(|| "other nodes have critical faults too".to_owned());
        self.sharing.as_ref().map(|node| format!("{node} has it too")).or(many)
    }
}

fn ownership(finding: &Finding) -> Ownership {
    definition(&finding.id).map_or(Ownership::Unsure, |it| it.ownership)
}

fn condition(status: &str, reason: &str, message: &str) -> Condition {
    Condition { status: status.into(), reason: reason.into(), message: clip(&plain(message)) }
}

/// Remembers how long things have been as they are. Times are on any clock that does not jump.
#[derive(Default)]
struct Judge {
    unknown_since: Option<Duration>,
    /// The cause that this node alone has had at every reading of the others' claims, and the first of those.
    alone: Option<(String, Duration)>,
}

impl Judge {
    /// `others` was read just now, after this node's claim was written; `None` if either failed. The answer `None`
    /// leaves the condition as it is.
    fn decide(
        &mut self,
        now: Duration,
        assessment: &Assessment,
        others: Option<&Others>,
        published: Option<&Condition>,
        wait: Duration,
    ) -> Option<Condition> {
        let (unknown_since, alone) = (self.unknown_since.take(), self.alone.take());
        let Some((id, summary)) = &assessment.cause else {
            return match assessment.verdict {
                Status::Failing => Some(condition(
                    "False",
                    "CauseMayBeElsewhere",
                    "The network is failing, and nothing shows that this node is the cause. Run nodenet cluster.",
                )),
                Status::Healthy | Status::Degraded => {
                    Some(condition("False", "NoProblem", "nodenet sees no critical fault on this node."))
                }
                Status::Unknown | Status::NotApplicable => {
                    let since = *self.unknown_since.insert(unknown_since.unwrap_or(now));
                    let unknown = condition("Unknown", "VerdictUnknown", "nodenet cannot judge this node.");
                    (now.saturating_sub(since) >= UNKNOWN_PATIENCE).then_some(unknown)
                }
            };
        };
        let held_back = |reason, why: &str| Some(condition("False", reason, &format!("{id} is open, but {why}.")));
        if let Some(objection) = others.and_then(Others::objection) {
            return held_back("SharedWithOtherNodes", &objection);
        }
        let problem = condition("True", &camel_case(id), &format!("{summary} Runbook: nodenet explain {id}"));
        if published.is_some_and(|published| published.says_the_same(&problem)) {
            return None;
        }
        if others.is_none() || !assessment.is_witnessed {
            return held_back("Unconfirmed", "nothing shows that other nodes are free of it");
        }
        let since = alone.filter(|(cause, _)| cause == id).map_or(now, |(_, since)| since);
        self.alone = Some((id.clone(), since));
        if now.saturating_sub(since) < wait {
            return held_back("Confirming", "other nodes may yet report the same");
        }
        Some(problem)
    }
}

fn camel_case(id: &str) -> String {
    let capital = |word: &str| word.get(..1).unwrap_or_default().to_uppercase() + word.get(1..).unwrap_or_default();
    id.split('-').map(capital).collect()
}

//! The answer as text.

use std::fmt::{self, Display};

use nodenet_core::model::Status;
use nodenet_render::{plain, style, text};

use super::phrases::list;
use super::report::{Basis, FlowReport, FlowVerdict, Record, Stage, State};

impl FlowVerdict {
    pub fn status(self) -> Status {
        match self {
            Self::Reachable => Status::Healthy,
            Self::Blocked => Status::Failing,
            Self::Unknown => Status::Unknown,
        }
    }
}

fn mark(state: State) -> impl Display {
    let (status, word) = match state {
        State::Ok => (Status::Healthy, "ok"),
        State::Warning => (Status::Degraded, "warn"),
        State::Failed => (Status::Failing, "FAIL"),
        State::Unknown => (Status::Unknown, "?"),
        State::Skipped => (Status::NotApplicable, "skip"),
        State::Overruled => (Status::NotApplicable, "moot"),
    };
    style::by_status(status, format!("{word:<5}"))
}

/// What is known comes first.
fn undecided(record: &Record) -> String {
    let open = || record.steps.iter().filter(|step| step.state == State::Unknown);
    let warning = record.steps.iter().find(|step| step.state == State::Warning);
    let unjudged = list(open().map(|step| if step.is_unread_dns { "DNS's policies" } else { "the nodes" }));
    match (open().find(|step| step.stage == Stage::Connect), warning) {
        (Some(connect), _) => connect.summary.clone(),
        _ if open().any(|step| step.stage != Stage::Nodes && !step.is_unread_dns) => {
            "a step could not be decided".into()
        }
        (None, Some(warning)) => format!("{}; {unjudged} could not be judged", warning.summary),
        (None, None) => format!("the objects show nothing in the way, but {unjudged} could not be judged"),
    }
}

impl Display for FlowReport {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let record = &self.record;
        let ids = |blocks| {
            let causes = self.causes.iter().filter(|cause| cause.blocks == blocks);
            causes.map(|cause| cause.id.to_string()).collect::<Vec<_>>().join(", ")
        };
        let headline = match self.verdict {
            FlowVerdict::Blocked => ids(true),
            FlowVerdict::Unknown if self.causes.is_empty() => undecided(record),
            FlowVerdict::Unknown => format!("perhaps {}", ids(false)),
            FlowVerdict::Reachable if record.probed => "every try got through".into(),
            FlowVerdict::Reachable => "as far as the objects show; nothing was sent".into(),
        };
        // Only packets tell how bad it is.
        let felt = record.steps.iter().filter(|step| step.state == State::Failed && step.source == Basis::Probed);
        let harm = felt.map(|step| step.harm).min();
        let word = harm.map_or(self.verdict.to_string(), |harm| harm.to_string());
        writeln!(f, "{}: {}", style::by_status(self.verdict.status(), word), plain(&headline))?;
        for step in &record.steps {
            let stage: &str = step.stage.into();
            let source = if step.state == State::Skipped { String::new() } else { format!(" [{}]", step.source) };
            let source = style::by_status(Status::NotApplicable, source);
            writeln!(f, "  {} {stage:<9} {}{source}", mark(step.state), plain(&step.summary))?;
            step.details.iter().try_for_each(|line| writeln!(f, "{:18}- {}", "", plain(line)))?;
        }
        record.disagreements.iter().try_for_each(|text| writeln!(f, "  Disagreement: {}", plain(text)))?;
        record.notes.iter().try_for_each(|text| writeln!(f, "  Note: {}", plain(text)))?;

        let urgent = if self.verdict == FlowVerdict::Blocked { State::Failed } else { State::Unknown };
        let open = || record.steps.iter().filter(|step| step.state == urgent || step.state == State::Warning);
        let mut said = Vec::new();
        for next in open().flat_map(|step| step.advice.iter()) {
            if !said.contains(next) {
                said.push(next.clone());
            }
        }
        text::next_steps(&said).fmt(f)?;
        for policy in open().filter_map(|step| step.suggested_policy.as_ref()) {
            writeln!(f, "---")?;
            policy.lines().try_for_each(|line| writeln!(f, "{}", plain(line)))?;
        }
        Ok(())
    }
}

//! What to do about a fault.

use std::fmt::{self, Display};
use std::ops::Deref;

use serde::{Deserialize, Serialize};

use crate::prose::shell_word;

/// Steps in order. The first only reads, so that it is safe when the diagnosis is wrong.
///
/// Flatten it into its owner, whose JSON then has `steps`, and the same on one line as `next_step`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Advice(Vec<NextStep>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NextStep {
    /// A sentence.
    pub text: String,
    /// One line that can be pasted into a shell: no prose, no placeholder, and outside names through [`shell_word`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
}

pub fn step(text: impl Into<String>) -> NextStep {
    NextStep { text: text.into(), command: None }
}

impl NextStep {
    pub fn command(self, command: impl Into<String>) -> Self {
        Self { command: Some(command.into()), ..self }
    }

    /// Its command prints this runbook.
    pub fn runbook(self, id: &str) -> Self {
        self.command(format!("nodenet explain {}", shell_word(id)))
    }
}

impl Deref for Advice {
    type Target = [NextStep];

    fn deref(&self) -> &[NextStep] {
        &self.0
    }
}

impl FromIterator<NextStep> for Advice {
    fn from_iter<I: IntoIterator<Item = NextStep>>(steps: I) -> Self {
        Self(steps.into_iter().collect())
    }
}

impl Extend<NextStep> for Advice {
    fn extend<I: IntoIterator<Item = NextStep>>(&mut self, steps: I) {
        self.0.extend(steps);
    }
}

impl<const N: usize> From<[NextStep; N]> for Advice {
    fn from(steps: [NextStep; N]) -> Self {
        Self(steps.into())
    }
}

/// On one line, with each command in backticks.
impl Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (index, NextStep { text, command }) in self.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { " " })?;
            match command {
                Some(command) => write!(f, "{}: `{command}`.", text.trim_end_matches('.'))?,
                None => f.write_str(text)?,
            }
        }
        Ok(())
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    next_step: String,
    /// Earlier releases stored `next_step` alone.
    #[serde(default)]
    steps: Vec<NextStep>,
}

impl From<Stored> for Advice {
    fn from(Stored { next_step, steps }: Stored) -> Self {
        if steps.is_empty() && !next_step.is_empty() { [step(next_step)].into() } else { Self(steps) }
    }
}

impl From<Advice> for Stored {
    fn from(advice: Advice) -> Self {
        Self { next_step: advice.to_string(), steps: advice.0 }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn json_has_the_steps_and_the_same_on_one_line() {
        let advice = Advice::from([step("Look.").command("ip link"), step("Mend it.")]);
        let steps = json!([{"text": "Look.", "command": "ip link"}, {"text": "Mend it."}]);
        let stored = json!({"next_step": "Look: `ip link`. Mend it.", "steps": steps});
        assert_eq!(serde_json::to_value(&advice).unwrap(), stored);
        assert_eq!(Advice::deserialize(stored).unwrap(), advice);
    }

    #[test]
    fn a_stored_next_step_is_one_step_without_a_command() {
        let line = "ip link; then mend it";
        let advice = Advice::deserialize(json!({"next_step": line})).unwrap();
        assert_eq!(serde_json::to_value(advice).unwrap(), json!({"next_step": line, "steps": [{"text": line}]}));
        assert!(Advice::deserialize(json!({"next_step": ""})).unwrap().is_empty());
    }
}

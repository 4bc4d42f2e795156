//! Everything that is wrong with a settings file or a file of chart values.

use serde_json::Value;

use super::flag::{is_section, is_setting};
use super::{Document, Error, Settings, chart_values, tree};

/// After one more than this, the search may stop.
pub const MOST_PROBLEMS: usize = 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FileKind {
    /// The agent's own file, as --config takes it
    Settings,
    /// The chart's values, as helm -f takes them
    Values,
}

/// By a key that only one kind has. A file with none is valid as settings if it is valid as values.
pub fn guess_kind(document: &Document) -> Option<FileKind> {
    let mut keys: Vec<(String, &Value)> = Vec::new();
    for (name, value) in document.written.as_object()? {
        match value.as_object().filter(|_| is_section(name)) {
            Some(section) => keys.extend(section.iter().map(|(key, value)| (format!("{name}.{key}"), value))),
            None => keys.push((name.clone(), value)),
        }
    }
    // `canary.service` is a name for the agent, and a section in the chart.
    keys.retain(|(key, _)| !is_section(key) && !chart_values::passes_on(key));
    let is_the_agents = |(key, value): &(String, &Value)| is_setting(key) && !value.is_object();
    if keys.iter().any(|entry| !is_the_agents(entry) && chart_values::has(&entry.0)) {
        return Some(FileKind::Values);
    }
    let has_dotted_key = document.written.as_object()?.keys().any(|key| key.contains('.') && is_setting(key));
    (has_dotted_key || keys.iter().any(is_the_agents)).then_some(FileKind::Settings)
}

/// What the agent would be given, or the first problem of each key in the order of their lines.
pub fn validate(document: &Document, kind: FileKind) -> Result<Settings, Vec<Error>> {
    let (settings, mut problems) = match kind {
        FileKind::Settings => tree::read_past_problems(tree::nested(&document.written), MOST_PROBLEMS + 1),
        FileKind::Values => chart_values::check(&document.typed),
    };
    problems.extend(settings.check_ports().err());
    if problems.is_empty() {
        return Ok(settings);
    }
    problems.sort_by_cached_key(|problem| document.line(&problem.path));
    Err(problems.into_iter().map(|problem| document.locate(problem)).collect())
}

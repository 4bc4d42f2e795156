//! Everything that is wrong with a settings file or a file of chart values.

use std::sync::LazyLock;

use serde_json::Value;

use super::args::all_settings;
use super::yaml::{Misread, Node};
use super::{Error, Settings, file, values};

#[expect(clippy::expect_used, reason = "it is built in, and tests read it")]
static SCHEMA: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("../../chart/values.schema.json")).expect("the schema is JSON"));

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum FileKind {
    /// The agent's own file, as --config takes it
    Settings,
    /// The chart's values, as helm -f takes them
    Values,
}

pub struct Document<'a> {
    name: &'a str,
    root: Node,
}

pub struct Review {
    /// What the agent would be given, as far as it could be read.
    pub settings: Settings,
    /// In the order of their lines.
    pub problems: Vec<Error>,
    /// How many of its top keys this kind of file has, which tells what a faulty file was meant to be.
    pub known_keys: usize,
}

impl<'a> Document<'a> {
    pub fn parse(name: &'a str, bytes: &[u8]) -> Result<Self, Error> {
        file::parse(name, bytes).map(|root| Self { name, root })
    }

    pub fn review(&self, kind: FileKind) -> Review {
        let mut settings = Settings::default();
        let mut misreads = match kind {
            FileKind::Settings => file::apply_section("", &self.root, &mut settings),
            FileKind::Values => values::check(&SCHEMA, &self.root, &mut settings),
        };
        let is_known = |key: &str| match kind {
            FileKind::Settings => all_settings().any(|(known, ..)| known.split('.').next() == Some(key)),
            FileKind::Values => SCHEMA["properties"].get(key).is_some(),
        };
        let known_keys = self.root.entries("").unwrap_or_default().iter().filter(|(key, _)| is_known(key)).count();
        misreads.sort_by_key(|misread| misread.line);
        let problems = misreads.into_iter().map(|misread: Misread| misread.in_file(self.name));
        let problems = problems.chain(settings.check_ports().err().map(|error| error.at(self.name))).collect();
        Review { settings, problems, known_keys }
    }
}

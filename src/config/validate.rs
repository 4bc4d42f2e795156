//! Everything that is wrong with a settings file or a file of chart values.

use serde_json::Value;

use super::yaml::{Misread, Node};
use super::{Error, Settings, file, values};

const SCHEMA: &str = include_str!("../../chart/values.schema.json");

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
}

impl<'a> Document<'a> {
    pub fn parse(name: &'a str, bytes: &[u8]) -> Result<Self, Error> {
        file::parse(name, bytes).map(|root| Self { name, root })
    }

    pub fn review(&self, kind: FileKind) -> Review {
        let mut settings = Settings::default();
        let mut misreads = match kind {
            FileKind::Settings => file::apply_section("", &self.root, &mut settings),
            FileKind::Values => match serde_json::from_str::<Value>(SCHEMA) {
                Ok(schema) => values::check(&schema, &self.root, &mut settings),
                Err(error) => vec![self.root.blame(Error(format!("the built-in schema is damaged: {error}")))],
            },
        };
        misreads.sort_by_key(|misread| misread.line);
        let problems = misreads.into_iter().map(|misread: Misread| misread.in_file(self.name));
        let problems = problems.chain(settings.check_ports().err().map(|error| error.at(self.name))).collect();
        Review { settings, problems }
    }
}

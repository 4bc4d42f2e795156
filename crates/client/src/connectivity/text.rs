//! The result for a terminal.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use nodenet_core::model::Status;
use nodenet_core::prose::count;
use nodenet_render::{plain, style};

use super::locate::both;
use super::report::{Grade, TestReport, TestResult, extent};

impl Grade {
    fn painted(self, text: impl Display) -> impl Display {
        let status = match self {
            Self::Skipped => Status::NotApplicable,
            Self::Passed => Status::Healthy,
            Self::Unknown => Status::Unknown,
            Self::Failed => Status::Failing,
        };
        style::by_status(status, text)
    }
}

fn ids<'a>(tests: impl IntoIterator<Item = &'a TestResult>) -> String {
    Vec::from_iter(tests.into_iter().map(|test| test.id.to_string())).join(", ")
}

impl TestReport {
    fn graded(&self, grade: Grade) -> impl Iterator<Item = &TestResult> {
        self.tests.iter().filter(move |test| test.result == grade)
    }

    /// Those of this grade, with the ones that `say` says the same of on one line.
    fn lines(&self, grade: Grade, say: impl Fn(&TestResult) -> String) -> Vec<(String, String)> {
        let mut seen = BTreeSet::new();
        let sayings = self.graded(grade).map(&say).filter(|said| seen.insert(said.clone()));
        sayings.map(|said| (ids(self.graded(grade).filter(|test| say(test) == said)), said)).collect()
    }

    fn headline(&self) -> String {
        let failure = |test: &TestResult| format!("{} on {}", test.id, extent(&test.nodes, &self.nodes));
        match self.verdict {
            Grade::Failed => Vec::from_iter(self.graded(Grade::Failed).map(failure)).join("; "),
            Grade::Unknown if self.nodes.is_empty() || self.graded(Grade::Unknown).next().is_none() => {
                "no test could run".into()
            }
            Grade::Unknown => ids(self.graded(Grade::Unknown)),
            Grade::Passed | Grade::Skipped => {
                let tests = count(self.graded(Grade::Passed).count(), "test", "tests");
                format!("{tests} on {}", count(self.nodes.len(), "node", "nodes"))
            }
        }
    }

    fn coverage(&self, test: &TestResult) -> String {
        let all = count(self.nodes.len(), "node", "nodes");
        let part = if test.passed_on == self.nodes { String::new() } else { format!("{} of ", test.passed_on.len()) };
        let families = both(test.families.iter().map(ToString::to_string).collect());
        if families.is_empty() { format!("({part}{all})") } else { format!("({part}{all}, {families})") }
    }
}

impl Display for TestReport {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        writeln!(f, "{}: {}", self.verdict.painted(self.verdict), plain(&self.headline()))?;
        for (ids, coverage) in self.lines(Grade::Passed, |test| self.coverage(test)) {
            writeln!(f, "  {}    {ids}    {coverage}", Grade::Passed.painted("ok"))?;
        }
        let unpassed = self.tests.iter().filter(|test| test.result != Grade::Passed);
        let width = unpassed.map(|test| test.id.to_string().len()).max().unwrap_or_default();
        for (grade, mark) in [(Grade::Failed, "FAIL"), (Grade::Unknown, "?   "), (Grade::Skipped, "skip")] {
            for (ids, cause) in self.lines(grade, |test| test.cause.clone().unwrap_or_default()) {
                let lines = Vec::from_iter(cause.lines().map(plain));
                writeln!(
                    f,
                    "  {}  {ids:width$}   {}",
                    grade.painted(mark),
                    lines.join(&format!("\n{:1$}", "", width + 11))
                )?;
            }
        }
        let gaps = self.graded(Grade::Passed).flat_map(|test| &test.untested);
        let gaps = gaps.map(|gap| format!("Not tested on {}: {}", extent(&gap.nodes, &self.nodes), gap.reason));
        let details = self.tests.iter().filter_map(|test| Some(format!("Measured: {}", test.detail.as_ref()?)));
        let notes = self.notes.iter().map(|note| format!("Note: {note}"));
        let mut closing = BTreeSet::from_iter(gaps).into_iter().chain(details).chain(notes);
        closing.try_for_each(|line| writeln!(f, "{}", plain(&line)))
    }
}

//! Orders the tests by the cluster that they share, and gives each a healthy one.

use std::collections::BTreeMap;
use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Result, anyhow, bail};
use libtest_mimic::{Arguments, Trial};

use super::agent::evidence_folder;
use super::{Lab, Shape};

type Body = Box<dyn FnOnce(&Lab) -> Result<()> + Send>;

pub struct Test {
    name: String,
    shape: &'static Shape,
    values: &'static str,
    slow: bool,
    body: Body,
}

impl Test {
    /// The body starts with the shape's cluster up and, if the shape has the chart, every node healthy.
    pub fn new(name: &str, shape: &'static Shape, body: impl FnOnce(&Lab) -> Result<()> + Send + 'static) -> Self {
        Self { name: format!("{}::{name}", shape.name), shape, values: "", slow: false, body: Box::new(body) }
    }

    /// Chart values, as YAML, over the shape's.
    pub fn values(self, values: &'static str) -> Self {
        Self { values, ..self }
    }

    /// Leaves it out of `make test`; `--include-ignored` runs it.
    pub fn slow(self) -> Self {
        Self { slow: true, ..self }
    }
}

#[derive(Default)]
struct Clusters {
    current: Option<Lab>,
    /// Shapes that were not healthy even when new. Their other tests fail at once.
    unusable: BTreeMap<&'static str, String>,
}

fn prepare(lab: &Lab, values: &str) -> Result<()> {
    if lab.shape.values.is_some() {
        lab.ensure_deployed(values)?;
        lab.wait_healthy()?;
    }
    Ok(())
}

impl Clusters {
    fn ready_for(&mut self, test: &Test) -> Result<&Lab> {
        if let Some(reason) = self.unusable.get(test.shape.name) {
            bail!("the cluster is unusable: {reason}");
        }
        if self.current.as_ref().is_none_or(|lab| lab.shape.name != test.shape.name) {
            self.current = None;
            self.current = Some(Lab::start(test.shape, true)?);
        }
        if let Some(lab) = self.current.take() {
            match prepare(&lab, test.values) {
                Ok(()) => return Ok(self.current.insert(lab)),
                Err(error) => {
                    lab.save_evidence(&test.name, &error);
                    eprintln!("replacing the cluster: {error:#}");
                }
            }
        }
        let lab = self.current.insert(Lab::start(test.shape, false)?);
        if let Err(error) = prepare(lab, test.values) {
            self.unusable.insert(test.shape.name, format!("{error:#}"));
            return Err(error);
        }
        Ok(lab)
    }

    fn run(&mut self, test: Test) -> Result<()> {
        let start = Instant::now();
        // Absent unless the last run failed.
        let _ = fs::remove_dir_all(evidence_folder(&test.name));
        let lab = self.ready_for(&test)?;
        let outcome = catch_unwind(AssertUnwindSafe(|| (test.body)(lab))).unwrap_or_else(|_| Err(anyhow!("panicked")));
        print!("[{:.0} s] ", start.elapsed().as_secs_f64());
        outcome.map_err(|error| {
            lab.save_evidence(&test.name, &error);
            error.context(format!("evidence in {}", evidence_folder(&test.name).display()))
        })
    }
}

/// `LAB_ONLY` holds several filters, separated by spaces, where the command line takes one.
fn is_chosen(name: &str) -> bool {
    std::env::var("LAB_ONLY").ok().is_none_or(|filters| filters.split_whitespace().any(|filter| name.contains(filter)))
}

/// `LAB_PART=2/3` keeps every third test, so that several labs can share a run.
fn keep_own_part(tests: &mut Vec<Test>) {
    let Ok(text) = std::env::var("LAB_PART") else { return };
    let numbers: Vec<usize> = text.split('/').filter_map(|number| number.parse().ok()).collect();
    let [part, parts] = numbers[..] else { panic!("LAB_PART must be such as 2/3, not {text}") };
    let mut turns = (1..=parts).cycle();
    tests.retain(|_| turns.next() == Some(part));
}

/// `--ignored` runs all but the slow tests, and `--include-ignored` runs those too.
pub fn run(mut tests: Vec<Test>) -> ExitCode {
    let mut arguments = Arguments::from_args();
    let enabled = std::mem::take(&mut arguments.ignored);
    arguments.test_threads = Some(1);
    tests.retain(|test| is_chosen(&test.name));
    tests.sort_by_key(|test| (test.shape.name, test.values));
    keep_own_part(&mut tests);

    let clusters = Arc::new(Mutex::new(Clusters::default()));
    let trial = |test: Test| {
        let (clusters, ignored) = (clusters.clone(), test.slow || !enabled);
        Trial::test(test.name.clone(), move || {
            clusters.lock().unwrap().run(test).map_err(|error| format!("{error:#}").into())
        })
        .with_ignored_flag(ignored)
    };
    libtest_mimic::run(&arguments, tests.into_iter().map(trial).collect()).exit_code()
}

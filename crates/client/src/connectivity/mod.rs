//! `nodenet test`: new pods and Services on every node, tried for real and then removed.
//!
//! `proofs` says what each test sends, `rig` has the pods send it, and `locate` turns lost probes into faults.

mod agents;
mod dry_run;
mod junit;
mod leftovers;
mod line;
mod locate;
mod nodes;
mod objects;
mod policies;
mod proofs;
mod report;
mod rig;
mod tally;
mod text;
mod trial;
pub mod wire;
mod workspace;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use strum::IntoEnumIterator;

use self::leftovers::Leftovers;
use self::nodes::Selection;
use self::objects::Blueprint;
use self::report::{TestId, TestReport};
use self::workspace::Workspace;
use crate::api::Api;
use crate::fleet::AgentPod;
use crate::in_pod::Published;
use crate::request::wire::Url;
use crate::{Failure, output, runtime};

pub const AFTER_HELP: &str = "Exit codes: 0 passed, 1 failed, 2 bad usage, 3 unknown.";
/// Set by `make dist`.
const RELEASED_IMAGE: Option<&str> = option_env!("NODENET_RELEASED_IMAGE");
const LONGEST_HOLD: Duration = Duration::from_secs(12 * 3600);

#[derive(clap::Args)]
pub struct Args {
    /// How to print the result
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
    /// Run only these tests; comma-separated
    #[arg(long, value_name = "TEST", value_delimiter = ',')]
    only: Vec<TestId>,
    /// Leave these tests out; comma-separated
    #[arg(long, value_name = "TEST", value_delimiter = ',')]
    skip: Vec<TestId>,
    #[command(flatten)]
    nodes: nodes::Args,
    /// Put the pods in this existing namespace [default: a new one]
    #[arg(short, long, value_parser = namespace)]
    namespace: Option<String>,
    /// Also request this http or https URL from each node
    #[arg(long, value_parser = proofs::parse_url)]
    url: Option<Url>,
    /// Accept any certificate for that URL
    #[arg(long, requires = "url")]
    insecure: bool,
    /// Also hold busy and idle connections for this long, up to 12h
    #[arg(long, value_name = "DURATION", value_parser = hold)]
    hold: Option<Duration>,
    /// nodenet's image [default: the agents', else the one that this client was released with]
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    image: Option<String>,
    /// Print the objects that it would make and the rights that it needs, and make nothing
    #[arg(long)]
    dry_run: bool,
    /// The kubeconfig's context [default: its current one]
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// How long one request, or a credential plugin, may take
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    request_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Junit,
}

fn hold(text: &str) -> Result<Duration, String> {
    let span = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    (Duration::from_secs(1)..=LONGEST_HOLD).contains(&span).then_some(span).ok_or("it must be from 1s to 12h".into())
}

fn namespace(text: &str) -> Result<String, String> {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    (is_plain && (1..=63).contains(&text.len())).then(|| text.into()).ok_or("no namespace can have this name".into())
}

impl Args {
    fn tests(&self) -> Result<BTreeSet<TestId>, Failure> {
        let missing_flag = |id: &TestId| match id {
            TestId::Outside if self.url.is_none() => Some("outside needs --url"),
            TestId::LongConnection if self.hold.is_none() => Some("long-connection needs --hold"),
            _ => None,
        };
        if let Some(complaint) = self.only.iter().find_map(missing_flag) {
            return Err(Failure::Usage(complaint.into()));
        }
        let is_wanted = |id: &TestId| (self.only.is_empty() || self.only.contains(id)) && !self.skip.contains(id);
        let tests = BTreeSet::from_iter(TestId::iter().filter(|id| is_wanted(id) && missing_flag(id).is_none()));
        if tests.is_empty() { Err(Failure::Usage("--only and --skip leave no test".into())) } else { Ok(tests) }
    }
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let leftovers = Leftovers::default();
    let outcome = runtime::command_then(answer(args, &leftovers), leftovers.remove());
    let format = if args.output == Format::Json { output::Format::Json } else { output::Format::Text };
    Ok(outcome.unwrap_or_else(|failure| failure.report(format)))
}

async fn answer(args: &Args, leftovers: &Leftovers) -> Result<ExitCode, Failure> {
    let tests = args.tests()?;
    if args.dry_run {
        return dry_run::print(&Plan::make(args, &tests).await?).map(|()| ExitCode::SUCCESS);
    }
    let report = match Box::pin(test(args, &tests, leftovers)).await {
        Err(Failure::Unknown(why)) => TestReport::of_nothing(&tests, &why),
        other => other?,
    };
    match args.output {
        Format::Text => output::print(&report),
        Format::Json => output::print_json(serde_json::to_vec_pretty(&report)),
        Format::Junit => output::print(junit::of(&report)),
    }?;
    Ok(report.verdict.exit_code())
}

async fn test(args: &Args, tests: &BTreeSet<TestId>, leftovers: &Leftovers) -> Result<TestReport, Failure> {
    let plan = Plan::make(args, tests).await?;
    let workspace = Workspace::open(&plan.api, &plan.blueprint, leftovers).await?;
    let mut findings = tokio::select! {
        findings = Box::pin(proofs::run(&plan, &workspace)) => findings,
        never = workspace.keep_claimed() => never,
    };
    agents::quote(&plan, &mut findings.tallies).await;
    Ok(TestReport::of(&plan, findings))
}

/// All that is settled before anything is made.
struct Plan<'a> {
    args: &'a Args,
    api: Api,
    tests: &'a BTreeSet<TestId>,
    selection: Selection,
    agents: Vec<AgentPod>,
    blueprint: Blueprint,
}

impl<'a> Plan<'a> {
    async fn make(args: &'a Args, tests: &'a BTreeSet<TestId>) -> Result<Self, Failure> {
        let api = Api::connect(args.kubeconfig.as_deref(), args.context.clone(), args.request_timeout).await?;
        let selection = nodes::select(&api, &args.nodes, tests.iter().any(|test| test.crosses_nodes())).await?;
        let published = Published::read(&api, None).await;
        let mut agents = AgentPod::find(&api, None, None).await.unwrap_or_default();
        agents.retain(|agent| published.vouches_for(agent));
        let image = args.image.as_deref().or(published.image(agents.iter())).or(RELEASED_IMAGE);
        let image = image.ok_or_else(|| Failure::Usage(format!("{}; give it with --image", Published::absence())))?;
        let hold = args.hold.filter(|_| tests.contains(&TestId::LongConnection));
        let blueprint = Blueprint::new(args.namespace.as_deref(), image, selection.nodes.len(), hold)?;
        Ok(Self { args, api, tests, selection, agents, blueprint })
    }

    fn has(&self, test: TestId) -> bool {
        self.tests.contains(&test)
    }
}

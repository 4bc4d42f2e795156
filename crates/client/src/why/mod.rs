//! `nodenet why`: whether one pod can reach one destination, and what stops it.

mod cause;
mod flow;
mod phrases;
pub mod probe;
mod question;
mod report;
mod source;
mod steps;
mod text;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

pub use self::cause::FlowCause;
use self::flow::{Context, Flow, Stop};
pub use self::phrases::list;
use self::question::{From, Host, To};
use self::report::Record;
use self::source::Source;
use self::steps::door;
pub use self::steps::resolver::candidates;
use super::api::Api;
use super::in_pod::Leftovers;
use super::{Failure, output, runtime};

pub const AFTER_HELP: &str = "\
Examples:
  nodenet why shop/deploy/web shop/svc/db:5432
  nodenet why -n shop pod/web-6d4f http://pay.billing/health --probe
  nodenet why here https://shop.example.com/ --probe
  nodenet why here shop/ingress/store
  helm template shop ./chart | nodenet why deploy/web svc/db -f -
  nodenet why shop/deploy/web shop/svc/db --with new-policy.yaml

Exit codes: 0 reachable, 1 blocked, 2 bad usage, 3 unknown.";

#[derive(clap::Args)]
pub struct Args {
    /// The client: [NAMESPACE/]KIND/NAME of a pod or a workload, an address, or here for this machine
    from: String,
    /// A pod, workload, Service, Ingress, HTTPRoute or Gateway, a DNS name or an address, with :PORT[/tcp|/udp|/sctp]; or a URL
    to: String,
    /// Answer from the manifests in this file or folder, or - for standard input; may be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", conflicts_with_all = ["probe", "context", "kubeconfig"])]
    files: Vec<PathBuf>,
    /// Answer as if these manifests were applied to the cluster, which is not changed; may be repeated
    #[arg(long, value_name = "FILE", conflicts_with = "files")]
    with: Vec<PathBuf>,
    /// Send real packets from the client. This adds an ephemeral container to its pods, or else runs a short Job beside them
    #[arg(long)]
    probe: bool,
    /// nodenet's image, for --probe [default: that of the agents]
    #[arg(long, requires = "probe")]
    image: Option<String>,
    /// The most nodes to probe from, or whose node port to try from here
    #[arg(long, value_name = "COUNT", default_value_t = 10, requires = "probe", value_parser = clap::value_parser!(u16).range(1..=100))]
    max_nodes: u16,
    #[command(flatten)]
    request: probe::order::Args,
    #[command(flatten)]
    routing: door::Args,
    /// How to print the answer
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: output::Format,
    /// The namespace of whatever names none [default: the context's; for TO, that of FROM]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where nodenet is installed [default: wherever its agents are found]
    #[arg(long, value_name = "NAMESPACE")]
    agent_namespace: Option<String>,
    /// The cluster's DNS domain [default: the one in CoreDNS's config, else cluster.local]
    #[arg(long, value_name = "DOMAIN")]
    cluster_domain: Option<String>,
    /// How long one request may take
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    request_timeout: Duration,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let mut from = question::from(&args.from).map_err(|cause| Failure::Usage(format!("FROM: {cause}")))?;
    let mut to = question::to(&args.to).map_err(|cause| Failure::Usage(format!("TO: {cause}")))?;
    if let Some(bad) = args.namespace.iter().chain(&args.agent_namespace).find(|name| !question::is_name(name)) {
        return Err(Failure::Usage(format!("{bad:?} is not a namespace's name")));
    }
    if args.probe && !args.with.is_empty() {
        let cause = "--probe cannot go with --with: packets would meet the cluster as it is, not as it would be";
        return Err(Failure::Usage(format!("{cause}. Apply the files, then probe")));
    }
    let files = (!args.files.is_empty())
        .then(|| Source::files(&args.files, args.namespace.as_deref()))
        .transpose()
        .map_err(Failure::Usage)?;
    let leftovers = Leftovers::default();
    let work = async {
        let source = match files {
            Some(files) => files,
            None => connect(args, &from, &to).await?,
        };
        let usual = args.namespace.as_deref().or(source.api().map(Api::default_namespace)).unwrap_or("default");
        let namespace = fill_namespaces(&mut from, &mut to, usual, args.namespace.is_some());
        let mut context =
            Context { source: &source, args, namespace, flow: Flow::default(), record: Record::default() };
        Box::pin(inquire(&mut context, &from, &to, &leftovers)).await?;
        let report = context.record.conclude();
        args.output.give(report.verdict.status(), &report, &report)
    };
    runtime::command_then(work, leftovers.remove_all())
}

/// This machine's own resolver says what a name is. A cluster can only add the door that a URL leads to.
async fn connect(args: &Args, from: &From, to: &To) -> Result<Source, Failure> {
    let is_optional = *from == From::Here && matches!(to.host, Host::Name(_)) && args.with.is_empty();
    if is_optional && to.url().is_none_or(|url| url.host == "localhost") {
        return Ok(Source::default());
    }
    match Api::connect(args.kubeconfig.as_deref(), args.context.clone(), args.request_timeout).await {
        Ok(api) => Source::cluster(api, &args.with, args.namespace.as_deref()).await.map_err(Failure::Usage),
        Err(_) if is_optional && args.context.is_none() => Ok(Source::default()),
        Err(failure) => Err(failure),
    }
}

/// Gives the namespace in which a destination is looked for first.
fn fill_namespaces(from: &mut From, to: &mut To, usual: &str, is_given: bool) -> String {
    let own = match from {
        From::Object(object) => object.namespace.get_or_insert(usual.into()).as_str(),
        From::Address(_) | From::Here => usual,
    };
    let namespace = if is_given { usual } else { own };
    if let Host::Object(object) = &mut to.host {
        object.namespace.get_or_insert(namespace.into());
    }
    namespace.into()
}

async fn inquire(context: &mut Context<'_>, from: &From, to: &To, leftovers: &Leftovers) -> Result<(), Failure> {
    if let Err(stop) = steps::find_client(context, from).await {
        return stop.end(context);
    }
    if context.args.probe && *from != From::Here && context.flow.clients[0].pod.as_ref().is_none_or(|pod| pod.stand_in)
    {
        return Err(Failure::Usage(
            "--probe needs a running pod as FROM, and there is none; `here` probes from this machine".into(),
        ));
    }
    let mut to = to.clone();
    let door = match door::Named::read(context, &mut to).await {
        Ok(door) => door,
        Err(stop) => return stop.end(context),
    };
    let dialled = door.as_ref().map_or(Some(to), |door| door.sample(context));
    if let Some(to) = &dialled
        && let Err(stop) = steps::find_destination(context, to).await
    {
        stop.end(context)?;
    }
    let (policies, mut agents) = steps::judge(context).await;
    door::doubt_mesh_routes(context).await;
    if context.args.probe {
        probe::run(context, &policies, &mut agents, leftovers).await;
    }
    if !Box::pin(door::follow(context, door.as_ref())).await {
        steps::doubt_if_nothing_was_checked(context, &policies);
    }
    Ok(())
}

impl Stop {
    fn end(self, context: &mut Context) -> Result<(), Failure> {
        match self {
            Self::Usage(message) => return Err(Failure::Usage(message)),
            Self::At(step) => context.record.add(*step),
        }
        Ok(())
    }
}

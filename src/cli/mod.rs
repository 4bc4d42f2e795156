//! The command line.

mod alert_names;
mod api;
mod bundle;
mod capacity;
mod check;
mod cluster;
mod explain;
mod failure;
mod fleet;
mod history;
mod kubeconfig;
mod local_agent;
mod output;
mod redact;
mod replay;
mod runtime;
mod saved;
mod standpoint;
mod state_mount;
mod ui;
mod validate;
mod wait;
mod why;

use std::convert::Infallible;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use self::failure::Failure;
use crate::config::{Settings, SettingsArgs};
use crate::{agent, canary, inspector, logging};

/// Says what is broken in a Kubernetes node's network, why, and what to do
#[derive(Parser)]
#[command(name = "nodenet", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Give this node's verdict: from its agent if one answers, else by looking
    #[command(after_help = output::EXIT_CODES)]
    Check(check::Args),
    /// Give every node's verdict, grouped by cause
    #[command(after_help = output::EXIT_CODES)]
    Cluster(cluster::Args),
    /// Say what happened: every node's incidents as one timeline
    #[command(after_help = history::AFTER_HELP)]
    History(history::Args),
    /// Collect every node's snapshot and incidents in one file
    #[command(after_help = bundle::AFTER_HELP)]
    Bundle(bundle::Args),
    /// Say how full the cluster's address pools and ranges are, and how many more nodes fit
    #[command(after_help = output::EXIT_CODES)]
    Capacity(capacity::Args),
    /// Say whether a pod can reach a destination, and what stops it
    #[command(after_help = why::AFTER_HELP)]
    Why(why::Args),
    /// Serve the cluster's verdict and each node's page to a browser on this machine
    Ui(ui::Args),
    /// What `why --probe` runs in the client's pod
    #[command(hide = true)]
    WhyProbe(why::probe::in_pod::Args),
    /// Print the runbook of a finding or an alert, or list them all
    Explain(explain::Args),
    /// Print what the agent sees, as JSON without secrets
    Snapshot(SettingsArgs),
    /// Give the verdict on saved snapshots, an incident or a bundle
    #[command(after_help = output::EXIT_CODES)]
    Diagnose(replay::Args),
    /// Check a settings file or the chart's values, without a cluster
    #[command(after_help = "Exit codes: 0 valid, 2 not valid.")]
    Validate(validate::Args),
    /// Watch this node and serve its report (the host-network DaemonSet)
    Agent(SettingsArgs),
    /// Probe from a pod for this node's agent (the pod-network DaemonSet)
    Canary(SettingsArgs),
    /// Trace the agent's probes through the firewall (an opt-in container with CAP_NET_ADMIN)
    Inspector(SettingsArgs),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    run(parse(std::env::args_os().collect())).unwrap_or_else(|failure| failure.report())
}

fn parse(mut words: Vec<OsString>) -> Command {
    let is_plugin = words.first().is_some_and(|program| Path::new(program).ends_with("kubectl-nodenet"));
    if is_plugin && !words.get(1).is_some_and(is_top_level) {
        words.insert(1, "cluster".into());
    }
    let matches = Cli::command().get_matches_from(words);
    let mut command = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command;
    if let (Command::Check(args), Some((_, flags))) = (&mut command, matches.subcommand()) {
        args.targets_setting_is_flag = flags.contains_id("targets");
    }
    command
}

fn is_top_level(word: &OsString) -> bool {
    word.to_str().is_some_and(|word| Command::has_subcommand(word) || matches!(word, "help" | "--version" | "-V"))
}

fn run(command: Command) -> Result<ExitCode, Failure> {
    match command {
        Command::Check(args) => check::run(&args),
        Command::Cluster(args) => cluster::run(&args),
        Command::History(args) => history::run(&args),
        Command::Bundle(args) => bundle::run(&args),
        Command::Capacity(args) => capacity::run(&args),
        Command::Why(args) => why::run(&args),
        Command::Ui(args) => ui::run(&args),
        Command::WhyProbe(args) => why::probe::in_pod::run(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Snapshot(settings) => replay::save(settings.load()?),
        Command::Diagnose(args) => replay::run(&args),
        Command::Validate(args) => validate::run(&args),
        Command::Agent(settings) => {
            let settings = settings.load()?;
            serve(settings.canary.enabled, settings, agent::run)
        }
        Command::Canary(settings) => serve(true, settings.load()?, canary::run),
        Command::Inspector(settings) => serve(false, settings.load()?, inspector::run),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "nodenet", &mut script);
            output::print(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
        }
    }
}

fn serve<E: std::error::Error>(
    needs_socket: bool,
    settings: Settings,
    daemon: impl AsyncFnOnce(Settings) -> Result<Infallible, E>,
) -> Result<ExitCode, Failure> {
    logging::start(&settings.log);
    let folder = settings.state_dir.clone();
    let until_failure = async {
        tokio::select! {
            Err(error) = daemon(settings) => error.to_string(),
            () = state_mount::deleted(&folder), if needs_socket => {
                format!("{} was deleted on the node; ending, so that a new container mounts it again", folder.display())
            }
        }
    };
    Ok(match runtime::until_signal(until_failure)? {
        Ok(error) => {
            tracing::error!("{error}");
            ExitCode::FAILURE
        }
        Err(signal) => {
            tracing::info!("stopping on {signal}");
            ExitCode::SUCCESS
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flags_are_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn the_kubectl_plugin_means_cluster_unless_it_names_another_command() {
        let parsed = |line: &str| parse(line.split(' ').map(OsString::from).collect());
        assert!(matches!(parsed("/bin/kubectl-nodenet"), Command::Cluster(_)));
        assert!(matches!(parsed("kubectl-nodenet -n check"), Command::Cluster(_)));
        assert!(matches!(parsed("kubectl-nodenet cluster"), Command::Cluster(_)));
        assert!(matches!(parsed("kubectl-nodenet explain"), Command::Explain(_)));
    }
}

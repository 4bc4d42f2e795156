//! The command line.

mod alert_names;
mod explain;
#[cfg(target_os = "linux")]
mod on_node;
#[cfg(all(test, target_os = "linux"))]
mod reference;
mod validate;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};
use nodenet_client::output::Format;
use nodenet_client::{Failure, bundle, capacity, cluster, connectivity, history, output, replay, ui, why};

use crate::config;

/// Says what is broken in a Kubernetes node's network, why, and what to do
#[derive(Parser)]
#[command(name = "nodenet", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Give every node's verdict, grouped by cause
    #[command(after_help = output::EXIT_CODES)]
    Cluster(cluster::Args),
    /// Prove the cluster's network with new pods and Services; needs nothing installed
    #[command(after_help = connectivity::AFTER_HELP)]
    Test(connectivity::Args),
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
    /// Print the runbook of a finding or an alert, or list them all
    Explain(explain::Args),
    /// Give the verdict on saved snapshots, an incident or a bundle
    #[command(after_help = output::EXIT_CODES)]
    Diagnose(replay::Args),
    /// Check a settings file or the chart's values, without a cluster
    #[command(after_help = "Exit codes: 0 valid, 2 not valid.")]
    Validate(validate::Args),
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    OnNode(on_node::Command),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    let words = with_default_command(std::env::args_os().collect());
    let (command, flags) = match parse(&words) {
        Ok(parsed) => parsed,
        Err(error) => {
            if error.use_stderr() && asks_for_json(&words) {
                let text = error.to_string();
                let first_paragraph = text.lines().take_while(|line| !line.is_empty()).map(str::trim);
                output::print_error(Vec::from_iter(first_paragraph).join(" ").trim_start_matches("error: "));
            }
            error.exit()
        }
    };
    let format = flags.try_get_one::<Format>("output").ok().flatten().copied().unwrap_or(Format::Text);
    run(command, &flags).unwrap_or_else(|failure| failure.report(format))
}

/// `kubectl nodenet` means `cluster`, unless it names another command.
fn with_default_command(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_plugin =
        words.first().and_then(|program| Path::new(program).file_stem()) == Some("kubectl-nodenet".as_ref());
    if is_plugin && !words.get(1).is_some_and(is_top_level) {
        words.insert(1, "cluster".into());
    }
    words
}

/// The command, and the flags that it was given.
fn parse(words: &[OsString]) -> Result<(Command, ArgMatches), clap::Error> {
    let mut matches = Cli::command().try_get_matches_from(words)?;
    let command = Cli::from_arg_matches(&matches)?.command;
    Ok((command, matches.remove_subcommand().map(|(_, flags)| flags).unwrap_or_default()))
}

/// For a line that clap refuses, which it reads only as far as the mistake.
fn asks_for_json(words: &[OsString]) -> bool {
    let cli = Cli::command();
    let Some(command) = words.get(1).and_then(|name| cli.find_subcommand(name)) else { return false };
    let is_format = |flag: &clap::Arg| {
        flag.get_long() == Some("output") && flag.get_possible_values().iter().any(|value| value.matches("json", false))
    };
    let words = Vec::from_iter(words.iter().map(|word| word.to_str().unwrap_or_default()));
    command.get_arguments().any(is_format)
        && (words.windows(2).any(|pair| matches!(pair, ["-o" | "--output", "json"]))
            || words.iter().any(|word| ["-ojson", "-o=json", "--output=json"].contains(word)))
}

fn is_top_level(word: &OsString) -> bool {
    word.to_str().is_some_and(|word| Command::has_subcommand(word) || matches!(word, "help" | "--version" | "-V"))
}

#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn run(command: Command, flags: &ArgMatches) -> Result<ExitCode, Failure> {
    match command {
        Command::Cluster(args) => cluster::run(&args),
        Command::Test(args) => connectivity::run(&args),
        Command::History(args) => on_a_laptop(|| history::run(&args)),
        Command::Bundle(args) => on_a_laptop(|| bundle::run(&args)),
        Command::Capacity(args) => on_a_laptop(|| capacity::run(&args)),
        Command::Why(args) => on_a_laptop(|| why::run(&args)),
        Command::Ui(args) => on_a_laptop(|| ui::run(&args)),
        Command::Explain(args) => explain::run(&args),
        Command::Diagnose(args) => replay::run(&args),
        Command::Validate(args) => validate::run(&args),
        #[cfg(target_os = "linux")]
        Command::OnNode(command) => on_node::run(command, flags),
        Command::Completions { shell } => on_a_laptop(|| print_completions(shell)),
    }
}

/// Every node pulls the image, so it is built without the commands that no pod runs.
fn on_a_laptop(command: impl FnOnce() -> Result<ExitCode, Failure>) -> Result<ExitCode, Failure> {
    if cfg!(feature = "laptop") {
        command()
    } else {
        Err(Failure::Usage("this command is not in the image; run it with the nodenet client of a release".into()))
    }
}

fn print_completions(shell: clap_complete::Shell) -> Result<ExitCode, Failure> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "nodenet", &mut script);
    output::print(String::from_utf8_lossy(&script)).map(|()| ExitCode::SUCCESS)
}

impl From<config::Error> for Failure {
    fn from(error: config::Error) -> Self {
        Self::Usage(error.to_string())
    }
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
        let parsed =
            |line: &str| parse(&with_default_command(line.split(' ').map(OsString::from).collect())).unwrap().0;
        assert!(matches!(parsed("kubectl-nodenet.exe"), Command::Cluster(_)));
        assert!(matches!(parsed("/bin/kubectl-nodenet"), Command::Cluster(_)));
        assert!(matches!(parsed("kubectl-nodenet -n check"), Command::Cluster(_)));
        assert!(matches!(parsed("kubectl-nodenet cluster"), Command::Cluster(_)));
        assert!(matches!(parsed("kubectl-nodenet explain"), Command::Explain(_)));
    }
}

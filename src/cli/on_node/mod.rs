//! The commands that run on a node or in a pod. The clients for macOS and Windows leave them out.

mod check;
mod local_agent;
mod location;
mod snapshot;
mod state_mount;
mod why_probe;

use std::convert::Infallible;
use std::process::ExitCode;
use std::time::Duration;

use clap::{ArgMatches, Subcommand};
use nodenet_client::in_pod::guest;
use nodenet_client::{Failure, output, runtime};

use crate::config::{Settings, SettingsArgs};
use crate::{agent, canary, inspector, logging, test_pod};

#[derive(Subcommand)]
pub enum Command {
    /// Give this node's verdict: from its agent if one answers, else by looking
    #[command(after_help = output::EXIT_CODES)]
    Check(check::Args),
    /// Print what the agent sees, as JSON without secrets
    Snapshot(SettingsArgs),
    /// Watch this node and serve its report (the host-network DaemonSet)
    Agent(SettingsArgs),
    /// Probe from a pod for this node's agent (the pod-network DaemonSet)
    Canary(SettingsArgs),
    /// Trace the agent's probes through the firewall (an opt-in container with CAP_NET_ADMIN)
    Inspector(SettingsArgs),
    /// What `why --probe` runs in the client's pod
    #[command(hide = true)]
    WhyProbe(why_probe::Args),
    /// What runs in the pods of `test`
    #[command(hide = true)]
    TestPod(test_pod::Args),
    /// Keeps the probe's container running, until it has not been used for this long
    #[command(hide = true)]
    WaitInPod {
        #[arg(value_parser = humantime::parse_duration)]
        idle: Duration,
    },
}

/// `flags` are the command's own.
pub fn run(command: Command, flags: &ArgMatches) -> Result<ExitCode, Failure> {
    match command {
        Command::Check(mut args) => {
            args.targets_setting_is_flag = flags.contains_id("targets");
            check::run(&args)
        }
        Command::Snapshot(settings) => snapshot::run(settings.load()?),
        Command::Agent(settings) => {
            let settings = settings.load()?;
            serve(settings.canary.enabled, settings, agent::run)
        }
        Command::Canary(settings) => serve(true, settings.load()?, canary::run),
        Command::Inspector(settings) => serve(false, settings.load()?, inspector::run),
        Command::WhyProbe(args) => why_probe::run(&args),
        Command::TestPod(args) => test_pod::run(&args),
        Command::WaitInPod { idle } => runtime::until_signal(guest::wait(idle)).map(|_| ExitCode::SUCCESS),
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

//! The probe itself, which runs in the ephemeral container and so has the pod's network, resolv.conf and hosts file.

use std::process::ExitCode;

use nodenet_client::why::probe::request::carry_out;
use nodenet_client::why::probe::wire::{Line, Order};
use nodenet_client::{Failure, output, runtime};

use super::pod_lookup::look_up;

#[derive(clap::Args)]
pub struct Args {
    /// What to look up and dial, as JSON
    order: String,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let order: Order =
        serde_json::from_str(&args.order).map_err(|error| Failure::Usage(format!("not an order: {error}")))?;
    runtime::command(async {
        let say = |line| output::print_json(serde_json::to_vec(&line));
        let results = carry_out(&order, look_up, |progress| drop(say(Line::Progress(progress)))).await;
        say(Line::Results(Box::new(results))).map(|()| ExitCode::SUCCESS)
    })
}

//! The probe itself, which runs in a container of the pod and so has its network, resolv.conf and hosts file.

use std::process::ExitCode;

use nodenet_client::in_pod::guest;
use nodenet_client::request::carry_out;
use nodenet_client::why::probe::errand::{Errand, Said};
use nodenet_client::{Failure, output, runtime};

use crate::pod_lookup::look_up;

#[derive(clap::Args)]
pub struct Args {
    /// What to do, as JSON [default: a line of standard input]
    errand: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let (errand, client_has_gone) = guest::input(args.errand.as_deref())
        .map_err(|error| Failure::Usage(format!("cannot read standard input: {error}")))?;
    let errand: Errand =
        serde_json::from_str(&errand).map_err(|error| Failure::Usage(format!("not an errand: {error}")))?;
    runtime::command(async {
        let say = |line| output::print_json(serde_json::to_vec(&line));
        let run = errand.run(async |order| carry_out(order, look_up, |so_far| drop(say(Said::Progress(so_far)))).await);
        tokio::select! {
            done = run => say(Said::Done(Box::new(done))).map(|()| ExitCode::SUCCESS),
            () = client_has_gone => Err(Failure::Unknown("standard input was closed".into())),
        }
    })
}

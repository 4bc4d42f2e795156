//! What runs in each pod of `nodenet test`. It answers probes, and sends the ones that the command line asks for.

mod control;
mod measure;
mod web;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::process::ExitCode;
use std::rc::Rc;

use nodenet_client::connectivity::wire::{CONTROL_PORT, ECHO_PORT, WEB_PORT};
use nodenet_client::{Failure, runtime};
use nodenet_io::listen;
use tokio::task::{LocalSet, spawn_local};

use self::control::Control;
use crate::probes::responder::Responder;

#[derive(clap::Args)]
pub struct Args {
    /// The pod's name
    name: String,
    /// The SHA-256 of the key that orders must have
    digest: String,
}

/// Until the pod's deadline, at which the kubelet ends it.
pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let ended = runtime::until_signal(async { LocalSet::new().run_until(serve(args)).await })?;
    ended.unwrap_or(Ok(())).map_err(|error| Failure::Unknown(format!("cannot listen: {error}")))?;
    Ok(ExitCode::SUCCESS)
}

async fn serve(args: &Args) -> io::Result<()> {
    let (mut responder, control) = (Responder::default(), Rc::new(Control::new(&args.digest)));
    for any in [IpAddr::from(Ipv4Addr::UNSPECIFIED), Ipv6Addr::UNSPECIFIED.into()] {
        match responder.listen_on(SocketAddr::new(any, ECHO_PORT)) {
            Err(error) if listen::family_is_missing(&error) => continue,
            other => other?,
        }
        spawn_local(web::serve(listen::tcp(SocketAddr::new(any, WEB_PORT))?, args.name.as_str().into()));
        spawn_local(control.clone().serve(listen::tcp(SocketAddr::new(any, CONTROL_PORT))?));
    }
    std::future::pending().await
}

//! `nodenet ui`: the cluster's summary and each node's page in a browser, asked for with the user's own credentials.

mod caller;
mod fleet_page;
mod known;
mod lookout;
mod node_page;
mod routes;

use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::process::ExitCode;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use http_body_util::Full;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use ipnetwork::IpNetwork;
use nodenet_io::listen;
use tokio::net::TcpStream;

use self::lookout::Lookout;
use super::fleet::Fleet;
use super::{Failure, capacity, fleet, output, runtime};

const MOST_CONNECTIONS: usize = 64;
/// A browser on localhost sends the cookies of every other local site.
const LARGEST_REQUEST: usize = 64 * 1024;
const TIME_TO_ASK: Duration = Duration::from_secs(10);
/// What is passed on from an agent waits for the list of nodes, and for that agent.
const CONNECTION_LIFETIME: Duration = Duration::from_mins(5);

#[derive(clap::Args)]
pub struct Args {
    /// The port to listen on, at 127.0.0.1; 0 takes any that is free
    #[arg(short, long, default_value_t = 9979)]
    port: u16,
    #[command(flatten)]
    fleet: fleet::Args,
    /// The ranges that Nodes' pod CIDRs are cut from; comma-separated [default: found in the cluster]
    #[arg(long, value_name = "CIDR", value_delimiter = ',', value_parser = capacity::range, conflicts_with = "agents")]
    cluster_cidr: Vec<IpNetwork>,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    runtime::command(async {
        let lookout = Lookout::new(Fleet::connect(&args.fleet).await?);
        let cannot_listen = |cause| {
            Failure::Usage(format!(
                "cannot listen on 127.0.0.1:{}: {cause}; choose another port with --port",
                args.port
            ))
        };
        let listener = listen::tcp((Ipv4Addr::LOCALHOST, args.port).into()).map_err(cannot_listen)?;
        output::print(format!("http://{}/\n", listener.local_addr().map_err(cannot_listen)?))?;
        output::remark("open that in a browser; Ctrl-C ends it");
        let clients = stream::repeat(()).then(|()| listen::accept(&listener));
        let serving = clients.for_each_concurrent(MOST_CONNECTIONS, |(stream, _)| serve(stream, &lookout));
        tokio::join!(Box::pin(serving), Box::pin(lookout.run(&args.cluster_cidr)));
        Ok(ExitCode::SUCCESS)
    })
}

async fn serve(stream: TcpStream, lookout: &Lookout<'_>) {
    let (Ok(server), Ok(client)) = (stream.local_addr(), stream.peer_addr()) else { return };
    if !caller::is_trusted(server, client) {
        return;
    }
    let service = service_fn(|request: http::Request<_>| async move {
        let (request, _) = request.into_parts();
        Ok::<_, Infallible>(Box::pin(routes::answer(lookout, &request)).await.map(Full::new))
    });
    let connection = http1::Builder::new()
        .keep_alive(false)
        .timer(TokioTimer::new())
        .header_read_timeout(TIME_TO_ASK)
        .max_buf_size(LARGEST_REQUEST)
        .serve_connection(TokioIo::new(stream), service);
    // A browser that leaves early is nobody's concern.
    let _ = tokio::time::timeout(CONNECTION_LIFETIME, connection).await;
}

//! Asking this node's agent, on loopback.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use nodenet_client::api::Reply;
use tokio::net::TcpStream;

/// An agent answers from memory; one that takes longer is frozen or starved.
const PATIENCE: Duration = Duration::from_secs(3);

/// `None` when nothing listens. The error says why what does listen is of no use.
pub async fn get<T>(port: u16, path: &str, parse: impl Fn(&[u8]) -> Result<T, String>) -> Result<Option<T>, String> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let parsed = match tokio::time::timeout(PATIENCE, request(address, path)).await {
        Ok(Ok(body)) => body.map(|body| parse(&body)).transpose(),
        Ok(Err(cause)) => Err(cause),
        Err(_) => Err(format!("no answer in {} s", PATIENCE.as_secs())),
    };
    parsed.map_err(|cause| format!("http://{address}{path} is of no use ({cause})"))
}

async fn request(address: SocketAddr, path: &str) -> Result<Option<Bytes>, String> {
    let stream = match TcpStream::connect(address).await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(None),
        connected => connected.map_err(|error| error.to_string())?,
    };
    let reply = Reply::get(stream, &address.to_string(), path).await?;
    if reply.status.is_success() { Ok(Some(reply.body)) } else { Err(format!("it answers {}", reply.status)) }
}

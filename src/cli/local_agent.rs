//! Asking this node's agent, on loopback.

use std::error::Error;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;

use super::failure::root_cause;
use super::replay::LARGEST_SNAPSHOT;

/// An agent answers from memory; one that takes longer is frozen or starved.
const PATIENCE: Duration = Duration::from_secs(3);

/// `None` when nothing listens. The error says why what does listen is of no use.
pub async fn get<T>(port: u16, path: &str, parse: impl Fn(&[u8]) -> Result<T, String>) -> Result<Option<T>, String> {
    let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let parsed = match tokio::time::timeout(PATIENCE, request(address, path)).await {
        Ok(Ok(body)) => body.map(|body| parse(&body)).transpose(),
        Ok(Err(error)) => Err(root_cause(&*error)),
        Err(_) => Err(format!("no answer in {} s", PATIENCE.as_secs())),
    };
    parsed.map_err(|cause| format!("http://{address}{path} is of no use ({cause})"))
}

async fn request(address: SocketAddr, path: &str) -> Result<Option<Bytes>, Box<dyn Error + Send + Sync>> {
    let stream = match TcpStream::connect(address).await {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => return Ok(None),
        connected => connected?,
    };
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    // It ends when the sender and the response are dropped.
    tokio::spawn(connection);
    let request =
        http::Request::get(path).header(http::header::HOST, address.to_string()).body(Empty::<Bytes>::new())?;
    let response = sender.send_request(request).await?;
    if !response.status().is_success() {
        return Err(format!("it answers {}", response.status()).into());
    }
    Ok(Some(Limited::new(response.into_body(), LARGEST_SNAPSHOT).collect().await?.to_bytes()))
}

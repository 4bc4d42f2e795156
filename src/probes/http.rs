//! Probes over HTTP: how much of an answer is read, and what counts as which failure.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{Response, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use nodenet_core::model::{Failure, Reason};
use nodenet_io::http::{Error, Stream};
use tokio_util::codec::{Decoder, LinesCodec};

use super::{Outcome, connect, failure, within};

/// Enough for `/readyz` with every check listed.
const LONGEST_BODY: usize = 16 * 1024;

pub struct Connection(nodenet_io::http::Connection);

impl Connection {
    pub async fn over(stream: Box<dyn Stream>, host: String) -> Result<Self, Failure> {
        nodenet_io::http::Connection::over(stream, host).await.map(Self).map_err(http_failure)
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    pub async fn status(&mut self, path: &str, timeout: Duration) -> Result<StatusCode, Failure> {
        within(timeout, Reason::NoReply, async { Ok(self.send(path, None).await?.status()) }).await
    }

    /// The status, and the start of the body.
    pub async fn get(
        &mut self,
        path: &str,
        token: Option<&str>,
        timeout: Duration,
    ) -> Result<(StatusCode, String), Failure> {
        let exchange = async {
            let (head, mut body) = self.send(path, token).await?.into_parts();
            let mut text = Vec::new();
            while text.len() < LONGEST_BODY
                && let Some(piece) = next_piece(&mut body).await?
            {
                text.extend(piece);
            }
            Ok((head.status, String::from_utf8_lossy(&text).into_owned()))
        };
        within(timeout, Reason::NoReply, exchange).await
    }

    /// The first few lines of a long body that start with `prefix`. The rest is not kept.
    pub async fn lines_starting_with(
        &mut self,
        path: &str,
        prefix: &str,
        timeout: Duration,
    ) -> Result<Vec<String>, Failure> {
        const MOST_LINES: usize = 8;
        let exchange = async {
            let (head, mut body) = self.send(path, None).await?.into_parts();
            if !head.status.is_success() {
                return Err(status_failure(head.status));
            }
            let (mut codec, mut unread) = (LinesCodec::new_with_max_length(LONGEST_BODY), BytesMut::new());
            let mut lines = Vec::new();
            while let Some(piece) = next_piece(&mut body).await? {
                unread.extend_from_slice(&piece);
                while let Some(line) = codec.decode(&mut unread).map_err(|_| failure(Reason::Malformed, "not text"))? {
                    if line.starts_with(prefix) && lines.len() < MOST_LINES {
                        lines.push(line);
                    }
                }
            }
            Ok(lines)
        };
        within(timeout, Reason::NoReply, exchange).await
    }

    async fn send(&mut self, path: &str, token: Option<&str>) -> Result<Response<Incoming>, Failure> {
        self.0.get(path, token).await.map_err(http_failure)
    }
}

async fn next_piece(body: &mut Incoming) -> Result<Option<Bytes>, Failure> {
    let frame = body.frame().await.transpose().map_err(|error| http_failure(error.into()))?;
    Ok(frame.map(|frame| frame.into_data().unwrap_or_default()))
}

fn http_failure(error: Error) -> Failure {
    match error {
        Error::Request(error) => failure(Reason::Local, error.to_string()),
        Error::Exchange(error) if error.is_parse() => failure(Reason::Malformed, "not HTTP"),
        Error::Exchange(_) => failure(Reason::NoReply, "connection closed"),
    }
}

pub fn status_failure(status: StatusCode) -> Failure {
    failure(Reason::Status, format!("HTTP {}", status.as_u16()))
}

pub async fn get_plain(address: SocketAddr, path: &str, timeout: Duration) -> Outcome {
    let mut connection = Connection::over(Box::new(connect::tcp(address, timeout).await?), address.to_string()).await?;
    match connection.status(path, timeout).await? {
        StatusCode::OK => Ok(None),
        status => Err(status_failure(status)),
    }
}

//! One HTTP/1.1 connection and its requests. No proxy is ever used.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::header::{AUTHORIZATION, HOST, USER_AGENT};
use http::{Request, StatusCode};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use nodenet_core::model::{Failure, Reason};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinHandle;
use tokio_util::codec::{Decoder, LinesCodec};

use super::{Outcome, connect, failure, within};

/// Enough for `/readyz` with every check listed.
const LONGEST_BODY: usize = 16 * 1024;
const LONGEST_HEAD: usize = 32 * 1024;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

pub struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    driver: JoinHandle<hyper::Result<()>>,
    host: String,
}

impl Connection {
    pub async fn over(stream: Box<dyn Stream>, host: String) -> Result<Self, Failure> {
        let (sender, connection) =
            Builder::new().max_buf_size(LONGEST_HEAD).handshake(TokioIo::new(stream)).await.map_err(http_failure)?;
        Ok(Self { sender, driver: tokio::spawn(connection), host })
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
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
                && let Some(frame) = body.frame().await
            {
                text.extend(frame.map_err(http_failure)?.into_data().unwrap_or_default());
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
            while let Some(frame) = body.frame().await {
                unread.extend_from_slice(&frame.map_err(http_failure)?.into_data().unwrap_or_default());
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

    async fn send(
        &mut self,
        path: &str,
        token: Option<&str>,
    ) -> Result<http::Response<hyper::body::Incoming>, Failure> {
        let mut request = Request::get(path)
            .header(HOST, &self.host)
            .header(USER_AGENT, concat!("nodenet/", env!("CARGO_PKG_VERSION")));
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request.body(Empty::new()).map_err(|error| failure(Reason::Local, error.to_string()))?;
        self.sender.ready().await.map_err(http_failure)?;
        self.sender.send_request(request).await.map_err(http_failure)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn http_failure(error: hyper::Error) -> Failure {
    if error.is_parse() {
        failure(Reason::Malformed, "not HTTP")
    } else {
        failure(Reason::NoReply, "connection closed")
    }
}

pub fn status_failure(status: StatusCode) -> Failure {
    failure(Reason::Status, format!("HTTP {}", status.as_u16()))
}

pub async fn get_plain(address: SocketAddr, path: &str, timeout: Duration) -> Outcome {
    let mut connection = Connection::over(Box::new(connect::tcp(address, timeout).await?), address.to_string()).await?;
    match connection.status(path, timeout).await? {
        // A version that lacks the path is still running.
        StatusCode::OK | StatusCode::NOT_FOUND => Ok(None),
        status => Err(status_failure(status)),
    }
}

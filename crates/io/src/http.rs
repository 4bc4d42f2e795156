//! An HTTP/1.1 client over a stream that is already open. No proxy is ever used, and timeouts are the caller's.

use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST, USER_AGENT};
use http::{Request, Response};
use http_body_util::{BodyExt, Empty, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::JoinHandle;

use crate::root_cause;

const LONGEST_HEAD: usize = 32 * 1024;

pub trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The path, host or token cannot go in a request.
    #[error(transparent)]
    Request(#[from] http::Error),
    #[error(transparent)]
    Exchange(#[from] hyper::Error),
}

/// Dropping it closes the stream, also under a body that is still being read.
pub struct Connection {
    sender: SendRequest<Empty<Bytes>>,
    driver: JoinHandle<hyper::Result<()>>,
    host: String,
}

impl Connection {
    pub async fn over(stream: Box<dyn Stream>, host: String) -> Result<Self, Error> {
        let (sender, connection) = Builder::new().max_buf_size(LONGEST_HEAD).handshake(TokioIo::new(stream)).await?;
        Ok(Self { sender, driver: tokio::spawn(connection), host })
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    pub async fn get(&mut self, path: &str, token: Option<&str>) -> Result<Response<Incoming>, Error> {
        let mut request = Request::get(path)
            .header(HOST, &self.host)
            .header(USER_AGENT, concat!("nodenet/", env!("CARGO_PKG_VERSION")));
        if let Some(token) = token {
            request = request.header(AUTHORIZATION, format!("Bearer {token}"));
        }
        let request = request.body(Empty::new())?;
        self.sender.ready().await?;
        Ok(self.sender.send_request(request).await?)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

/// One request, and its whole body of at most `largest` bytes. The error is the cause, in words.
pub async fn get(
    stream: impl Stream + 'static,
    host: &str,
    path: &str,
    largest: usize,
) -> Result<Response<Bytes>, String> {
    let exchange = async {
        let mut connection = Connection::over(Box::new(stream), host.to_owned()).await?;
        let (head, body) = connection.get(path, None).await?.into_parts();
        Ok(Response::from_parts(head, Limited::new(body, largest).collect().await?.to_bytes()))
    };
    exchange.await.map_err(|error: Box<dyn std::error::Error + Send + Sync>| root_cause(&*error))
}

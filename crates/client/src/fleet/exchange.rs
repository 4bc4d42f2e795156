//! One GET over a connection that is already open.

use std::error::Error;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper_util::rt::TokioIo;
use nodenet_io::root_cause;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::api::{LARGEST_BODY, Reply};

pub async fn get<S>(stream: S, host: &str, path: &str) -> Result<Reply, String>
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let exchange = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        // It ends when the sender and the response are dropped.
        tokio::spawn(connection);
        let request = http::Request::get(path).header(http::header::HOST, host).body(Empty::<Bytes>::new())?;
        let (head, body) = sender.send_request(request).await?.into_parts();
        Ok(Reply::new(&head, Limited::new(body, LARGEST_BODY).collect().await?.to_bytes()))
    };
    exchange.await.map_err(|error: Box<dyn Error + Send + Sync>| root_cause(&*error))
}

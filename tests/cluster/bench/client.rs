//! An HTTP client that keeps its connection, as Prometheus does.

use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use http::Request;
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1::{SendRequest, handshake};
use hyper_util::rt::TokioIo;
use tokio::runtime::{Builder, Runtime};

use crate::harness::Lab;

pub struct Client {
    runtime: Runtime,
    sender: SendRequest<Empty<Bytes>>,
}

impl Client {
    pub fn connect(lab: &Lab, node: &str, address: &str) -> Result<Self> {
        let stream = lab.in_network(node, || Ok(std::net::TcpStream::connect(address)?))?;
        stream.set_nonblocking(true)?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let sender = runtime.block_on(async {
            let (sender, connection) = handshake(TokioIo::new(tokio::net::TcpStream::from_std(stream)?)).await?;
            tokio::spawn(connection);
            anyhow::Ok(sender)
        })?;
        Ok(Self { runtime, sender })
    }

    pub fn get(&mut self, path: &str) -> Result<Bytes> {
        let exchange = async {
            self.sender.ready().await?;
            let response = self.sender.send_request(Request::get(path).header("host", "node").body(Empty::new())?);
            Ok(response.await?.into_body().collect().await?.to_bytes())
        };
        self.runtime.block_on(async { tokio::time::timeout(Duration::from_secs(10), exchange).await? })
    }
}

//! The messages between agent and canary: one JSON object a line, over a Unix socket.

use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use futures_util::StreamExt;
use nodenet_core::model::{Attempt, CanaryPod};
use nodenet_core::request::Request;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio_util::codec::{FramedRead, LinesCodec};

/// Raise it with any change to these messages or to the types in them. An agent uses no canary with another number,
/// as happens during an upgrade.
pub const PROTOCOL: u32 = 2;
/// Room for a CA bundle of many certificates.
const LONGEST_LINE: usize = 256 * 1024;
/// The other end reads at once unless it is frozen.
const WRITE_TIMEOUT: std::time::Duration = std::time::Duration::from_secs(5);

pub fn socket_path(state_dir: &Path) -> PathBuf {
    state_dir.join("agent.sock")
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "message", rename_all = "snake_case")]
pub enum ToCanary {
    Trust { cluster_ca: String },
    Run { job: u64, request: Request },
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "message", rename_all = "snake_case")]
pub enum ToAgent {
    /// The first message, sent again when anything in it changes.
    Hello {
        protocol: u32,
        pod: CanaryPod,
    },
    Done {
        job: u64,
        attempts: Vec<Attempt>,
    },
    /// The answer to a try of this job that was given as timed out.
    Late {
        job: u64,
        attempt: Attempt,
    },
    /// The canary has jobs, and is not frozen.
    Busy,
    /// Who has probed the canary since it last said so, and how many milliseconds ago.
    Visited {
        visitors: Vec<(IpAddr, u64)>,
    },
}

pub fn decode<T: DeserializeOwned>(line: &str) -> io::Result<T> {
    serde_json::from_str(line)
        .map_err(|error| io::Error::other(format!("a message that this version cannot read: {error}")))
}

pub struct Reader(FramedRead<OwnedReadHalf, LinesCodec>);
pub struct Writer(OwnedWriteHalf);

pub fn split(stream: UnixStream) -> (Reader, Writer) {
    let (read, write) = stream.into_split();
    (Reader(FramedRead::new(read, LinesCodec::new_with_max_length(LONGEST_LINE))), Writer(write))
}

impl Reader {
    /// The canary's first message. `None` if it has another protocol, whatever else it says.
    pub async fn greeting(&mut self) -> io::Result<Option<CanaryPod>> {
        #[derive(Deserialize)]
        struct Header {
            protocol: Option<u32>,
        }
        let line = self.line().await?;
        if decode::<Header>(&line)?.protocol != Some(PROTOCOL) {
            return Ok(None);
        }
        match decode(&line)? {
            ToAgent::Hello { pod, .. } => Ok(Some(pod)),
            _ => Err(io::Error::other("it sent no greeting")),
        }
    }

    /// Cancel-safe.
    pub async fn next<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        decode(&self.line().await?)
    }

    /// Cancel-safe.
    pub async fn line(&mut self) -> io::Result<String> {
        self.0.next().await.ok_or_else(|| io::Error::other("the connection was closed"))?.map_err(io::Error::other)
    }
}

impl Writer {
    /// In one write, which wakes the other process once.
    pub async fn send(&mut self, messages: &[impl Serialize]) -> io::Result<()> {
        let mut bytes = Vec::new();
        for message in messages {
            serde_json::to_writer(&mut bytes, message)?;
            bytes.push(b'\n');
        }
        tokio::time::timeout(WRITE_TIMEOUT, self.0.write_all(&bytes)).await?
    }
}

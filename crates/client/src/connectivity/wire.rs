//! What the command line asks of a test pod, and what comes back: one line of JSON each way, for each connection.

use std::net::SocketAddr;
use std::time::Duration;

use nodenet_core::model::{Failure, ResolvConf};
use nodenet_core::request::Request;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};

use crate::request::wire::{Order, Results};

/// The mesh's echo, over TCP and UDP.
pub const ECHO_PORT: u16 = 8007;
pub const WEB_PORT: u16 = 8080;
pub const CONTROL_PORT: u16 = 8099;
/// Its reply is dozens of full packets.
pub const LARGE_PATH: &str = "/large";
/// With a pod's name after it. Any other pod answers 421, which shows where a Service leads.
pub const NAME_PATH: &str = "/is/";
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Serialize, Deserialize)]
pub struct Message {
    /// The run's secret. The pod's spec has only its [`digest`].
    pub key: String,
    /// Pass it on to this pod, whose own kubelet cannot be reached.
    pub onward: Option<SocketAddr>,
    /// An errand is carried out once, however often it is sent, and goes on if the connection breaks.
    pub id: u64,
    pub errand: Errand,
    /// How long to wait for its end.
    pub wait: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Errand {
    Describe,
    /// All at once.
    Measure(Vec<Probe>),
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Probe {
    /// One of the agent's probes, again and again, since what is new takes a while to work.
    Repeat { request: Request, goal: Goal, patience: Duration },
    /// The probe of `why`.
    Order(Box<Order>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Goal {
    /// Every try of a burst passes.
    Open,
    /// That, and the next bursts lose next to nothing.
    Steady,
    /// Every try of many bursts in a row passes. A Service whose rules are still changing may take a while to get there.
    Settled,
    /// Every try fails.
    Blocked,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Answer {
    Pending,
    /// The message was refused, or could not be passed on.
    Undelivered(String),
    Described(Surroundings),
    Measured(Vec<Measured>),
}

/// What the kubelet has told a pod.
#[derive(Clone, Serialize, Deserialize)]
pub struct Surroundings {
    pub resolver: Result<ResolvConf, String>,
    pub api: Option<SocketAddr>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Measured {
    /// The goal was first met after this long.
    Met(Duration),
    Missed(Tries),
    Results(Box<Results>),
}

#[derive(Default, Serialize, Deserialize)]
pub struct Tries {
    pub sent: usize,
    pub failures: Vec<Failure>,
}

impl Tries {
    pub fn is_clean(&self) -> bool {
        self.sent > 0 && self.failures.is_empty()
    }

    pub fn add(&mut self, more: Self) {
        self.sent += more.sent;
        self.failures.extend(more.failures);
    }
}

pub fn digest(key: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, key.as_bytes());
    String::from_iter(digest.as_ref().iter().map(|byte| format!("{byte:02x}")))
}

pub async fn write(stream: &mut (impl AsyncWrite + Unpin), value: &impl Serialize) -> Result<(), String> {
    let mut line = serde_json::to_vec(value).map_err(|error| error.to_string())?;
    line.push(b'\n');
    stream.write_all(&line).await.map_err(|error| error.to_string())
}

pub async fn read<T: DeserializeOwned>(stream: &mut (impl AsyncRead + Unpin)) -> Result<T, String> {
    let mut line = Vec::new();
    match BufReader::new(stream.take(LONGEST_LINE)).read_until(b'\n', &mut line).await {
        Ok(0) => Err("the connection was closed".into()),
        Ok(_) => serde_json::from_slice(&line).map_err(|error| format!("not this release's message: {error}")),
        Err(error) => Err(error.to_string()),
    }
}

impl Message {
    pub async fn exchange(&self, mut stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<Answer, String> {
        write(&mut stream, self).await?;
        read(&mut stream).await
    }
}

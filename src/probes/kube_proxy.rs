//! Whether kube-proxy still hears from the API. Its health port says "healthy" for as long as it hears nothing.

use std::net::SocketAddr;
use std::time::Duration;

use jiff::Timestamp;
use nodenet_core::model::Reason;

use super::http::Connection;
use super::{Outcome, connect, failure};

/// Set at each change of a Service or an EndpointSlice, and not by the periodic sync. Newer versions have one for each
/// family.
const LAST_CHANGE: &str = "kubeproxy_sync_proxy_rules_last_queued_timestamp_seconds";

pub async fn heard_since(metrics: SocketAddr, since: Timestamp, timeout: Duration) -> Outcome {
    let stream = connect::tcp(metrics, timeout).await?;
    let mut connection = Connection::over(Box::new(stream), metrics.to_string()).await?;
    let lines = connection.lines_starting_with("/metrics", LAST_CHANGE, timeout).await?;
    match lines.iter().filter_map(|line| timestamp(line)).max() {
        None => Err(failure(Reason::Malformed, "its metrics do not say when it last heard of a change")),
        Some(last) if last.as_second() >= since.as_second() => Ok(None),
        Some(last) => Err(failure(Reason::WrongAnswer, format!("it last heard of a change at {last}"))),
    }
}

fn timestamp(sample: &str) -> Option<Timestamp> {
    let seconds: f64 = sample.rsplit(' ').next()?.parse().ok()?;
    Timestamp::from_second(seconds as i64).ok().filter(|time| *time > Timestamp::UNIX_EPOCH)
}

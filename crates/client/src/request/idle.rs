//! Holding connections idle and then using them, as a pool does, or keeping them busy.

use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::attempt::{Dialler, Try};
use super::clock::micros;
use super::schedule::Schedule;
use crate::request::wire::{Fault, Held, Phase, Url};

/// A forgotten connection through a Service still works whenever it is sent to the same backend again.
const HELD: u32 = 8;
const GAP: Duration = Duration::from_millis(200);
const SECOND: Duration = Duration::from_secs(1);
/// Three keep-alives a second apart have gone unanswered by then.
const KEEPALIVE_PATIENCE: Duration = Duration::from_secs(6);

/// Leaves out a connection that could not be opened.
pub async fn hold(dialler: &Dialler<'_>, address: SocketAddr, span: Duration, schedule: Schedule) -> Vec<Held> {
    let one = async |turn| {
        sleep_until(schedule.due(turn)).await;
        match &dialler.order.url {
            Some(url) => between_requests(dialler, address, url, span).await,
            None => bare(dialler.connect(address, None, &mut Try::default()).await.ok()?, span).await,
        }
    };
    join_all((0..HELD).map(one)).await.into_iter().flatten().collect()
}

async fn between_requests(dialler: &Dialler<'_>, address: SocketAddr, url: &Url, span: Duration) -> Option<Held> {
    let this = &mut Try::default();
    let mut connection = dialler.request(dialler.connect(address, None, this).await.ok()?, url, this).await.ok()?;
    sleep(GAP).await;
    // A server that closes after each reply may still hold a connection that has had no request.
    if connection.is_closed() {
        connection = dialler.speak(dialler.connect(address, None, this).await.ok()?, url, this).await.ok()?.0;
    }
    let started = Instant::now();
    let is_busy = dialler.order.effort.is_busy;
    loop {
        sleep(if is_busy { SECOND } else { GAP }).await;
        if connection.is_closed() {
            return Some(Held::Closed(micros(started.elapsed())));
        }
        let is_over = started.elapsed() >= span;
        if is_over || is_busy {
            match dialler.get(&mut connection, url, this).await {
                Err(Fault::Reset(Phase::Reply)) => return Some(Held::Reset),
                Err(Fault::Hung(Phase::Reply)) => return Some(Held::Dropped),
                _ if is_over => return Some(Held::Works),
                _ => {}
            }
        }
    }
}

/// A keep-alive carries no data, and meets whatever data would.
async fn bare(mut stream: TcpStream, span: Duration) -> Option<Held> {
    let started = Instant::now();
    if timeout(span, end_of(&mut stream)).await.is_ok() {
        return Some(Held::Closed(micros(started.elapsed())));
    }
    let keepalive = TcpKeepalive::new().with_time(SECOND).with_interval(SECOND).with_retries(3);
    SockRef::from(&stream).set_tcp_keepalive(&keepalive).ok()?;
    Some(match timeout(KEEPALIVE_PATIENCE, end_of(&mut stream)).await {
        Ok(Some(ErrorKind::ConnectionReset)) => Held::Reset,
        Ok(Some(_)) => Held::Dropped,
        Ok(None) | Err(_) => Held::Works,
    })
}

/// The error that ends the stream, if it does not end in order.
async fn end_of(stream: &mut TcpStream) -> Option<ErrorKind> {
    loop {
        match stream.read(&mut [0; 1024]).await {
            Ok(0) => return None,
            // A server that never stops talking is not read at full speed.
            Ok(_) => sleep(GAP / 10).await,
            Err(error) => return Some(error.kind()),
        }
    }
}

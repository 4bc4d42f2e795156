//! An HTTP server inside a node's network, for a daemon that the lab does not have.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use anyhow::Result;

use super::Lab;

/// Answers every request with `body` while `work` runs.
pub fn serving<T>(
    lab: &Lab,
    node: &str,
    address: &str,
    body: impl Fn() -> String + Sync,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, SeqCst);
        }
    }
    let listener = lab.in_network(node, || Ok(TcpListener::bind(address)?))?;
    listener.set_nonblocking(true)?;
    let reply = |mut stream: &TcpStream| {
        stream.set_read_timeout(Some(Duration::from_secs(2)))?;
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
        let body = body();
        stream.write_all(
            format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes(),
        )
    };
    let stopped = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !stopped.load(SeqCst) {
                if listener.accept().and_then(|(stream, _)| reply(&stream)).is_err() {
                    thread::sleep(Duration::from_millis(2));
                }
            }
        });
        let _stop = Stop(&stopped);
        work()
    })
}

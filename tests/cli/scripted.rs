//! An HTTP server that says what a test tells it to, for answers that the real thing cannot be made to give.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use crate::machine::{PATIENCE, Port};

/// Serves until it is dropped.
pub struct Scripted {
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

impl Scripted {
    /// `answer` is given the path with its query, and is called on a thread for each request.
    pub fn serve(port: &Port, answer: impl Fn(&str) -> (u16, String) + Send + Sync + 'static) -> Self {
        let listener = port.listen();
        let server = Self { address: listener.local_addr().unwrap(), stopped: Arc::default() };
        let (stopped, answer) = (server.stopped.clone(), Arc::new(answer));
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let answer = answer.clone();
                thread::spawn(move || reply(&stream, &*answer));
            }
        });
        server
    }
}

fn reply(mut stream: &TcpStream, answer: &impl Fn(&str) -> (u16, String)) -> Option<()> {
    stream.set_read_timeout(Some(PATIENCE)).ok()?;
    let head: Vec<_> =
        BufReader::new(stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let (status, body) = answer(head.first()?.split(' ').nth(1)?);
    let response = format!("HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(response.as_bytes()).ok()
}

impl Drop for Scripted {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread from `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

//! The HTTP server under careless and hostile clients.

use std::fs;
use std::io::{Read, Write};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::machine::{Machine, eventually, request_for, response};

#[test]
fn a_thousand_idle_and_slow_clients_keep_nobody_out_and_are_let_go() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
    let machine = Machine::new();
    let agent = machine.agent(&[]);
    let descriptors = || fs::read_dir(agent.proc("fd")).unwrap().count();
    let at_rest = descriptors();

    let openings = [String::new(), format!("GET / HTTP/1.1\r\nCookie: {}", "x".repeat(15_000)), request_for("/")];
    let mut crowd = Vec::new();
    for (count, opening) in openings.iter().cycle().take(1000).enumerate() {
        crowd.push(machine.send(opening).unwrap());
        if count % 100 == 99 {
            assert_eq!(["/livez", "/readyz", "/metrics"].map(|path| machine.get(path).0), [200; 3]);
        }
    }
    assert!(descriptors() < at_rest + 300, "{} descriptors", descriptors());
    eventually("the crowd is let go", || descriptors() < at_rest + 10);
}

#[test]
fn oversized_and_broken_requests_are_refused() {
    let machine = Machine::new();
    let _agent = machine.agent(&[]);
    let status = |request: &str| {
        let mut stream = machine.connect().unwrap();
        // The server may hang up before it has been sent everything.
        let _ = stream.write_all(request.as_bytes());
        let mut line = [0; 12];
        stream.read_exact(&mut line).unwrap();
        String::from_utf8_lossy(&line[9..]).into_owned()
    };
    let long = "x".repeat(20_000);
    assert_eq!(status(&format!("GET / HTTP/1.1\r\nCookie: {long}\r\n\r\n")), "431");
    assert_eq!(status(&request_for(&format!("/{long}"))), "431");
    assert_eq!(status("\x16\x03\x01\x02\0\r\n\r\n"), "400");
    assert_eq!(status("POST /status HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n"), "405");
    assert_eq!(response(machine.send("HEAD /healthz HTTP/1.0\r\n\r\n").unwrap()).unwrap(), (200, String::new()));
}

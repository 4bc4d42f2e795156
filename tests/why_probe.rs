//! What `why --probe` sends and concludes, from this machine to servers on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use nodenet_testkit::Command;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::Value;

const FINE: &str = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nhidden";

/// Gives the port. `serve` also gets the connection's number.
fn server(serve: impl Fn(TcpStream, usize) + Send + Sync + 'static) -> u16 {
    let (listener, serve) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(serve));
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for (number, stream) in listener.incoming().flatten().enumerate() {
            let serve = serve.clone();
            thread::spawn(move || serve(stream, number));
        }
    });
    port
}

/// Gives the request's head.
fn reply(stream: &mut (impl Read + Write), text: &str) -> String {
    let lines = BufReader::new(&mut *stream).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let _ = stream.write_all(text.as_bytes()).and_then(|()| stream.flush());
    head.join("\n")
}

fn replying(text: &'static str) -> u16 {
    server(move |mut stream, _| {
        reply(&mut stream, text);
        let _ = stream.read(&mut [0]);
    })
}

fn command(to: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_nodenet"));
    command.args(["why", "here", "--probe"]).args(to.split(' '));
    command
}

/// The text begins with `headline`, and has these phrases. The exit code fits it.
#[track_caller]
fn says(to: &str, headline: &str, phrases: &[&str]) -> String {
    let output = command(to).output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    let code = [("reachable", 0), ("unknown", 3)].into_iter().find(|(word, _)| headline.starts_with(word));
    assert!(text.starts_with(headline) && phrases.iter().all(|phrase| text.contains(phrase)), "{to}: {text}");
    assert_eq!(output.status.code(), Some(code.map_or(1, |(_, code)| code)), "{text}");
    text
}

#[test]
fn a_url_gets_one_get_a_try_and_no_secret_is_shown() {
    let (tell, told) = mpsc::channel();
    let port = server(move |mut stream, _| tell.send(reply(&mut stream, FINE)).unwrap());
    let url = format!("http://me:password@localhost:{port}/health?token=hush --count 3");
    let text = says(&url, "reachable", &["HTTP 200: 0 of 3 failed", "connect ", "reply "]);
    assert!(["password", "hush", "hidden"].iter().all(|secret| !text.contains(secret)), "{text}");
    let head = format!(
        "GET /health?token=hush HTTP/1.1\nhost: localhost:{port}\nuser-agent: nodenet/{}",
        env!("CARGO_PKG_VERSION")
    );
    assert_eq!(Vec::from_iter((0..3).map(|_| told.recv_timeout(Duration::from_secs(10)).unwrap())), [head.as_str(); 3]);
    assert!(told.try_recv().is_err());
}

#[test]
fn a_bare_port_gets_no_data_and_one_that_greets_gets_few_tries() {
    let (tell, told) = mpsc::channel();
    let port = server(move |stream, _| tell.send(std::io::read_to_string(stream).unwrap()).unwrap());
    says(&format!("localhost:{port} --count 2"), "reachable", &["0 of 2 failed"]);
    assert_eq!(told.recv_timeout(Duration::from_secs(10)).unwrap(), "");
    let deaf = TcpListener::bind("127.0.0.1:0").unwrap();
    says(&format!("localhost:{} --count 1", deaf.local_addr().unwrap().port()), "reachable", &["The server may hang"]);
    let port = server(|mut stream, _| drop(stream.write_all(b"SSH-2.0\r\n")));
    says(&format!("localhost:{port}"), "reachable", &["a server that speaks first"]);
}

#[test]
fn a_redirect_a_refusal_or_a_stream_proves_the_way() {
    for (text, phrase) in [
        ("HTTP/1.1 302 Found\r\nLocation: /other\r\nContent-Length: 0\r\n\r\n", "HTTP 302: 0 of 2"),
        ("HTTP/1.1 429 Later\r\nContent-Length: 0\r\n\r\n", "HTTP 429: 0 of 1"),
        ("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n", "HTTP 200: 0 of 2"),
    ] {
        says(&format!("http://localhost:{}/ --count 2", replying(text)), "reachable", &[phrase]);
    }
    let stops = replying("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n");
    says(&format!("http://localhost:{stops}/ --count 1"), "unknown", &["begins and then stops"]);
    says(&format!("http://localhost:{}/", replying("\0\0\0\x04\0\0\0\0\0")), "unknown", &["not HTTP/1"]);
}

#[test]
fn one_error_in_ten_is_seen_by_default() {
    let port = server(|mut stream, number| {
        reply(&mut stream, if number % 10 == 3 { "HTTP/1.1 503 No\r\n\r\n" } else { FINE });
    });
    says(&format!("http://localhost:{port}/"), "unreliable: http-error", &["503 Service Unavailable in "]);
    let output = command(&format!("http://localhost:{port}/ --count 10 -o json")).output().unwrap();
    let answer: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&answer["verdict"], &answer["measurements"][0]["failed"]), (&"blocked".into(), &1.into()));
}

#[test]
fn a_server_that_hangs_up_or_hangs_is_named() {
    let port = server(|mut stream, _| drop(reply(&mut stream, "")));
    says(&format!("http://localhost:{port}/"), "failing: connection-reset", &["before any reply"]);
    let port = server(|mut stream, _| drop(reply(&mut stream, &FINE[..FINE.len() - 2])));
    says(&format!("http://localhost:{port}/ --count 1"), "failing: connection-reset", &["in the middle"]);
    says(&format!("http://localhost:{}/ --count 1", replying("")), "failing: no-response", &["no reply within 5 s"]);
}

#[test]
fn a_slow_server_is_slow() {
    let port = server(|mut stream, _| {
        thread::sleep(Duration::from_secs(3));
        reply(&mut stream, FINE);
    });
    says(&format!("http://localhost:{port}/ --count 2"), "slow: connection-slow", &["the wait is for the server"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_probe_that_is_kept_from_running_blames_nobody() {
    use rustix::process::{Pid, Signal, kill_process};

    let (tell, told) = mpsc::channel();
    let port = server(move |stream, _| tell.send(stream).unwrap());
    let child =
        command(&format!("http://localhost:{port}/ --count 2")).stdout(std::process::Stdio::piped()).spawn().unwrap();
    for _ in 0..2 {
        let mut stream = told.recv_timeout(Duration::from_secs(60)).unwrap();
        reply(&mut stream, "");
        kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
        stream.write_all(FINE.as_bytes()).unwrap();
        thread::sleep(Duration::from_secs(2));
        kill_process(Pid::from_child(&child), Signal::CONT).unwrap();
    }
    let text = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
    assert!(text.starts_with("reachable") && !text.contains("stalled;"), "{text}");
}

#[test]
fn an_idle_connection_that_is_reset_only_on_use_fails() {
    let port = server(|mut stream, _| {
        reply(&mut stream, FINE);
        // Closing with the second request unread resets.
        let _ = stream.read(&mut [0]);
    });
    says(&format!("http://localhost:{port}/ --count 1 --idle 1s"), "unreliable: connection-reset", &["after 1s idle"]);
    let port = server(|mut stream, _| while !reply(&mut stream, FINE).is_empty() {});
    says(&format!("http://localhost:{port}/ --count 1 --idle 1s"), "reachable", &["held idle, it works"]);
}

/// Gives a URL, and a file with the server's self-signed certificate.
fn tls_server(
    name: &str,
    change: impl FnOnce(&mut CertificateParams),
    wants_client: bool,
) -> (String, tempfile::NamedTempFile) {
    let (mut params, key) = (CertificateParams::new([name.to_owned()]).unwrap(), KeyPair::generate().unwrap());
    change(&mut params);
    let (certificate, provider) = (params.self_signed(&key).unwrap(), nodenet_io::tls::provider());
    let clients = match wants_client {
        true => {
            let roots = nodenet_io::tls::roots(&certificate.pem());
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap()
        }
        false => WebPkiClientVerifier::no_client_auth(),
    };
    let config = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
    let secret = PrivateKeyDer::try_from(key.serialize_der()).unwrap();
    let config = config.with_client_cert_verifier(clients).with_single_cert(vec![certificate.der().clone()], secret);
    let config = Arc::new(config.unwrap());
    let port = server(move |stream, _| {
        reply(&mut StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream), FINE);
    });
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(certificate.pem().as_bytes()).unwrap();
    (format!("https://localhost:{port}/ --count 1"), file)
}

#[test]
fn a_certificates_flaw_is_told_in_plain_words() {
    let trusting =
        |(url, file): &(String, tempfile::NamedTempFile)| format!("{url} --cacert {}", file.path().display());
    let private = tls_server("localhost", |params| params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained), false);
    let misnamed = tls_server("other", |_| {}, false);
    says(&trusting(&private), "reachable", &["TLS "]);
    says(
        &format!("{} --cacert {}", private.0, misnamed.1.path().display()),
        "failing: tls-invalid",
        &["unknown issuer"],
    );
    says(&trusting(&misnamed), "failing: tls-invalid", &["is for other, not for localhost"]);
    says(&format!("{} --insecure", misnamed.0), "reachable", &["was not checked"]);
    let expired = tls_server("localhost", |params| params.not_after = rcgen::date_time_ymd(2020, 1, 2), false);
    says(&trusting(&expired), "failing: tls-invalid", &["expired at 2020-01-02"]);
    says(&trusting(&tls_server("localhost", |_| {}, true)), "unknown", &["wants a client's certificate"]);
    let plain = server(|mut stream, _| drop((stream.read(&mut [0; 4096]), stream.write_all(FINE.as_bytes()))));
    says(&format!("https://localhost:{plain}/ --count 1 --insecure"), "failing: tls-invalid", &["does not speak TLS"]);
}

#[test]
fn a_bad_flag_is_named() {
    for (flag, cause) in [
        ("--count 0", "1..=10000"),
        ("--for 2h", "from 1s to 1h"),
        ("--cacert Cargo.toml", "no certificate"),
        ("--cacert absent.pem", "cannot read it"),
    ] {
        let output = command(&format!("localhost:1 {flag}")).output().unwrap();
        assert!(
            output.status.code() == Some(2) && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
}

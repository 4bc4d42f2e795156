//! A machine outside any cluster: files of our own, a port of our own, and the binary pointed at them.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::path::PathBuf;
use std::process::{Child, ExitStatus};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nodenet_testkit::Command;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(60);

/// A bridge network with room for five pods.
const CNI_CONFIG: &str = r#"{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "absent0", "ipam": {"type": "host-local", "subnet": "192.0.2.0/29"}}]}"#;
const LEASES: &str = "var/lib/cni/networks/pods";

/// A TCP port that nothing listens on. It lies below the ephemeral range, and its UDP twin keeps other tests off it.
pub struct Port {
    pub number: u16,
    _claim: UdpSocket,
}

impl Port {
    pub fn claim() -> Self {
        let claim = |number| {
            let claim = UdpSocket::bind(("127.0.0.1", number)).ok()?;
            TcpStream::connect(("127.0.0.1", number)).is_err().then_some(Self { number, _claim: claim })
        };
        (0..1000).find_map(|_| claim(fastrand::u16(20_000..30_000))).expect("a free port")
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.number)
    }

    pub fn listen(&self) -> TcpListener {
        TcpListener::bind(self.address()).unwrap()
    }
}

pub struct Machine {
    root: TempDir,
    pub port: Port,
}

impl Machine {
    /// With an address pool that is in order, so that there is something to judge.
    pub fn new() -> Self {
        let machine = Self::bare();
        machine.write("etc/cni/net.d/10-pods.conflist", CNI_CONFIG);
        machine.write(&format!("{LEASES}/lock"), "");
        machine
    }

    pub fn bare() -> Self {
        let machine = Self { root: TempDir::new().unwrap(), port: Port::claim() };
        machine.write("etc/resolv.conf", "nameserver 127.0.0.1\n");
        fs::create_dir(machine.path("state")).unwrap();
        machine
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    pub fn fill_pool(&self) {
        for host in 2..=6 {
            self.write(&format!("{LEASES}/192.0.2.{host}"), format!("sandbox{host}\r\neth0"));
        }
    }

    pub fn empty_pool(&self) {
        for host in 2..=6 {
            fs::remove_file(self.path(&format!("{LEASES}/192.0.2.{host}"))).unwrap();
        }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_nodenet"));
        command.args(arguments).env_clear().current_dir(self.root.path());
        command.envs([
            ("HOME", self.path("home")),
            ("NODENET_HOST_ROOT", self.path("")),
            ("NODENET_STATE_DIR", self.path("state")),
            ("NODENET_PROC_DIR", self.path("proc")),
            ("NODENET_RESOLV_CONF", self.path("etc/resolv.conf")),
            ("NODENET_API_CREDENTIALS_DIR", self.path("credentials")),
        ]);
        command.env("NODENET_PORT", self.port.number.to_string()).envs([
            ("NODENET_NODE_NAME", "n1"),
            ("NODENET_INTERVAL", "200ms"),
            ("NODENET_MESH_ENABLED", "false"),
            ("NODENET_POOL_BRIDGES", "absent1"),
            // The kernel's neighbour table is the one thing of the real machine's that could raise a finding.
            ("NODENET_FINDINGS", "{neighbour-table-full: {ignore: true}}"),
        ]);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Outcome {
        Process::start(&mut self.command(arguments)).finish()
    }

    /// An agent that has finished its first round.
    pub fn agent(&self, flags: &[&str]) -> Process {
        let agent = Process::start(self.command(&["agent"]).args(flags));
        eventually("the agent is ready", || self.try_get("/readyz").is_ok_and(|(status, _)| status == 200));
        agent
    }

    pub fn connect(&self) -> io::Result<TcpStream> {
        let stream = TcpStream::connect(self.port.address())?;
        stream.set_read_timeout(Some(PATIENCE))?;
        stream.set_write_timeout(Some(PATIENCE))?;
        Ok(stream)
    }

    pub fn send(&self, request: &str) -> io::Result<TcpStream> {
        let mut stream = self.connect()?;
        stream.write_all(request.as_bytes())?;
        Ok(stream)
    }

    pub fn try_get(&self, path: &str) -> io::Result<(u16, String)> {
        response(self.send(&request_for(path))?)
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        self.try_get(path).unwrap()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status").1).unwrap()
    }

    pub fn wait_for_verdict(&self, verdict: &str) {
        eventually(verdict, || self.status()["verdict"] == verdict);
    }
}

pub fn request_for(path: &str) -> String {
    format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n")
}

pub fn response(mut stream: TcpStream) -> io::Result<(u16, String)> {
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    let parse = || Some((text.get(9..12)?.parse().ok()?, text.split_once("\r\n\r\n")?.1.to_owned()));
    parse().ok_or_else(|| io::Error::other(format!("not a response: {text:?}")))
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "not within {PATIENCE:?}: {what}");
        sleep(Duration::from_millis(20));
    }
}

/// Killed when it is dropped.
pub struct Process {
    child: Child,
    output: TempDir,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let output = TempDir::new().unwrap();
        let file = |name| File::create(output.path().join(name)).unwrap();
        Self { child: command.stdout(file("stdout")).stderr(file("stderr")).spawn().unwrap(), output }
    }

    fn read(&self, stream: &str) -> String {
        fs::read_to_string(self.output.path().join(stream)).unwrap()
    }

    pub fn stdout(&self) -> String {
        self.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.read("stderr")
    }

    pub fn proc(&self, file: &str) -> PathBuf {
        format!("/proc/{}/{file}", self.child.id()).into()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn finish(mut self) -> Outcome {
        eventually("the process ends", || self.child.try_wait().unwrap().is_some());
        Outcome { status: self.child.wait().unwrap(), stdout: self.read("stdout"), stderr: self.stderr() }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the process said:\n{}", self.stderr());
        }
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct Outcome {
    status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self:#?}");
        self
    }

    #[track_caller]
    pub fn prints(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} on stdout: {self:#?}");
        self
    }

    #[track_caller]
    pub fn complains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} on stderr: {self:#?}");
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }
}

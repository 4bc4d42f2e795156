//! A running cluster, driven through tests/lab/cluster.

use std::path::PathBuf;
use std::sync::Mutex;
use std::{env, fs};

use anyhow::Result;
use nodenet_testkit::Command;

use super::Shape;
use super::command::{input, output};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/cluster");

pub struct Lab {
    /// Network namespaces are named `<name>-<node>`.
    pub name: String,
    /// Holds `admin.conf`, `pki/` and a folder of logs for each node. Nodes see it at the same path.
    pub state: PathBuf,
    pub shape: &'static Shape,
    /// The values that the chart was last installed with.
    values: Mutex<Option<String>>,
}

fn is_kept() -> bool {
    env::var_os("LAB_KEEP").is_some()
}

impl Lab {
    /// With `reuse`, takes over a cluster of this shape that `LAB_KEEP` left running.
    pub(super) fn start(shape: &'static Shape, reuse: bool) -> Result<Self> {
        let name = env::var("LAB").unwrap_or_else(|_| "test".into());
        let state = PathBuf::from(output(Command::new(SCRIPT).env("LAB", &name).arg("state"))?);
        let lab = Self { name, state, shape, values: Mutex::default() };
        let label = lab.state.join("shape-name");
        if reuse && is_kept() && fs::read_to_string(&label).is_ok_and(|name| name == shape.name) {
            return Ok(lab);
        }
        lab.cluster(&["down"])?;
        let mut up = lab.command(&["up"]);
        if !is_kept() {
            up.env("OWNER", std::process::id().to_string());
        }
        output(up.envs(shape.variables.iter().copied()))?;
        fs::write(label, shape.name)?;
        Ok(lab)
    }

    /// `tests/lab/cluster ARGUMENTS`, not yet run.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(SCRIPT);
        command.env("LAB", &self.name).args(arguments);
        command
    }

    /// Runs `tests/lab/cluster ARGUMENTS`, such as `["signal", "cp", "etcd", "STOP"]`.
    pub fn cluster(&self, arguments: &[&str]) -> Result<String> {
        output(&mut self.command(arguments))
    }

    pub fn kubectl(&self, arguments: &[&str]) -> Result<String> {
        output(self.command(&["kubectl"]).args(arguments))
    }

    /// Applies YAML or JSON.
    pub fn apply(&self, manifest: &str) -> Result<()> {
        output(self.command(&["kubectl", "apply", "--validate=false", "-f", "-"]).stdin(input(manifest)?)).map(drop)
    }

    /// Runs a Bash script on a node, or in the network of `"switch"`.
    pub fn sh(&self, node: &str, script: &str) -> Result<String> {
        let entry = if node == "switch" { "net" } else { "on" };
        self.cluster(&[entry, node, "bash", "-euo", "pipefail", "-c", script])
    }

    pub fn nodes(&self) -> Vec<String> {
        let names = ["cp".to_owned()].into_iter().chain((1..=9).map(|number| format!("w{number}")));
        names.filter(|node| self.state.join(node).exists()).collect()
    }

    /// The binary under test: `LAB_BINARY`, or the one that Cargo has just built.
    pub fn binary() -> String {
        env::var("LAB_BINARY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_nodenet").into())
    }

    /// Installs or upgrades the chart with this YAML over the shape's values, and waits for the agents.
    /// The next test gets its own values back.
    pub fn deploy(&self, values: &str) -> Result<()> {
        let files = [self.state.join("shape-values.yaml"), self.state.join("test-values.yaml")];
        fs::write(&files[0], self.shape.values.unwrap_or_default())?;
        fs::write(&files[1], values)?;
        self.forget_values();
        let inspector = env::var_os("LAB_INSPECTOR").map(|_| "--set=inspector.enabled=true");
        let mut deploy = self.command(&["deploy", &Self::binary(), "-f"]);
        output(deploy.arg(&files[0]).arg("-f").arg(&files[1]).args(inspector))?;
        self.wait_for_rollout("agent")?;
        *self.values.lock().unwrap() = Some(values.into());
        Ok(())
    }

    /// For tests that change the release by other means: the next test installs it afresh.
    pub fn forget_values(&self) {
        *self.values.lock().unwrap() = None;
    }

    /// `component` is `agent` or `canary`.
    pub fn wait_for_rollout(&self, component: &str) -> Result<()> {
        let name = format!("daemonset/nodenet-{component}");
        if self.kubectl(&["-n", "nodenet", "get", &name, "--ignore-not-found", "-o", "name"])?.is_empty() {
            return Ok(());
        }
        self.kubectl(&["-n", "nodenet", "rollout", "status", &name, "--timeout=180s"]).map(drop)
    }

    pub(super) fn ensure_deployed(&self, values: &str) -> Result<()> {
        if self.values.lock().unwrap().as_deref() == Some(values) {
            return Ok(());
        }
        self.deploy(values)?;
        self.wait_for_rollout("canary")
    }

    /// Runs `mend` when the guard is dropped, so a failing test leaves the cluster fit for the next.
    #[must_use]
    pub fn undo<'a>(&'a self, mend: impl FnOnce(&Lab) -> Result<String> + 'a) -> Undo<'a> {
        Undo { lab: self, mend: Some(Box::new(mend)) }
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if !is_kept()
            && let Err(error) = self.cluster(&["down"])
        {
            eprintln!("cannot take the lab down: {error:#}");
        }
    }
}

type Mend<'a> = Box<dyn FnOnce(&Lab) -> Result<String> + 'a>;

pub struct Undo<'a> {
    lab: &'a Lab,
    mend: Option<Mend<'a>>,
}

impl Drop for Undo<'_> {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.mend.take().map(|mend| mend(self.lab)) {
            eprintln!("cannot undo: {error:#}");
        }
    }
}

//! Rendering the chart.

use anyhow::{Context, Result, ensure};
use nodenet_testkit::Command;
use serde_json::Value;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Switches on every optional object.
pub const EVERYTHING: &str = "
networkPolicy: {enabled: true}
podMonitor: {enabled: true}
dashboards: {enabled: true}
alerts: {prometheusRule: {enabled: true}, configMap: {enabled: true}, heartbeat: {enabled: true}}";

pub fn output(command: &mut Command) -> Result<String> {
    let output = command.current_dir(ROOT).output().with_context(|| format!("cannot run {command:?}"))?;
    let stdout = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "{stdout}{}", String::from_utf8_lossy(&output.stderr));
    Ok(stdout)
}

pub fn file_of(text: &str) -> Result<tempfile::NamedTempFile> {
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, text)?;
    Ok(file)
}

/// Runs a file of promtool's unit tests.
pub fn promtool_test(cases: &Value) -> Result<()> {
    output(Command::new("promtool").args(["test", "rules"]).arg(file_of(&cases.to_string())?.path())).map(drop)
}

pub fn template(release: &str, values: &str) -> Result<String> {
    let file = file_of(values)?;
    output(Command::new("helm").args(["template", release, "chart", "--namespace", "watch", "-f"]).arg(file.path()))
}

pub struct Release(pub Vec<Value>);

impl Release {
    pub fn named(release: &str, values: &str) -> Result<Self> {
        Ok(Self(serde_saphyr::from_multiple(&template(release, values)?)?))
    }

    pub fn with(values: &str) -> Result<Self> {
        Self::named("nodenet", values)
    }

    pub fn find(&self, kind: &str, name: &str) -> Option<&Value> {
        self.0.iter().find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
    }

    pub fn get(&self, kind: &str, name: &str) -> &Value {
        self.find(kind, name).unwrap_or_else(|| panic!("no {kind} {name}"))
    }

    /// The pod template of `agent` or `canary`.
    pub fn pod(&self, component: &str) -> &Value {
        &self.get("DaemonSet", &format!("nodenet-{component}"))["spec"]["template"]
    }

    pub fn settings_file(&self) -> &str {
        text(&self.get("ConfigMap", "nodenet")["data"]["config.yaml"])
    }

    pub fn settings(&self) -> Result<Value> {
        Ok(serde_saphyr::from_str(self.settings_file())?)
    }
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

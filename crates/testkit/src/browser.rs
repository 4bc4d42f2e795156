//! Drives a headless Chromium over its DevTools pipe. Each test crate that needs it includes this module.
//!
//! `CHROMIUM` names another binary. The browser listens on no port and can resolve no name.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::Command;

pub const PHONE: u32 = 390;
pub const DESKTOP: u32 = 1280;

const PATIENCE: Duration = Duration::from_secs(90);
const FLAGS: [&str; 11] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--no-proxy-server",
    "--hide-scrollbars",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
];

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    session: Option<Value>,
    calls: u64,
    _profile: TempDir,
}

impl Browser {
    pub fn start() -> Result<Self> {
        Self::start_through(Command::new("env"))
    }

    /// `wrapper` runs its arguments, as `tests/lab/cluster net cp` does in a node's network.
    pub fn start_through(mut wrapper: Command) -> Result<Self> {
        let profile = tempfile::tempdir()?;
        // Chromium takes commands on descriptor 3 and answers on 4.
        wrapper.args(["sh", "-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null"#, "sh"]);
        wrapper.arg(env::var("CHROMIUM").unwrap_or_else(|_| "chromium".into())).args(FLAGS);
        wrapper.arg(format!("--user-data-dir={}", profile.path().display()));
        wrapper.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let mut process = wrapper.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let answers = BufReader::new(process.stdout.take().context("no pipe")?);
        let (sender, messages) = mpsc::channel();
        thread::spawn(move || {
            let mut parsed = answers.split(0).map_while(|message| serde_json::from_slice(&message.ok()?).ok());
            parsed.try_for_each(|message| sender.send(message))
        });
        let mut browser = Self { process, messages, session: None, calls: 0, _profile: profile };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let tab = tab.context("cannot start chromium; tests/lab/setup installs it")?;
        let attached = browser.call("Target.attachToTarget", json!({"targetId": tab["targetId"], "flatten": true}))?;
        browser.session = Some(attached["sessionId"].clone());
        Ok(browser)
    }

    fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        self.calls += 1;
        let mut message = json!({"id": self.calls, "method": method, "params": params});
        if let Some(session) = self.session.as_ref().filter(|_| !method.starts_with("Browser.")) {
            message["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_mut().context("no pipe")?, "{message}\0")?;
        loop {
            let mut answer = self.messages.recv_timeout(PATIENCE).with_context(|| format!("no answer to {method}"))?;
            if answer["id"] == self.calls {
                ensure!(answer["error"].is_null(), "{method}: {}", answer["error"]);
                return Ok(answer["result"].take());
            }
        }
    }

    /// Loads the page in a window that is `width` CSS pixels wide.
    pub fn open(&mut self, url: &str, width: u32) -> Result<()> {
        self.resize(width)?;
        self.leave(|browser| {
            let loading = browser.call("Page.navigate", json!({"url": url}))?;
            ensure!(loading["errorText"].is_null(), "{url}: {}", loading["errorText"]);
            Ok(())
        })
    }

    fn resize(&mut self, width: u32) -> Result<()> {
        let window = json!({"width": width, "height": 844, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", window).map(drop)
    }

    /// Into whatever has the focus.
    pub fn type_text(&mut self, text: &str) -> Result<()> {
        self.call("Input.insertText", json!({"text": text})).map(drop)
    }

    /// Those of the pages that are opened from now on.
    pub fn forbid_scripts(&mut self) -> Result<()> {
        self.call("Emulation.setScriptExecutionDisabled", json!({"value": true})).map(drop)
    }

    /// Follows the first link whose text holds `text`.
    pub fn follow(&mut self, text: &str) -> Result<()> {
        let click = format!("[...document.links].find(link => link.textContent.includes({})).click()", json!(text));
        self.leave(|browser| browser.eval(&click).map(drop))
    }

    fn leave(&mut self, go: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.wait_until("window.isOld = true")?;
        go(self)?;
        self.wait_until("!window.isOld && document.readyState == 'complete'")
    }

    pub fn prefer_dark(&mut self, dark: bool) -> Result<()> {
        let scheme = json!({"name": "prefers-color-scheme", "value": if dark { "dark" } else { "light" }});
        self.call("Emulation.setEmulatedMedia", json!({"features": [scheme]})).map(drop)
    }

    /// The value of a JavaScript expression. The page's own policy on scripts does not hinder it.
    pub fn eval(&mut self, expression: &str) -> Result<Value> {
        let mut answer = self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}))?;
        ensure!(answer["exceptionDetails"].is_null(), "{expression}: {}", answer["result"]["description"]);
        Ok(answer["result"]["value"].take())
    }

    /// Polls until the expression is true, also across reloads.
    pub fn wait_until(&mut self, expression: &str) -> Result<()> {
        let start = Instant::now();
        loop {
            match self.eval(expression) {
                Ok(Value::Bool(true)) => return Ok(()),
                last if start.elapsed() > PATIENCE => bail!("{expression} gives {last:?} on\n{}", self.text()?),
                _ => thread::sleep(Duration::from_millis(100)),
            }
        }
    }

    /// What a reader sees.
    pub fn text(&mut self) -> Result<String> {
        Ok(self.eval("document.body.innerText")?.as_str().context("no text")?.to_owned())
    }

    pub fn shows(&mut self, texts: &[&str]) -> Result<()> {
        self.wait_until(&format!("{}.every(text => document.body.innerText.includes(text))", json!(texts)))
    }

    /// Nothing lies beyond the window's sides, not even in a box that scrolls.
    pub fn check_fits(&mut self) -> Result<()> {
        let outside = self.eval(
            "[...document.body.querySelectorAll('*')].filter(it => {
                const box = it.getBoundingClientRect();
                return box.width > 0 && (box.left < -1 || box.right > innerWidth + 1);
            }).slice(-3).map(it => it.outerHTML.slice(0, 200))",
        )?;
        ensure!(outside == json!([]), "beyond the window: {outside:#}");
        ensure!(self.eval("document.documentElement.scrollWidth <= innerWidth")? == true, "the page scrolls sideways");
        Ok(())
    }

    /// Checks that the page fits both widths, and saves it in the dark and in the light. It is left on a phone.
    pub fn check_every_look(&mut self, name: &str) -> Result<()> {
        for (width, device) in [(DESKTOP, "desktop"), (PHONE, "phone")] {
            self.resize(width)?;
            for (dark, scheme) in [(true, "dark"), (false, "light")] {
                self.prefer_dark(dark)?;
                self.screenshot(&format!("{name}-{device}-{scheme}"))?;
            }
            self.check_fits()?;
        }
        Ok(())
    }

    /// Saves the whole page as `target/tmp/page/NAME.png`.
    pub fn screenshot(&mut self, name: &str) -> Result<PathBuf> {
        self.eval("scrollTo(0, 0)")?;
        let clip =
            self.eval("({x: 0, y: 0, width: innerWidth, height: document.documentElement.scrollHeight, scale: 1})")?;
        let shot = self.call("Page.captureScreenshot", json!({"clip": clip, "captureBeyondViewport": true}))?;
        let folder = crate::in_repository("target/tmp/page");
        fs::create_dir_all(&folder)?;
        let path = folder.join(format!("{name}.png"));
        fs::write(&path, BASE64_STANDARD.decode(shot["data"].as_str().context("no picture")?)?)?;
        Ok(path)
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        // It also ends by itself when its pipe closes, should the test be killed.
        if self.call("Browser.close", json!({})).is_err() {
            let _ = self.process.kill();
        }
        let _ = self.process.wait();
    }
}

//! A page in Chromium never claims health that it does not know.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use nodenet_testkit::browser::{Browser, DESKTOP, PHONE};
use rustix::process::Signal;

use crate::incidents::agent_after_an_outage;
use crate::machine::{Machine, Port};
use crate::ui::Ui;

/// Waits until the page is grey, says since when, and has no verdict in its heading.
pub fn greys_out(browser: &mut Browser) -> Result<()> {
    let began = Instant::now();
    browser.shows(&["Not heard since 20"])?;
    ensure!(began.elapsed() < Duration::from_secs(30), "after {:?}", began.elapsed());
    ensure!(browser.eval("getComputedStyle(document.querySelector('#content')).filter.includes('grayscale')")? == true);
    ensure!(browser.eval("document.querySelector('h1').innerText.trim().startsWith('? unknown')")? == true);
    Ok(())
}

pub fn recovers(browser: &mut Browser, verdict: &str) -> Result<()> {
    browser.wait_until("!document.body.innerText.includes('Not heard')")?;
    browser.wait_until(&format!("document.querySelector('h1').innerText.startsWith('{verdict}')"))
}

#[test]
#[ignore = "needs chromium"]
fn the_agents_page_greys_out_and_recovers_and_leaves_the_reader_where_they_were() -> Result<()> {
    let machine = Machine::new();
    let agent = agent_after_an_outage(&machine);
    let mut browser = Browser::start()?;
    browser.open(&format!("http://{}/#incidents", machine.port.address()), PHONE)?;
    browser.eval("document.querySelector('#incidents a.spell').click()")?;
    browser.eval("window.opened = document.querySelector('details[open]'); opened.firstChild.focus()")?;

    agent.signal(Signal::STOP);
    greys_out(&mut browser)?;
    ensure!(browser.eval("document.title")? == "n1: unknown · nodenet");
    browser.screenshot("node-stale-phone")?;
    browser.check_fits()?;
    agent.signal(Signal::CONT);
    recovers(&mut browser, "✓ healthy")?;
    machine.fill_pool();
    browser.shows(&["✕ failing", "Began"])?;
    ensure!(browser.eval("opened.isConnected && opened.open && document.activeElement == opened.firstChild")? == true);

    // As after a laptop's sleep: the clock has gone on, and no timer has.
    agent.signal(Signal::STOP);
    let began = Instant::now();
    browser.eval("{ const now = Date.now; Date.now = () => now() + 3600e3 }")?;
    greys_out(&mut browser)?;
    ensure!(began.elapsed() < Duration::from_secs(10), "only a poll's timeout told");
    Ok(())
}

#[test]
#[ignore = "needs chromium"]
fn a_held_page_stays_as_it_is_and_greys_out_when_that_is_no_longer_true() -> Result<()> {
    let machine = Machine::new();
    let agent = machine.agent(&[]);
    machine.wait_for_verdict("healthy");
    let mut browser = Browser::start()?;
    browser.open(&format!("http://{}/?refresh=off", machine.port.address()), DESKTOP)?;
    drop(agent);
    greys_out(&mut browser)?;
    let _agent = machine.agent(&[]);
    recovers(&mut browser, "✓ healthy")?;
    machine.fill_pool();
    browser.shows(&["held still, and things have changed"])?;
    ensure!(!browser.text()?.contains("pool-exhausted"));
    greys_out(&mut browser)
}

#[test]
#[ignore = "needs chromium"]
fn without_scripts_a_page_still_refreshes_and_still_greys_out() -> Result<()> {
    let machine = Machine::new();
    let _agent = machine.agent(&[]);
    machine.wait_for_verdict("healthy");
    let mut browser = Browser::start()?;
    browser.forbid_scripts()?;
    browser.open(&format!("http://{}/#pools", machine.port.address()), DESKTOP)?;
    ensure!(browser.eval("document.documentElement.className")? == "");
    machine.fill_pool();
    browser.shows(&["✕ failing"])?;
    browser.follow("never")?;
    greys_out(&mut browser)
}

#[test]
#[ignore = "needs chromium"]
fn through_ui_a_page_outlives_its_agent_and_ui_itself() -> Result<()> {
    let (machine, port) = (Machine::new(), Port::claim());
    let agent = machine.agent(&[]);
    machine.wait_for_verdict("healthy");
    let start = || Ui::start_on(&machine, port.number, &["--agents", &machine.port.address()]);
    let ui = start();
    let mut browser = Browser::start()?;
    browser.open(&format!("{}nodes/n1/", ui.url), DESKTOP)?;
    browser.shows(&["✓ healthy"])?;
    agent.signal(Signal::STOP);
    greys_out(&mut browser)?;
    browser.shows(&["agent was not heard", "192.0.2.0/29"])?;
    agent.signal(Signal::CONT);
    recovers(&mut browser, "✓ healthy")?;

    browser.follow("All nodes")?;
    browser.shows(&["1 node (1 healthy)"])?;
    machine.fill_pool();
    browser.shows(&["still open"])?;
    agent.signal(Signal::STOP);
    browser.shows(&["The records of 1 node are missing", "no agent there saw it end"])?;
    agent.signal(Signal::CONT);
    machine.empty_pool();
    browser.shows(&["1 node (1 healthy)"])?;
    drop(ui);
    greys_out(&mut browser)?;
    let _ui = start();
    recovers(&mut browser, "✓ healthy")
}

//! The node's page, as Chromium shows it. The cluster tests look at it in an outage.

use anyhow::{Result, ensure};
use nodenet_testkit::browser::{Browser, DESKTOP, PHONE};

use crate::machine::Machine;

#[test]
#[ignore = "needs chromium"]
fn it_follows_a_fault_by_itself_fits_a_phone_and_opens_the_runbook() -> Result<()> {
    let machine = Machine::new();
    let _agent = machine.agent(&[]);
    machine.wait_for_verdict("healthy");
    let url = format!("http://{}/", machine.port.address());
    let mut browser = Browser::start()?;
    browser.open(&url, DESKTOP)?;
    browser.shows(&["✓ healthy", "192.0.2.0/29"])?;
    browser.check_fits()?;

    browser.open(&url, PHONE)?;
    machine.fill_pool();
    browser.shows(&["✕ failing", "pool-exhausted"])?;
    browser.follow("never")?;
    browser.check_fits()?;
    ensure!(browser.eval("document.querySelector('meta[http-equiv=refresh]')")?.is_null());
    ensure!(browser.eval("document.querySelector('.checks li').innerText")? == "Pod addresses ✕ failing");

    browser.follow("Open the runbook")?;
    browser.shows(&["No pod address is left", "Confirm it", "kubectl get node"])?;
    browser.check_fits()?;
    browser.screenshot("runbook-phone")?;
    browser.follow("Back to the report")?;
    browser.shows(&["✕ failing"])
}

//! The node's page, as Chromium shows it.

use anyhow::Result;

use crate::browser::{Browser, DESKTOP};
use crate::machine::Machine;

#[test]
#[ignore = "needs chromium"]
fn it_shows_the_verdict() -> Result<()> {
    let machine = Machine::new();
    let _agent = machine.agent(&[]);
    machine.wait_for_verdict("healthy");
    let mut browser = Browser::start()?;
    browser.open(&format!("http://{}/", machine.port.address()), DESKTOP)?;
    browser.shows(&["✓ healthy"])?;
    browser.check_fits()?;
    browser.screenshot("healthy").map(drop)
}

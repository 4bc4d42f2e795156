//! The lab's own promises: it is cut off from this machine's network, and it leaves nothing behind.

use std::path::Path;

use anyhow::{Result, ensure};
use nodenet_testkit::Command;

use crate::harness::{Lab, PATIENCE, Test, eventually, output, shape};

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("lab::has-no-link-to-the-outside", &shape::API_ONLY, has_no_link_to_the_outside),
        Test::new("lab::goes-down-when-its-owner-is-killed", &shape::API_ONLY, goes_down_with_its_owner),
    ]
}

fn has_no_link_to_the_outside(lab: &Lab) -> Result<()> {
    ensure!(lab.kubectl(&["get", "--raw", "/readyz"])? == "ok");
    for (node, far_end) in [("switch", "cp"), ("cp", "switch")] {
        let links = lab.cluster(&["net", node, "ip", "-o", "link", "show", "type", "veth"])?;
        let inside = format!("link-netns {}-{far_end}", lab.name);
        ensure!(links.lines().count() == 1 && links.ends_with(&inside), "{node} has {links}");
    }
    Ok(())
}

fn goes_down_with_its_owner(lab: &Lab) -> Result<()> {
    let name = format!("{}-orphan", lab.name);
    let mut owner = Command::new("sleep").arg("300").spawn()?;
    let mut up = lab.command(&["up"]);
    let started =
        output(up.envs(lab.shape.variables.iter().copied()).env("LAB", &name).env("OWNER", owner.id().to_string()));
    owner.kill()?;
    owner.wait()?;
    started?;
    eventually("the second lab is gone", PATIENCE, || {
        ensure!(!lab.state.with_file_name(&name).exists(), "its folder is there");
        ensure!(!Path::new(&format!("/run/netns/{name}-cp")).exists(), "its network is there");
        Ok(())
    })?;
    ensure!(lab.kubectl(&["get", "--raw", "/readyz"])? == "ok", "the first lab suffered");
    Ok(())
}

//! Lists the runbooks, so that a new one needs no entry anywhere.

use std::collections::BTreeSet;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=.");
    let mut ids = BTreeSet::new();
    for entry in fs::read_dir(".")? {
        ids.extend(entry?.file_name().to_string_lossy().strip_suffix(".md").map(String::from));
    }
    ids.remove("README");
    let row = |id| {
        format!(r#"Runbook {{ id: "{id}", text: include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/{id}.md")) }},"#)
    };
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    fs::write(format!("{out}/runbooks.rs"), format!("[{}]", ids.iter().map(row).collect::<String>()))
}

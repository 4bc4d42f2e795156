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
    let mut rows = String::new();
    for id in ids {
        // Git may have checked it out with Windows's line ends.
        let file = fs::read_to_string(format!("{id}.md"))?.replace("\r\n", "\n");
        let parts = file.strip_prefix("---\n").and_then(|rest| rest.split_once("\n---\n"));
        let text = parts.map_or(&*file, |(_front_matter, text)| text);
        rows += &format!("Runbook {{ id: {id:?}, text: {text:?} }},");
    }
    let out = env::var("OUT_DIR").map_err(io::Error::other)?;
    fs::write(format!("{out}/runbooks.rs"), format!("[{rows}]"))
}

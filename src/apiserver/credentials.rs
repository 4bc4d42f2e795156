//! The service account's files. The kubelet rotates both, so they are read again and again; they are in memory.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

#[derive(Clone, PartialEq)]
pub struct Credentials {
    pub ca_pem: String,
    pub token: Option<String>,
}

impl Credentials {
    pub fn read(dir: &Path) -> Option<Self> {
        Some(Self { ca_pem: read_ca(dir).ok()?, token: read_token(dir) })
    }
}

pub(super) fn read_ca(dir: &Path) -> Result<String, String> {
    let path = dir.join("ca.crt");
    read_bounded(&path).map_err(|error| format!("cannot read {} (api.credentialsDir): {error}", path.display()))
}

pub(super) fn read_token(dir: &Path) -> Option<String> {
    let token = read_bounded(&dir.join("token")).ok()?;
    Some(token.trim().to_owned()).filter(|token| !token.is_empty())
}

pub fn read_bounded(path: &Path) -> io::Result<String> {
    const MAX_BYTES: u64 = 1 << 20;
    let mut text = String::new();
    File::open(path)?.take(MAX_BYTES).read_to_string(&mut text)?;
    Ok(text)
}

//! The text of a file that a user saved. Windows PowerShell writes UTF-16 by default.

use std::borrow::Cow;

#[derive(Debug, thiserror::Error)]
#[error("not valid {encoding}; save the file as UTF-8")]
pub struct Error {
    encoding: &'static str,
    pub line: u64,
}

/// UTF-8, unless a byte-order mark says otherwise.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let (text, encoding, malformed) = encoding_rs::UTF_8.decode(bytes);
    let line = || 1 + text.lines().take_while(|line| !line.contains(char::REPLACEMENT_CHARACTER)).count() as u64;
    if malformed { Err(Error { encoding: encoding.name(), line: line() }) } else { Ok(text) }
}

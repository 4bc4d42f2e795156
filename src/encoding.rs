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
    let utf16 = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
        String::from_utf16(&units).map(Cow::Owned).map_err(|_| Error { encoding: "UTF-16", line: 1 })
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).map(Cow::Borrowed).map_err(|error| Error {
            encoding: "UTF-8",
            line: rest[..error.valid_up_to()].split(|&byte| byte == b'\n').count() as u64,
        }),
    }
}

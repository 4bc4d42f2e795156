//! JSON as Go's `encoding/json` reads it into a struct.

use serde_json::Value;

pub fn parse(bytes: &[u8]) -> Result<Value, String> {
    if bytes.starts_with(b"\xef\xbb\xbf") {
        return Err("line 1: it starts with a byte-order mark, which the runtime refuses".into());
    }
    if bytes.starts_with(b"\xff\xfe") || bytes.starts_with(b"\xfe\xff") {
        return Err("line 1: it is UTF-16, and the runtime reads only UTF-8".into());
    }
    // Go replaces bytes that are not UTF-8.
    let text = String::from_utf8_lossy(bytes);
    serde_json::from_str(&text).map_err(|error| {
        let line = text.lines().nth(error.line().saturating_sub(1)).unwrap_or_default().as_bytes();
        let commented = matches!(line.get(error.column().saturating_sub(1)), Some(b'/' | b'#'));
        format!("not valid JSON: {error}{}", if commented { "; JSON has no comments" } else { "" })
    })
}

/// An object whose keys match in any letter case, and in which `null` counts as absent.
#[derive(Clone, Copy)]
pub struct Object<'a>(&'a serde_json::Map<String, Value>);

impl<'a> Object<'a> {
    pub fn new(value: &'a Value, what: &str) -> Result<Self, String> {
        value.as_object().map(Self).ok_or_else(|| format!("{what} must be an object"))
    }

    /// The runtime sorts the keys before it hands them to a plugin, which keeps the last that matches.
    pub fn get(self, key: &str) -> Option<&'a Value> {
        let matching = self.0.iter().filter(|(name, value)| name.eq_ignore_ascii_case(key) && !value.is_null());
        matching.max_by_key(|(name, _)| *name).map(|(_, value)| value)
    }

    /// An empty string is Go's value for one that is not set.
    pub fn text(self, key: &str) -> Result<Option<&'a str>, String> {
        let text = self.get(key).map(|value| value.as_str().ok_or_else(|| format!("{key:?} must be a string")));
        Ok(text.transpose()?.filter(|text| !text.is_empty()))
    }

    pub fn object(self, key: &str) -> Result<Option<Self>, String> {
        self.get(key).map(|value| Self::new(value, &format!("{key:?}"))).transpose()
    }

    pub fn list(self, key: &str) -> Result<&'a [Value], String> {
        self.get(key).map_or(Ok(&[]), |value| list(value, &format!("{key:?}")))
    }
}

pub fn list<'a>(value: &'a Value, what: &str) -> Result<&'a [Value], String> {
    value.as_array().map(Vec::as_slice).ok_or_else(|| format!("{what} must be a list"))
}

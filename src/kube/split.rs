//! Cuts a JSON answer into its objects as it arrives.
//!
//! The API server's cache ignores paging, and a node's pods come to megabytes, so no list is held whole.

use std::mem;

use super::error::Error;

/// etcd stores at most 1.5 MB for an object by default, and JSON is larger than what it stores.
const MAX_OBJECT_BYTES: usize = 4 << 20;

#[derive(Default)]
pub struct Splitter {
    /// The nesting at which the wanted objects start.
    object_depth: usize,
    depth: usize,
    /// Inside the list's array, or anywhere in a stream.
    among_objects: bool,
    in_string: bool,
    escaped: bool,
    object: Vec<u8>,
    envelope: Vec<u8>,
}

impl Splitter {
    /// For `{"metadata": {...}, "items": [object, ...]}`.
    pub fn list() -> Self {
        Self { object_depth: 2, ..Self::default() }
    }

    /// For objects that follow one another.
    pub fn stream() -> Self {
        Self { among_objects: true, ..Self::default() }
    }

    pub fn feed(&mut self, chunk: &[u8], each: &mut dyn FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        for &byte in chunk {
            let before = self.depth;
            self.track(byte);
            if self.among_objects && before.max(self.depth) > self.object_depth {
                self.object.push(byte);
                if self.depth == self.object_depth {
                    each(&mem::take(&mut self.object))?;
                }
            } else if self.object_depth > 0 {
                if before != self.depth && before.max(self.depth) == self.object_depth {
                    self.among_objects = byte == b'[';
                    self.envelope.push(byte);
                } else if !self.among_objects {
                    self.envelope.push(byte);
                }
            }
        }
        if self.object.len().max(self.envelope.len()) > MAX_OBJECT_BYTES {
            return Err(Error::Malformed("an object is larger than 4 MB".into()));
        }
        Ok(())
    }

    /// The list without its items.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    fn track(&mut self, byte: u8) {
        match byte {
            _ if self.escaped => self.escaped = false,
            b'"' => self.in_string = !self.in_string,
            b'\\' if self.in_string => self.escaped = true,
            _ if self.in_string => {}
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn split(splitter: &mut Splitter, text: &str, chunk_size: usize) -> Result<Vec<Value>, Error> {
        let mut objects = Vec::new();
        for chunk in text.as_bytes().chunks(chunk_size) {
            splitter.feed(chunk, &mut |object| {
                objects.push(serde_json::from_slice(object)?);
                Ok(())
            })?;
        }
        Ok(objects)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn objects_survive_any_text_and_any_chunking(
            texts in prop::collection::vec(r#"[\\"{}\[\],a\né]{0,8}"#, 0..5),
            chunk_size in 1..40_usize,
        ) {
            let items: Vec<_> = texts.iter().map(|text| json!({text: [{"b": text}]})).collect();
            let metadata = json!({"resourceVersion": "7", "nested": {"a": texts}});
            let mut list = Splitter::list();
            let text = format!("{:#}", json!({"items": items, "metadata": metadata}));
            prop_assert_eq!(&split(&mut list, &text, chunk_size).unwrap(), &items);
            let envelope: Value = serde_json::from_slice(list.envelope()).unwrap();
            prop_assert_eq!(envelope, json!({"items": [], "metadata": metadata}));

            let lines: String = items.iter().map(|item| format!("{item}\n")).collect();
            prop_assert_eq!(split(&mut Splitter::stream(), &lines, chunk_size).unwrap(), items);
        }
    }

    #[test]
    fn an_endless_object_is_refused() {
        let text = format!(r#"{{"a": "{}"#, "x".repeat(MAX_OBJECT_BYTES));
        assert!(matches!(split(&mut Splitter::stream(), &text, 16384), Err(Error::Malformed(_))));
    }
}

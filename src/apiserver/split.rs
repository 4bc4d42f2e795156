//! Cuts a JSON answer into its objects as it arrives.
//!
//! The API server's cache ignores paging, and a node's pods come to megabytes, so no list is held whole.

use std::io::BufRead;

use nodenet_k8s::kind::Kind;

use super::error::Error;
use super::trim::Trimmer;

/// etcd stores at most 1.5 MB for an object by default. What a tenant writes is trimmed to less than this.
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
    object: Trimmer,
    envelope: Vec<u8>,
}

/// `levels` counts the fields around an object's `spec.containers`.
fn trimmer(kind: &Kind, levels: usize) -> Trimmer {
    if kind.is_written_by_tenants() { Trimmer::below(levels) } else { Trimmer::default() }
}

impl Splitter {
    /// For `{"metadata": {...}, "items": [object, ...]}`.
    pub fn list(kind: &Kind) -> Self {
        Self { object_depth: 2, object: trimmer(kind, 1), ..Self::default() }
    }

    /// For objects that follow one another.
    pub fn stream(kind: &Kind) -> Self {
        Self { among_objects: true, object: trimmer(kind, 1), ..Self::default() }
    }

    /// For `{"type": ..., "object": object}`, one after another.
    pub fn watch(kind: &Kind) -> Self {
        Self { object: trimmer(kind, 2), ..Self::stream(kind) }
    }

    pub fn feed(&mut self, mut chunk: &[u8], each: &mut dyn FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        while let Some((&byte, rest)) = chunk.split_first() {
            if self.in_string {
                chunk = self.feed_string(chunk);
                continue;
            }
            chunk = rest;
            let before = self.depth;
            match byte {
                b'"' => self.in_string = true,
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if self.among_objects && before.max(self.depth) > self.object_depth {
                self.object.push_syntax(byte, before);
                if self.depth == self.object_depth {
                    each(&self.object.take())?;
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
        if self.object.held_bytes().max(self.envelope.len()) > MAX_OBJECT_BYTES {
            return Err(Error::Malformed("an object is larger than 4 MB".into()));
        }
        Ok(())
    }

    /// The list without its items.
    pub fn envelope(&self) -> &[u8] {
        &self.envelope
    }

    /// Takes all up to the next quote at once, since large objects are mostly text. Returns the rest.
    fn feed_string<'a>(&mut self, chunk: &'a [u8]) -> &'a [u8] {
        let (part, rest) = chunk.split_at({ chunk }.skip_until(b'"').unwrap_or(chunk.len()));
        let before_quote = part.strip_suffix(b"\"");
        let text = before_quote.unwrap_or(part);
        let backslashes = text.iter().rev().take_while(|byte| **byte == b'\\').count();
        let is_next_escaped = (backslashes % 2 == 1) != (self.escaped && backslashes == text.len());
        self.in_string = before_quote.is_none() || is_next_escaped;
        self.escaped = before_quote.is_none() && is_next_escaped;
        if !self.among_objects {
            self.envelope.extend_from_slice(part);
        } else if self.depth > self.object_depth {
            self.object.push(part);
        }
        rest
    }
}

#[cfg(test)]
mod tests {
    use nodenet_k8s::kind::{NODE, POD};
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
            let mut list = Splitter::list(POD);
            let text = format!("{:#}", json!({"items": items, "metadata": metadata}));
            prop_assert_eq!(&split(&mut list, &text, chunk_size).unwrap(), &items);
            let envelope: Value = serde_json::from_slice(list.envelope()).unwrap();
            prop_assert_eq!(envelope, json!({"items": [], "metadata": metadata}));

            let lines: String = items.iter().map(|item| format!("{item}\n")).collect();
            prop_assert_eq!(split(&mut Splitter::stream(POD), &lines, chunk_size).unwrap(), items);
        }
    }

    #[test]
    fn a_pod_of_any_size_loses_only_its_oversized_fields() {
        let text = "\\\"<,}:".repeat(MAX_OBJECT_BYTES / 8);
        let pod = json!({
            "metadata": {"annotations": {"page": text}, "finalizers": vec!["a/b"; 30_000], "name": "large"},
            "spec": {"containers": [{"env": [{"value": text}], "ports": [{"hostPort": 80}]}, {"args": [text]}]},
            "status": {"podIPs": [{"ip": "10.0.0.2"}]},
        });
        let trimmed = json!({
            "metadata": {"annotations": {"pageTooLarge": true}, "finalizersTooLarge": true, "name": "large"},
            "spec": {"containers": [{"envTooLarge": true, "ports": [{"hostPort": 80}]}, {"argsTooLarge": true}]},
            "status": pod["status"],
        });
        let next = json!({"metadata": {"name": "next"}});
        let list = json!({"items": [pod, next]}).to_string();
        assert_eq!(split(&mut Splitter::list(POD), &list, 16384).unwrap(), [trimmed.clone(), next]);
        let event = json!({"type": "ADDED", "object": pod}).to_string();
        let events = split(&mut Splitter::watch(POD), &event, 1001).unwrap();
        assert_eq!(events, [json!({"type": "ADDED", "object": trimmed})]);
    }

    #[test]
    fn the_platforms_objects_are_not_trimmed() {
        let node = json!({"status": {"images": vec!["image"; 30_000]}});
        assert_eq!(split(&mut Splitter::stream(NODE), &node.to_string(), 16384).unwrap(), [node]);
    }

    #[test]
    fn an_endless_object_is_refused() {
        let text = format!(r#"{{"a": "{}"#, "x".repeat(MAX_OBJECT_BYTES));
        assert!(matches!(split(&mut Splitter::stream(NODE), &text, 16384), Err(Error::Malformed(_))));
    }
}

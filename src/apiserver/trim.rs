//! Collects one object's JSON without its oversized fields, so that its size does not decide the agent's.
//!
//! A field `"env": ...` that grows too large becomes `"envTooLarge": true`. Its neighbours stay, so an object never
//! loses its name, version or addresses.

use std::mem;

/// For a field such as `spec.containers`, and for one inside it, such as a container's `env`.
const MOST_BYTES: [usize; 2] = [128 << 10, 32 << 10];

#[derive(Default)]
pub struct Trimmer {
    /// How many fields enclose those that have a limit. `None`: nothing is left out.
    unlimited_levels: Option<usize>,
    text: Vec<u8>,
    /// The fields whose values are being read, outermost first.
    open: Vec<Field>,
    /// The value of the last open field is being left out.
    is_skipping: bool,
}

struct Field {
    /// The nesting of the object that it belongs to.
    depth: usize,
    colon: usize,
}

impl Trimmer {
    pub fn below(unlimited_levels: usize) -> Self {
        Self { unlimited_levels: Some(unlimited_levels), ..Self::default() }
    }

    pub fn held_bytes(&self) -> usize {
        self.text.len()
    }

    pub fn take(&mut self) -> Vec<u8> {
        (self.open, self.is_skipping) = (Vec::new(), false);
        mem::take(&mut self.text)
    }

    /// Adds a byte that is no part of a string. `depth` is the nesting before it.
    pub fn push_syntax(&mut self, byte: u8, depth: usize) {
        let has_room = |levels| self.open.len() < levels + MOST_BYTES.len();
        match byte {
            b':' if !self.is_skipping && self.unlimited_levels.is_some_and(has_room) => {
                self.open.push(Field { depth, colon: self.text.len() });
            }
            b',' | b'}' if self.open.last().is_some_and(|field| field.depth == depth) => {
                self.open.pop();
                self.is_skipping = false;
            }
            _ => {}
        }
        self.push(&[byte]);
    }

    pub fn push(&mut self, bytes: &[u8]) {
        if self.is_skipping {
            return;
        }
        self.text.extend_from_slice(bytes);
        let Some(levels) = self.unlimited_levels else { return };
        // The inner field first, since that may save the outer one.
        for (level, most) in [(levels + 1, MOST_BYTES[1]), (levels, MOST_BYTES[0])] {
            if let Some(field) = self.open.get(level).filter(|field| self.text.len() - field.colon > most) {
                let end_of_name = self.text[..field.colon].iter().rposition(|byte| *byte == b'"');
                self.text.truncate(end_of_name.unwrap_or(field.colon));
                self.text.extend_from_slice(br#"TooLarge":true"#);
                self.open.truncate(level + 1);
                self.is_skipping = true;
                return;
            }
        }
    }
}

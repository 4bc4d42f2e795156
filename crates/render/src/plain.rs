use std::borrow::Cow;

/// Text from outside, made safe to show: it cannot steer a terminal, start a line, or reorder its neighbours.
pub fn plain(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    let replace = |c: char| match c {
        c if !steers(c) => c,
        c if c.is_whitespace() => ' ',
        _ => char::REPLACEMENT_CHARACTER,
    };
    text.chars().map(replace).collect()
}

/// Control characters, line and paragraph separators, and the marks that change the direction of writing.
fn steers(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_replaced_and_other_text_is_kept() {
        assert_eq!(plain("a\x1b[2Jb\r\nc\u{9b}\u{202e}"), "a\u{fffd}[2Jb  c\u{fffd}\u{fffd}");
        assert_eq!(plain("nœud <1> \"節\""), "nœud <1> \"節\"");
    }
}

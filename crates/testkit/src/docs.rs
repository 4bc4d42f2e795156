//! The parts of the reference that are made from the code.

use std::fs;

const END: &str = "<!-- end -->";

/// Holds what follows `<!-- generated: PART -->` in `docs/reference/PAGE` to `text`. With `GENERATE` set, writes it.
#[track_caller]
pub fn assert_generated(page: &str, part: &str, text: &str) {
    let path = crate::in_repository("docs/reference").join(page);
    let start = format!("<!-- generated: {part} -->\n");
    let old = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{page}: {error}"));
    let around = old.split_once(&start).and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = around.unwrap_or_else(|| panic!("{page} has no generated part {part:?}"));
    let new = format!("{before}{start}\n{}\n\n{END}{after}", text.trim());
    if std::env::var_os("GENERATE").is_some() {
        fs::write(path, new).unwrap_or_else(|error| panic!("{page}: {error}"));
    } else {
        assert!(old == new, "docs/reference/{page} is stale: run `make schema`");
    }
}

/// A Markdown table.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let line = |cells: [String; N]| format!("| {} |\n", cells.map(|cell| cell.replace('|', "\\|")).join(" | "));
    let rows: String = rows.into_iter().map(line).collect();
    format!("{}|{}\n{rows}", line(head.map(String::from)), "---|".repeat(N))
}

//! Links between the pages, and from the code to them.

use std::fs;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use regex_lite::Regex;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Build output, and recordings that are never edited.
const LEFT_OUT: [&str; 7] = [".git", "target", "corpus", "snapshots", "rendered", "3e29454", "eb1d001"];

fn files_below(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let kept = entries.filter(|entry| !LEFT_OUT.iter().any(|name| entry.file_name() == *name));
    let files = |entry: fs::DirEntry| {
        if entry.file_type().unwrap().is_dir() { files_below(&entry.path()) } else { vec![entry.path()] }
    };
    kept.flat_map(files).collect()
}

fn is_page(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "md")
}

fn links(page: &str) -> Vec<String> {
    let link = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => Some(dest_url.to_string()),
        _ => None,
    };
    Parser::new_ext(page, Options::ENABLE_TABLES).filter_map(link).filter(|link| !link.contains("://")).collect()
}

/// As GitHub makes them from headings.
fn anchors(page: &str) -> Vec<String> {
    let (mut anchors, mut text) = (Vec::new(), String::new());
    for event in Parser::new(page) {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                let words = text.to_lowercase().replace(' ', "-");
                anchors.push(words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), ""));
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(link: &str, from: &Path) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { from.into() } else { from.with_file_name(file) };
    let has_anchor = |page: String| anchors(&page).iter().any(|known| known == anchor);
    if anchor.is_empty() { target.exists() } else { fs::read_to_string(target).is_ok_and(has_anchor) }
}

#[test]
fn every_link_in_a_page_resolves() {
    let mut pages = files_below(ROOT.as_ref());
    pages.retain(|path| is_page(path));
    assert!(pages.len() > 90);
    let mut broken = Vec::new();
    for page in pages {
        let dead = links(&fs::read_to_string(&page).unwrap()).into_iter().filter(|link| !resolves(link, &page));
        broken.extend(dead.map(|link| format!("{}: {link}", page.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_page_that_a_file_names_exists() {
    let mention = Regex::new(r"\bdocs/[a-z0-9/-]+\.md(#[a-z0-9-]+)?").unwrap();
    let readme = Path::new(ROOT).join("README.md");
    let mut broken = Vec::new();
    for file in files_below(ROOT.as_ref()) {
        let text = fs::read_to_string(&file).unwrap_or_default();
        // Runbooks' paths also serve as examples.
        let pages = mention.find_iter(&text).map(|found| found.as_str()).filter(|page| !page.contains("/runbooks/"));
        broken.extend(pages.filter(|page| !resolves(page, &readme)).map(|page| format!("{}: {page}", file.display())));
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

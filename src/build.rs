//! The build script. It lists the words of nodenet's own source, which are all that `bundle --redact` lets through.
//! A new field, finding or sentence is thus known to redaction with no list to keep up.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::{env, fs};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Their text reaches no bundle, and has made-up names in it.
const PASSED_OVER: [&str; 11] =
    ["build", "cli", "config", "fixture", "fuzzing", "policy", "released", "samples", "simulator", "sinks", "tests"];
/// They say why an agent was not reached.
const ALSO_READ: [&str; 2] = ["src/cli/fleet", "src/cli/api.rs"];
/// A diagnosis can only look for what is written here.
const JUDGING: [&str; 3] = ["src/model", "src/analysis", "src/diagnose"];

#[derive(Default)]
struct Lists {
    /// The model's identifiers, among which are all of its JSON keys.
    keys: BTreeSet<String>,
    /// What can be a whole JSON value: the model's variants, and strings without a space.
    constants: BTreeSet<String>,
    /// What a diagnosis may look for inside a name.
    name_parts: BTreeSet<String>,
    prose: BTreeSet<String>,
}

impl Lists {
    fn read(&mut self, path: &Path) -> Result<(), Box<dyn Error>> {
        if path.is_dir() {
            for entry in fs::read_dir(path)? {
                let below = entry?.path();
                if !below.file_stem().is_some_and(|stem| PASSED_OVER.iter().any(|name| stem == *name)) {
                    self.read(&below)?;
                }
            }
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            // The compiler has a better message for a file that does not lex.
            self.scan(fs::read_to_string(path)?.parse().unwrap_or_default(), path);
        }
        Ok(())
    }

    fn scan(&mut self, tokens: TokenStream, file: &Path) {
        let mut tokens = tokens.into_iter();
        while let Some(token) = tokens.next() {
            match token {
                TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => {
                    let mut inside = group.stream().into_iter().map(|token| token.to_string());
                    match inside.next().as_deref() {
                        Some("doc") => {}
                        Some("cfg") if inside.next().as_deref() == Some("(test)") => drop(tokens.find(ends_an_item)),
                        _ => self.scan(group.stream(), file),
                    }
                }
                TokenTree::Group(group) => self.scan(group.stream(), file),
                TokenTree::Ident(name) if file.starts_with("src/model") => {
                    let name = name.to_string();
                    if name.starts_with(char::is_uppercase) {
                        self.constants.insert(folded(&name));
                    }
                    self.keys.insert(folded(&name));
                }
                TokenTree::Literal(literal) => self.add_string(&literal.to_string(), file),
                _ => {}
            }
        }
    }

    fn add_string(&mut self, source: &str, file: &Path) {
        let Some((text, _)) = source.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"')) else { return };
        // Placeholders hold the names of variables.
        let pieces = text.split('{').map(|piece| piece.split_once('}').map_or(piece, |(_, after)| after));
        let text = pieces.collect::<Vec<_>>().join("/").replace("\\n", " ");
        let words = text.split(|c: char| !c.is_ascii_alphanumeric());
        let words = words.filter(|word| word.contains(char::is_alphabetic)).map(str::to_lowercase);
        self.prose.extend(words.clone());
        if !text.contains(char::is_whitespace) {
            self.constants.insert(folded(&text));
            if JUDGING.iter().any(|folder| file.starts_with(folder)) {
                self.name_parts.extend(words);
            }
        }
    }
}

fn ends_an_item(token: &TokenTree) -> bool {
    match token {
        TokenTree::Group(group) => group.delimiter() == Delimiter::Brace,
        TokenTree::Punct(mark) => mark.as_char() == ';',
        _ => false,
    }
}

/// The same for every way in which serde spells a name.
fn folded(name: &str) -> String {
    name.replace(['_', '-'], "").to_lowercase()
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=src");
    let mut lists = Lists::default();
    ["src"].iter().chain(&ALSO_READ).try_for_each(|path| lists.read(Path::new(path)))?;
    let Lists { keys, constants, name_parts, prose } = lists;
    let folder = PathBuf::from(env::var("OUT_DIR")?);
    for (name, words) in [("keys", keys), ("constants", constants), ("name-parts", name_parts), ("prose", prose)] {
        fs::write(folder.join(name), Vec::from_iter(words).join("\n"))?;
    }
    Ok(())
}

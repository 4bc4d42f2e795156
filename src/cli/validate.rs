//! `nodenet validate`: checks a settings file or the chart's values, and touches nothing else.

use std::cmp::Reverse;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use nodenet_client::{Failure, output};
use nodenet_io::clock;
use nodenet_render::plain;

use crate::config::{Document, FileKind, Review, read_file};

const MOST_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// Settings files or files of chart values; `-` reads standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What the files are [default: values if the name holds "values", else whichever fits better]
    #[arg(long = "as", value_name = "KIND")]
    kind: Option<FileKind>,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let mut code = ExitCode::SUCCESS;
    for path in &args.files {
        match validate(path, args.kind) {
            Ok(lines) => output::print(lines.iter().map(|line| format!("{}\n", plain(line))).collect::<String>())?,
            Err(problems) => {
                problems.iter().for_each(|problem| output::remark(&format!("error: {problem}")));
                code = output::BAD_USAGE.into();
            }
        }
    }
    Ok(code)
}

fn in_words(kind: FileKind) -> &'static str {
    match kind {
        FileKind::Settings => "a settings file",
        FileKind::Values => "chart values",
    }
}

/// What to say of a valid file, or its problems.
fn validate(path: &Path, kind: Option<FileKind>) -> Result<Vec<String>, Vec<String>> {
    let is_piped = path == Path::new("-");
    let name = if is_piped { "standard input".into() } else { path.display().to_string() };
    let bytes = if is_piped { read_file(io::stdin()) } else { File::open(path).and_then(read_file) };
    let bytes = bytes.map_err(|error| vec![format!("cannot read {name}: {error}")])?;
    let document = Document::parse(&name, &bytes).map_err(|error| vec![error.to_string()])?;

    let is_named_values = path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("values"));
    let told = kind.or(is_named_values.then_some(FileKind::Values));
    let kinds = told.map_or(vec![FileKind::Settings, FileKind::Values], |kind| vec![kind]);
    let mut reviews: Vec<_> = kinds.into_iter().map(|kind| (kind, document.review(kind))).collect();
    reviews.sort_by_key(|(_, review)| (!review.problems.is_empty(), Reverse(review.known_keys), review.problems.len()));
    let (kind, Review { settings, problems, .. }) = reviews.remove(0);
    if !problems.is_empty() {
        let more = problems.len().saturating_sub(MOST_SHOWN);
        let more = if more > 0 { format!("; {more} more problems are not shown") } else { String::new() };
        let shown = problems.iter().take(MOST_SHOWN).map(ToString::to_string);
        return Err(shown.chain([format!("{name} is not valid as {}{more}", in_words(kind))]).collect());
    }
    let other = reviews.first().map(|(other, review)| {
        format!(", {} as {}", if review.problems.is_empty() { "and" } else { "but not" }, in_words(*other))
    });
    let ended = settings.overrides.iter().enumerate().filter_map(|(place, one)| {
        let until = one.change.until.filter(|until| *until <= clock::now())?;
        Some(format!("{name}: overrides[{place}] ended at {until}, and can be removed"))
    });
    Ok([format!("{name}: valid as {}{}", in_words(kind), other.unwrap_or_default())].into_iter().chain(ended).collect())
}

//! `nodenet validate`: checks a settings file or the chart's values, and touches nothing else.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use nodenet_client::{Failure, output};
use nodenet_io::clock;
use nodenet_render::plain;

use crate::config::{self, Document, FileKind, MOST_PROBLEMS};

#[derive(clap::Args)]
pub struct Args {
    /// Settings files or files of chart values; `-` reads standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What the files are [default: values if the name holds "values", else by the keys]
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

/// What to say of a valid file, or its problems.
fn validate(path: &Path, kind: Option<FileKind>) -> Result<Vec<String>, Vec<String>> {
    let document =
        if path == Path::new("-") { Document::read("standard input", Ok(io::stdin())) } else { Document::open(path) };
    let document = document.map_err(|error| vec![error.to_string()])?;
    let name = &document.name;

    let is_named_values = path.file_name().is_some_and(|name| name.to_string_lossy().to_lowercase().contains("values"));
    let kind = kind.or(is_named_values.then_some(FileKind::Values)).or_else(|| config::guess_kind(&document));
    let (if_valid, if_not) = match kind {
        Some(FileKind::Settings) => ("a settings file", "a settings file"),
        Some(FileKind::Values) => ("chart values", "chart values"),
        None => ("a settings file, and as chart values", "chart values (`--as settings` checks the agent's own file)"),
    };
    let settings = config::validate(&document, kind.unwrap_or(FileKind::Values)).map_err(|problems| {
        let more = if problems.len() > MOST_PROBLEMS { "; more problems are not shown" } else { "" };
        let shown = problems.iter().take(MOST_PROBLEMS).map(ToString::to_string);
        shown.chain([format!("{name} is not valid as {if_not}{more}")]).collect::<Vec<_>>()
    })?;
    let ended = settings.overrides.iter().enumerate().filter_map(|(place, one)| {
        let until = one.change.until.filter(|until| *until <= clock::now())?;
        Some(format!("{name}: overrides[{place}] ended at {until}, and can be removed"))
    });
    Ok([format!("{name}: valid as {if_valid}")].into_iter().chain(ended).collect())
}

//! Whether a kustomize folder's files are what it would render.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use nodenet_core::prose::shell_word;
use nodenet_io::encoding;
use serde_json::{Map, Value};

use super::documents;
use super::files::File;

const NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
const LISTS: [&str; 2] = ["resources", "bases"];
/// These change nothing that a connection meets.
const HARMLESS: [&str; 6] = ["apiVersion", "kind", "metadata", "images", "sortOptions", "buildMetadata"];

pub fn is_kustomization(path: &Path) -> bool {
    NAMES.iter().any(|name| path.ends_with(name))
}

/// Refuses any kustomization that does more than list the files beside it, since the answer could be wrong either way.
pub fn check(files: &[File]) -> Result<(), String> {
    let kustomizations = Vec::from_iter(files.iter().filter(|file| is_kustomization(&file.path)));
    if kustomizations.is_empty() {
        return Ok(());
    }
    let given = BTreeSet::from_iter(files.iter().map(|file| place(&file.path)));
    let mut listed = BTreeSet::new();
    for file in &kustomizations {
        for resource in resources(file)? {
            let path = place(&folder(&file.path).join(&resource));
            if !given.contains(&path) {
                return Err(refusal(file, &format!("takes in {resource}, which is not among the files")));
            }
            listed.insert(path);
        }
    }
    let folders = Vec::from_iter(kustomizations.iter().map(|file| (place(&file.path), file)));
    for unlisted in files {
        let path = place(&unlisted.path);
        let above = folders.iter().find(|(folder, _)| path != *folder && path.starts_with(folder));
        if let Some((_, file)) = above.filter(|_| !listed.contains(&path)) {
            return Err(refusal(file, &format!("leaves out {}", unlisted.name)));
        }
    }
    Ok(())
}

fn resources(file: &File) -> Result<Vec<String>, String> {
    let mut fields = Map::new();
    let text = encoding::decode(&file.bytes).map_err(|error| file.blame(error.line, &error))?;
    documents::for_each(&text, |document| document.parse().map(|more: Map<_, _>| fields.extend(more)))
        .map_err(|misread| file.blame(misread.line, misread.cause))?;
    fields.retain(|key, value| !value.is_null() && !HARMLESS.contains(&key.as_str()));
    if let Some(key) = fields.keys().find(|key| !LISTS.contains(&key.as_str())) {
        return Err(refusal(file, &format!("changes the objects by `{key}`")));
    }
    Ok(fields.values().filter_map(Value::as_array).flatten().filter_map(Value::as_str).map(Into::into).collect())
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// As another kustomization would name it.
fn place(path: &Path) -> PathBuf {
    let path = if is_kustomization(path) { folder(path) } else { path };
    path.canonicalize().unwrap_or_else(|_| path.into())
}

fn refusal(file: &File, deed: &str) -> String {
    let folder = folder(&file.path).display().to_string();
    format!("{} {deed}; render it first, as in `kubectl kustomize {}`", file.name, shell_word(&folder))
}

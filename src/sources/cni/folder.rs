//! Which file in the config folder wins.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use nodenet_core::model::{CniConfig, CniDetails, Network, Node, Observed};
use serde_json::Value;

use super::conf::Conf;
use super::json::{self, Object};
use super::{Failure, doubts, network};
use crate::sources::files::NodeFiles;

/// Real folders hold a handful.
const MOST_ENTRIES: usize = 1000;
const MOST_PASSED_OVER: usize = 4;
const MOST_APPENDED: usize = 32;
const CHART_VALUE: &str = "hostPaths.cniConf";

pub fn read(files: &NodeFiles, folder: &Path, node: Option<&Node>, details: &mut CniDetails) -> Observed<CniConfig> {
    let missing = || Observed::Present(CniConfig::Missing { folder: folder.display().to_string().into() });
    let paths = match candidates(files, folder) {
        Ok(paths) => paths,
        Err(error) if error.kind() == ErrorKind::NotFound && files.sees_everything() => {
            let not_a_node = || Observed::NotApplicable(format!("{} does not exist", folder.display()).into());
            return node.map_or_else(not_a_node, |_| missing());
        }
        Err(error) => return Observed::Unknown(files.explain(folder, &error, CHART_VALUE).into()),
    };
    // containerd fails on a broken first file; CRI-O goes on to the next.
    let skips_broken = node.is_some_and(|node| node.runtime.starts_with("cri-o"));
    let mut first_broken = None;
    let mut winner = None;
    for path in &paths {
        match load(files, path) {
            Err(Failure::Invalid(reason)) if skips_broken => _ = first_broken.get_or_insert((path, Err(reason.into()))),
            conf => {
                winner = Some((path, conf));
                break;
            }
        }
    }
    let Some((path, conf)) = winner.or(first_broken) else { return missing() };
    let file = path.display().to_string();
    let conf = conf.and_then(|conf| if is_multus(&conf) { behind_multus(files, conf, &paths) } else { Ok(conf) });
    details.passed_over = passed_over(files, paths.iter().filter(|other| *other > path), node);
    if let Ok(conf) = &conf {
        (details.doubts, details.mtu) = (doubts::of(conf), doubts::mtu(conf));
    }
    match conf.and_then(|conf| network::resolve(files, &file, &conf, node)) {
        Ok(network) => Observed::Present(CniConfig::Active(network)),
        Err(Failure::Invalid(reason)) => {
            Observed::Present(CniConfig::Invalid { file: file.into(), reason: reason.into() })
        }
        Err(Failure::Unknown(reason)) => Observed::Unknown(reason.into()),
    }
}

fn passed_over<'a>(files: &NodeFiles, paths: impl Iterator<Item = &'a PathBuf>, node: Option<&Node>) -> Vec<Network> {
    let resolve =
        |path: &PathBuf| network::resolve(files, &path.to_string_lossy(), &load(files, path).ok()?, node).ok();
    paths.take(MOST_PASSED_OVER).filter_map(resolve).collect()
}

/// In the runtime's order, which is bytewise.
fn candidates(files: &NodeFiles, folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for (index, entry) in files.folder(folder)?.0.read_dir()?.enumerate() {
        if index >= MOST_ENTRIES {
            return Err(io::Error::other(format!("it holds more than {MOST_ENTRIES} files")));
        }
        let entry = entry?;
        let name = entry.file_name();
        let is_config = [".conf", ".conflist", ".json"].iter().any(|end| name.to_string_lossy().ends_with(end));
        if is_config && !entry.file_type()?.is_dir() {
            names.push(name);
        }
    }
    names.sort();
    Ok(names.into_iter().map(|name| folder.join(name)).collect())
}

fn contents(files: &NodeFiles, path: &Path) -> Result<Vec<u8>, Failure> {
    files.read(path).map_err(|error| Failure::Unknown(files.explain(path, &error, CHART_VALUE)))
}

fn load(files: &NodeFiles, path: &Path) -> Result<Conf, Failure> {
    let (name, bytes) = (path.to_string_lossy(), contents(files, path)?);
    let alone = Conf::parse(&name, &bytes);
    let list = name.ends_with(".conflist").then(|| json::parse(&bytes)).transpose()?;
    let Some((list, folder)) = list.as_ref().and_then(|list| Some((list, Conf::plugin_folder(list)?))) else {
        return Ok(alone?);
    };
    let whole = appended(files, &path.with_file_name(folder)).and_then(|more| Ok(Conf::of_list(list, &more)?));
    // A runtime with an older libcni never opens the folder, so what is wrong there does not condemn a whole list.
    whole.or_else(|failure| alone.map_err(|_| failure))
}

/// The plugins in a network's own folder.
fn appended(files: &NodeFiles, folder: &Path) -> Result<Vec<Value>, Failure> {
    let mut paths = match candidates(files, folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Vec::new(),
        paths => paths.map_err(|error| Failure::Unknown(files.explain(folder, &error, CHART_VALUE)))?,
    };
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "conf"));
    if paths.len() > MOST_APPENDED {
        return Err(Failure::Unknown(format!("{} holds more than {MOST_APPENDED} plugins", folder.display())));
    }
    let plugin = |path: &PathBuf| -> Result<Value, Failure> {
        let plugin = json::parse(&contents(files, path)?).and_then(|plugin| Conf::of_plugin(&plugin));
        Ok(plugin.map_err(|cause| format!("{}: {cause}", path.display()))?.plugin)
    };
    paths.iter().map(plugin).collect()
}

fn is_multus(conf: &Conf) -> bool {
    matches!(conf.kind.as_str(), "multus" | "multus-shim")
}

/// The cluster network that Multus delegates to; Multus itself where that is defined in the API.
fn behind_multus(files: &NodeFiles, multus: Conf, paths: &[PathBuf]) -> Result<Conf, Failure> {
    let settings = Object::new(&multus.plugin, "multus")?;
    let wanted = settings.text("clusterNetwork")?;
    if let (None, Some(delegate)) = (wanted, settings.list("delegates")?.first()) {
        let conf =
            if delegate.get("plugins").is_some() { Conf::of_list(delegate, &[]) } else { Conf::of_plugin(delegate) };
        return Ok(conf.map_err(|cause| format!("Multus's delegate: {cause}"))?);
    }
    // A path is the one inside Multus's own container, so only its last part is compared.
    let is_wanted = |path: &Path, conf: &Conf| {
        wanted.is_none_or(|wanted| conf.name == wanted || Path::new(wanted).file_name() == path.file_name())
    };
    let delegate =
        paths.iter().find_map(|path| load(files, path).ok().filter(|conf| !is_multus(conf) && is_wanted(path, conf)));
    Ok(delegate.unwrap_or(multus))
}

//! Takes files in as a cluster would.

use std::path::PathBuf;

use nodenet_io::encoding;
use nodenet_k8s::kind::{Kind, NAMESPACE};
use serde_json::{Value, json};

use super::checks::{self, Flaw, group_of};
use super::documents::{self, Misread, text};
use super::files::{self, File};
use super::manifests::{Manifests, Stored};
use super::unpack::{self, Found, Wrapping};
use super::{doubts, kustomize, normal_form};
use crate::why::phrases::list;

/// An object without a namespace goes into the `given` one, or else the `usual`.
pub fn read(paths: &[PathBuf], given: Option<&str>, usual: &str) -> Result<Manifests, String> {
    let files = files::read(paths)?;
    kustomize::check(&files)?;
    let names = list(files.iter().map(|file| &file.name));
    let (mut manifests, namespace) = (Manifests::default(), given.unwrap_or(usual));
    manifests.assumed_namespace = given.is_none().then(|| usual.into());
    for file in files.into_iter().filter(|file| !kustomize::is_kustomization(&file.path)) {
        let text = encoding::decode(&file.bytes).map_err(|error| file.blame(error.line, &error))?;
        let mut intake = Intake { manifests: &mut manifests, file: &file, namespace };
        let repeated = documents::for_each(&text, |document| {
            unpack::objects(document, &Wrapping::default(), &mut |found| intake.add(found))
        });
        let repeated = repeated.map_err(|misread| file.blame(misread.line, misread.cause))?;
        manifests.notes.extend(repeated.map(|line| file.blame(line, "a key is repeated, and the last one counts")));
    }
    if manifests.is_empty() {
        return Err(format!("{names}: found no pod, workload, Service or NetworkPolicy"));
    }
    Ok(manifests)
}

struct Intake<'a> {
    manifests: &'a mut Manifests,
    file: &'a File,
    namespace: &'a str,
}

impl Intake<'_> {
    fn add(&mut self, mut found: Found) -> Result<(), Misread> {
        let span = found.span;
        let blame = |(path, cause): Flaw| span.at(&path).misread(cause);
        normal_form::tidy(&mut found.json, "");
        let (kind, version) = (text(&found.json, "/kind").to_owned(), text(&found.json, "/apiVersion").to_owned());
        if group_of(&version) == "kustomize.config.k8s.io" {
            return Err(span.misread("this is a kustomization; give the output of `kubectl kustomize`"));
        }
        let known = checks::identify(&found.json).map_err(blame)?;
        self.manifests.doubts.extend(doubts::about(&found, known, self.file));
        if kind.is_empty() {
            // A chart's values and the like lie beside manifests.
            let is_object =
                found.json["metadata"].is_object() && (!version.is_empty() || found.json["spec"].is_object());
            return if is_object { Err(span.misread("the object has no `kind`")) } else { Ok(()) };
        }
        let group = known.map_or(group_of(&version), |known| known.group);
        let mut json = found.json;
        normal_form::settle_metadata(&mut json);
        if let Some((path, cause)) = known.and_then(|known| checks::check(known, &json).err()) {
            let hint = found.unfilled.map(|name| format!("; {name} has no value, so give the output of `oc process`"));
            return Err(blame((path, cause + &hint.unwrap_or_default())));
        }
        if kind == "Ingress" && version.ends_with("/v1beta1") {
            json.get_mut("spec").into_iter().for_each(normal_form::upgrade_ingress);
        }
        let names = ["/metadata/name", "/metadata/generateName"].map(|pointer| text(&json, pointer).to_owned());
        match names.into_iter().find(|name| !name.is_empty()) {
            Some(name) => self.store(known, (group, &kind, name), json, span.line),
            None if known.is_some() || checks::is_policy(&kind) => {
                return Err(span.at(&["metadata"]).misread(format!("the {kind} has no name")));
            }
            None => {}
        }
        Ok(())
    }

    fn store(&mut self, known: Option<&Kind>, (group, kind, name): (&str, &str, String), mut json: Value, line: u64) {
        let written = text(&json, "/metadata/namespace").to_owned();
        let is_cluster_wide = known.is_some_and(|known| !known.namespaced);
        let is_defaulted = written.is_empty() && !is_cluster_wide;
        let namespace = match () {
            () if is_cluster_wide => String::new(),
            () if is_defaulted => self.namespace.into(),
            () => written,
        };
        let manifests = &mut *self.manifests;
        if known == Some(NAMESPACE) {
            manifests.namespaces.insert(name.clone());
        } else if !is_cluster_wide && (known.is_some() || !is_defaulted) {
            manifests.namespaces.insert(namespace.clone());
            if is_defaulted {
                manifests.defaulted_to = Some(namespace.clone());
            }
        }
        // Nothing reads a Secret's data, or a definition's schema.
        if ["Secret", "CustomResourceDefinition"].contains(&kind) {
            json = json!({"metadata": {"labels": json["metadata"].get("labels").unwrap_or(&json!({}))}});
        }
        let version = text(&json, "/apiVersion").rsplit('/').next().filter(|version| !version.is_empty());
        manifests.versions.entry(group.into()).or_insert(version.unwrap_or("v1").into());
        let stored = Stored { json: json.to_string().into(), file: self.file.name.clone(), line, is_defaulted };
        manifests.insert((group, kind), (namespace, name), stored);
    }
}

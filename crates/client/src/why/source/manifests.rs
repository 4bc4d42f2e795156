//! Manifests, taken as a cluster would take them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use nodenet_io::encoding;
use nodenet_k8s::kind::{CONFIG_MAP, ENDPOINTS, Kind, NAMESPACE, NODE, POD, POLICY, SERVICE, SLICE, WORKLOADS};
use nodenet_k8s::{EndpointSlice, Endpoints, Meta, Named, NetworkPolicy, Node, Pod, Reference, Service, Workload};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::Segment;

use super::{Query, documents, files};

const MOST_STRAY_KEYS: usize = 5;

#[derive(Default)]
pub struct Manifests {
    /// By kind, namespace and name, with the file that each came from.
    objects: BTreeMap<(&'static str, String, String), (Value, String)>,
    /// For the workloads whose pods are not among the objects.
    pub stand_ins: Vec<Pod>,
    /// The API group, kind and metadata of what was skipped.
    pub skipped: Vec<(String, String, Meta)>,
    /// Keys that a NetworkPolicy does not have. kubectl refuses them, and other clients drop them.
    pub stray_keys: Vec<String>,
    pub notes: Vec<String>,
    /// Where objects without a namespace went, if there were any.
    pub defaulted_to: Option<String>,
}

/// The keys and indexes that lead to a value, and what is wrong with it.
type Flaw = (Vec<String>, String);

struct Origin<'a> {
    file: &'a str,
    document: &'a documents::Node,
    namespace: &'a str,
}

impl Origin<'_> {
    fn blame(&self, within: &[String], (path, cause): Flaw) -> String {
        format!("{}, line {}: {cause}", self.file, self.document.line_of(&[within, &path].concat()))
    }
}

impl Manifests {
    pub fn read(paths: &[PathBuf], namespace: &str) -> Result<Self, String> {
        let mut manifests = Self::default();
        let files = files::read(paths)?;
        for (file, bytes) in &files {
            let text = encoding::decode(bytes).map_err(|error| format!("{file}, line {}: {error}", error.line))?;
            let told = |line: u64, cause: &str| format!("{file}, line {line}: {cause}");
            let mut repeated = None;
            for document in documents::parse(&text).map_err(|misread| told(misread.line, &misread.cause))? {
                if let Some(line) = document.second_object() {
                    return Err(told(line, "a second object begins here, with no `---` before it"));
                }
                manifests.add(
                    document.to_json(&mut repeated),
                    &Origin { file, document: &document, namespace },
                    &[],
                )?;
            }
            manifests.notes.extend(repeated.map(|line| told(line, "a key is repeated, and the last one counts")));
        }
        if manifests.objects.is_empty() {
            let names = crate::why::phrases::list(files.iter().map(|(file, _)| file));
            return Err(format!("{names}: found no pod, workload, Service or NetworkPolicy"));
        }
        manifests.stand_ins = manifests.missing_pods();
        Ok(manifests)
    }

    fn add(&mut self, mut json: Value, origin: &Origin, within: &[String]) -> Result<(), String> {
        let text = |key: &str| json[key].as_str().unwrap_or_default().to_owned();
        let (kind, version) = (text("kind"), text("apiVersion"));
        let blame = |key: &str, cause: String| origin.blame(within, (vec![key.into()], cause));
        if json.is_array() || (kind.ends_with("List") && json["items"].is_array()) {
            let key = json.is_object().then(|| "items".to_owned());
            let Value::Array(items) = (if json.is_array() { json } else { json["items"].take() }) else {
                return Ok(());
            };
            return items.into_iter().enumerate().try_for_each(|(index, mut item)| {
                // The API's own lists give the kind once.
                if let (Some(item), Some(kind @ [_, ..])) =
                    (item.as_object_mut(), kind.strip_suffix("List").map(str::as_bytes))
                {
                    item.entry("kind").or_insert(String::from_utf8_lossy(kind).into());
                    item.entry("apiVersion").or_insert(version.clone().into());
                }
                let place: Vec<String> = within.iter().cloned().chain(key.clone()).chain([index.to_string()]).collect();
                self.add(item, origin, &place)
            });
        }
        if kind.is_empty() {
            // A chart's values and the like lie beside manifests.
            let is_object = json["metadata"].is_object() && (!version.is_empty() || json["spec"].is_object());
            return if is_object { Err(blame("kind", "the object has no `kind`".into())) } else { Ok(()) };
        }
        let group = version.rsplit_once('/').map_or("", |(group, _)| group);
        // A group with a dot is someone else's, such as Calico's NetworkPolicy or Knative's Service.
        let is_known =
            |known: &&Kind| known.name.eq_ignore_ascii_case(&kind) && (known.group == group || !group.contains('.'));
        // Skipping a misspelt NetworkPolicy would allow what it denies.
        let is_misspelt = |known: &&Kind| known.group == group && strsim::damerau_levenshtein(known.name, &kind) == 1;
        let Some(known) = Kind::in_manifests().find(is_known).or_else(|| Kind::in_manifests().find(is_misspelt)) else {
            let mut metadata = Meta::deserialize(&json["metadata"]).unwrap_or_default();
            if metadata.namespace.is_empty() {
                metadata.namespace = origin.namespace.into();
            }
            self.skipped.push((group.into(), kind, metadata));
            return Ok(());
        };
        if known.name != kind {
            return Err(blame("kind", format!("there is no kind {kind}; write {}", known.name)));
        }
        // A cluster sets these itself, and people blank them out of dumps in any way.
        if let Some(metadata) = json["metadata"].as_object_mut() {
            metadata.retain(|key, _| !["uid", "resourceVersion", "creationTimestamp"].contains(&key.as_str()));
        }
        check(known, &json).map_err(|flaw| origin.blame(within, flaw))?;
        let field = |key: &str| json["metadata"][key].as_str().filter(|text| !text.is_empty()).map(String::from);
        let name = field("name").or(field("generateName")).filter(|_| json["metadata"].is_object());
        let name = name.ok_or_else(|| blame("metadata", format!("the {kind} has no name")))?;
        let namespace = match field("namespace") {
            _ if !known.namespaced => String::new(),
            Some(namespace) => namespace,
            None => self.defaulted_to.insert(origin.namespace.into()).clone(),
        };
        if known == POLICY && self.stray_keys.len() < MOST_STRAY_KEYS {
            let stray = stray_key(&json, "").map(|path| {
                let cause = format!("the NetworkPolicy {name} has the unknown key {}", path.join("."));
                origin.blame(within, (path, cause))
            });
            self.stray_keys.extend(stray);
        }
        json["metadata"]["name"] = name.clone().into();
        json["metadata"]["namespace"] = namespace.clone().into();
        let key = (known.name, namespace, name);
        if let Some((_, earlier)) = self.objects.get(&key).filter(|(earlier, _)| *earlier != json) {
            self.notes.push(format!("the {kind} {} in {} replaces the one in {earlier}", key.2, origin.file));
        }
        self.objects.insert(key, (json, origin.file.into()));
        Ok(())
    }

    fn missing_pods(&self) -> Vec<Pod> {
        let pods: Vec<Pod> = self.list(POD, &Query::everywhere()).collect();
        // By the owner's name, and by its stem, so that a large dump is not searched once for each workload.
        let mut owned: BTreeMap<&str, Vec<&Pod>> = BTreeMap::new();
        for (pod, owner) in
            pods.iter().flat_map(|pod| pod.metadata.owner_references.iter().map(move |owner| (pod, &owner.name)))
        {
            for name in [owner.as_str()].into_iter().chain(owner.rsplit_once('-').map(|(stem, _)| stem)) {
                owned.entry(name).or_default().push(pod);
            }
        }
        let mut stand_ins = Vec::new();
        for kind in WORKLOADS {
            for workload in self.list::<Workload>(kind, &Query::everywhere()) {
                let Meta { name, namespace, owner_references, .. } = &workload.metadata;
                let is_here = |owner: &Reference| {
                    WORKLOADS
                        .iter()
                        .any(|kind| kind.name == owner.kind && self.get(kind, Some(namespace), &owner.name).is_some())
                };
                let mut pods = owned.get(name.as_str()).into_iter().flatten();
                if !owner_references.iter().any(is_here)
                    && !pods.any(|pod| workload.owns(kind, pod) && !pod.is_finished())
                {
                    stand_ins.extend(workload.stand_ins(kind).into_iter().map(|mut pod| {
                        if workload.is_scaled_to_zero() {
                            pod.status.phase = "scaled to zero".into();
                        }
                        pod
                    }));
                }
            }
        }
        stand_ins
    }

    pub(super) fn get(&self, kind: &Kind, namespace: Option<&str>, name: &str) -> Option<&Value> {
        self.objects.get(&(kind.name, namespace.unwrap_or_default().into(), name.into())).map(|(json, _)| json)
    }

    pub(super) fn list<T: DeserializeOwned>(&self, kind: &Kind, query: &Query) -> impl Iterator<Item = T> {
        let first = (kind.name, query.namespace.unwrap_or_default().to_owned(), String::new());
        let in_scope = self.objects.range(first..).take_while(|((own, namespace, _), _)| {
            *own == kind.name && query.namespace.is_none_or(|wanted| wanted == namespace)
        });
        let labels = |json: &Value| Deserialize::deserialize(&json["metadata"]["labels"]).unwrap_or_default();
        in_scope
            .map(|(_, (json, _))| json)
            .filter(move |json| query.labels.is_empty() || query.labels.matches(&labels(json)))
            .filter_map(|json| T::deserialize(json).ok())
    }

    pub(super) fn namespaces(&self) -> impl Iterator<Item = &str> {
        let names =
            self.objects.keys().map(|(kind, namespace, name)| if *kind == NAMESPACE.name { name } else { namespace });
        names.map(String::as_str).filter(|name| !name.is_empty()).collect::<BTreeSet<_>>().into_iter()
    }
}

fn typed<T: DeserializeOwned>(json: &Value) -> Result<T, Flaw> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        let segment = |segment: &Segment| match segment {
            Segment::Seq { index } => index.to_string(),
            other => other.to_string(),
        };
        (error.path().iter().map(segment).collect(), error.to_string())
    })
}

fn check(kind: &Kind, json: &Value) -> Result<(), Flaw> {
    typed::<Named>(json)?;
    match kind {
        POLICY => typed::<NetworkPolicy>(json)?.spec.check().map_err(|(rule, cause)| {
            let rule = rule.into_iter().flat_map(|(direction, index)| [direction.to_string(), index.to_string()]);
            (["spec".to_owned()].into_iter().chain(rule).collect(), cause)
        }),
        POD => typed::<Pod>(json).map(drop),
        SERVICE => typed::<Service>(json).map(drop),
        SLICE => typed::<EndpointSlice>(json).map(drop),
        ENDPOINTS => typed::<Endpoints>(json).map(drop),
        NODE => typed::<Node>(json).map(drop),
        NAMESPACE | CONFIG_MAP => Ok(()),
        _ => typed::<Workload>(json).map(drop),
    }
}

/// The path of the first key in a NetworkPolicy that the API does not know.
fn stray_key(json: &Value, under: &str) -> Option<Vec<String>> {
    let known: &[&str] = match under {
        "" => &["apiVersion", "kind", "metadata", "spec", "status"],
        "spec" => &["podSelector", "policyTypes", "ingress", "egress"],
        "ingress" => &["from", "ports"],
        "egress" => &["to", "ports"],
        "from" | "to" => &["podSelector", "namespaceSelector", "ipBlock"],
        "podSelector" | "namespaceSelector" => &["matchLabels", "matchExpressions"],
        "matchExpressions" => &["key", "operator", "values"],
        "ipBlock" => &["cidr", "except"],
        "ports" => &["port", "endPort", "protocol"],
        _ => return None,
    };
    let (first, rest) = match json {
        Value::Array(items) => {
            items.iter().enumerate().find_map(|(index, item)| Some((index.to_string(), stray_key(item, under)?)))?
        }
        Value::Object(fields) => fields.iter().find_map(|(key, value)| {
            Some((key.clone(), if known.contains(&key.as_str()) { stray_key(value, key)? } else { Vec::new() }))
        })?,
        _ => return None,
    };
    Some([vec![first], rest].concat())
}

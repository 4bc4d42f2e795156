//! One config file, as far as the runtime's libcni reads it.

use serde_json::Value;

use super::json::{self, Object};
use crate::sources::files::excerpt;

/// Plugins that adjust an interface which another one made.
pub const CHAINED: [&str; 9] =
    ["loopback", "portmap", "bandwidth", "tuning", "firewall", "sbr", "vrf", "istio-cni", "linkerd-cni"];

#[derive(Debug)]
pub struct Conf {
    pub name: String,
    pub version: String,
    /// The plugin that makes the pod's interface, and its settings.
    pub kind: String,
    pub plugin: Value,
    /// Every plugin's type.
    pub chain: Vec<String>,
}

impl Conf {
    pub fn parse(file_name: &str, bytes: &[u8]) -> Result<Self, String> {
        let document = json::parse(bytes)?;
        if file_name.ends_with(".conflist") { Self::of_list(&document, &[]) } else { Self::of_plugin(&document) }
    }

    /// The name of the folder beside a list from which libcni 1.3 appends more plugins.
    pub fn plugin_folder(list: &Value) -> Option<&str> {
        let is_true = |value: &Value| value == true || value.as_str().is_some_and(|it| it.eq_ignore_ascii_case("true"));
        let inlined_only = list.get("loadOnlyInlinedPlugins").is_some_and(is_true);
        list.get("name")?.as_str().filter(|name| !inlined_only && is_valid_name(name))
    }

    /// libcni reads a list's own keys from a map, so these alone are case-sensitive.
    pub fn of_list(document: &Value, appended: &[Value]) -> Result<Self, String> {
        let lenient = Object::new(document, "the file")?;
        let required = |key: &str| {
            document.get(key).ok_or_else(|| match lenient.get(key) {
                Some(_) => format!("no {key:?} key: the runtime needs it in lower case"),
                None => format!("no {key:?} key"),
            })
        };
        let name = required("name")?.as_str().ok_or("\"name\" must be a string")?;
        let version = document.get("cniVersion").map_or(Some(""), Value::as_str);
        let version = version.ok_or("\"cniVersion\" must be a string")?;
        let mut plugins = Vec::new();
        let inlined = match required("plugins") {
            Err(_) if !appended.is_empty() => &[],
            inlined => match json::list(inlined?, "\"plugins\"")? {
                [] => return Err("\"plugins\" is empty".into()),
                inlined => inlined,
            },
        };
        for (plugin, number) in inlined.iter().chain(appended).zip(1..) {
            let kind = Object::new(plugin, "it").and_then(kind).map_err(|cause| format!("plugin {number}: {cause}"))?;
            plugins.push((kind, plugin));
        }
        let main = plugins.iter().find(|(kind, _)| !CHAINED.contains(kind)).or(plugins.first());
        let &(kind, plugin) = main.ok_or("\"plugins\" is empty")?;
        let chain = plugins.iter().map(|(kind, _)| (*kind).to_owned()).collect();
        Ok(Self { name: name.into(), version: version.into(), kind: kind.into(), plugin: plugin.clone(), chain })
    }

    pub fn of_plugin(document: &Value) -> Result<Self, String> {
        let plugin = Object::new(document, "the file")?;
        let kind = kind(plugin).map_err(|cause| match plugin.get("plugins") {
            Some(_) => format!("{cause}; a file with \"plugins\" must be named *.conflist"),
            None => cause,
        })?;
        Ok(Self {
            name: plugin.text("name")?.unwrap_or_default().into(),
            version: plugin.text("cniVersion")?.unwrap_or_default().into(),
            kind: kind.into(),
            plugin: document.clone(),
            chain: vec![kind.into()],
        })
    }

    /// libcni checks this before it runs a plugin. The name becomes part of a path.
    pub fn check_name(&self) -> Result<(), String> {
        let name = &self.name;
        if is_valid_name(name) {
            return Ok(());
        }
        Err(format!("the network's name, {}, must be letters, digits, `_`, `.` and `-`", excerpt(name)))
    }
}

fn is_valid_name(name: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
    name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed) && name.len() <= 255
}

fn kind(plugin: Object<'_>) -> Result<&str, String> {
    plugin.text("type")?.ok_or_else(|| "no \"type\" key".into())
}

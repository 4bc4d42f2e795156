//! What in a valid config may still leave a pod without a working network.

use std::collections::BTreeSet;

use nodenet_core::model::Doubt;
use serde_json::Value;

use super::conf::{CHAINED, Conf};
use super::json::Object;

/// A network's own agent adds these to its config when it is ready for them.
const CHAINED_BY_NETWORKS: [&str; 4] = ["cilium-cni", "calico", "egress-cni", "egress-v4-cni"];
const VERSIONS: [&str; 8] = ["", "0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"];

pub fn of(conf: &Conf) -> BTreeSet<Doubt> {
    let is_known = |kind: &str| kind == conf.kind || CHAINED.contains(&kind) || CHAINED_BY_NETWORKS.contains(&kind);
    let unknown = conf.chain.iter().filter(|kind| !is_known(kind)).map(|kind| Doubt::UnknownPlugin(kind.into()));
    let version = (!VERSIONS.contains(&&*conf.version)).then(|| Doubt::UnknownVersion(conf.version.as_str().into()));
    let unrouted = (gives_default_route(conf) == Some(false)).then_some(Doubt::NoDefaultRoute);
    unknown.take(4).chain(version).chain(unrouted).collect()
}

pub fn mtu(conf: &Conf) -> Option<u32> {
    interface(conf)?.get("mtu")?.as_u64()?.try_into().ok()
}

/// The settings of the plugin that makes the interface.
fn interface(conf: &Conf) -> Option<Object<'_>> {
    let settings = Object::new(&conf.plugin, "").ok()?;
    if conf.kind == "flannel" { settings.object("delegate").ok()? } else { Some(settings) }
}

/// `None` for plugins that write routes of their own accord.
fn gives_default_route(conf: &Conf) -> Option<bool> {
    if !matches!(&*conf.kind, "bridge" | "ptp" | "flannel") {
        return None;
    }
    let is_set = |key| interface(conf).and_then(|settings| settings.get(key)).is_some_and(|value| value == true);
    let ipam = Object::new(&conf.plugin, "").ok()?.object("ipam").ok()?;
    let is_default = |route: &Value| {
        Object::new(route, "")
            .and_then(|route| route.text("dst"))
            .is_ok_and(|to| to.is_some_and(|to| to.ends_with("/0")))
    };
    let has_route = ipam.is_some_and(|ipam| ipam.list("routes").unwrap_or_default().iter().any(is_default));
    Some(is_set("isDefaultGateway") || (has_route && (conf.kind != "bridge" || is_set("isGateway"))))
}

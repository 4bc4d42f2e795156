//! `outside`: the user's URL, from each node.

use std::net::{IpAddr, SocketAddr};

use crate::connectivity::locate::at_senders;
use crate::connectivity::rig::{Rig, Scope};
use crate::connectivity::tally::{Gap, Tally};
use crate::connectivity::trial::{Trial, Via};
use crate::connectivity::wire::Probe;
use crate::request::wire::{Effort, Order, Trust, Url};

const TRIES: usize = 3;

pub fn parse_url(text: &str) -> Result<Url, String> {
    let uri: http::Uri = text.parse().map_err(|error: http::uri::InvalidUri| error.to_string())?;
    let (Some(scheme @ ("http" | "https")), Some(authority)) = (uri.scheme_str(), uri.authority()) else {
        return Err("it must begin with http:// or https://".into());
    };
    if authority.as_str().contains('@') {
        return Err("it must have no user name or password".into());
    }
    let (tls, host) = (scheme == "https", authority.host());
    let port = match authority.as_str().strip_prefix(host).and_then(|rest| rest.strip_prefix(':')) {
        Some(port) => port.parse().ok().filter(|port| *port != 0).ok_or("its port must be from 1 to 65535")?,
        None if tls => 443,
        None => 80,
    };
    let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
    Ok(Url { tls, host: host.trim_matches(['[', ']']).into(), port, path: format!("{}{query}", uri.path()) })
}

pub async fn run(rig: &Rig<'_>, scope: &Scope, url: &Url, is_insecure: bool, nameless: &Gap, tally: &mut Tally) {
    let dialled = url.host.parse().ok().map(|address: IpAddr| SocketAddr::new(address, url.port));
    let order = Order {
        name: dialled.is_none().then(|| url.host.clone()),
        port: Some(url.port),
        addresses: dialled.into_iter().collect(),
        url: Some(url.clone()),
        trust: if is_insecure { Trust::Anything } else { Trust::PublicAnd(String::new()) },
        effort: Effort { count: Some(TRIES), ..Effort::default() },
        ..Order::default()
    };
    let mut sites = scope.sites.clone();
    if dialled.is_none() {
        tally.miss_all(std::slice::from_ref(nameless));
        sites.retain(|site| !nameless.nodes.contains(&site.node));
    }
    // Without the path, which may hold a secret.
    let what = format!("{}, port {}", url.host, url.port);
    let probe = Probe::Order(Box::new(order));
    let trial = |from| Trial {
        from,
        to: None,
        backend: None,
        via: Via::Outside,
        what: what.clone(),
        dialled,
        probe: probe.clone(),
    };
    tally.record(&rig.send(sites.into_iter().map(trial)).await, at_senders);
}

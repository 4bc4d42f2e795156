//! Whose certificates a client trusts, as far as its spec and its ConfigMaps show. No Secret is read.

use std::io::Read;
use std::path::Path;

use k8s_openapi::api::core::v1::{self as core, Volume};
use nodenet_k8s::ConfigMap;
use nodenet_k8s::kind::POD;

use super::wire::Trust;
use crate::why::flow::{Context, FlowEnd};
use crate::why::phrases::list;

/// Twice the bundle of all public authorities.
const LARGEST_PEM: usize = 512 * 1024;
/// Where TLS libraries look unless told otherwise.
const USUAL_PLACES: [&str; 4] = ["/etc/ssl/certs", "/etc/ssl/cert.pem", "/etc/pki/tls/certs", "/etc/pki/ca-trust"];
const VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];
/// In a mount's path or a volume's name, these suggest authorities that the program loads itself.
const TELLING_WORDS: [&str; 9] =
    ["ca", "cacerts", "cert", "certs", "certificates", "ssl", "tls", "trust", "truststore"];
const CLUSTER_CA: &str = "kube-root-ca.crt";

pub struct Trusted {
    pub trust: Trust,
    /// Who that is, in words.
    pub who: String,
    /// Why the client may trust more.
    pub doubt: Option<String>,
}

/// The certificates in a PEM file, without whatever else it holds, such as a key.
pub fn read_file(path: &str) -> Result<String, String> {
    let mut bytes = Vec::new();
    let read = std::fs::File::open(path).and_then(|file| file.take(LARGEST_PEM as u64 + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read it: {error}"))? > LARGEST_PEM {
        return Err(format!("it is larger than {} KiB", LARGEST_PEM / 1024));
    }
    let pem = certificates(&String::from_utf8_lossy(&bytes));
    if nodenet_io::tls::roots(&pem).is_empty() { Err("it holds no certificate in PEM".into()) } else { Ok(pem) }
}

fn certificates(text: &str) -> String {
    const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
    const END: &str = "-----END CERTIFICATE-----";
    let bodies = text.split(BEGIN).skip(1).filter_map(|rest| rest.split_once(END));
    bodies.map(|(body, _)| [BEGIN, body, END, "\n"].concat()).collect()
}

pub async fn of(context: &Context<'_>, client: &FlowEnd) -> Trusted {
    let sure = |trust, who: &str| Trusted { trust, who: who.into(), doubt: None };
    let pod = match (&context.args.request, &client.pod) {
        (args, _) if args.insecure => return sure(Trust::Anything, "anybody"),
        (super::order::Args { cacert: Some(pem), .. }, _) => {
            return sure(Trust::Only(pem.clone()), "those of --cacert");
        }
        (_, None) => return sure(Trust::System, "those that this machine trusts"),
        (_, Some(pod)) => pod,
    };
    let whole = context.source.get_as::<core::Pod>(POD, pod.namespace(), pod.name()).await;
    let (mut maps, mut doubt) = match whole.ok().flatten().and_then(|whole| whole.spec) {
        Some(spec) => in_spec(&spec),
        None => (Vec::new(), Some("its spec cannot be read".into())),
    };
    // Every client of the API server is handed this one.
    if context.flow.service.as_ref().is_some_and(|service| service.key() == "default/kubernetes") {
        maps.push(CLUSTER_CA.into());
    }
    let (mut pem, mut who) = (String::new(), vec!["the public ones".to_owned()]);
    for name in maps {
        let map = context.source.get::<ConfigMap>(pod.namespace(), &name).await.ok().flatten().unwrap_or_default();
        let found: String = map.keys().filter_map(|key| map.get(key)).map(certificates).collect();
        if found.is_empty() || pem.len() + found.len() > LARGEST_PEM {
            doubt = Some(format!("its ConfigMap {name} cannot be read as certificates"));
        } else {
            pem += &found;
            who.push(format!("those in the ConfigMap {name}"));
        }
    }
    Trusted { trust: Trust::PublicAnd(pem), who: list(who), doubt }
}

/// The ConfigMaps that are mounted where the pod's TLS libraries look, and a sign of authorities that cannot be read.
fn in_spec(spec: &core::PodSpec) -> (Vec<String>, Option<String>) {
    let (mut maps, mut doubt) = (Vec::new(), None);
    for container in &spec.containers {
        let mounts = || container.volume_mounts.iter().flatten();
        let overlap = |one: &str, other: &str| Path::new(one).starts_with(other) || Path::new(other).starts_with(one);
        let mut places = USUAL_PLACES.to_vec();
        for variable in container.env.iter().flatten() {
            let value = variable.value.as_deref().unwrap_or_default();
            let is_place = VARIABLES.contains(&variable.name.as_str());
            if is_place && !value.is_empty() && mounts().any(|mount| overlap(value, &mount.mount_path)) {
                places.push(value);
            } else if is_place || value.contains("javax.net.ssl.trustStore") {
                doubt = Some(format!("it sets {}", variable.name));
            }
        }
        for mount in mounts() {
            let volume = spec.volumes.iter().flatten().find(|volume| volume.name == mount.name);
            let own = volume.map(config_maps).unwrap_or_default();
            let is_looked_at = places.iter().any(|place| overlap(place, &mount.mount_path));
            let mut words =
                [&mount.name, &mount.mount_path].into_iter().flat_map(|text| text.split(['/', '-', '_', '.']));
            if is_looked_at && !own.is_empty() {
                maps.extend(own);
            } else if is_looked_at
                || (words.any(|word| TELLING_WORDS.contains(&word)) && !mount.name.starts_with("kube-api-access"))
            {
                doubt = Some(format!("it mounts {} at {}", mount.name, mount.mount_path));
            }
        }
    }
    maps.sort();
    maps.dedup();
    (maps, doubt)
}

fn config_maps(volume: &Volume) -> Vec<String> {
    let projected = volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten());
    let projected = projected.filter_map(|source| Some(source.config_map.as_ref()?.name.clone()));
    volume.config_map.iter().map(|map| map.name.clone()).chain(projected).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_config_map_counts_where_libraries_look_and_anything_else_leaves_a_doubt() {
        let found = |variable: &str, volume: &str, path: &str| {
            let spec = json!({
                "containers": [{
                    "name": "main",
                    "env": [{"name": variable, "value": "/own/roots.pem"}],
                    "volumeMounts": [{"name": volume, "mountPath": path}],
                }],
                "volumes": [{"name": "map", "configMap": {"name": "corp"}}, {"name": "hidden", "secret": {}}],
            });
            let (maps, doubt) = in_spec(&serde_json::from_value(spec).unwrap());
            format!("{}; {}", list(maps), list(doubt))
        };
        assert_eq!(found("OTHER", "map", "/etc/ssl/certs/corp.pem"), "corp; none");
        assert_eq!(found("SSL_CERT_FILE", "map", "/own"), "corp; none");
        assert_eq!(found("OTHER", "map", "/own"), "none; none");
        assert_eq!(found("OTHER", "hidden", "/cache"), "none; none");
        assert_eq!(found("SSL_CERT_FILE", "hidden", "/own"), "none; it mounts hidden at /own");
        assert_eq!(found("OTHER", "map", "/app/tls"), "none; it mounts map at /app/tls");
        assert_eq!(found("SSL_CERT_FILE", "map", "/data"), "none; it sets SSL_CERT_FILE");
    }

    #[test]
    fn a_key_beside_the_certificates_is_left_behind() {
        let block = |kind| format!("-----BEGIN {kind}-----\nAAAA\n-----END {kind}-----\n");
        assert_eq!(
            certificates(&["PRIVATE KEY", "CERTIFICATE", "PRIVATE KEY"].map(block).concat()),
            block("CERTIFICATE")
        );
    }
}

//! Whether a pod's kubelet will let it run nodenet's image. An ephemeral container that cannot start stays for good.

use serde::Deserialize;
use serde_json::Value;

use crate::api::Api;

/// From this minor version on, the kubelet checks a pod's credentials even for an image that the node has.
const CHECKS_CREDENTIALS_FROM: u32 = 35;

#[derive(Deserialize)]
struct Version {
    minor: String,
}

/// Why the pod with this spec may be denied an image that the agents pull with these secrets.
pub async fn doubt(api: &Api, secrets: &[String], spec: &Value) -> Option<String> {
    if !lacks_all(spec, secrets) {
        return None;
    }
    // No kubelet is newer than its API server, and a tenant may not read Nodes.
    let version = api.get("/version").await.ok().and_then(|reply| serde_json::from_slice::<Version>(&reply.body).ok());
    version.is_none_or(|version| checks_credentials(&version.minor)).then(|| {
        let secrets = secrets.join(" or ");
        format!("the pod lacks the pull secret {secrets}, so a container in it may never start (--image tries anyway)")
    })
}

fn lacks_all(spec: &Value, secrets: &[String]) -> bool {
    let mut own = spec["imagePullSecrets"].as_array().into_iter().flatten().filter_map(|it| it["name"].as_str());
    !secrets.is_empty() && !own.any(|own| secrets.iter().any(|secret| secret == own))
}

fn checks_credentials(minor: &str) -> bool {
    minor.trim_end_matches('+').parse().ok().is_none_or(|minor: u32| minor >= CHECKS_CREDENTIALS_FROM)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_pod_without_the_agents_secret_is_in_doubt_and_only_from_1_35() {
        let lacks = |own: &str, needed: &[String]| lacks_all(&json!({"imagePullSecrets": [{"name": own}]}), needed);
        let needed = ["mirror".to_owned(), "registry".to_owned()];
        assert_eq!([lacks("team", &needed), lacks("registry", &needed), lacks("team", &[])], [true, false, false]);
        assert!(lacks_all(&json!({}), &needed));
        assert_eq!(["34", "34+", "35", "35+", ""].map(checks_credentials), [false, false, true, true, true]);
    }
}

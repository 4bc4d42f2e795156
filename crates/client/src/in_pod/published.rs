//! Which image to run. Whoever chooses it runs code in other people's pods, so only the platform may.

use nodenet_core::model::AGENT_HTTP_PORT;
use nodenet_k8s::ConfigMap;
use nodenet_k8s::kind::CONFIG_MAP;

use crate::api::Api;
use crate::fleet::AgentPod;

const PUBLIC_NAMESPACE: &str = "kube-public";
const NAME: &str = "nodenet-probe";
/// Where agents are believed, if neither the user nor the chart names a namespace.
const USUAL_NAMESPACES: [&str; 2] = ["nodenet", "kube-system"];

/// What the chart tells every user about its release.
#[derive(Default)]
pub struct Published {
    image: Option<String>,
    namespace: Option<String>,
    port: Option<u16>,
    pub pull_secrets: Vec<String>,
}

impl Published {
    /// `namespace` is nodenet's, if the user has named it. kustomize moves the ConfigMap there.
    pub async fn read(api: &Api, namespace: Option<&str>) -> Self {
        for place in namespace.into_iter().chain([PUBLIC_NAMESPACE]) {
            if let Ok(Some(map)) = api.object::<ConfigMap>(CONFIG_MAP, Some(place), NAME).await {
                let text = |key| map.get(key).map(str::to_owned);
                let port = text("port").and_then(|port| port.parse().ok());
                let pull_secrets =
                    map.get("pullSecrets").unwrap_or_default().split_whitespace().map(Into::into).collect();
                let namespace = namespace.map(Into::into).or(text("namespace"));
                return Self { image: text("image"), namespace, port, pull_secrets };
            }
        }
        Self { namespace: namespace.map(Into::into), ..Self::default() }
    }

    pub fn agent_port(&self) -> u16 {
        self.port.unwrap_or(AGENT_HTTP_PORT)
    }

    /// A real agent's comes first, since a mirror or kustomize may have rewritten it. Anyone can label a pod as an agent.
    pub fn image<'a>(&'a self, mut agents: impl Iterator<Item = &'a AgentPod>) -> Option<&'a str> {
        agents.find(|agent| self.vouches_for(agent)).map(|agent| agent.image.as_str()).or(self.image.as_deref())
    }

    pub fn vouches_for(&self, agent: &AgentPod) -> bool {
        match &self.namespace {
            Some(namespace) => agent.namespace == *namespace,
            None => USUAL_NAMESPACES.contains(&agent.namespace.as_str()),
        }
    }

    /// Why there is no image.
    pub fn absence() -> String {
        format!("nodenet's image is not known: no agent names it, nor does the ConfigMap {NAME} in {PUBLIC_NAMESPACE}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tenants_lookalike_never_names_the_image() {
        let agent =
            |namespace: &str| AgentPod { namespace: namespace.into(), image: namespace.into(), ..AgentPod::default() };
        let agents = ["team", "nodenet", "watch"].map(agent);
        let published =
            Published { image: Some("published".into()), namespace: Some("watch".into()), ..Published::default() };
        assert_eq!(published.image(agents.iter()), Some("watch"));
        assert_eq!(published.image(agents[..2].iter()), Some("published"));
        assert_eq!(Published::default().image(agents.iter()), Some("nodenet"));
        assert_eq!(Published::default().image(agents[..1].iter()), None);
    }
}

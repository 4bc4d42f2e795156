//! The agents of a cluster, for every command that asks them: finding them, and getting a path from each.

mod agent_pod;
mod direct;
mod inventory;
mod port_forward;
mod progress;
mod relay;

use std::path::PathBuf;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

pub use self::agent_pod::AgentPod;
use self::direct::Host;
pub use self::port_forward::port_forward;
use self::progress::Progress;
pub use self::relay::Relay;
use super::Failure;
use super::api::{Api, ClusterName, Reply};

/// Which agents to ask, and how to reach them.
#[derive(clap::Args)]
#[group(id = "fleet")]
pub struct Args {
    /// Ask only this node; may be repeated, or comma-separated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub node: Vec<String>,
    /// Ask only the nodes with these labels, such as topology.kubernetes.io/zone=a
    #[arg(short = 'l', long, value_name = "LABELS")]
    pub selector: Option<String>,
    /// Where nodenet is installed [default: wherever its agents are found]
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// The kubeconfig's context [default: its current one]
    #[arg(long)]
    context: Option<String>,
    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config, else the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Ask the agents on these hosts directly, without the API server; comma-separated
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',', value_parser = Host::parse)]
    #[arg(conflicts_with_all = ["node", "selector", "namespace", "context", "kubeconfig"])]
    agents: Vec<Host>,
    /// How many agents to ask at once
    #[arg(long, value_name = "COUNT", default_value_t = 16, value_parser = clap::value_parser!(u16).range(1..=256))]
    concurrency: u16,
    /// How long one request, or a credential plugin, may take
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    request_timeout: Duration,
}

pub struct Fleet<'a> {
    args: &'a Args,
    /// `None` with `--agents`.
    api: Option<Api>,
    relay: Relay,
}

/// A node that should have an agent.
#[derive(Clone)]
pub struct Member {
    pub node: String,
    contact: Contact,
}

#[derive(Clone)]
enum Contact {
    Pod(AgentPod),
    Host(Host),
    None(Unreached),
}

/// Why an agent gave nothing that could be used. Its JSON is public, and is stored in bundles.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "agent", content = "reason", rename_all = "snake_case")]
#[error("{}", self.reason())]
pub enum Unreached {
    /// It is not there, or not running.
    Missing(String),
    /// It does not answer, or not in a way that can be read.
    Silent(String),
    /// The user lacks the right to ask it.
    Denied(String),
}

impl Unreached {
    pub fn reason(&self) -> &str {
        let (Self::Missing(reason) | Self::Silent(reason) | Self::Denied(reason)) = self;
        reason
    }
}

impl<'a> Fleet<'a> {
    pub async fn connect(args: &'a Args) -> Result<Self, Failure> {
        let api = match args.agents.is_empty() {
            true => Some(Api::connect(args.kubeconfig.as_deref(), args.context.clone(), args.request_timeout).await?),
            false => None,
        };
        Ok(Self { args, api, relay: Relay::default() })
    }

    pub fn concurrency(&self) -> usize {
        self.args.concurrency.into()
    }

    pub fn api(&self) -> Option<&Api> {
        self.api.as_ref()
    }

    /// `None` with `--agents`.
    pub fn cluster(&self) -> Option<ClusterName> {
        self.api().map(|api| api.cluster.clone())
    }

    /// Whether only some of the nodes are chosen.
    pub fn is_narrowed(&self) -> bool {
        !self.args.node.is_empty() || self.args.selector.is_some()
    }

    /// The chosen nodes as they are now, by name.
    pub async fn members(&self) -> Result<Vec<Member>, Failure> {
        let Some(api) = &self.api else { return Ok(direct::members(self.args).await) };
        self.relay.start_afresh();
        let nodes = inventory::nodes(api, self.args).await?;
        let mut agents = inventory::agents(api, self.args).await?;
        let absent = || Contact::None(Unreached::Missing("no agent pod is on the node".into()));
        let member = |node| Member { contact: agents.remove(&node).map_or_else(absent, Contact::Pod), node };
        Ok(nodes.into_iter().map(member).collect())
    }

    /// The same, but no agent is asked: those of `--agents` go by their hosts.
    pub async fn members_unasked(&self) -> Result<Vec<Member>, Failure> {
        if self.api.is_some() { self.members().await } else { Ok(direct::unnamed_members(self.args)) }
    }

    /// The agent's own reply to a GET of `path`, such as `/status`, whatever its status.
    pub async fn get(&self, member: &Member, path: &str) -> Result<Reply, Unreached> {
        match (&member.contact, &self.api) {
            (Contact::Pod(pod), Some(api)) => self.relay.get(api, pod, path).await,
            (Contact::Pod(_), None) => Err(Unreached::Silent("there is no API server to ask through".into())),
            (Contact::Host(host), _) => {
                let reply = host.get(path, self.args.request_timeout).await?;
                self.relay.remark_if_hidden(&reply, || "--agents gets them only on a node's own loopback".into());
                Ok(reply)
            }
            (Contact::None(why), _) => Err(why.clone()),
        }
    }

    /// What `ask` makes of each member, in no set order. It asks a few at a time, and counts them on a terminal.
    pub async fn ask_each<T, C: Default + Extend<T>>(&self, members: &[Member], ask: impl AsyncFn(&Member) -> T) -> C {
        let mut progress = Progress::new(members.len());
        // The first few then speak for the cluster, and not for whichever group of nodes sorts first.
        let mut members: Vec<&Member> = members.iter().collect();
        fastrand::shuffle(&mut members);
        let answers = stream::iter(members).map(|member| ask(member)).buffer_unordered(self.args.concurrency.into());
        answers.inspect(|_| progress.advance()).collect().await
    }
}

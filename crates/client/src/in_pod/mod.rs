//! Running one of nodenet's own commands in a pod's network: in the pod itself, or in one that stands in for it.
//!
//! A container is started that only waits, and each command is run in it by exec. So the container can be used again, and
//! it takes orders from nobody who could not run anything in that pod already. A user who may not exec gets a container
//! for one command, and reads its log.

mod container;
mod ephemeral;
mod exec;
pub mod guest;
mod labels;
mod leftovers;
mod published;
mod pull_rights;
mod stand_in;

use std::time::Duration;

use nodenet_core::analysis::selector::Labels;
use nodenet_k8s::Pod;

use self::container::Container;
pub use self::container::{TO_BE_TAKEN_UP, TO_START, spec as container_spec};
pub use self::labels::{StandInLabels, stand_in_labels};
pub use self::leftovers::Leftovers;
pub use self::published::Published;
pub use self::stand_in::{resources_to_try, without_a_mesh};
use crate::api::{Api, Read, Unread, may};

/// Long enough for one investigation, since every new ephemeral container stays in the pod's spec.
const EPHEMERAL_WAITS: Duration = Duration::from_secs(30 * 60);
/// Long enough for the client to see it start. It ends this soon after a client that was killed.
const STAND_IN_WAITS: Duration = Duration::from_secs(20);
/// Other nodes admit a new pod only once they have heard of its address.
const POLICIES_LAG: Duration = Duration::from_secs(2);

pub struct Launcher<'a> {
    pub api: &'a Api,
    /// nodenet's own.
    pub image: &'a str,
    /// The names of the secrets with which the agents pull it.
    pub pull_secrets: &'a [String],
    pub leftovers: &'a Leftovers,
}

pub struct Task<'a> {
    /// A command of nodenet that takes its input by [`guest::input`].
    pub command: &'a str,
    /// One line.
    pub input: String,
    /// The input may hold a secret, so it goes into no spec.
    pub is_private: bool,
    /// How long the command may take, once it runs.
    pub longest: Duration,
    /// Gets each line that the command prints.
    pub on_line: &'a dyn Fn(&str),
}

#[derive(Debug)]
pub enum Trouble {
    /// The user's rights or the cluster's admission rules forbid this way. Another may be open.
    Refused(Unread),
    Failed(Unread),
}

impl From<Unread> for Trouble {
    fn from(unread: Unread) -> Self {
        Self::Failed(unread)
    }
}

impl From<Trouble> for Unread {
    fn from((Trouble::Refused(unread) | Trouble::Failed(unread)): Trouble) -> Self {
        unread
    }
}

impl Launcher<'_> {
    /// In an ephemeral container of the pod.
    pub async fn inside(&self, pod: &Pod, task: &Task<'_>) -> Result<(), Trouble> {
        let start = async |args: Vec<String>, may_reuse| ephemeral::start(self, pod, args, may_reuse).await;
        self.run(pod.namespace(), Some(pod.name()), task, EPHEMERAL_WAITS, start).await
    }

    /// In a new pod on the same node, with these labels, which is removed afterwards.
    pub async fn in_stand_in(&self, pod: &Pod, labels: &Labels, task: &Task<'_>) -> Read<()> {
        let name = container::new_name();
        let start = async |args, waits: bool| {
            // An exec that admission refuses leaves a first one, which may hold the last of a quota.
            self.leftovers.remove(&name).await;
            let job = if waits { name.clone() } else { format!("{name}-once") };
            let container = stand_in::start(self, &job, pod, labels, args, task.longest).await?;
            container.running(self.api).await?;
            tokio::time::sleep(POLICIES_LAG).await;
            Ok(container)
        };
        let outcome = self.run(pod.namespace(), None, task, STAND_IN_WAITS, start).await;
        self.leftovers.remove(&name).await;
        Ok(outcome?)
    }

    /// `start` gives a container with these arguments, and is told whether one that has them already will do.
    async fn run(
        &self,
        namespace: &str,
        pod: Option<&str>,
        task: &Task<'_>,
        waits: Duration,
        start: impl AsyncFn(Vec<String>, bool) -> Result<Container, Trouble>,
    ) -> Result<(), Trouble> {
        let may = async |verb, part| may(self.api, verb, part, namespace, pod).await;
        // A WebSocket opens with a GET, and newer API servers ask for both verbs.
        let (may_get, may_create, may_read_log) =
            tokio::join!(may("get", "exec"), may("create", "exec"), may("get", "log"));
        if may_get && may_create {
            let container = start(guest::arguments_to_wait(waits), true).await?;
            container.running(self.api).await?;
            match exec::run(self.api, &container, task).await {
                Err(Trouble::Refused(_)) if may_read_log && !task.is_private => {}
                outcome => return outcome,
            }
        }
        if task.is_private {
            return Err(Trouble::Refused(Unread::forbidden("create", "pods/exec", Some(namespace))));
        }
        if !may_read_log {
            return Err(Trouble::Refused(Unread::forbidden("get", "pods/log", Some(namespace))));
        }
        // The kubelet would expand $(NAME).
        let container = start(vec![task.command.into(), task.input.replace('$', "$$")], false).await?;
        container.log_at_its_end(self.api, task.longest).await?.lines().for_each(task.on_line);
        Ok(())
    }
}

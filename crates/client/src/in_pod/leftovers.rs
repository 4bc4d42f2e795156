//! The Jobs that a command has made, so that it can remove them also after a signal.

use std::cell::RefCell;
use std::time::Duration;

use futures_util::future::join_all;
use kube::api::DeleteParams;
use kube::core::Request;
use nodenet_k8s::Meta;
use nodenet_k8s::kind::{JOB, POD};

use super::container::POLL;
use crate::api::{Api, Query, Read, Unread, call};
use crate::output;

/// On each Job and its pod, with the Job's name.
pub const LABEL: &str = "nodenet-probe";
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Leftovers(RefCell<Vec<Job>>);

#[derive(Clone)]
struct Job {
    api: Api,
    namespace: String,
    name: String,
}

impl Leftovers {
    /// Before it is made, since a signal may come while the request is under way.
    pub(super) fn add(&self, api: &Api, namespace: &str, name: &str) {
        self.0.borrow_mut().push(Job { api: api.clone(), namespace: namespace.into(), name: name.into() });
    }

    pub(super) fn forget(&self, prefix: &str) {
        self.0.borrow_mut().retain(|job| !job.name.starts_with(prefix));
    }

    pub(super) async fn remove(&self, prefix: &str) {
        let jobs = Vec::from_iter(self.0.borrow().iter().filter(|job| job.name.starts_with(prefix)).cloned());
        join_all(jobs.iter().map(Job::remove)).await;
        self.forget(prefix);
    }

    pub async fn remove_all(&self) {
        self.remove("").await;
    }
}

impl Job {
    async fn remove(&self) {
        let Self { api, namespace, name } = self;
        let removed = async {
            let request = Request::new(JOB.path(Some(namespace))).delete(name, &DeleteParams::background());
            call(api, request, "delete", &JOB.resource(), Some(namespace)).await?;
            while !pods_of(api, namespace, name).await?.is_empty() {
                tokio::time::sleep(POLL).await;
            }
            Read::Ok(())
        };
        let why = match tokio::time::timeout(PATIENCE, removed).await {
            Ok(Ok(())) => return,
            Ok(Err(unread)) => unread.reason,
            Err(_) => "its pod has not gone yet".into(),
        };
        output::remark(&format!("the cluster will remove the Job {name} in {namespace} by itself: {why}"));
    }
}

pub async fn pods_of(api: &Api, namespace: &str, job: &str) -> Read<Vec<Meta>> {
    let query = Query { namespace: Some(namespace), labels: Some(format!("{LABEL}={job}")), field: None };
    api.list_metadata(POD, query).await.map_err(|error| Unread::of(&error, api, "list", "pods", Some(namespace)))
}

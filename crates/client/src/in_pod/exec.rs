//! Running a command in a container that waits. Its input goes by the stream, and so into no spec or audit log.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::api::{AttachParams, AttachedProcess};
use kube::client::UpgradeConnectionError::ProtocolSwitch;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::time::timeout;

use super::container::{Container, LONGEST_OUTPUT};
use super::{Task, Trouble, guest};
use crate::api::{Api, Unread, describe, no_answer_in};

/// For the runtime to start the process on a busy node.
const TO_BEGIN: Duration = Duration::from_secs(15);
const LONGEST_COMPLAINT: u64 = 4096;

pub async fn run(api: &Api, container: &Container, task: &Task<'_>) -> Result<(), Trouble> {
    let cannot = |cause: String| Unread::from(format!("cannot exec in {}: {cause}", container.pod));
    let pods = kube::Api::<Pod>::namespaced(api.client(), &container.namespace);
    let params = AttachParams::default().container(&container.name).stdin(true);
    let opened =
        timeout(api.timeout, Box::pin(pods.exec(&container.pod, [guest::PROGRAM, task.command], &params))).await;
    let mut process = opened.map_err(|_| cannot(no_answer_in(api.timeout)))?.map_err(|error| {
        let (code, cause) = match &error {
            kube::Error::Api(status) => (Some(status.code), status.message.clone()),
            kube::Error::UpgradeConnection(ProtocolSwitch(status)) => (Some(status.as_u16()), status.to_string()),
            other => (None, describe(other)),
        };
        // By admission, or by a proxy that passes no WebSocket.
        if code.is_some_and(|code| code < 500) { Trouble::Refused(cannot(cause)) } else { cannot(cause).into() }
    })?;
    let patience = task.longest + TO_BEGIN;
    let ended = timeout(patience, converse(&mut process, task)).await.map_err(|_| cannot(no_answer_in(patience)))?;
    match ended {
        Some((status, _)) if status.status.as_deref() == Some("Success") => Ok(()),
        Some((status, said)) => Err(container.failure(&status.message.unwrap_or_default(), &said).into()),
        None => Err(cannot("the connection broke before the probe had ended".into()).into()),
    }
}

type Status = k8s_openapi::apimachinery::pkg::apis::meta::v1::Status;

/// How it ended, and its standard error. Its standard input stays open, since it stops when that closes.
async fn converse(process: &mut AttachedProcess, task: &Task<'_>) -> Option<(Status, String)> {
    let (mut stdin, stdout, stderr, status) =
        (process.stdin()?, process.stdout()?, process.stderr()?, process.take_status()?);
    let write = async {
        let _ = stdin.write_all(format!("{}\n", task.input).as_bytes()).await;
        std::future::pending().await
    };
    let read = async {
        let mut lines = BufReader::new(stdout.take(LONGEST_OUTPUT.into())).lines();
        while let Ok(Some(line)) = lines.next_line().await {
            (task.on_line)(&line);
        }
    };
    let mut said = Vec::new();
    let mut stderr = stderr.take(LONGEST_COMPLAINT);
    let status = tokio::select! {
        (status, ..) = async { tokio::join!(status, read, stderr.read_to_end(&mut said)) } => status?,
        () = write => return None,
    };
    Some((status, String::from_utf8_lossy(&said).into()))
}

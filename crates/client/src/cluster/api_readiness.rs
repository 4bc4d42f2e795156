//! `--api-only`: whether a bootstrap script may start to create DaemonSets and Deployments.

use std::fmt::{self, Display, Formatter};

use http::StatusCode;
use nodenet_core::model::{REPORT_SCHEMA, Status};
use nodenet_render::{plain, style};
use serde::{Deserialize, Serialize};

use crate::api::{Api, Reply};

#[derive(Serialize)]
pub struct Readiness {
    schema: u32,
    pub verdict: Status,
    server: String,
    pub problem: Option<String>,
}

pub async fn ask(api: &Api) -> Readiness {
    let (verdict, problem) = match examine(api).await {
        Ok(()) => (Status::Healthy, None),
        Err((verdict, problem)) => (verdict, Some(problem)),
    };
    Readiness { schema: REPORT_SCHEMA, verdict, server: api.server.clone(), problem }
}

async fn examine(api: &Api) -> Result<(), (Status, String)> {
    #[derive(Deserialize)]
    struct Discovery {
        resources: Vec<Resource>,
    }
    #[derive(Deserialize)]
    struct Resource {
        name: String,
    }
    get(api, "/readyz").await?;
    let discovery = serde_json::from_slice::<Discovery>(&get(api, "/apis/apps/v1").await?.body);
    if discovery.is_ok_and(|discovery| discovery.resources.iter().any(|resource| resource.name == "daemonsets")) {
        Ok(())
    } else {
        Err((Status::Failing, "/apis/apps/v1 lists no daemonsets".into()))
    }
}

async fn get(api: &Api, path: &str) -> Result<Reply, (Status, String)> {
    let reply = api.get(path).await.map_err(|cause| (Status::Failing, format!("{path}: {cause}")))?;
    match reply.status {
        StatusCode::OK => Ok(reply),
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            Err((Status::Unknown, format!("{path}: {}", reply.complaint())))
        }
        _ => {
            let body = String::from_utf8_lossy(&reply.body);
            let failed: Vec<_> = body.lines().filter_map(|line| line.strip_prefix("[-]")?.split(' ').next()).collect();
            let cause = if failed.is_empty() { reply.complaint() } else { format!("not ready: {}", failed.join(", ")) };
            Err((Status::Failing, format!("{path}: {cause}")))
        }
    }
}

impl Display for Readiness {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}: the API server at {}", style::status(self.verdict), self.server)?;
        match &self.problem {
            None => writeln!(f, " is ready and serves apps/v1"),
            Some(problem) => writeln!(f, ": {}", plain(problem)),
        }
    }
}

//! `nodenet snapshot`.

use std::process::ExitCode;

use nodenet_client::saved::check_snapshot;
use nodenet_client::{Failure, output, runtime};

use super::{local_agent, location};
use crate::agent;
use crate::config::Settings;

pub fn run(mut settings: Settings) -> Result<ExitCode, Failure> {
    runtime::command(async {
        // The agent's own bytes are passed on, so that nothing is lost when it is newer than this binary.
        let from_agent =
            local_agent::get(settings.port, "/snapshot", |json| check_snapshot(json).map(|()| json.to_vec()));
        let json = match from_agent.await {
            Ok(Some(json)) => Ok(json),
            unanswered => {
                let why = unanswered.err().unwrap_or_else(|| "no agent listens on this node".into());
                output::remark(&format!("{why}; taking a single look instead"));
                let (spot, kubelet) = location::locate(&mut settings);
                let one_shot = location::prepare(spot, &kubelet, None, &mut settings).await?;
                serde_json::to_vec(&agent::look_once(settings, one_shot).await)
            }
        };
        output::print_json(json).map(|()| ExitCode::SUCCESS)
    })
}

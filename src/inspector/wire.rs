//! The messages between agent and inspector, framed as the canary's are. A connection carries one question.
//!
//! The two are containers of one pod, and so always of one version.

use nodenet_core::model::{CensusRequest, Inspected, TraceRequest};
use serde::{Deserialize, Serialize};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InspectorRequest {
    /// Whether it can trace. It answers as for a trace that saw nothing.
    Hello,
    Trace(TraceRequest),
    Census(CensusRequest),
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum InspectorReply {
    /// The trace has begun, and the probes may be sent. Another answer follows.
    Armed,
    Done(Inspected),
}

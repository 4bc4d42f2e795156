//! The stages of a finding's life, and how they are stored.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::Uptime;

/// `mid_round`: it was raised while probes were under way, and no diagnosis has weighed it yet.
/// `restored`: it was open before the agent restarted, and has not been raised since.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub enum Stage {
    /// It waits to be confirmed, or for its hold time.
    Suspected {
        mid_round: bool,
    },
    Open {
        restored: bool,
    },
    /// It stays open without being raised, because nothing shows yet that it is over.
    Doubted {
        since: Uptime,
        restored: bool,
    },
    /// It keeps coming back, and is in an outage.
    Flapping {
        mid_round: bool,
    },
    /// It keeps coming back, and stays open between two outages.
    Paused {
        since: Uptime,
    },
    /// It has closed or come to nothing, and is remembered in case it comes back.
    Fading {
        since: Uptime,
        restored: bool,
    },
}

impl Default for Stage {
    fn default() -> Self {
        Self::Suspected { mid_round: false }
    }
}

impl Stage {
    pub fn is_open(self) -> bool {
        !matches!(self, Self::Suspected { .. } | Self::Fading { .. })
    }

    pub fn is_flapping(self) -> bool {
        matches!(self, Self::Flapping { .. } | Self::Paused { .. })
    }

    pub fn is_restored(self) -> bool {
        match self {
            Self::Open { restored } | Self::Doubted { restored, .. } | Self::Fading { restored, .. } => restored,
            _ => false,
        }
    }

    pub fn is_mid_round(self) -> bool {
        matches!(self, Self::Suspected { mid_round: true } | Self::Flapping { mid_round: true })
    }

    /// Its fault is not taken to be over.
    pub fn is_ongoing(self) -> bool {
        self.quiet_since().is_none()
    }

    /// When its fault was taken to be over.
    pub fn quiet_since(self) -> Option<Uptime> {
        match self {
            Self::Paused { since } | Self::Fading { since, .. } => Some(since),
            _ => None,
        }
    }

    /// Opens a suspicion, and leaves any other stage as it is.
    pub fn confirm(&mut self) {
        if let Self::Suspected { .. } = self {
            *self = Self::Open { restored: false };
        }
    }
}

/// As snapshots and saved state spell it.
#[derive(Serialize, Deserialize)]
struct Stored {
    open: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    quiet_since: Option<Uptime>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    doubted_since: Option<Uptime>,
    #[serde(default, skip_serializing_if = "Not::not")]
    flapping: bool,
    #[serde(rename = "glimpsed", default, skip_serializing_if = "Not::not")]
    mid_round: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    restored: bool,
}

impl From<Stored> for Stage {
    fn from(Stored { open, quiet_since, doubted_since, flapping, mid_round, restored }: Stored) -> Self {
        match (quiet_since, doubted_since) {
            (Some(since), _) if flapping => Self::Paused { since },
            (Some(since), _) => Self::Fading { since, restored },
            _ if flapping => Self::Flapping { mid_round },
            _ if !open => Self::Suspected { mid_round },
            (None, Some(since)) => Self::Doubted { since, restored },
            (None, None) => Self::Open { restored },
        }
    }
}

impl From<Stage> for Stored {
    fn from(stage: Stage) -> Self {
        Self {
            open: stage.is_open(),
            quiet_since: stage.quiet_since(),
            doubted_since: if let Stage::Doubted { since, .. } = stage { Some(since) } else { None },
            flapping: stage.is_flapping(),
            mid_round: stage.is_mid_round(),
            restored: stage.is_restored(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_stage_keeps_its_released_spelling() {
        let since = Uptime(7);
        for (stage, stored) in [
            (Stage::Suspected { mid_round: false }, json!({"open": false})),
            (Stage::Suspected { mid_round: true }, json!({"open": false, "glimpsed": true})),
            (Stage::Open { restored: false }, json!({"open": true})),
            (Stage::Open { restored: true }, json!({"open": true, "restored": true})),
            (Stage::Doubted { since, restored: true }, json!({"open": true, "doubted_since": 7, "restored": true})),
            (Stage::Flapping { mid_round: true }, json!({"open": true, "flapping": true, "glimpsed": true})),
            (Stage::Paused { since }, json!({"open": true, "flapping": true, "quiet_since": 7})),
            (Stage::Fading { since, restored: true }, json!({"open": false, "quiet_since": 7, "restored": true})),
        ] {
            assert_eq!(json!(stage), stored);
            assert_eq!(serde_json::from_value::<Stage>(stored).unwrap(), stage);
        }
    }
}

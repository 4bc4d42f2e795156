//! Incidents as they are served off the node.

use nodenet_core::analysis::differences;
use nodenet_core::hide;
use nodenet_core::hide::Public;
use nodenet_core::model::{Difference, Finding, Incident, Snapshot, WholeIncident};
use serde::{Deserialize, Serialize};

/// Made while the snapshots are at hand, and kept with the record, so that a list reads none of them.
#[derive(Clone, Serialize, Deserialize)]
pub struct PublicPart {
    finding: Finding,
    differences: Vec<Difference>,
}

impl PublicPart {
    pub fn at_opening(finding: &Finding, snapshot: &Snapshot, healthy: Option<&Snapshot>) -> Result<Self, hide::Error> {
        let public = &mut Public::of(healthy.into_iter().chain([snapshot]))?;
        let hidden = hide::snapshot(snapshot, public)?;
        let healthy = healthy.map(|healthy| hide::snapshot(healthy, public)).transpose()?;
        Ok(Self {
            finding: hide::finding(finding, Some(&hidden), public)?,
            differences: healthy.map(|healthy| differences::between(&healthy, &hidden)).unwrap_or_default(),
        })
    }

    pub fn worsened(self, finding: &Finding, snapshot: &Snapshot) -> Result<Self, hide::Error> {
        Ok(Self { finding: Public::finding(finding, snapshot)?, ..self })
    }
}

pub fn record(full: Incident, part: Option<&PublicPart>) -> Result<Incident, hide::Error> {
    let Some(PublicPart { finding, differences }) = part.cloned() else {
        return hide::incident(&full, None, None, &mut Public::default());
    };
    Ok(Incident { finding: Finding { flapping: full.finding.flapping, ..finding }, differences, ..full })
}

pub fn whole(full: WholeIncident) -> Result<WholeIncident, hide::Error> {
    let public = &mut Public::of(full.snapshots())?;
    hide::whole_incident(full, public)
}

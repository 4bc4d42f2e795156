//! Reading the report that an agent serves.

use nodenet_core::model::{REPORT_SCHEMA, Report};

pub fn parse_report(json: &[u8]) -> Result<Report, String> {
    match serde_json::from_slice::<Report>(json) {
        Ok(report) if report.schema == REPORT_SCHEMA => Ok(report),
        Ok(report) => Err(format!(
            "the report has schema {}, and this nodenet reads {REPORT_SCHEMA}; upgrade the older of the two",
            report.schema
        )),
        Err(error) => Err(format!("not a report: {error}")),
    }
}

//! Today's chart against the released names and values in tests/released.

use std::fs;
use std::path::Path;

use anyhow::Result;
use nodenet_testkit::Command;
use nodenet_testkit::released::{self, rows};

use crate::helm::{EVERYTHING, ROOT, file_of, output};
use crate::values::value_names;

#[test]
fn the_schema_takes_every_released_value() -> Result<()> {
    let schema = serde_json::from_str(&fs::read_to_string(format!("{ROOT}/chart/values.schema.json"))?)?;
    let today = value_names(&schema, "");
    for name in rows("chart-values.txt").concat() {
        assert!(today.iter().any(|known| *known == name || known.starts_with(&format!("{name}."))), "lost {name}");
    }
    Ok(())
}

/// `helm upgrade --reuse-values` puts the old release's values in place of the chart's own, so no new key is there.
#[test]
#[ignore = "needs helm"]
fn an_upgrade_that_reuses_the_released_values_renders_with_every_alert() -> Result<()> {
    released::paths("values.yaml").iter().try_for_each(|values| renders_with_every_alert(values))
}

fn renders_with_every_alert(values: &Path) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let chart = folder.path().join("chart");
    output(Command::new("cp").args(["-r", "chart"]).arg(&chart))?;
    fs::copy(values, chart.join("values.yaml"))?;
    let everything = file_of(EVERYTHING)?;
    let rendered =
        output(Command::new("helm").args(["template", "nodenet"]).arg(&chart).arg("-f").arg(everything.path()))?;
    assert!(!rendered.contains("<no value>") && !rendered.contains("<nil>"), "{rendered}");
    for alert in released::rows_in(&values.with_file_name("alerts.txt")).concat() {
        assert!(rendered.contains(&format!("alert: {alert}\n")), "lost {alert}");
    }
    Ok(())
}

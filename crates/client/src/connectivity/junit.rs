//! The result as JUnit XML, for CI. An `unknown` is an error there.

use maud::html;
use nodenet_render::plain;

use super::report::{Grade, TestReport, TestResult, extent};

pub fn of(report: &TestReport) -> String {
    let count = |grade| report.tests.iter().filter(|test| test.result == grade).count();
    let seconds: f64 = report.tests.iter().map(|test| test.seconds).sum();
    let suites = html! {
        testsuites {
            testsuite name="nodenet test" tests=(report.tests.len()) failures=(count(Grade::Failed))
                errors=(count(Grade::Unknown)) skipped=(count(Grade::Skipped)) time=(format!("{seconds:.1}")) {
                @for test in &report.tests {
                    @let cause = one_line(test.cause.iter().flat_map(|cause| cause.lines()));
                    testcase classname="nodenet" name=(test.id.to_string()) time=(test.seconds) {
                        @match test.result {
                            Grade::Failed => { failure message=(cause) { (cause) } }
                            Grade::Unknown => { error message=(cause) { (cause) } }
                            Grade::Skipped => { skipped message=(cause) {} }
                            Grade::Passed => {}
                        }
                        system-out { (remarks(report, test)) }
                    }
                }
                system-out { (one_line(&report.notes)) }
            }
        }
    };
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{}\n", suites.into_string())
}

fn remarks(report: &TestReport, test: &TestResult) -> String {
    let gaps =
        test.untested.iter().map(|gap| format!("not tested on {}: {}", extent(&gap.nodes, &report.nodes), gap.reason));
    one_line(test.detail.clone().into_iter().chain(gaps))
}

/// XML has no way to write most control characters.
fn one_line(lines: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    Vec::from_iter(lines.into_iter().map(|line| plain(line.as_ref()).into_owned())).join("; ")
}

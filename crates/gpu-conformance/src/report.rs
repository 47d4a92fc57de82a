use std::fmt::Write;
use std::time::Duration;

use serde::Serialize;

/// How a case ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It ran and held.
    Passed,
    /// It did not hold, crashed or hung; or it passed against the profile's word.
    Failed,
    /// The profile rules it out.
    Skipped,
    /// It failed, as the profile says that it does.
    ExpectedFailure,
}

/// One case's result.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CaseReport {
    /// Its name, such as `pool::primary_is_private`.
    pub name: String,
    /// How it ended.
    pub status: Status,
    /// Why, unless it passed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How long its process ran.
    #[serde(skip)]
    pub duration: Duration,
}

/// The results of one run of the suite.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The backend's name.
    pub backend: String,
    /// The device's name.
    pub device: String,
    /// Whether a simulator stood in for the hardware.
    pub simulated: bool,
    /// Each case, in the suite's order.
    pub cases: Vec<CaseReport>,
}

impl Report {
    /// How many cases ended with `status`.
    pub fn count(&self, status: Status) -> usize {
        self.cases.iter().filter(|case| case.status == status).count()
    }

    /// As JSON: `{"backend", "device", "simulated", "cases": [{"name", "status", "reason"}]}`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).unwrap_or_default()
    }

    /// As JUnit XML, in which an expected failure counts as skipped.
    pub fn to_junit(&self) -> String {
        let skipped = self.count(Status::Skipped) + self.count(Status::ExpectedFailure);
        let mut xml = format!(
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" skipped=\"{skipped}\">\n",
            escape(&self.backend),
            self.cases.len(),
            self.count(Status::Failed),
        );
        for CaseReport { name, status, reason, duration } in &self.cases {
            let (reason, seconds) =
                (escape(reason.as_deref().unwrap_or_default()), duration.as_secs_f64());
            let detail = match status {
                Status::Passed => String::new(),
                Status::Failed => format!("<failure>{reason}</failure>"),
                _ => format!("<skipped message=\"{reason}\"/>"),
            };
            let (group, _) = name.split_once("::").unwrap_or_default();
            let _ = writeln!(
                xml,
                "  <testcase classname=\"{group}\" name=\"{name}\" time=\"{seconds:.3}\">{detail}</testcase>"
            );
        }
        xml + "</testsuite>\n"
    }
}

fn escape(text: &str) -> String {
    // XML has no way to write the other control characters.
    let text: String = text.chars().filter(|&it| !it.is_control() || it == '\n').collect();
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

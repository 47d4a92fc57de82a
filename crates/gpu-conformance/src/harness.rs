use std::process::ExitCode;
use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};
use parking_lot::Mutex;

use crate::case::Outcome;
use crate::{Report, Status, Suite, child};

impl Suite {
    /// Runs as the `main` of a test with `harness = false`.
    ///
    /// It takes the arguments of Rust's own harness, such as filters and `--list`, and works under
    /// cargo-nextest. Skipped cases show as ignored. If `GPU_CONFORMANCE_JUNIT` names a file, the
    /// results also go there.
    pub fn main(self) -> ExitCode {
        child::serve(&self);
        self.run_as_tests().unwrap_or_else(|error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        })
    }

    fn run_as_tests(self) -> Outcome<ExitCode> {
        let arguments = Arguments::from_args();
        let (info, reports) = (self.describe()?, Arc::new(Mutex::new(Vec::new())));
        let mut trials = Vec::new();
        for case in self.cases() {
            let skipped = self.reason_to_skip(case, &info).is_some();
            let (suite, device, results) = (self.clone(), info.clone(), reports.clone());
            let trial = Trial::test(case.name(), move || {
                let report = suite.judge(case, &device);
                results.lock().push(report.clone());
                match report.status {
                    Status::Passed | Status::ExpectedFailure => Ok(()),
                    _ => Err(report.reason.unwrap_or_default().into()),
                }
            });
            if skipped && !arguments.is_filtered_out(&trial) {
                reports.lock().push(self.judge(case, &info));
            }
            trials.push(trial.with_ignored_flag(skipped));
        }
        let conclusion = libtest_mimic::run(&arguments, trials);
        if let Some(path) = std::env::var_os("GPU_CONFORMANCE_JUNIT").filter(|_| !arguments.list) {
            std::fs::write(
                path,
                Report::new(&info, std::mem::take(&mut reports.lock())).to_junit(),
            )?;
        }
        Ok(conclusion.exit_code())
    }
}

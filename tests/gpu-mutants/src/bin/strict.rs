//! Runs the conformance suite over the strict wrapper, so that a case fails if it, or the runtime
//! under it, breaks a promise that `gpu-core` makes to backends.
//!
//! `strict [FILTER]` runs the cases whose names contain `FILTER`, once on each kind of device.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;

use anyhow::{Result, bail};
use gpu_conformance::{CaseReport, Profile, Status, Suite};
use gpu_core::{Backend, Capability};
use gpu_mutants::{Breach, Plan, Promise, Wrapper};

/// Each kind of device, with a value for `GPU_BATCH`.
const DEVICES: [(&str, &str); 3] = [("host", ""), ("discrete", ""), ("discrete", "branches")];

/// The cases whose purpose is to see how a backend answers a call that the runtime never makes. Each
/// may break only the promise named here, and fails if it does not, so that no entry goes stale.
const DELIBERATE: &[(&str, Promise)] =
    &[("raw::features_answer_as_capabilities_say", Promise::Claimed)];

fn main() -> Result<ExitCode> {
    match &*std::env::args().skip(1).collect::<Vec<_>>() {
        [] => run_all(""),
        [filter] => run_all(filter),
        [filter, device, folder] => run_one(filter, device, folder.as_ref()),
        _ => bail!("usage: strict [FILTER]"),
    }
}

/// The suite starts its own program again with the same arguments, so each device needs a process.
fn run_all(filter: &str) -> Result<ExitCode> {
    let mut all_passed = true;
    for (device, batch) in DEVICES {
        let (folder, mut run) = (tempfile::tempdir()?, Command::new(std::env::current_exe()?));
        all_passed &= run
            .args([filter, device])
            .arg(folder.path())
            .env("GPU_BATCH", batch)
            .status()?
            .success();
    }
    Ok(if all_passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn plan_for(device: &str) -> Result<Arc<Plan>> {
    use Capability::{ConcurrentManagedAccess, MemoryPools, PoolExport};
    match device {
        "host" => Ok(Plan::lacking(&[])),
        // It takes the paths of the runtime that the CPU never does.
        "discrete" => Ok(Plan::discrete()
            .hiding(&[MemoryPools, PoolExport, ConcurrentManagedAccess])
            .with_graphs()),
        _ => bail!("the devices are host and discrete"),
    }
}

fn deliberate(case: &str) -> Option<Promise> {
    DELIBERATE.iter().find(|it| it.0 == case).map(|it| it.1)
}

/// The file that holds a case's breaches of one sort.
fn log(folder: &Path, case: &str, is_deliberate: bool) -> PathBuf {
    folder.join(format!("{case}.{}", if is_deliberate { "deliberate" } else { "breaches" }))
}

/// Ends the process at a breach, on whatever thread. The breach also goes to a file, since a case
/// may expect its peer process to die.
fn raise_alarm(folder: &Path, breach: &Breach) {
    let case = std::env::var("GPU_CONFORMANCE_CASE").unwrap_or_default();
    let is_deliberate = deliberate(&case) == Some(breach.promise);
    let file = File::options().create(true).append(true).open(log(folder, &case, is_deliberate));
    let (thread, trace) = (std::thread::current(), std::backtrace::Backtrace::capture());
    let thread = thread.name().unwrap_or("with no name");
    let written =
        file.and_then(|mut file| writeln!(file, "{breach}\non the thread {thread}\n{trace}"));
    if !is_deliberate || written.is_err() {
        eprintln!("{breach}");
        std::process::abort();
    }
}

fn failure(folder: &Path, case: &CaseReport) -> Option<String> {
    if let Ok(breaches) = std::fs::read_to_string(log(folder, &case.name, false)) {
        return Some(breaches);
    }
    let unbroken = deliberate(&case.name).filter(|_| !log(folder, &case.name, true).exists());
    match case.status {
        Status::Failed => case.reason.clone(),
        Status::Passed => unbroken.map(|promise| format!("it no longer breaks {promise:?}")),
        _ => None,
    }
}

fn run_one(filter: &str, device: &str, folder: &Path) -> Result<ExitCode> {
    let logs = folder.to_owned();
    let plan = plan_for(device)?.strict().with_alarm(move |breach| raise_alarm(&logs, breach));
    let backend = Arc::new(Wrapper::new(plan));
    let claims: Vec<_> = backend.devices()?[0].capabilities.iter().map(Capability::name).collect();
    let profile = Profile::from_json(&format!(r#"{{"version": 1, "capabilities": {claims:?}}}"#))?;
    let report = Suite::new(backend, profile).filter(filter).run(|_| {})?;
    let mut failed = 0;
    for case in &report.cases {
        if let Some(why) = failure(folder, case) {
            println!("FAILED  {}\n        {}", case.name, why.trim().replace('\n', "\n        "));
            failed += 1;
        }
    }
    let skipped = report.count(Status::Skipped);
    let passed = report.cases.len() - failed - skipped;
    println!("on a {device} device: {passed} passed, {failed} failed, {skipped} skipped");
    Ok(if failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

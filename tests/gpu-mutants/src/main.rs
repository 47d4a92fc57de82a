//! Shows that each broken backend fails the conformance case that is named for it, and that the
//! same wrapper with no flaw passes that case.
//!
//! `mutants FLAW CASE` runs one case, where `FLAW` may be `none`, and prints why it failed.

use std::collections::BTreeSet;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use gpu_conformance::{Profile, Status, Suite};
use gpu_mutants::{Flaw, Plan, Wrapper};
use parking_lot::Mutex;

/// The exit code for a case that ran and failed, as distinct from any trouble in running it.
const CASE_FAILED: u8 = 3;
/// Most of a trial's time is spent waiting at latches.
const TRIALS_AT_ONCE: usize = 8;

fn main() -> Result<ExitCode> {
    match &*std::env::args().skip(1).collect::<Vec<_>>() {
        [] => run_all(),
        [flaw, case] => run_one(flaw, case),
        _ => bail!("usage: mutants [FLAW CASE]"),
    }
}

fn run_one(name: &str, case: &str) -> Result<ExitCode> {
    let flaw = Flaw::ALL.iter().copied().find(|flaw| format!("{flaw:?}") == name);
    ensure!(flaw.is_some() || name == "none", "the flaws are none and {:?}", Flaw::ALL);
    // The CPU backend has no graphs of its own for a flaw to break.
    let plan = Plan::flawed(flaw);
    let needs_graphs = case.starts_with("graph::") || case.starts_with("batch::");
    let plan = if needs_graphs { plan.with_graphs() } else { plan };
    let backend = Arc::new(Wrapper::new(plan));
    let report = Suite::new(backend, Profile::built_in("cpu")?).filter(case).run(|_| {})?;
    let result = report.cases.iter().find(|result| result.name == case).context("no such case")?;
    println!("{}", result.reason.as_deref().unwrap_or("it passed"));
    match result.status {
        Status::Passed => Ok(ExitCode::SUCCESS),
        Status::Failed => Ok(CASE_FAILED.into()),
        status => bail!("the case ended as {status:?}"),
    }
}

/// Why `case` fails with the flaw `name`; `None` if it passes.
///
/// The suite starts its own program again with the same arguments, so each trial needs a process.
fn failure(name: &str, case: &str) -> Result<Option<String>> {
    let output = Command::new(std::env::current_exe()?).args([name, case]).output()?;
    match output.status.code() {
        Some(0) => Ok(None),
        Some(code) if code == i32::from(CASE_FAILED) => {
            Ok(Some(String::from_utf8_lossy(&output.stdout).into()))
        }
        _ => bail!("cannot run {case} on {name}: {}", String::from_utf8_lossy(&output.stderr)),
    }
}

fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (queue, results) = (Mutex::new(items.iter()), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..TRIALS_AT_ONCE {
            scope.spawn(|| {
                for result in std::iter::from_fn(|| queue.lock().next()).map(&work) {
                    results.lock().push(result);
                }
            });
        }
    });
    results.into_inner()
}

fn run_all() -> Result<ExitCode> {
    let cases = Vec::from_iter(Flaw::ALL.iter().map(|flaw| flaw.case()).collect::<BTreeSet<_>>());
    let control = |case: &&str| match failure("none", case)? {
        Some(why) => bail!("{case} fails with no flaw, so it proves nothing:\n{why}"),
        None => Ok(()),
    };
    in_parallel(&cases, control).into_iter().collect::<Result<()>>()?;
    println!("with no flaw, all {} cases pass", cases.len());

    let trial = |flaw: &Flaw| {
        let is_caught = failure(&format!("{flaw:?}"), flaw.case())?.is_some();
        let verdict = if is_caught { "caught" } else { "MISSED" };
        println!("{verdict}  {:<52}{}", flaw.description(), flaw.case());
        Ok(usize::from(is_caught))
    };
    let caught = in_parallel(Flaw::ALL, trial).into_iter().sum::<Result<usize>>()?;
    println!("{caught} of {} caught", Flaw::ALL.len());
    Ok(if caught == Flaw::ALL.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

//! `cargo xtask example-backend`: uses the conformance suite as a backend's author would.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cargo, process};

const CASE: &str = "raw::wait_holds_later_work";

pub(crate) fn run() -> Result<()> {
    // Seeded with the workspace's versions, which are known to build with the oldest Rust supported.
    std::fs::copy(
        cargo::root().join("Cargo.lock"),
        cargo::root().join("examples/backend/Cargo.lock"),
    )?;
    process::output(&mut example("fmt --check"))?;
    process::output(&mut example("clippy --all-targets -- -D warnings"))?;

    let results = tempfile::NamedTempFile::new()?;
    let printed = process::output(example("test").env("GPU_CONFORMANCE_JUNIT", results.path()))?;
    printed
        .lines()
        .filter(|line| line.starts_with("test result"))
        .for_each(|line| println!("{line}"));

    let listed = process::output(&mut example("test --test conformance -- --list"))?;
    let names: Vec<_> = listed.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    ensure!(names.contains(&CASE), "--list lacks {CASE}:\n{listed}");
    let reported = std::fs::read_to_string(results.path())?.matches("<testcase ").count();
    ensure!(reported == names.len(), "the JUnit file has {reported} of {} cases", names.len());
    let filtered = process::output(example("test --test conformance --").arg(CASE))?;
    ensure!(filtered.contains("ok. 1 passed"), "a filter did not pick one case:\n{filtered}");
    println!("--list, filters and JUnit output work");

    if process::output(&mut example("nextest --version")).is_ok() {
        process::output(&mut example("nextest run --no-tests=fail --test conformance raw::"))?;
        println!("cargo-nextest works");
    } else {
        println!("cargo-nextest is not installed, so it was not tried");
    }
    Ok(())
}

/// Cargo in the example, sharing the workspace's built dependencies.
fn example(arguments: &str) -> Command {
    let mut cargo = cargo::command();
    let target = std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into());
    cargo.current_dir(cargo::root().join("examples/backend"));
    cargo.env("CARGO_TARGET_DIR", cargo::root().join(target)).args(arguments.split(' '));
    cargo
}

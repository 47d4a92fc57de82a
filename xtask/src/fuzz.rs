//! `cargo xtask fuzz`: our parsers under libFuzzer, with stable Rust and a C++ compiler.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cargo, process};

/// What `cargo fuzz` passes when it uses no sanitizer.
const COVERAGE: &str = "--cfg fuzzing -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=4 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares -Cdebug-assertions -Cstrip=none";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// How long each parser gets.
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// Runs only the parsers whose names contain this.
    filter: Option<String>,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let target = cargo::Workspace::read()?.target;
    let corpora = target.join("fuzz");
    std::fs::create_dir_all(&corpora)?;
    let seeder = cargo::build(&["--package", "gpu-fuzz"], "gpu-fuzz")?;
    process::output(Command::new(seeder).current_dir(&corpora).env("TMPDIR", &target))?;

    // Naming the target keeps the flags away from build scripts.
    let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let mut build = cargo::command();
    build.args(["build", "--release", "--package", "gpu-fuzz", "--target", &host]);
    process::output(build.env("RUSTFLAGS", COVERAGE))?;
    let fuzzer = target.join(host).join("release/gpu-fuzz");

    let mut parsers = Vec::new();
    for folder in corpora.read_dir()? {
        parsers.extend(folder?.file_name().into_string());
    }
    parsers.retain(|name| name.contains(arguments.filter.as_deref().unwrap_or_default()));
    ensure!(!parsers.is_empty(), "no parser has such a name");
    process::in_parallel(&parsers, |name| {
        fuzz(&fuzzer, name, &corpora.join(name), arguments.seconds)
    })
}

fn fuzz(fuzzer: &Path, name: &str, corpus: &Path, seconds: u32) -> Result<()> {
    let (mut command, scratch) = (Command::new(fuzzer), tempfile::tempdir()?);
    command.current_dir(corpus).env("GPU_FUZZ_PARSER", name).env("TMPDIR", scratch.path());
    command.args([
        ".",
        "-timeout=5",
        "-malloc_limit_mb=512",
        &format!("-max_total_time={seconds}"),
    ]);
    let output = command.output()?;
    let log = String::from_utf8_lossy(&output.stderr);
    let report: Vec<_> = log.lines().filter(|line| !line.starts_with(['#', '\t'])).collect();
    ensure!(output.status.success(), "{name}, in {}:\n{}", corpus.display(), report.join("\n"));
    println!("{name}: {}", report.last().unwrap_or(&""));
    Ok(())
}

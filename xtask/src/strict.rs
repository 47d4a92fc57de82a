//! `cargo xtask strict`: the conformance suite over a backend that checks what it is promised.

use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Args;

use crate::{cargo, process};

#[derive(Args)]
pub(crate) struct Arguments {
    /// Runs only the cases whose names contain this. `RUST_BACKTRACE=1` shows where each breach was.
    filter: Option<String>,
}

pub(crate) fn run(Arguments { filter }: &Arguments) -> Result<ExitCode> {
    let strict = cargo::build(&["--package", "gpu-mutants"], "strict")?;
    process::pass_on(Command::new(strict).args(filter))
}

//! `cargo xtask mutants`: shows that the conformance suite catches broken backends.

use std::process::{Command, ExitCode};

use anyhow::Result;

use crate::{cargo, process};

pub(crate) fn run() -> Result<ExitCode> {
    process::pass_on(&mut Command::new(cargo::build(&["--package", "gpu-mutants"], "mutants")?))
}

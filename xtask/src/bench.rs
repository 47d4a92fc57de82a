//! `cargo xtask bench`: the benchmarks, built for speed.

use std::process::{Command, ExitCode};

use anyhow::Result;
use clap::Args;

use crate::{cargo, process};

#[derive(Args)]
pub(crate) struct Arguments {
    /// The device, such as `cuda:0` or `cpu`.
    #[arg(long, default_value = "auto")]
    device: String,
    /// Prints JSON.
    #[arg(long)]
    json: bool,
    /// Fails if a row misses its target, or if no row can be judged on this device.
    #[arg(long)]
    check: bool,
    /// Runs only the rows whose names contain one of these.
    filters: Vec<String>,
}

pub(crate) fn run(Arguments { device, json, check, filters }: &Arguments) -> Result<ExitCode> {
    let mut bench =
        Command::new(cargo::build(&["--release", "--package", "gpu-bench"], "gpu-bench")?);
    bench.args(["--device", device]).args(json.then_some("--json"));
    process::pass_on(bench.args(check.then_some("--check")).args(filters))
}

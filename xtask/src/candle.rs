//! `cargo xtask candle`: tests the kernel dialect against the published `candle-kernels` crate.

use std::process::{Command, ExitCode};

use anyhow::Result;

use crate::rocm::Choice;
use crate::sim::{Machine, Simulator};
use crate::{cargo, downloads, process};

const CRATE: &str = "candle-kernels";
pub(crate) const VERSION: &str = "0.11.1";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A device to run the sample on. Repeat it for more.
    #[arg(long = "device", default_value = "cpu")]
    devices: Vec<String>,
    /// An architecture to compile for. Repeat it for more.
    #[arg(long = "target", default_values = ["cpu", "sm_90", "gfx942"])]
    targets: Vec<String>,
    /// Compiles all of candle's run-time kernel files, and not only the four that are sampled.
    #[arg(long)]
    all: bool,
    /// Also runs the sample on `rocm`, with AMD's real libraries over our simulated driver.
    #[arg(long)]
    sim: bool,
    /// Only prints the folder of candle's sources, for running `candle-check` on another machine.
    #[arg(long)]
    print_sources: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let sources = downloads::published_crate(CRATE, VERSION)?.join("src");
    if arguments.print_sources {
        println!("{}", sources.display());
        return Ok(ExitCode::SUCCESS);
    }
    let program = cargo::build(&["--package", "candle-check"], "candle-check")?;
    let mut check = match arguments.sim {
        true => Simulator::prepare(Choice::default())?.command(&Machine::default(), &program)?,
        false => Command::new(program),
    };
    check.arg(sources).args(arguments.all.then_some("--all"));
    check.args(arguments.devices.iter().flat_map(|device| ["--device", device]));
    check.args(arguments.sim.then_some("--device=rocm"));
    check.args(arguments.targets.iter().flat_map(|target| ["--target", target]));
    let wants = |prefix| arguments.targets.iter().any(|target| target.starts_with(prefix));
    if wants("sm_") {
        check.env("CUDA_HOME", downloads::cuda()?);
    }
    if wants("gfx") {
        check.env("ROCM_PATH", downloads::rocm()?);
    }
    process::pass_on(&mut check)
}

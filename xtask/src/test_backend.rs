//! `cargo xtask test-backend`: the conformance suite on one backend.

use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::Args;

use crate::rocm::Choice;
use crate::sim::{self, Machine, Simulator};
use crate::{cargo, process};

#[derive(Args)]
#[command(mut_group("machine", |group| group.requires("sim")))]
#[command(mut_group("choice", |group| group.requires("sim")))]
pub(crate) struct Arguments {
    /// `cpu`, `cuda` or `rocm`, or one device such as `cuda:1`.
    backend: String,
    /// Runs only the cases whose names contain this.
    filter: Option<String>,
    /// Prints the report as JSON.
    #[arg(long)]
    json: bool,
    /// Runs the cases at their largest sizes.
    #[arg(long)]
    stress: bool,
    /// Tests `rocm` with no GPU: AMD's real libraries over our simulated driver.
    #[arg(long)]
    sim: bool,
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    rocm: Choice,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { backend, filter, json, stress, sim, machine, rocm } = arguments;
    let is_rocm = backend.split(':').next() == Some("rocm");
    ensure!(is_rocm || !sim, "--sim simulates an AMD driver, so it goes only with `rocm`");
    ensure!(
        !is_rocm || *sim || Path::new("/dev/kfd").exists(),
        "this machine has no AMD GPU: /dev/kfd is missing. To test AMD's real libraries over our \
         simulated driver, run `cargo xtask test-backend rocm --sim`"
    );
    let gpu = cargo::build_gpu()?;
    let mut command = if *sim {
        eprintln!("testing AMD's real libraries over our simulated driver, not AMD hardware");
        // The peer cases need a second device.
        let machine = Machine { gpus: machine.gpus.or(Some(2)), ..machine.clone() };
        Simulator::prepare(*rocm)?.command(&machine, &gpu)?
    } else {
        Command::new(gpu)
    };
    if is_rocm {
        sim::allow_many_queues(&mut command);
    }
    command
        .args(["test", backend])
        .args(json.then_some("--json"))
        .args(stress.then_some("--stress"));
    process::pass_on(command.args(filter))
}

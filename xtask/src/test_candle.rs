//! `cargo xtask test-candle`: candle's own GPU tests, and ours of candle, on the patched cudarc.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

use crate::rocm::Choice;
use crate::sim::{Machine, Simulator};
use crate::{candle, cargo, downloads, process};

/// The tests that `--quick` runs. They need few of candle's kernels.
const QUICK: [&str; 7] = [
    "matmul_tests::",
    "layout_tests::",
    "quantized_tests::qmm_cuda",
    "ours::cudarc::",
    "ours::graphs::",
    "ours::tensors::a_repeated_step",
    "ours::quantised::a_mixture",
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// `cpu`, `cuda` or `rocm`, or one device such as `cuda:1`.
    backend: String,
    /// Runs only the tests whose names contain one of these.
    filters: Vec<String>,
    /// Tests `rocm` with no GPU: AMD's real libraries over our simulated driver.
    #[arg(long)]
    sim: bool,
    /// Runs a few tests that together use each part of the patch.
    #[arg(long, conflicts_with = "filters")]
    quick: bool,
    /// Builds for speed, and also runs the example's two models, which it downloads.
    #[arg(long)]
    models: bool,
    /// Only prints the test program's path, for a machine without cargo. There, set GPU_DEVICE and
    /// give it the filters `_gpu`, `cuda` and `ours::`.
    #[arg(long)]
    print_program: bool,
}

/// `cargo`, in the workspace at `folder`, which shares our target folder's `candle` with the others.
pub(crate) fn cargo_in(folder: &str) -> Result<Command> {
    let mut command = cargo::command();
    command.current_dir(cargo::root().join(folder));
    command.env("CARGO_TARGET_DIR", cargo::Workspace::read()?.target.join("candle"));
    Ok(command)
}

/// Builds the target `name` of `tests/candle`.
pub(crate) fn build(arguments: &[&str], name: &str) -> Result<PathBuf> {
    let crates =
        ["candle-core", "candle-nn"].map(|it| downloads::published_crate(it, candle::VERSION));
    let crates = crates.into_iter().collect::<Result<Vec<_>>>()?;
    let mut cargo = cargo_in("tests/candle")?;
    cargo.env("CANDLE_CRATES", std::env::join_paths(crates)?);
    cargo.env("CUDARC_CRATE", downloads::published_crate("cudarc", "0.19.10")?);
    cargo::build_with(cargo, arguments, name)
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let Arguments { backend, filters, sim, quick, models, print_program } = arguments;
    ensure!(
        backend.starts_with("rocm") || !sim,
        "--sim simulates an AMD driver, so it goes only with `rocm`"
    );
    let profile: &[_] = if *models { &["--release", "--features=models"] } else { &[] };
    let program = build(&[&["--test", "suite"], profile].concat(), "suite")?;
    if *print_program {
        println!("{}", program.display());
        return Ok(ExitCode::SUCCESS);
    }
    let simulator = sim.then(|| Simulator::prepare(Choice::default())).transpose()?;
    if *sim {
        eprintln!("testing AMD's real libraries over our simulated driver, not AMD hardware");
    }
    let filters = if *quick { QUICK.map(String::from).to_vec() } else { filters.clone() };
    let wanted = |name: &&str| filters.is_empty() || filters.iter().any(|it| name.contains(it));
    let listing = process::output(Command::new(&program).args(["--list", "--format=terse"]))?;
    let all = listing.lines().filter_map(|line| line.strip_suffix(": test")).filter(wanted);
    // The simulator's ROCm 6 has no RCCL. `check-libraries` tests that on ROCm 7.
    let all =
        all.filter(|name| !(*sim && name.ends_with("a_world_of_one_reduces_to_its_own_values")));
    let (ours, theirs): (Vec<_>, Vec<_>) = all.partition(|name| name.starts_with("ours::"));
    // candle's other tests are of its own CPU code.
    let theirs: Vec<_> =
        theirs.into_iter().filter(|it| it.contains("_gpu") || it.contains("cuda")).collect();
    ensure!(!ours.is_empty() || !theirs.is_empty(), "no test matches {filters:?}");
    let run = |names: &[&str]| passing(&program, simulator.as_ref(), backend, names);
    let (our_passes, their_passes) = (run(&ours)?, run(&theirs)?);
    println!(
        "our tests of candle and cudarc: {our_passes} of {} pass. Of candle's own GPU tests:",
        ours.len()
    );
    println!("{their_passes} passed, {} failed", theirs.len() - their_passes);
    Ok(ExitCode::from(u8::from(our_passes + their_passes < ours.len() + theirs.len())))
}

/// How many of the tests `names` pass. If the program dies, none does.
fn passing(
    program: &Path,
    simulator: Option<&Simulator>,
    device: &str,
    names: &[&str],
) -> Result<usize> {
    if names.is_empty() {
        return Ok(0);
    }
    let mut command = match simulator {
        Some(simulator) => simulator.command(&Machine::default(), program)?,
        None => Command::new(program),
    };
    command.env("GPU_DEVICE", device).arg("--exact").args(names).stdout(Stdio::piped());
    let (mut child, mut passed) = (command.spawn()?, 0);
    for line in BufReader::new(child.stdout.take().context("it has no output")?).lines() {
        let line = line?;
        // A kernel's `printf` can break into a single test's line, but the summary comes last.
        if let Some((summary, _)) = line.split_once(" passed; ") {
            passed = summary.rsplit(' ').next().unwrap_or_default().parse()?;
        }
        println!("{line}");
    }
    let status = child.wait()?;
    ensure!(
        status.success() || passed < names.len(),
        "the tests passed, but their program did not: {status}"
    );
    Ok(passed)
}

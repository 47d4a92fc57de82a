//! `cargo xtask check-libraries`: gpu-blas, gpu-random and gpu-collective on AMD's real libraries over
//! our simulated driver.

use anyhow::{Result, ensure};
use gpu_blas::rocblas::{self, Rocblas};
use gpu_collective::nccl::{self, Nccl};

use crate::check_abi::{Declarations, check};
use crate::process::step;
use crate::rocm::Rocm;
use crate::sim::{Machine, Simulator};
use crate::{cargo, downloads};

/// A package, its test, the arguments that choose the cases, and what they show.
const RUNS: [(&str, &str, &str, &str); 4] = [
    ("gpu-random", "numbers", "", "random numbers"),
    ("gpu-blas", "products", "portable::", "the portable products"),
    (
        "gpu-blas",
        "rocblas",
        "--ignored",
        "rocBLAS takes our calls, and logs them as they were meant",
    ),
    ("gpu-collective", "ranks", "a_bad_call never_joins reductions", "RCCL with one rank"),
];

pub(crate) fn run() -> Result<()> {
    println!("AMD's real libraries over our simulated driver, not AMD hardware");
    let simulator = Simulator::over(Rocm::with_libraries()?)?;
    let hip = downloads::hip_headers("3.9.0")?;
    let headers = [&*simulator.rocm.root.join("usr/include"), &hip];
    let blas = Declarations(&[], rocblas::CONSTANTS, Rocblas::SIGNATURES);
    check("rocBLAS", &headers, "#include <rocblas/rocblas.h>\n", &blas)?;
    let collective = Declarations(&[], nccl::CONSTANTS, Nccl::SIGNATURES);
    check("RCCL", &headers, "#include <rccl/rccl.h>\n", &collective)?;

    for (package, test, arguments, title) in RUNS {
        step(title, || {
            let program = cargo::build(&["--package", package, "--test", test], test)?;
            let (mut command, log) = (
                simulator.command(&Machine::default(), &program)?,
                tempfile::NamedTempFile::new()?,
            );
            command.args(arguments.split_whitespace()).arg("--test-threads=1");
            command
                .env("GPU_DEVICE", "rocm")
                .env("GPU_TEST_RANKS", "1")
                .env("HSA_NO_SCRATCH_RECLAIM", "1");
            let output = command
                .env("ROCBLAS_LAYER", "2")
                .env("ROCBLAS_LOG_BENCH_PATH", log.path())
                .output()?;
            let said =
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            ensure!(output.status.success() && !said.contains("running 0 tests"), "{said}");
            Ok(())
        })?;
    }
    Ok(())
}

//! `cargo xtask sim`: AMD's real libraries over our simulated driver.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};

use crate::{cargo, downloads, process};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    machine: Machine,
    /// The program to run, and its arguments.
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// The machine to simulate.
#[derive(Args, Clone, Default)]
#[group(id = "machine")]
pub(crate) struct Machine {
    /// CPU sockets [default: 1]
    #[arg(long, value_parser = value_parser!(u32).range(1..=8))]
    pub(crate) sockets: Option<u32>,
    /// GPUs in all, spread over the sockets [default: 1; 2 for test-backend]
    #[arg(long, value_parser = value_parser!(u32).range(1..=16))]
    pub(crate) gpus: Option<u32>,
    /// The GPUs' architecture [default: gfx942]
    #[arg(long, value_parser = ["gfx90a", "gfx942", "gfx1100"])]
    pub(crate) arch: Option<String>,
}

pub(crate) struct Simulator {
    rocm: PathBuf,
    library: PathBuf,
}

impl Simulator {
    /// Builds the simulator, and finds or installs ROCm.
    pub(crate) fn prepare() -> Result<Self> {
        let rocm = downloads::rocm()?;
        let library = cargo::build(&["--package", "kfd-sim", "--lib"], "kfd_sim")?;
        Ok(Self { rocm, library })
    }

    /// `program`, set up to run over the simulated `machine`.
    pub(crate) fn command(&self, machine: &Machine, program: impl AsRef<OsStr>) -> Result<Command> {
        let state = self.library.with_file_name("kfd-sim");
        let mut command = Command::new(program);
        // The loader splits LD_PRELOAD at spaces, so such a path has to go through the search path.
        let (folder, file) = (self.library.with_file_name(""), self.library.file_name());
        if self.library.to_string_lossy().contains(' ') {
            command.env("LD_LIBRARY_PATH", prepend(folder.as_os_str(), "LD_LIBRARY_PATH"));
            command.env("LD_PRELOAD", prepend(file.unwrap_or_default(), "LD_PRELOAD"));
        } else {
            command.env("LD_PRELOAD", prepend(self.library.as_os_str(), "LD_PRELOAD"));
        }
        ensure!(!folder.to_string_lossy().contains(':'), "cannot preload from a path with a colon");
        command
            .env("ROCM_PATH", &self.rocm)
            .env("KFD_SIM_DIR", &state)
            .env("GPU_KEEP_SOURCES", state.join("sources"))
            .env("KFD_SIM_SOCKETS", machine.sockets.unwrap_or(1).to_string())
            .env("KFD_SIM_GPUS", machine.gpus.unwrap_or(1).to_string())
            .env("KFD_SIM_ARCH", machine.arch.as_deref().unwrap_or("gfx942"))
            // The simulator has no copy engines, so the runtime must copy with kernels.
            .env("HSA_ENABLE_SDMA", "0")
            // Each block of simulated device memory holds a descriptor, so the blocks that the
            // runtime keeps from old streams' argument buffers would look like a leak.
            .env("HIP_FORCE_DEV_KERNARG", "0")
            // Up to this many KiB, on the stream's own queue. The runtime's stand-in for an engine
            // is one queue, where a copy that is held at a latch stalls those of other streams.
            .env("GPU_FORCE_BLIT_COPY_SIZE", "4000000");
        allow_many_queues(&mut command);
        Ok(command)
    }
}

/// HIP spreads all streams over 4 hardware queues, where one that is held at a latch stalls others.
pub(crate) fn allow_many_queues(command: &mut Command) {
    if std::env::var_os("GPU_MAX_HW_QUEUES").is_none() {
        command.env("GPU_MAX_HW_QUEUES", "16");
    }
}

fn prepend(first: &OsStr, variable: &str) -> OsString {
    let rest = std::env::var_os(variable).filter(|rest| !rest.is_empty());
    rest.map_or(first.into(), |rest| [first, &rest].join(OsStr::new(":")))
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode> {
    let mut command = Simulator::prepare()?.command(&arguments.machine, &arguments.command[0])?;
    process::pass_on(command.args(&arguments.command[1..]))
}

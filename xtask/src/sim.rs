//! `cargo xtask sim`: AMD's real libraries over our simulated driver.

use std::ffi::{OsStr, OsString};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Result, ensure};
use clap::{Args, value_parser};

use crate::rocm::{Choice, Rocm};
use crate::{cargo, process};

#[derive(Args)]
pub(crate) struct Arguments {
    #[command(flatten)]
    machine: Machine,
    #[command(flatten)]
    rocm: Choice,
    /// Only relinks the program, for a command that is already over the simulator.
    #[arg(long, hide = true, value_name = "FOLDER")]
    relink_into: Option<PathBuf>,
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
    pub(crate) rocm: Rocm,
    library: PathBuf,
}

impl Simulator {
    /// Builds the simulator, and finds or installs ROCm.
    pub(crate) fn prepare(choice: Choice) -> Result<Self> {
        Self::over(Rocm::get(choice)?)
    }

    pub(crate) fn over(rocm: Rocm) -> Result<Self> {
        let library = cargo::build(&["--package", "kfd-sim", "--lib"], "kfd_sim")?;
        Ok(Self { rocm, library })
    }

    /// Where relinked copies of programs are kept.
    fn copies(&self) -> PathBuf {
        self.library.with_file_name("kfd-sim").join("programs")
    }

    /// `program`, set up to load this ROCm, with no simulator.
    pub(crate) fn without_driver(&self, program: &Path) -> Result<Command> {
        let mut command = Command::new(self.rocm.runnable(program, &self.copies())?);
        command.env("ROCM_PATH", &self.rocm.root);
        Ok(command)
    }

    /// `program`, set up to run over the simulated `machine`.
    pub(crate) fn command(&self, machine: &Machine, program: &Path) -> Result<Command> {
        let state = self.library.with_file_name("kfd-sim");
        let mut command = self.without_driver(program)?;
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
    let (program, words) = (Path::new(&arguments.command[0]), &arguments.command[1..]);
    if let Some(copies) = &arguments.relink_into {
        let program = Rocm::get(arguments.rocm)?.runnable(program, copies)?;
        return process::pass_on(Command::new(program).args(words));
    }
    let simulator = Simulator::prepare(arguments.rocm)?;
    if !simulator.rocm.needs_relinking() {
        return process::pass_on(simulator.command(&arguments.machine, program)?.args(words));
    }
    let mut command = simulator.command(&arguments.machine, &find(program))?;
    // The program that loads ROCm may be one that `env`, `timeout` or `gdb` is told to start.
    for word in words.iter().map(Path::new) {
        let is_path = word.components().count() > 1;
        command.arg(if is_path {
            simulator.rocm.runnable(word, &simulator.copies())?
        } else {
            word.into()
        });
    }
    // Or it may be one that cargo has yet to build.
    let (xtask, copies) = (std::env::current_exe()?, simulator.copies());
    let runner = format!("{} sim --rocm 7 --relink-into {} --", xtask.display(), copies.display());
    let platform = std::env::consts::ARCH.to_uppercase();
    command.env(format!("CARGO_TARGET_{platform}_UNKNOWN_LINUX_GNU_RUNNER"), runner);
    process::pass_on(command.arg0(program))
}

/// The file that a shell would run for `program`. Cargo needs no ROCm, and stays where it is.
fn find(program: &Path) -> PathBuf {
    let is_searched = program.components().count() == 1 && program != Path::new("cargo");
    let path = std::env::var_os("PATH").filter(|_| is_searched);
    let mut places = path.iter().flat_map(std::env::split_paths).map(|folder| folder.join(program));
    places.find(|file| file.is_file()).unwrap_or(program.into())
}

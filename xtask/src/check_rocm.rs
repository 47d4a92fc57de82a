//! `cargo xtask check-rocm`: all that can be shown of ROCm with no AMD GPU.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::cargo;
use crate::process::{self, step};
use crate::rocm::{Choice, Version};
use crate::sim::{Machine, Simulator};

type Variables = &'static [(&'static str, &'static str)];

/// What the user's shell must not change about a check.
const CLEARED: [&str; 9] = [
    "GPU_DEVICE",
    "HIP_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "GPU_BATCH",
    "GPU_ROCM_POOLS",
    "GPU_ROCM_IPC_EVENTS",
    "KFD_SIM_MEMORY_MIB",
    "KFD_SIM_REFUSE_MIB",
];

/// Sockets, GPUs, variables, and which of the machine's GPUs must be `rocm:0`, `rocm:1` and so on.
const DISCOVERY: [(u32, u32, Variables, &[u32]); 5] = [
    (1, 1, &[], &[0]),
    (2, 4, &[], &[0, 1, 2, 3]),
    (2, 4, &[("HIP_VISIBLE_DEVICES", "3,0")], &[3, 0]),
    (2, 4, &[("ROCR_VISIBLE_DEVICES", "2,1")], &[2, 1]),
    (2, 4, &[("ROCR_VISIBLE_DEVICES", "3,1,2"), ("HIP_VISIBLE_DEVICES", "1,0")], &[1, 3]),
];

/// A module of kfd-sim's `on_rocm` test, with the sockets and GPUs and the variables that it needs.
const BACKEND_TESTS: [(&str, u32, Variables); 9] = [
    ("loading", 1, &[]),
    ("two_sockets", 2, &[]),
    ("ranges", 2, &[]),
    ("unmapped", 2, &[]),
    ("transfers", 1, &[]),
    ("hip_events", 1, &[]),
    ("exiting", 1, &[]),
    ("pools::", 1, &[("KFD_SIM_MEMORY_MIB", "1024")]),
    ("short_of_memory", 1, &[("KFD_SIM_MEMORY_MIB", "256"), ("KFD_SIM_REFUSE_MIB", "96")]),
];

/// The cases that do not pass on the simulated GPU, with their statuses.
const NOT_PASSED: [(&str, &str); 8] = [
    ("attributes::a_dependent_launch_starts_early", "skipped"),
    ("attributes::clusters_have_the_size_that_is_asked_for", "skipped"),
    ("attributes::tensor_maps_move_tiles_in_order", "skipped"),
    ("batch::branches_run_at_once", "skipped"),
    ("raw::host_shares_the_address_space", "skipped"),
    ("graph_memory::growing_temporaries_cost_the_largest", "expected_failure"),
    ("graph_memory::an_arena_costs_its_largest_graph", "expected_failure"),
    ("weights::read_only_import_is_protected", "skipped"),
];

/// The cases that fail besides on ROCm 6.
const FAILING_ON_6: [&str; 2] =
    ["dialect::failed_assert_loses_the_device", "fault::trap_loses_the_device"];

struct Checks {
    simulator: Simulator,
    gpu: PathBuf,
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Runs the suite once, and not also on gfx1100 and with batching
    #[arg(long)]
    quick: bool,
    #[command(flatten)]
    rocm: Choice,
}

pub(crate) fn run(&Arguments { quick, rocm: choice }: &Arguments) -> Result<()> {
    println!("AMD's real libraries over our simulated driver, not AMD hardware");
    let checks = Checks { simulator: Simulator::prepare(choice)?, gpu: cargo::build_gpu()? };
    let tests = cargo::build(&["--package", "kfd-sim", "--test", "on_rocm"], "on_rocm")?;
    step("no library", || checks.no_library())?;
    step("no device", || checks.no_device())?;
    step("discovery", || process::in_parallel(&DISCOVERY, |case| checks.discovery(case)))?;
    step("agent cache, HIP's traps and out-of-memory", || {
        process::in_parallel(&BACKEND_TESTS, |module| checks.backend_tests(&tests, module))
    })?;
    let runs: [(_, Variables); 3] =
        [("gfx942", &[]), ("gfx1100", &[]), ("gfx942", &[("GPU_BATCH", "1")])];
    for (architecture, variables) in runs.into_iter().take(if quick { 1 } else { 3 }) {
        step(&format!("suite on {architecture} with {variables:?}"), || {
            let rest = checks.suite(architecture, variables, None)?;
            let is_six = checks.simulator.rocm.version == Version::Six;
            let failing =
                FAILING_ON_6.iter().filter(|_| is_six).map(|&it| (it, "expected_failure"));
            let expected = NOT_PASSED.into_iter().chain(failing);
            let expected = expected.map(|(name, status)| (name.into(), status.into())).collect();
            ensure!(rest == expected, "the cases that did not pass are {rest:#?}");
            Ok(())
        })?;
    }
    step("pool cases with HIP's pools off", || {
        checks.suite("gfx942", &[("GPU_ROCM_POOLS", "off")], Some("pool")).map(drop)
    })?;
    step("IPC cases with HIP's own events", || {
        let rest = checks.suite("gfx942", &[("GPU_ROCM_IPC_EVENTS", "hip")], Some("ipc::"))?;
        ensure!(rest.is_empty(), "the cases that did not pass are {rest:#?}");
        Ok(())
    })?;
    step("`xtask sim` and `xtask test-backend`", || checks.own_commands())?;
    let examples = build_examples()?;
    step("examples", || process::in_parallel(&examples, |example| checks.example(example)))
}

fn build_examples() -> Result<Vec<PathBuf>> {
    let build = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry?.path();
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        cargo::build(&["--package", "gpu-runtime", "--examples"], &name)
    };
    let server = cargo::build(&["--package", "paged-server"], "paged_server");
    let folder = cargo::root().join("crates/gpu-runtime/examples");
    folder.read_dir()?.map(build).chain([server]).collect()
}

fn machine(sockets: u32, gpus: u32, architecture: &str) -> Machine {
    Machine { sockets: Some(sockets), gpus: Some(gpus), arch: Some(architecture.into()) }
}

impl Checks {
    fn simulated(
        &self,
        machine: &Machine,
        variables: Variables,
        program: &Path,
    ) -> Result<Command> {
        let mut command = self.simulator.command(machine, program)?;
        for variable in CLEARED {
            command.env_remove(variable);
        }
        command.envs(variables.iter().copied());
        Ok(command)
    }

    /// Asking for ROCm must be an error, not a crash, that says each of `parts`.
    fn refuses(mut gpu: Command, parts: &[&str]) -> Result<()> {
        let output = gpu.args(["test", "rocm"]).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        let is_error = output.status.code().is_some_and(|code| code != 0 && code != 101);
        ensure!(is_error, "`gpu test rocm` ended with {}:\n{said}", output.status);
        let missing: Vec<_> = parts.iter().filter(|part| !said.contains(**part)).collect();
        ensure!(missing.is_empty(), "the error does not say {missing:?}:\n{said}");
        Ok(())
    }

    fn no_library(&self) -> Result<()> {
        if Path::new("/opt/rocm").exists() {
            println!("not checked: no library, because this machine's /opt/rocm cannot be hidden");
            return Ok(());
        }
        let (empty, mut gpu) = (tempfile::tempdir()?, Command::new(&self.gpu));
        gpu.env("ROCM_PATH", empty.path()).env_remove("LD_LIBRARY_PATH");
        let tried = empty.path().join("lib/libamdhip64.so.7").display().to_string();
        Self::refuses(
            gpu,
            &["cannot load HIP", &tried, "/opt/rocm/lib/libamdhip64.so.6", "ROCM_PATH"],
        )
    }

    fn no_device(&self) -> Result<()> {
        const PARTS: [&str; 3] = ["finds no AMD GPU", "/dev/kfd", "code 100"];
        let hidden = &[("ROCR_VISIBLE_DEVICES", "7")];
        Self::refuses(self.simulated(&Machine::default(), hidden, &self.gpu)?, &PARTS)?;
        let mut without_driver = self.simulator.without_driver(&self.gpu)?;
        without_driver.env("ROCR_VISIBLE_DEVICES", "99");
        Self::refuses(without_driver, &PARTS)
    }

    fn discovery(
        &self,
        &(sockets, gpus, variables, expected): &(u32, u32, Variables, &[u32]),
    ) -> Result<()> {
        let mut gpu = self.simulated(&machine(sockets, gpus, "gfx942"), variables, &self.gpu)?;
        let report: Value = serde_json::from_str(&process::output(gpu.args(["info", "--json"]))?)?;
        let devices = report["devices"].as_array().context("`gpu info` lists no devices")?;
        let devices: Vec<_> = devices.iter().filter(|device| device["backend"] == "rocm").collect();
        let case = format!("{gpus} GPUs on {sockets} sockets with {variables:?}");
        ensure!(devices.len() == expected.len(), "{case} gives {devices:#?}");

        for (device, &gpu) in devices.into_iter().zip(expected) {
            let hsa = &device["hsa"];
            let is_right = device["pci_address"] == format!("0000:{:02x}:00.0", 0x10 + 8 * gpu)
                && hsa["node_id"] == sockets + gpu
                && hsa["nearest_cpu_node"] == gpu * sockets / gpus
                && hsa["cpu_pool"]["grain"] == "fine"
                && hsa["kernarg_pool"]["granule"] == 4096
                && hsa["gpu_pool"]["size"] == 4_u64 << 30
                // The simulated GPU has `xnack-`.
                && !device["capabilities"].to_string().contains("managed_page_migration");
            ensure!(is_right, "{case} gives for GPU {gpu}: {device:#}");
        }
        Ok(())
    }

    fn backend_tests(
        &self,
        tests: &Path,
        &(module, size, variables): &(&str, u32, Variables),
    ) -> Result<()> {
        let mut command = self.simulated(&machine(size, size, "gfx942"), variables, tests)?;
        // One at a time, because a latch in one test holds up every host function in the process.
        let output = command.args([module, "--test-threads=1"]).output()?;
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        ensure!(output.status.success() && !log.contains("running 0 tests"), "{module}:\n{log}");
        Ok(())
    }

    fn own_commands(&self) -> Result<()> {
        let xtask = || std::env::current_exe().map(Command::new);
        let mut info = xtask()?;
        let version = self.simulator.rocm.version as u32;
        info.args(
            format!("sim --rocm {version} --sockets 2 --gpus 3 --arch gfx1100 -- env").split(' '),
        );
        let listed = process::output(info.arg(&self.gpu).arg("info"))?;
        let parts = ["rocm:2", "gfx1100", &format!("HIP {version}.")];
        ensure!(parts.iter().all(|part| listed.contains(part)), "{listed}");
        if !Path::new("/dev/kfd").exists() {
            let refused = process::output(xtask()?.args(["test-backend", "rocm"]));
            ensure!(refused.is_err_and(|it| it.to_string().contains("rocm --sim")));
        }
        Ok(())
    }

    /// Each example checks its own results, on the device that `auto` picks.
    fn example(&self, example: &Path) -> Result<()> {
        // Hides NVIDIA's cards. HIP reads that variable too, unless its own is set.
        let only_amd = &[("CUDA_VISIBLE_DEVICES", ""), ("HIP_VISIBLE_DEVICES", "0")];
        let scratch = tempfile::tempdir()?;
        let mut command = self.simulated(&Machine::default(), only_amd, example)?;
        let printed = process::output(command.current_dir(&scratch))?;
        ensure!(printed.contains("rocm:0"), "{} ran elsewhere:\n{printed}", example.display());
        Ok(())
    }

    /// Runs the suite, which must succeed, and gives the cases that did not pass with their statuses.
    fn suite(
        &self,
        architecture: &str,
        variables: Variables,
        filter: Option<&str>,
    ) -> Result<BTreeMap<String, String>> {
        let mut gpu = self.simulated(&machine(1, 2, architecture), variables, &self.gpu)?;
        let output = gpu.args(["test", "rocm", "--json"]).args(filter).output()?;
        let report: Value = serde_json::from_slice(&output.stdout)
            .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())?;
        let cases = report["cases"].as_array().context("the report has no cases")?;
        let rest: Vec<_> = cases.iter().filter(|case| case["status"] != "passed").collect();
        ensure!(output.status.success() && report["simulated"] == true, "{rest:#?}");
        println!("  {} of {} passed", cases.len() - rest.len(), cases.len());
        let text = |case: &Value, key| case[key].as_str().unwrap_or_default().to_owned();
        Ok(rest.into_iter().map(|case| (text(case, "name"), text(case, "status"))).collect())
    }
}

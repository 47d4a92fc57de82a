//! Getting a kernel ready in a new process: from our disk cache, or by compiling it.

use std::ffi::CString;
use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use cudarc::driver::CudaContext;
use cudarc::nvrtc::{Ptx, result, sys};
use gpu_runtime::Device;

use crate::bench::Bench;
use crate::measure::{Contest, Figures};

#[derive(Clone, Copy, ValueEnum)]
pub enum Way {
    Ours,
    Driver,
}

/// Seconds from source text to a kernel that can be launched, with the device already open.
pub fn load(device: &Device, way: Way) -> Result<f64> {
    let context =
        matches!(way, Way::Driver).then(|| CudaContext::new(device.info().index)).transpose()?;
    let start = Instant::now();
    let Some(context) = context else {
        let _kernel = device.compile(gpu_kernels::BENCH)?.kernel("vector_add")?;
        return Ok(start.elapsed().as_secs_f64());
    };
    let source = CString::new(gpu_kernels::BENCH)?;
    let program = result::create_program(&source, None)?;
    // SAFETY: the program is live, and the cubin's buffer has the size that NVRTC gave.
    let cubin = unsafe {
        result::compile_program(
            program,
            &[format!("--gpu-architecture={}", device.info().architecture)],
        )?;
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program, &mut size).result()?;
        let mut cubin = vec![0u8; size];
        sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast()).result()?;
        cubin
    };
    let _function = context.load_module(Ptx::from_binary(cubin))?.load_function("vector_add")?;
    Ok(start.elapsed().as_secs_f64())
}

pub fn cached(bench: &Bench) -> Result<Figures> {
    // The round that warms up fills it.
    let cache = tempfile::tempdir()?;
    let in_new_process = |way: &str| -> Result<f64> {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["--device", &bench.device.to_string(), "--load", way]);
        // NVRTC has a cache of its own, with which the baseline would not be compiling.
        let output =
            command.env("GPU_CACHE_DIR", cache.path()).env("CUDA_CACHE_DISABLE", "1").output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(String::from_utf8(output.stdout)?.trim().parse()?)
    };
    let mut contest = Contest::new(|| in_new_process("ours"));
    if bench.driver.is_some() {
        contest.against("driver", || in_new_process("driver"));
    }
    contest.run(3)
}

//! `cargo xtask published-kernels`: compiles the `.cu` files of crates in the registry, unmodified.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::check_kernels::sources;
use crate::{cargo, downloads, process};

const TARGETS: [&str; 3] = ["cpu", "sm_90", "gfx942"];

/// A crate, its version, the folder of its kernels, and the folder of their headers.
const CRATES: [(&str, &str, &str, &str); 5] = [
    ("candle-kernels", "0.11.1", "src/moe", "src"),
    ("candle-rotary", "0.0.1", "kernels", "kernels"),
    ("dfdx", "0.13.0", "src", "src/tensor_ops/utilities"),
    ("mistralrs-paged-attn", "0.8.1", "src/cuda", "src/cuda"),
    ("mistralrs-quant", "0.8.1", "kernels", "kernels"),
];

/// The files that are taken without `--all`. They are quick, and have host code, templates and PTX among them.
const QUICK: [&str; 6] = [
    "rotary.cu",
    "adam.cu",
    "copy_blocks_kernel.cu",
    "reshape_and_cache_kernel.cu",
    "dequant.cu",
    "hqq.cu",
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Compiles every file that has a kernel, and not only a few
    #[arg(long)]
    all: bool,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (gpu, cuda, rocm) = (cargo::build_gpu()?, downloads::cuda()?, downloads::rocm()?);
    let mut jobs = Vec::new();
    for (name, version, kernels, headers) in CRATES {
        let root = downloads::published_crate(name, version)?;
        for file in sources(&root.join(kernels))? {
            let is_wanted = arguments.all || QUICK.iter().any(|quick| file.ends_with(quick));
            if is_wanted && std::fs::read_to_string(&file)?.contains("__global__") {
                jobs.push((name, file, root.join(headers)));
            }
        }
    }
    ensure!(jobs.len() >= QUICK.len(), "only {} files were found", jobs.len());
    process::in_parallel(&jobs, |(name, file, headers)| {
        let mut command = Command::new(&gpu);
        command.env("CUDA_HOME", &cuda).env("ROCM_PATH", &rocm).env("GPU_CACHE_BYTES", "0");
        command.args(["compile", "--json"]).arg(file).arg("-I").arg(headers);
        command.args(TARGETS.iter().flat_map(|target| ["--target", target]));
        let report: Value = serde_json::from_str(&process::output(&mut command)?)?;
        let kernels = report["kernels"].as_array().map_or(0, Vec::len);
        ensure!(kernels > 0, "{} has no kernel", file.display());
        let file = file.file_name().unwrap_or_default().display();
        println!("{name}: {file} has {kernels} kernels");
        Ok(())
    })?;
    println!("{} files compile for {}", jobs.len(), TARGETS.join(", "));
    Ok(())
}

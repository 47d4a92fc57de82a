//! `cargo xtask check-kernels`: every shared kernel file through the vendors' real compilers.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{cargo, downloads, process};

const TARGETS: [&str; 5] = ["gfx90a", "gfx942", "gfx1100", "sm_80", "sm_90"];

pub(crate) fn run() -> Result<()> {
    let (gpu, rocm) = (cargo::build_gpu()?, downloads::rocm()?);
    let cuda = downloads::conda("nvrtc-12.9.86", &["cuda-nvrtc=12.9.86"])?;
    let files = sources(&cargo::root().join("kernels"))?;
    ensure!(!files.is_empty(), "there is no .cu file under kernels/");
    // An empty kernel cache, so that the compilers really run.
    let scratch = tempfile::tempdir()?;
    let compile = |file: &PathBuf| {
        let mut command = Command::new(&gpu);
        command
            .env("ROCM_PATH", &rocm)
            .env("CUDA_HOME", &cuda)
            .env("GPU_CACHE_DIR", scratch.path());
        let bundle = tempfile::NamedTempFile::new_in(&scratch)?.into_temp_path();
        command.arg("compile").arg(file).arg("--json").arg("-o").arg(&bundle);
        command.args(TARGETS.iter().flat_map(|target| ["--target", target]));
        let report: Value = serde_json::from_str(&process::output(&mut command)?)?;
        let kernels = report["kernels"].as_array().map_or(0, Vec::len);
        let name = file.strip_prefix(cargo::root())?.display();
        ensure!(kernels > 0, "{name} has no kernel");
        println!("{name}: {kernels} kernels compile for {}", TARGETS.join(", "));
        Ok(())
    };
    process::in_parallel(&files, compile)
}

/// Every `.cu` file under `folder`, in order.
fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in folder.read_dir().with_context(|| format!("cannot list {}", folder.display()))? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(sources(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "cu") {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

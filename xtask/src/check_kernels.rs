//! `cargo xtask check-kernels`: every shared kernel file through the vendors' real compilers.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::{cargo, downloads, process};

const TARGETS: [&str; 5] = ["gfx90a", "gfx942", "gfx1100", "sm_80", "sm_90"];

/// A construct, the target that has it, and a source that uses it.
const VENDORS_OWN: [(&str, &str, &str); 3] = [
    (
        "tensor cores",
        "sm_90",
        "#include <mma.h>
         __global__ void k(float* out) {
             nvcuda::wmma::fragment<nvcuda::wmma::accumulator, 16, 16, 16, float> sums;
             nvcuda::wmma::fill_fragment(sums, 1);
             nvcuda::wmma::store_matrix_sync(out, sums, 16, nvcuda::wmma::mem_row_major);
         }",
    ),
    (
        "textures",
        "sm_90",
        "__global__ void k(cudaTextureObject_t t, float* out) { *out = tex2D<float>(t, 1, 2); }",
    ),
    (
        "AMD built-ins",
        "gfx942",
        "__global__ void k(int* x) { *x = __builtin_amdgcn_readfirstlane(*x); }",
    ),
];

pub(crate) fn run() -> Result<()> {
    let gpu = cargo::build_gpu()?;
    shared_files_compile(&gpu)?;
    process::step("the CUDA backend's own kernels", built_ins_assemble)?;
    process::step("vendors' own constructs, and portable options", || single_sources(&gpu))
}

/// With the last assembler that still has the oldest targets.
fn built_ins_assemble() -> Result<()> {
    let tools = downloads::conda("nvcc-tools-12.9.86", &["cuda-nvcc-tools=12.9.86"])?;
    let mut command = cargo::command();
    command.env("PTXAS", tools.join("bin/ptxas"));
    command.args(["test", "--package", "gpu-cuda", "--lib", "--", "--ignored", "built_in"]);
    process::output(&mut command).map(drop)
}

fn single_sources(gpu: &Path) -> Result<()> {
    let (rocm, cuda, scratch) = (downloads::rocm()?, downloads::cuda()?, tempfile::tempdir()?);
    let compile = |text: &str, target: &str, options: &[&str]| {
        let file = tempfile::Builder::new().suffix(".cu").tempfile_in(&scratch)?;
        std::fs::write(&file, text)?;
        let mut command = Command::new(gpu);
        command.env("ROCM_PATH", &rocm).env("CUDA_HOME", &cuda).env("GPU_CACHE_BYTES", "0");
        command.arg("compile").arg(file.path()).args(["--target", target]);
        process::output(command.args(options.iter().flat_map(|it| ["--option", it])))
    };
    process::in_parallel(&["sm_90", "gfx942", "cpu"], |&target| {
        for (construct, home, text) in VENDORS_OWN {
            match compile(text, target, &[]) {
                Ok(_) => ensure!(target == home, "{target} accepts {construct}"),
                Err(error) if target == home => return Err(error),
                Err(error) => ensure!(format!("{error}").contains(construct), "{error}"),
            }
        }
        let text = "template <class T> concept Any = true;
                    __global__ void k(float* x) { static_assert(Any<int>); *x = sinf(*x) + N; }";
        compile(text, target, &["-std=c++20", "--use_fast_math", "-DN=1"]).map(drop)
    })
}

/// With an NVRTC that has no toolkit beside it, so that our headers stand in.
fn shared_files_compile(gpu: &Path) -> Result<()> {
    let rocm = downloads::rocm()?;
    let cuda = downloads::conda("nvrtc-12.9.86", &["cuda-nvrtc=12.9.86"])?;
    let files = sources(&cargo::root().join("kernels"))?;
    ensure!(!files.is_empty(), "there is no .cu file under kernels/");
    // An empty kernel cache, so that the compilers really run.
    let scratch = tempfile::tempdir()?;
    let compile = |file: &PathBuf| {
        let mut command = Command::new(gpu);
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

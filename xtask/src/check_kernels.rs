//! `cargo xtask check-kernels`: every shared kernel file through the vendors' real compilers.

mod amd_arithmetic;
mod coverage;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::Args;
use gpu_compiler::{Bundle, Image};
use gpu_kernels::intrinsics::PARTS;
use serde_json::Value;

use crate::process::step;
use crate::rocm::{Choice, Rocm};
use crate::{cargo, downloads, process};

const TARGETS: [&str; 5] = ["gfx90a", "gfx942", "gfx1100", "sm_80", "sm_90"];

/// A construct, the target that has it, and a source that uses it.
const VENDORS_OWN: [(&str, &str, &str); 2] = [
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

/// What a file written for HIP expects of the types whose functions the dialect replaces.
const HIP_IDIOMS: &str = "
    __global__ void without_an_include(__half2* x) { x->data *= 2; *x += ++x[1] * __hne2(x[2], -x[3]); }
    #include <hip/hip_cooperative_groups.h>
    #include <hip/hip_fp16.h>
    namespace cg = cooperative_groups;
    __device__ unsigned rank(const cg::thread_group& group) { return group.thread_rank(); }
    __global__ void log1p(__half* x, int* n) {
        const auto tile = cg::tiled_partition<8>(cg::this_thread_block());
        *n = rank(tile) + cg::tiled_partition(cg::this_thread_block(), 4).size() + cg::coalesced_threads().size();
        *x = __shfl_xor(*x, 1) + __half(std::log1p(1.0f) + std::expm1(2) + min(*n, 2.5f) + max('a', 1.5));
        cg::sync(tile);
    }";
/// PyTorch's extensions compile with HIP's conversions off.
const WITHOUT_HALF_CONVERSIONS: &str = "
    #include <cuda_fp16.h>
    __global__ void k(__half* x) { *x = __hadd_sat(__int2half_rz(__half2int_rn(x[1])), x[2] * x[3]); }";
/// What only one of the compilers would stumble over, beside host code.
const EASILY_LOST: &str = "
    #include <arpa/inet.h>
    #include <charconv>
    #include <cub/cub.cuh>
    #if __BYTE_ORDER == __BIG_ENDIAN
    #error every target is little-endian
    #endif
    __global__ void takes_a_handle(cudaEvent_t event) {}
    constexpr int MASK1 = 2, UNROLLED = MASK1;
    __global__ void k(__half2* x) {
        __half2 sum;
        sum = {};
        #pragma unroll UNROLLED
        for (int at = 0; at < 8; ++at) x[at] = sum;
    }
    void launch(__half2* x) { k<<<1, 1>>>(x); }";

#[derive(Args)]
pub(crate) struct Arguments {
    /// Folds every sample in the table of intrinsics, and has NVRTC check its types too
    #[arg(long)]
    thorough: bool,
    #[command(flatten)]
    rocm: Choice,
}

/// The `gpu` command, and the vendors' compilers for it to load.
#[derive(Clone)]
struct Compilers {
    gpu: PathBuf,
    rocm: PathBuf,
    cuda: PathBuf,
}

impl Compilers {
    /// With no kernel cache, so that the compilers really run.
    fn command(&self, source: &Path, bundle: &Path) -> Command {
        let mut command = Command::new(&self.gpu);
        command
            .env("ROCM_PATH", &self.rocm)
            .env("CUDA_HOME", &self.cuda)
            .env("GPU_CACHE_BYTES", "0");
        command.arg("compile").arg(source).arg("-o").arg(bundle);
        command
    }

    /// What `text` compiles to.
    fn code(&self, text: &str, target: &str, options: &[&str]) -> Result<Vec<u8>> {
        Ok(self.image(text, target, options)?.code().into())
    }

    fn image(&self, text: &str, target: &str, options: &[&str]) -> Result<Image> {
        let scratch = tempfile::tempdir()?;
        let (source, bundle) = (scratch.path().join("check.cu"), scratch.path().join("bundle"));
        std::fs::write(&source, text)?;
        let mut command = self.command(&source, &bundle);
        command.args(["--target", target]).args(options.iter().flat_map(|it| ["--option", it]));
        process::output(&mut command)?;
        let bundle = Bundle::from_bytes(&std::fs::read(bundle)?)?;
        Ok(bundle.images().first().context("the bundle is empty")?.clone())
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (rocm, gpu) = (Rocm::get(arguments.rocm)?, cargo::build_gpu()?);
    let gpu = rocm.runnable(&gpu, &gpu.with_file_name("relinked"))?;
    let compilers = Compilers { gpu, rocm: rocm.root, cuda: downloads::cuda()? };
    // An NVRTC that has no toolkit beside it, so that our headers stand in.
    let cuda = downloads::conda("nvrtc-12.9.86", &["cuda-nvrtc=12.9.86"])?;
    let bare = Compilers { cuda, ..compilers.clone() };

    shared_files_compile(&bare)?;
    step("the toolkit's own libraries", || toolkit_libraries_compile(&compilers))?;
    step("the CUDA backend's own kernels", built_ins_assemble)?;
    step("vendors' own constructs, and portable options", || single_sources(&compilers))?;
    step("images are what their labels say", || labels_follow_options(&compilers))?;
    step("the table names every intrinsic", coverage::table_is_complete)?;
    step("AMD's machine code rounds as told", || amd_arithmetic::roundings_are_kept(&compilers))?;
    step("AMD's compiler agrees with the table", || {
        amd_arithmetic::table_folds(&compilers, arguments.thorough)
    })?;
    if arguments.thorough {
        step("NVRTC agrees with the table's types", || table_compiles(&[compilers, bare]))?;
    }
    Ok(())
}

/// The kernels that test our stand-ins must also be right for the libraries that those stand in for.
fn toolkit_libraries_compile(compilers: &Compilers) -> Result<()> {
    let files = "cub.cu groups.cu fragments.cu atomics.cu complex.cu containers.cu narrow_floats.cu \
                 pipelines.cu unasked.cu";
    process::in_parallel(&files.split(' ').collect::<Vec<_>>(), |name| {
        let bundle = tempfile::NamedTempFile::new()?.into_temp_path();
        let mut command =
            compilers.command(&cargo::root().join("kernels/dialect").join(name), &bundle);
        process::output(command.args(["--target", "sm_90"])).map(drop)
    })
}

fn table_compiles(each: &[Compilers]) -> Result<()> {
    process::in_parallel(&PARTS, |part| {
        let text = part.kernel(&(part.rows)());
        each.iter().try_for_each(|compilers| compilers.code(&text, "sm_90", &[]).map(drop))
    })
}

/// With the last assembler that still has the oldest targets.
fn built_ins_assemble() -> Result<()> {
    let tools = downloads::conda("nvcc-tools-12.9.86", &["cuda-nvcc-tools=12.9.86"])?;
    let mut command = cargo::command();
    command.env("PTXAS", tools.join("bin/ptxas"));
    command.args(["test", "--package", "gpu-cuda", "--lib", "--", "--ignored", "built_in"]);
    process::output(&mut command).map(drop)
}

fn single_sources(compilers: &Compilers) -> Result<()> {
    compilers.code(HIP_IDIOMS, "gfx942", &[])?;
    compilers.code(WITHOUT_HALF_CONVERSIONS, "gfx942", &["-D__HIP_NO_HALF_CONVERSIONS__"])?;
    process::in_parallel(&["sm_90", "gfx942", "cpu"], |&target| {
        for (construct, home, text) in VENDORS_OWN {
            match compilers.code(text, target, &[]) {
                Ok(_) => ensure!(target == home, "{target} accepts {construct}"),
                Err(error) if target == home => return Err(error),
                Err(error) => ensure!(format!("{error}").contains(construct), "{error}"),
            }
        }
        compilers.code(EASILY_LOST, target, &[])?;
        let text = "template <class T> concept Any = true;
                    __global__ void k(float* x) { static_assert(Any<int>); *x = sinf(*x) + N; }";
        compilers.code(text, target, &["-std=c++20", "--use_fast_math", "-DN=1"]).map(drop)
    })
}

fn labels_follow_options(compilers: &Compilers) -> Result<()> {
    for (target, chosen, mark) in [
        ("sm_90", "sm_90a", "-arch sm_90a"),
        ("sm_86", "sm_80", "-arch sm_80"),
        ("sm_90", "compute_80", ".target sm_80"),
        ("compute_90", "sm_90", "-arch sm_90"),
    ] {
        let image =
            compilers.image("__global__ void k() {}", target, &[&format!("-arch={chosen}")])?;
        let is_right = image.architecture() == chosen
            && image.code().starts_with(b"\x7fELF") == chosen.starts_with("sm_")
            && String::from_utf8_lossy(image.code()).contains(mark);
        ensure!(is_right, "-arch={chosen} for {target} gives {image:?}");
    }
    Ok(())
}

fn shared_files_compile(compilers: &Compilers) -> Result<()> {
    let files = sources(&cargo::root().join("kernels"))?;
    ensure!(!files.is_empty(), "there is no .cu file under kernels/");
    let scratch = tempfile::tempdir()?;
    let compile = |file: &PathBuf| {
        let bundle = tempfile::NamedTempFile::new_in(&scratch)?.into_temp_path();
        let mut command = compilers.command(file, &bundle);
        command.arg("--json");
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
pub(crate) fn sources(folder: &Path) -> Result<Vec<PathBuf>> {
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

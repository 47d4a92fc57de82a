//! Tests the kernel dialect against the sources of the `candle-kernels` crate, unmodified.
//!
//! `cargo xtask candle` fetches them and runs this.

mod quantised;
mod samples;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use gpu_runtime::compiler::{DiskCache, Program};
use gpu_runtime::{Compiler, Device, Source, f16};

use crate::samples::Samples;

/// The files that the samples come from.
const SAMPLED: [&str; 4] = ["affine", "unary", "binary", "reduce"];
const OTHERS: [&str; 7] = ["cast", "conv", "fill", "indexing", "quantized", "sort", "ternary"];

/// Compiles candle's kernels, and checks a sample of them against references in Rust.
#[derive(Parser)]
struct Arguments {
    /// The `src` folder of the candle-kernels crate.
    sources: PathBuf,
    /// A device to run the sample on, such as cpu or cuda:0. Repeat it for more.
    #[arg(long = "device", default_value = "auto")]
    devices: Vec<String>,
    /// An architecture to compile for without running, such as sm_90. Repeat it for more.
    #[arg(long = "target")]
    targets: Vec<String>,
    /// Compiles all of candle's run-time kernel files for the targets, and not only the sampled ones.
    #[arg(long)]
    all: bool,
}

/// What this process and its children have used.
fn processor_seconds() -> f64 {
    let used = |who| {
        // SAFETY: all zeroes is a valid `rusage`, and the call only fills it in.
        let usage = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            libc::getrusage(who, &mut usage);
            usage
        };
        [usage.ru_utime, usage.ru_stime].map(|it| it.tv_sec as f64 + it.tv_usec as f64 / 1e6)
    };
    [libc::RUSAGE_SELF, libc::RUSAGE_CHILDREN].map(used).as_flattened().iter().sum()
}

/// Checks all of `source` and compiles one matrix product of it, with an empty cache.
fn seconds_to_first_kernel(compiler: &dyn Compiler, source: &Source) -> Result<f64> {
    let (folder, start) = (tempfile::tempdir()?, processor_seconds());
    let program = Program::new(DiskCache::new(folder.path(), 1 << 30), compiler, source)?;
    let kernel = program.listing().kernel("mul_mat_vec_q4_K_q8_1_cuda1")?;
    program.part(Some(compiler), program.part_of(&kernel.symbol))?;
    Ok(processor_seconds() - start)
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let source = |name: &str| Source::from_file(arguments.sources.join(format!("{name}.cu")));
    // conda-forge's HIP needs its own libstdc++, so it must load before a CPU kernel loads the system's.
    let devices =
        arguments.devices.iter().map(|it| Device::open(it)).collect::<Result<Vec<_>, _>>()?;
    let mut failures = 0;
    for target in &arguments.targets {
        let (compiler, mut total) = (gpu_runtime::compiler_for(target)?, 0);
        for name in SAMPLED.iter().chain(OTHERS.iter().filter(|_| arguments.all)) {
            match DiskCache::from_env()?.compile(&*compiler, &source(name)?) {
                Ok(image) => {
                    ensure!(!image.kernels().is_empty(), "{name}.cu has no kernels for {target}");
                    println!("{target}: {name}.cu has {} kernels", image.kernels().len());
                    total += image.kernels().len();
                }
                Err(error) => {
                    eprintln!("{error}");
                    failures += 1;
                }
            }
        }
        println!("{target}: {total} kernels compile");
        let seconds = seconds_to_first_kernel(&*compiler, &source("quantized")?)?;
        println!(
            "{target}: the first kernel of quantized.cu takes {seconds:.1} s of processor time"
        );
        // The whole of this file would take minutes.
        let program = Program::new(DiskCache::from_env()?, &*compiler, &source(quantised::FILE)?)?;
        for name in quantised::kernels() {
            program.part(
                Some(&*compiler),
                program.part_of(&program.listing().kernel(&name)?.symbol),
            )?;
        }
        let (listed, compiled) = (program.listing().kernels().len(), quantised::kernels().count());
        println!(
            "{target}: {}.cu has {listed} kernels, and the {compiled} sampled compile",
            quantised::FILE
        );
    }
    for device in devices {
        let modules =
            SAMPLED.iter().chain([&quantised::FILE]).map(|name| device.compile(source(name)?));
        let mut samples = Samples::new(device.stream()?, modules.collect::<Result<_, _>>()?);
        samples.check("f32", |x| x as f32, 1e-5)?;
        samples.check("f16", f16::from_f64, 4e-3)?;
        quantised::check(&mut samples)?;
        samples.wrong.iter().for_each(|problem| eprintln!("{device}: {problem}"));
        let right = samples.checked - samples.wrong.len();
        println!("{device}: {right} of {} sampled kernels are right", samples.checked);
        failures += samples.wrong.len();
    }
    ensure!(failures == 0, "{failures} failed");
    Ok(())
}

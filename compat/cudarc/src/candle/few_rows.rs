//! Quantised products whose input has up to eight rows, as in decoding.

use gpu_runtime::{Grid, Result};

use super::{Call, before_stream, int};
use crate::driver::CudaFunction;
use crate::source;

const FILE: &str = "src/mmvq_gguf.cu";

fn kernel(call: &Call<'_>, name: &str) -> Result<CudaFunction> {
    call.kernel(FILE, name, |package| source::file(package, FILE, call.device().info()))
}

/// # Safety
///
/// The arguments are sound for the kernel.
pub(super) unsafe fn quantise(call: &Call<'_>, float: &str, arguments: &[i64]) -> Result<()> {
    let [input, output, k, padded, rows] = before_stream(arguments)?;
    let kernel = kernel(call, &format!("mmvq_gguf_quantize_q8_1_{float}"))?;
    let grid = Grid::new((int(padded)?.div_ceil(256), int(rows)?), 256);
    // SAFETY: the caller says so.
    unsafe { call.launch(&kernel, grid, &[input, output, k, padded]) }
}

/// # Safety
///
/// The arguments are sound for the kernel.
pub(super) unsafe fn multiply(call: &Call<'_>, types: &str, arguments: &[i64]) -> Result<()> {
    let [given @ .., rows] = before_stream::<8>(arguments)?;
    let kernel = kernel(call, &format!("mmvq_gguf_{types}_cuda{rows}"))?;
    // Each kernel is compiled for these many weight rows and warps in a block.
    let (weight_rows, warps) = (if rows == 1 { 1 } else { 2 }, if rows <= 4 { 4 } else { 2 });
    let grid = Grid::new(int(given[4])?.div_ceil(weight_rows), (32, warps));
    // SAFETY: the caller says so.
    unsafe { call.launch(&kernel, grid, &given) }
}

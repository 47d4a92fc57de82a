//! Quantised products whose input has more than eight rows, as for a prompt.
//!
//! The kernel is a template, and each block makes one tile of the output. It has two forms, which
//! `__CUDA_ARCH__` chooses between. From Volta on, a block for each multiprocessor takes an even share
//! of the sums, and a second kernel adds up the tiles that were shared. Before Volta each tile has its
//! own block, and no tensor core is used. Our `cudaforge` chooses that form for AMD and the CPU.

use gpu_runtime::{Grid, Result};

use super::{Call, before_stream, int};
use crate::devices::{compute_capability, is_nvidia};
use crate::driver::CudaFunction;
use crate::source;

/// `GGML_ABORT` prints, which hiprtc refuses in the one host function that uses it.
const HEADERS: &str = "#include \"mmq_common.cuh\"\n\
                       #ifdef __HIPCC_RTC__\n\
                       #undef GGML_ABORT\n\
                       #define GGML_ABORT(message) __builtin_trap()\n\
                       #endif\n\
                       #include \"mmq_gguf.cuh\"\n";
const QUANTISER: &str = "src/mmq_gguf/mmq_quantize.cu";
const THREADS: (u32, u32) = (32, 8);
/// The input rows that a tile can have. Each is a kernel to compile, so there are few.
const TILE_ROWS: [u32; 4] = [16, 32, 64, 128];

/// The instance number `at`, compiled together with the rest from `text`, or else from the quantiser's file.
fn kernel(
    call: &Call<'_>,
    text: Option<&str>,
    instances: &[&str],
    at: usize,
) -> Result<CudaFunction> {
    let device = call.device().info();
    call.kernel(instances[0], instances[at], |package| {
        let source = match text {
            Some(text) => source::beside(package, "src/mmq_gguf/product.cu", text, device),
            None => source::file(package, QUANTISER, device)?,
        };
        Ok(instances.iter().fold(source, |source, &name| source.instantiate(name)))
    })
}

/// # Safety
///
/// The arguments are sound for the kernel.
pub(super) unsafe fn quantise(call: &Call<'_>, layout: &str, arguments: &[i64]) -> Result<()> {
    let [input, ids, output, _, k, s1, s2, s3, padded, rows, n2, n3] = before_stream(arguments)?;
    let name = format!("quantize_mmq_q8_1<MMQ_Q8_1_DS_LAYOUT_{layout}>");
    let kernel = kernel(call, None, &[&name], 0)?;
    // Each of 128 threads takes four elements.
    let grid =
        Grid::new((int(rows)?, int(padded)?.div_ceil(512), int(n2.saturating_mul(n3))?), 128);
    // SAFETY: the caller says so.
    unsafe { call.launch(&kernel, grid, &[input, ids, output, k, s1, s2, s3, padded, rows, n2]) }
}

/// # Safety
///
/// The arguments are sound for the kernel.
pub(super) unsafe fn multiply(
    call: &Call<'_>,
    weights_type: &str,
    arguments: &[i64],
) -> Result<()> {
    let [partial, weights, input, output, k, n, m, row_blocks, ..] =
        before_stream::<13>(arguments)?;
    let ((input_rows, columns, _), device) = ((int(m)?, int(n)?, int(k)?), call.device().info());
    let capability = if is_nvidia(device) { compute_capability(device) } else { (6, 1) };
    let (shares_sums, has_tensor_cores) = (capability >= (7, 0), capability >= (7, 5));
    let tile_columns = if shares_sums { 128 } else { 64 };
    // The words of shared memory for one row of weights. Without tensor cores it takes a little less.
    let row_words = match weights_type {
        "q2_k" => 100,
        "q3_k" => 84,
        _ => 76,
    };
    // An index and 144 bytes for each input row, which are loaded a whole block's worth at a time.
    let shared =
        |rows: u32| 4 * rows + 4 * row_words * tile_columns + (144 * rows).next_multiple_of(1024);
    let most_rows = match has_tensor_cores {
        true => 128,
        false if device.is_host => 16,
        false => 64,
    };
    let fits =
        |&rows: &u32| rows <= most_rows && shared(rows) <= device.limits.shared_memory_per_block;
    let fewest_tiles = TILE_ROWS.into_iter().filter(fits).min_by_key(|it| input_rows.div_ceil(*it));
    let tile_rows = fewest_tiles.unwrap_or(TILE_ROWS[0]);
    let tiles = (columns.div_ceil(tile_columns), input_rows.div_ceil(tile_rows));

    let is_ragged = !columns.is_multiple_of(tile_columns);
    let template = format!("<GGML_TYPE_{}, {tile_rows}, {is_ragged}>", weights_type.to_uppercase());
    let names = [format!("mul_mat_q{template}"), format!("mul_mat_q_stream_k_fixup{template}")];
    let names = &[&*names[0], &*names[1]][..1 + usize::from(shares_sums)];
    let blocks = if shares_sums { (device.multiprocessors, 1) } else { tiles };
    let launch = |at: usize, shared: u32, given: &[i64]| {
        let grid = Grid::new(blocks, THREADS).shared_memory(shared as usize);
        // SAFETY: the caller says so.
        unsafe { call.launch(&kernel(call, Some(HEADERS), names, at)?, grid, given) }
    };
    // There are no experts, and there is one channel of one sample, whose strides do not matter.
    let (pointers, sizes) = ([weights, input, 0, 0, output, partial], [k, n, m, row_blocks, m, n]);
    launch(
        0,
        shared(tile_rows),
        &[&pointers[..], &sizes, &[1, 1, 0, 0, 0, 1, 1, 0, 0, 0, m]].concat(),
    )?;
    if shares_sums && !(u64::from(tiles.0) * u64::from(tiles.1)).is_multiple_of(blocks.0.into()) {
        launch(1, 0, &[0, 0, output, partial, k, n, m, n, 1, 0, 1, 0, m])?;
    }
    Ok(())
}

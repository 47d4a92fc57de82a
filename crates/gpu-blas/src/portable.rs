//! Products by our own kernels, on any device that has a compiler.

use std::sync::OnceLock;

use gpu_runtime::{
    ByValue, Device, Dim3, Grid, Kernel, Result, Source, Stream, View, ViewMut, WarpWidth,
};

use crate::element::{Element, Kind};
use crate::shape::Product;

/// The side of the tile that a block of `tiled` makes.
const TILE: u32 = 64;
/// The kernels for few rows are compiled for these many.
const ROWS: [i32; 4] = [1, 2, 4, 8];
/// For each of those, the columns that a block of `by_rows` makes. They share its loads of `a`.
const COLUMNS: [u32; 4] = [1, 2, 4, 4];
/// The warps in a block of `by_rows`.
const WARPS: u32 = 4;
/// The most blocks on any axis. Each kernel strides over what is left.
const MOST_BLOCKS: u32 = 65_535;

/// Each is compiled when it is first needed: for each type, the tiled kernel and the two for each of [`ROWS`].
#[derive(Default)]
pub(crate) struct Portable([[OnceLock<Kernel>; 1 + 2 * ROWS.len()]; 4]);

impl Portable {
    fn kernel(&self, device: &Device, kind: Kind, variant: usize) -> Result<&Kernel> {
        let slot = &self.0[kind as usize][variant];
        if let Some(kernel) = slot.get() {
            return Ok(kernel);
        }
        let element = ["__half", "__nv_bfloat16", "float", "double"][kind as usize];
        let name = match variant.checked_sub(1) {
            None => format!("tiled<{element}>"),
            Some(at) if at % 2 == 0 => format!("by_columns<{element}, {}>", ROWS[at / 2]),
            Some(at) => format!("by_rows<{element}, {}, {}>", ROWS[at / 2], COLUMNS[at / 2]),
        };
        let source = Source::new(include_str!("kernels.cu")).named("gpu-blas/kernels.cu");
        let source = source.define("TILE", TILE).define("WARPS", WARPS);
        let kernel = device
            .compile(source.warp_width(WarpWidth::Lanes32).instantiate(&name))?
            .kernel(&name)?;
        Ok(slot.get_or_init(|| kernel))
    }

    /// # Safety
    ///
    /// `product` has been checked against the buffers.
    pub(crate) unsafe fn multiply<T: Element>(
        &self,
        stream: &Stream,
        product: Product,
        a: View<'_, T>,
        b: View<'_, T>,
        c: ViewMut<'_, T>,
    ) -> Result<()> {
        let blocks = |count: i32, each: u32| (count as u32).div_ceil(each).min(MOST_BLOCKS);
        let grid = |across, down, threads: Dim3| {
            Grid::new(Dim3::new(across, down, blocks(product.batch, 1)), threads)
        };
        let (variant, grid) = match ROWS.iter().position(|&rows| product.m <= rows) {
            None => {
                (0, grid(blocks(product.n, TILE), blocks(product.m, TILE), Dim3::new(16, 16, 1)))
            }
            Some(at) if product.b.is_transposed == 0 => {
                (1 + 2 * at, grid(blocks(product.n, 32), 1, Dim3::new(32, 16, 1)))
            }
            Some(at) => {
                (2 + 2 * at, grid(blocks(product.n, COLUMNS[at]), 1, Dim3::new(32 * WARPS, 1, 1)))
            }
        };
        let kernel = self.kernel(stream.device(), T::KIND, variant)?;
        // SAFETY: each kernel stays within the shape, which the caller vouches for. One thread writes each
        // element of `c`, and wide loads are used only where they are aligned.
        unsafe { stream.launch(kernel, grid, (a, b, c, ByValue(product))) }
    }
}

//! Products of matrices that are stored by columns, on gpu-blas.

use std::sync::{Arc, OnceLock};

use gpu_blas::{Blas, Element, Engine, Gemm, Precision};
use gpu_core::support::Setting;
use gpu_runtime::{Device, Error, ErrorKind, Result, View};

use super::StridedBatchedConfig;
use super::sys::cublasOperation_t::CUBLAS_OP_N;
use crate::driver::CudaStream;
use crate::error::count;
use crate::memory::writable;

/// A stream, and what multiplies on it.
#[derive(Debug)]
pub struct Context {
    stream: Arc<CudaStream>,
    /// Made for the first product, so that a program with none needs no library.
    blas: OnceLock<Blas>,
}

fn open(device: &Device) -> Result<Blas> {
    let choices = [("library", Engine::Library), ("portable", Engine::Portable)];
    // The simulated driver cannot run rocBLAS's machine code.
    let usual = device.info().simulated.then_some(Engine::Portable);
    let engine = Setting::read("GPU_BLAS").choice(&choices)?.or(usual);
    engine.map_or_else(|| Blas::new(device), |it| Blas::with_engine(device, it)).map_err(|error| {
        if error.kind() != ErrorKind::BackendUnavailable {
            return error;
        }
        Error::new(error.kind(), format!("{error} To choose it, set GPU_BLAS=portable."))
    })
}

impl Context {
    pub(super) fn new(stream: Arc<CudaStream>) -> Self {
        Self { stream, blas: OnceLock::new() }
    }

    /// A matrix that is stored by columns is its transpose stored by rows. So gpu-blas is asked for
    /// `cᵀ = bᵀ aᵀ`, and its errors have the two names the other way round.
    pub(super) fn multiply<T: Element>(
        &self,
        config: StridedBatchedConfig<f64>,
        precision: Precision,
        [a, b, c]: [View<'_, T>; 3],
    ) -> Result<()> {
        let (it, stream) = (config.gemm, self.stream.ready()?);
        let blas = match self.blas.get() {
            Some(blas) => blas,
            None => open(stream.device()).map(|blas| self.blas.get_or_init(|| blas))?,
        };
        let stride = |it| count("a stride", it);
        let strides =
            [stride(config.stride_b)?, stride(config.stride_a)?, stride(config.stride_c)?];
        let gemm = Gemm::new(count("n", it.n)?, count("m", it.m)?, count("k", it.k)?)
            .leading_dimensions([
                count("ldb", it.ldb)?,
                count("lda", it.lda)?,
                count("ldc", it.ldc)?,
            ])
            .batch(count("the batch", config.batch_size)?, strides)
            .alpha(it.alpha)
            .beta(it.beta)
            .precision(precision);
        let gemm = if it.transb == CUBLAS_OP_N { gemm } else { gemm.transpose_a() };
        let gemm = if it.transa == CUBLAS_OP_N { gemm } else { gemm.transpose_b() };
        blas.gemm(stream, gemm, b, a, writable(c)).map_err(|error| {
            let message = error.message().replace("`a`", "`B`").replace("`b`", "`A`");
            error.restate(error.kind(), message.replace("`c`", "`C`"))
        })
    }
}

//! Matrix products, with matrices stored by columns.
//!
//! They run on cuBLAS, rocBLAS or the host. `GPU_BLAS=portable` chooses gpu-blas's own kernels, which
//! need no library. Each product is checked against its slices.

mod context;
pub mod result;
pub mod sys;

use std::ffi::c_int;
use std::sync::Arc;

use gpu_blas::{Element, Precision};

use self::context::Context;
use self::result::CublasError;
use self::sys::cublasOperation_t::{self, CUBLAS_OP_N, CUBLAS_OP_T};
use crate::driver::{CudaStream, DevicePtr, DevicePtrMut};
use crate::error::Coded;

/// The same items as the module above, as in cudarc.
pub mod safe {
    pub use super::{CudaBlas, Gemm, GemmConfig, Gemv, GemvConfig, StridedBatchedConfig};
}

/// Multiplies on one stream.
#[derive(Debug)]
pub struct CudaBlas {
    context: Arc<Context>,
    /// Points to `context`.
    handle: sys::cublasHandle_t,
}

// SAFETY: the handle is only read through, and what it points to is `Send` and `Sync`.
unsafe impl Send for CudaBlas {}
// SAFETY: as for `Send`.
unsafe impl Sync for CudaBlas {}

impl CudaBlas {
    /// The vendor's library is loaded by the first product.
    pub fn new(stream: Arc<CudaStream>) -> Result<Self, CublasError> {
        let context = Arc::new(Context::new(stream));
        Ok(Self { handle: Arc::as_ptr(&context).cast_mut(), context })
    }

    /// What the functions of [`result`] take.
    pub fn handle(&self) -> &sys::cublasHandle_t {
        &self.handle
    }

    /// Has later products run on `stream`.
    ///
    /// # Safety
    ///
    /// No earlier [`handle`](Self::handle) is used again.
    pub unsafe fn set_stream(&mut self, stream: Arc<CudaStream>) -> Result<(), CublasError> {
        Self::new(stream).map(|moved| *self = moved)
    }
}

/// `c = alpha * op(a) * op(b) + beta * c`, where `op(a)` is `m` by `k` and `op(b)` is `k` by `n`.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is the argument of that name in BLAS")]
pub struct GemmConfig<T> {
    pub transa: cublasOperation_t,
    pub transb: cublasOperation_t,
    pub m: c_int,
    pub n: c_int,
    pub k: c_int,
    pub alpha: T,
    pub lda: c_int,
    pub ldb: c_int,
    pub beta: T,
    pub ldc: c_int,
}

/// Several products, with the elements from one matrix of each operand to the next.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is the argument of that name in cuBLAS")]
pub struct StridedBatchedConfig<T> {
    pub gemm: GemmConfig<T>,
    pub batch_size: c_int,
    pub stride_a: i64,
    pub stride_b: i64,
    pub stride_c: i64,
}

/// `y = alpha * op(a) * x + beta * y`, where `a` is `m` by `n`. The increments are positive.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is the argument of that name in BLAS")]
pub struct GemvConfig<T> {
    pub trans: cublasOperation_t,
    pub m: c_int,
    pub n: c_int,
    pub alpha: T,
    pub lda: c_int,
    pub incx: c_int,
    pub beta: T,
    pub incy: c_int,
}

/// Products of matrices of `f16`, `bf16`, `f32` or `f64`.
pub trait Gemm<T> {
    /// Enqueues one product.
    ///
    /// # Safety
    ///
    /// It is always safe here.
    unsafe fn gemm<A: DevicePtr<T>, B: DevicePtr<T>, C: DevicePtrMut<T>>(
        &self,
        gemm: GemmConfig<T>,
        a: &A,
        b: &B,
        c: &mut C,
    ) -> Result<(), CublasError> {
        let config =
            StridedBatchedConfig { gemm, batch_size: 1, stride_a: 0, stride_b: 0, stride_c: 0 };
        // SAFETY: it is always safe.
        unsafe { self.gemm_strided_batched(config, a, b, c) }
    }

    /// Enqueues a batch of products.
    ///
    /// # Safety
    ///
    /// It is always safe here.
    unsafe fn gemm_strided_batched<A: DevicePtr<T>, B: DevicePtr<T>, C: DevicePtrMut<T>>(
        &self,
        config: StridedBatchedConfig<T>,
        a: &A,
        b: &B,
        c: &mut C,
    ) -> Result<(), CublasError>;
}

/// Products of a matrix and a vector.
pub trait Gemv<T> {
    /// Enqueues one.
    ///
    /// # Safety
    ///
    /// It is always safe here.
    unsafe fn gemv<A: DevicePtr<T>, X: DevicePtr<T>, Y: DevicePtrMut<T>>(
        &self,
        config: GemvConfig<T>,
        a: &A,
        x: &X,
        y: &mut Y,
    ) -> Result<(), CublasError>;
}

impl<T: Element + Into<f64>> Gemm<T> for CudaBlas {
    unsafe fn gemm_strided_batched<A: DevicePtr<T>, B: DevicePtr<T>, C: DevicePtrMut<T>>(
        &self,
        config: StridedBatchedConfig<T>,
        a: &A,
        b: &B,
        c: &mut C,
    ) -> Result<(), CublasError> {
        let StridedBatchedConfig { gemm, batch_size, stride_a, stride_b, stride_c } = config;
        let GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = gemm;
        let (alpha, beta) = (alpha.into(), beta.into());
        let gemm = GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc };
        let config = StridedBatchedConfig { gemm, batch_size, stride_a, stride_b, stride_c };
        let [a, b, c] =
            [a.as_cuda_view(), b.as_cuda_view(), c.as_cuda_view()].map(|it| it.runtime_view::<T>());
        self.context.multiply(config, Precision::Full, [a.coded()?, b.coded()?, c.coded()?]).coded()
    }
}

impl<T: Element + Into<f64>> Gemv<T> for CudaBlas {
    unsafe fn gemv<A: DevicePtr<T>, X: DevicePtr<T>, Y: DevicePtrMut<T>>(
        &self,
        config: GemvConfig<T>,
        a: &A,
        x: &X,
        y: &mut Y,
    ) -> Result<(), CublasError> {
        let GemvConfig { trans, m, n, alpha, lda, incx, beta, incy } = config;
        // As one row, `yᵀ = xᵀ op(a)ᵀ`, whose leading dimensions are the increments.
        let (transb, n, k) =
            if trans == CUBLAS_OP_N { (CUBLAS_OP_T, m, n) } else { (CUBLAS_OP_N, n, m) };
        let gemm = GemmConfig {
            transa: CUBLAS_OP_N,
            transb,
            m: 1,
            n,
            k,
            alpha,
            lda: incx,
            ldb: lda,
            beta,
            ldc: incy,
        };
        // SAFETY: it is always safe.
        unsafe { self.gemm(gemm, x, a, y) }
    }
}

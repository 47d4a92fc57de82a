//! The error of a product, and products on bare addresses.

use std::ffi::{c_int, c_void};

use gpu_blas::{Element, Precision};
use gpu_runtime::{bf16, f16};

use super::context::Context;
use super::sys::cublasComputeType_t::*;
use super::sys::cudaDataType_t::*;
use super::{GemmConfig, StridedBatchedConfig, sys};
use crate::error::{Coded, invalid, unsupported};
use crate::memory::Span;

crate::error::error! {
    CublasError(sys::cublasStatus_t) {
        BackendUnavailable | CompilerUnavailable => CUBLAS_STATUS_NOT_INITIALIZED,
        OutOfMemory => CUBLAS_STATUS_ALLOC_FAILED,
        InvalidArgument | OutOfBounds | Overflow | WrongDevice => CUBLAS_STATUS_INVALID_VALUE,
        Unsupported => CUBLAS_STATUS_NOT_SUPPORTED,
        _ => CUBLAS_STATUS_EXECUTION_FAILED,
    }
}

/// `cublasGemmStridedBatchedEx`, for three matrices of one type. Each address lies in a live slice,
/// which the product is checked against and ordered with.
///
/// # Safety
///
/// `handle` is a live [`CudaBlas`](super::CudaBlas)'s. `alpha` and `beta` point to values of the
/// compute type on the host. No other thread is using the elements of `c`.
#[allow(clippy::too_many_arguments)]
#[rustfmt::skip]
pub unsafe fn gemm_strided_batched_ex(
    handle: sys::cublasHandle_t, transa: sys::cublasOperation_t, transb: sys::cublasOperation_t,
    m: c_int, n: c_int, k: c_int,
    alpha: *const c_void,
    a: *const c_void, a_type: sys::cudaDataType, lda: c_int, stride_a: i64,
    b: *const c_void, b_type: sys::cudaDataType, ldb: c_int, stride_b: i64,
    beta: *const c_void,
    c: *mut c_void, c_type: sys::cudaDataType, ldc: c_int, stride_c: i64,
    batch_size: c_int, compute_type: sys::cublasComputeType_t, _algorithm: sys::cublasGemmAlgo_t,
) -> Result<(), CublasError> {
    if handle.is_null() || alpha.is_null() || beta.is_null() {
        return Err(invalid("the handle, alpha or beta is null")).coded();
    }
    // SAFETY: the caller says so.
    let (context, [alpha, beta]) = unsafe {
        (&*handle, [alpha, beta].map(|scale| match compute_type {
            CUBLAS_COMPUTE_16F => scale.cast::<f16>().read().into(),
            CUBLAS_COMPUTE_64F => scale.cast::<f64>().read(),
            _ => scale.cast::<f32>().read().into(),
        }))
    };
    let gemm = GemmConfig { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc };
    let config = StridedBatchedConfig { gemm, batch_size, stride_a, stride_b, stride_c };
    let operands = [a as u64, b as u64, c as u64];
    multiply(context, config, [a_type, b_type, c_type], compute_type, operands).coded()
}

/// `cublasGemmEx`, as [`gemm_strided_batched_ex`] with a batch of one.
///
/// # Safety
///
/// As for [`gemm_strided_batched_ex`].
#[allow(clippy::too_many_arguments)]
#[rustfmt::skip]
pub unsafe fn gemm_ex(
    handle: sys::cublasHandle_t, transa: sys::cublasOperation_t, transb: sys::cublasOperation_t,
    m: c_int, n: c_int, k: c_int,
    alpha: *const c_void,
    a: *const c_void, a_type: sys::cudaDataType, lda: c_int,
    b: *const c_void, b_type: sys::cudaDataType, ldb: c_int,
    beta: *const c_void,
    c: *mut c_void, c_type: sys::cudaDataType, ldc: c_int,
    compute_type: sys::cublasComputeType_t, algorithm: sys::cublasGemmAlgo_t,
) -> Result<(), CublasError> {
    // SAFETY: the caller says so.
    unsafe {
        gemm_strided_batched_ex(
            handle, transa, transb, m, n, k, alpha, a, a_type, lda, 0, b, b_type, ldb, 0,
            beta, c, c_type, ldc, 0, 1, compute_type, algorithm,
        )
    }
}

fn multiply(
    context: &Context,
    config: StridedBatchedConfig<f64>,
    [a, b, c]: [sys::cudaDataType; 3],
    compute: sys::cublasComputeType_t,
    operands: [u64; 3],
) -> gpu_runtime::Result<()> {
    let refuse =
        || Err(unsupported(format!("no product takes {a:?} and {b:?} to {c:?} with {compute:?}")));
    let (typed, precision): (fn(&_, _, _, _) -> _, _) = match (c, compute) {
        _ if a != c || b != c => return refuse(),
        (CUDA_R_64F, CUBLAS_COMPUTE_64F) => (typed::<f64>, Precision::Full),
        (CUDA_R_16F, CUBLAS_COMPUTE_16F) => (typed::<f16>, Precision::Half),
        (CUDA_R_64F, _) | (_, CUBLAS_COMPUTE_64F | CUBLAS_COMPUTE_16F) => return refuse(),
        (CUDA_R_16F, _) => (typed::<f16>, Precision::Full),
        (CUDA_R_16BF, _) => (typed::<bf16>, Precision::Full),
        (CUDA_R_32F, CUBLAS_COMPUTE_32F) => (typed::<f32>, Precision::Full),
        (CUDA_R_32F, _) => (typed::<f32>, Precision::Tf32),
    };
    typed(context, config, precision, operands)
}

fn typed<T: Element>(
    context: &Context,
    config: StridedBatchedConfig<f64>,
    precision: Precision,
    [a, b, c]: [u64; 3],
) -> gpu_runtime::Result<()> {
    let GemmConfig { m, n, k, .. } = config.gemm;
    if m == 0 || n == 0 || config.batch_size == 0 {
        return Ok(());
    }
    let c = Span::of("`C`", c)?;
    // An empty sum reads nothing, and its operands may have no address.
    let [a, b] =
        if k == 0 { [c.clone(), c.clone()] } else { [Span::of("`A`", a)?, Span::of("`B`", b)?] };
    context.multiply::<T>(config, precision, [a.view()?, b.view()?, c.view()?])
}

//! The types of cuBLAS that products name, with the values that mean something here.

#![allow(non_camel_case_types, missing_docs)]

pub use cudaDataType_t as cudaDataType;

/// What [`CudaBlas::handle`](super::CudaBlas::handle) points to. It is not a handle of the real cuBLAS.
pub use super::context::Context as cublasContext;

pub type cublasHandle_t = *mut cublasContext;

crate::error::enums! {
    cublas;
    cublasStatus_t {
        CUBLAS_STATUS_SUCCESS = 0,
        CUBLAS_STATUS_NOT_INITIALIZED = 1,
        CUBLAS_STATUS_ALLOC_FAILED = 3,
        CUBLAS_STATUS_INVALID_VALUE = 7,
        CUBLAS_STATUS_EXECUTION_FAILED = 13,
        CUBLAS_STATUS_NOT_SUPPORTED = 15,
    }
    cublasOperation_t {
        CUBLAS_OP_N = 0,
        CUBLAS_OP_T = 1,
        CUBLAS_OP_C = 2,
    }
    cublasComputeType_t {
        CUBLAS_COMPUTE_16F = 64,
        CUBLAS_COMPUTE_32F = 68,
        CUBLAS_COMPUTE_64F = 70,
        CUBLAS_COMPUTE_32F_FAST_16F = 74,
        CUBLAS_COMPUTE_32F_FAST_16BF = 75,
        CUBLAS_COMPUTE_32F_FAST_TF32 = 77,
    }
    cudaDataType_t {
        CUDA_R_32F = 0,
        CUDA_R_64F = 1,
        CUDA_R_16F = 2,
        CUDA_R_16BF = 14,
    }
    cublasGemmAlgo_t {
        CUBLAS_GEMM_DFALT = -1,
        CUBLAS_GEMM_DEFAULT_TENSOR_OP = 99,
    }
}

impl cublasGemmAlgo_t {
    pub const CUBLAS_GEMM_DEFAULT: Self = Self::CUBLAS_GEMM_DFALT;
}

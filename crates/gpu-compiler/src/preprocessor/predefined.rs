//! The macros of compilers and of the dialect that kernel files test.

use gpu_core::TargetFeatures;
use gpu_core::support::NvidiaTarget;

/// Each is a name, and after any `=` a value.
const EVERYWHERE: &str = "__cplusplus=201703L __CUDACC__ __CUDACC_VER_MAJOR__=12 \
    __CUDACC_VER_MINOR__=2 CUDART_VERSION=12020 CUDA_VERSION=12020 CUB_VERSION=200200 __global__ __device__ __host__ \
    __constant__ __shared__ __forceinline__ __has_include __LP64__ assert NULL";
const NVIDIA: &str = "__CUDACC_RTC__ __NVCC__";
const AMD: &str = "__CUDA_ARCH__=800 __HIP__ __HIPCC__ __HIPCC_RTC__ __HIP_PLATFORM_AMD__ \
    __HIP_DEVICE_COMPILE__ __AMDGCN__ __clang__ __GNUC__=4 __linux__";
const OTHERS: &str = "__CUDA_ARCH__=800 __GNUC__=12 __linux__";

/// Whether the compiler may well have another value for the macro `name` than we do.
pub(super) fn is_doubtful(name: &str, is_defined: bool) -> bool {
    let is_version =
        ["CUDA_VERSION", "CUDART_VERSION", "CUB_VERSION", "HIP_VERSION", "__CUDACC_VER_"]
            .iter()
            .any(|start| name.starts_with(start));
    is_version
        || !is_defined
            && ["_H__", "_h__", "_H_", "_TYPES_EXIST__"].iter().any(|end| name.ends_with(end))
}

/// What would follow `#define` for each macro that a source for `architecture` starts with.
pub(super) fn definitions(architecture: &str) -> Vec<String> {
    let own = match NvidiaTarget::parse(architecture) {
        Some(NvidiaTarget { number, features: TargetFeatures::Architecture, .. }) => {
            format!("{NVIDIA} __CUDA_ARCH__={number}0 __CUDA_ARCH_FEAT_SM{number}_ALL")
        }
        Some(NvidiaTarget { number, .. }) => format!("{NVIDIA} __CUDA_ARCH__={number}0"),
        None if architecture.starts_with("gfx") => {
            format!("{AMD} __{}__", architecture.split(':').next().unwrap_or_default())
        }
        None if architecture.starts_with("cpu") => format!("{OTHERS} __GPU_CPU__"),
        None => OTHERS.into(),
    };
    let define = |entry: &str| {
        let (name, value) = entry.split_once('=').unwrap_or((entry, "1"));
        format!("{name} {value}")
    };
    EVERYWHERE.split(' ').chain(own.split(' ')).map(define).collect()
}

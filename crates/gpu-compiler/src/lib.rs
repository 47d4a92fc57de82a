//! Compiles CUDA-dialect kernels for any backend, with signatures, bundles and a disk cache.

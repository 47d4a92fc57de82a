//! A safe, fast GPU API that runs on NVIDIA, AMD and the CPU.

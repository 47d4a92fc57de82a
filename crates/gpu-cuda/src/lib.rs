//! The GPU contract on NVIDIA's CUDA driver.

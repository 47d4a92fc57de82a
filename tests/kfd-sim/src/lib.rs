//! A simulated AMD kernel driver (KFD), for testing on AMD's real libraries with no GPU.
//!
//! `cargo xtask sim` preloads this library. It stands in for `/dev/kfd`, the driver's topology in
//! `/sys` and libdrm, and plays the GPU's command processor. It runs no GPU code: a kernel runs as
//! its twin, which `gpu-cpu` builds from the same source, on the arguments that HIP packed. It does
//! nothing in a process that never opens the driver.
//!
//! | module | job |
//! |---|---|
//! | `interpose`, `drm`, `loader` | the functions of libc, libdrm and HSA's loader that it replaces or watches |
//! | `config`, `topology`, `nodes` | the machine, its `/sys` files and its device files |
//! | `ioctl`, `memory`, `buffer_file`, `event`, `queue` | the driver |
//! | `page_table`, `packet`, `code_object`, `blit`, `twin` | the GPU |

mod blit;
mod buffer_file;
mod code_object;
mod config;
mod drm;
mod event;
mod interpose;
mod ioctl;
mod loader;
mod memory;
mod nodes;
mod packet;
mod page_table;
mod queue;
mod topology;
mod twin;

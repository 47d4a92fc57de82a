//! The whole suite on the CPU backend.

use std::process::ExitCode;
use std::sync::Arc;

use gpu_conformance::{Profile, Suite};

fn main() -> ExitCode {
    let profile = Profile::built_in("cpu").expect("the CPU backend has a profile");
    Suite::new(Arc::new(gpu_cpu::CpuBackend::new()), profile).main()
}

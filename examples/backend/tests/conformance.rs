//! The whole conformance suite.

mod suite_kernels;

use std::process::ExitCode;
use std::sync::Arc;

use gpu_conformance::{Profile, Suite};
use toy_backend::ToyBackend;

fn main() -> gpu_core::Result<ExitCode> {
    let backend = Arc::new(ToyBackend::new(suite_kernels::KERNELS));
    let profile = Profile::from_json(include_str!("profile.json"))?;
    Ok(Suite::new(backend, profile).kernels(|_file| Ok(suite_kernels::image())).main())
}

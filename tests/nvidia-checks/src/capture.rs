//! Our runtime works in the same process as PyTorch. `guest/lib.rs` explains how.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpu_runtime::Stream;

const GUEST: &str = "libpytorch_guest.so";

pub fn is_undisturbed(_: &Stream) -> Result<()> {
    host(include_str!("capture.py"), &std::env::args().nth(2).unwrap_or_default())
}

pub fn tensors_are_imported(_: &Stream) -> Result<()> {
    host(include_str!("dlpack.py"), "cuda")
}

/// Runs a Python script, whose arguments are the guest library and `argument`.
fn host(script: &str, argument: &str) -> Result<()> {
    // `cargo build` puts the library beside this program, but `cargo run` renews only the one in `deps`.
    let program = std::env::current_exe()?;
    let places = [program.with_file_name("deps").join(GUEST), program.with_file_name(GUEST)];
    let guest = places.iter().find(|path| path.exists());
    let guest = guest.with_context(|| format!("{GUEST} is not beside {}", program.display()))?;
    let mut python = Command::new("python3");
    python.args(["-c", script]).arg(guest);
    let status = python.arg(argument).status();
    ensure!(status.context("cannot run python3")?.success(), "the scenarios above failed");
    Ok(())
}

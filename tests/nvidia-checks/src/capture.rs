//! PyTorch captures graphs while our runtime works in the same process. `guest/lib.rs` explains how.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use gpu_runtime::Stream;

const GUEST: &str = "libpytorch_guest.so";

pub fn is_undisturbed(_: &Stream) -> Result<()> {
    // `cargo build` puts the library beside this program, but `cargo run` renews only the one in `deps`.
    let program = std::env::current_exe()?;
    let places = [program.with_file_name("deps").join(GUEST), program.with_file_name(GUEST)];
    let guest = places.iter().find(|path| path.exists());
    let guest = guest.with_context(|| format!("{GUEST} is not beside {}", program.display()))?;
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("capture.py")]).arg(guest);
    let status = python.arg(std::env::args().nth(2).unwrap_or_default()).status();
    ensure!(status.context("cannot run python3")?.success(), "the scenarios above failed");
    Ok(())
}

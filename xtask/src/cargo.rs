//! Builds the workspace's own programs.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::process;

/// The workspace's folder.
pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the workspace")
}

/// `cargo`, in the workspace.
pub(crate) fn command() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(root());
    cargo
}

/// Runs `cargo build` with `arguments`, and gives the file that it made for the target `name`.
pub(crate) fn build(arguments: &[&str], name: &str) -> Result<PathBuf> {
    let mut cargo = command();
    cargo.args(["build", "--quiet", "--message-format=json-render-diagnostics"]).args(arguments);
    let messages = process::output(cargo.stderr(Stdio::inherit()))?;
    let file = |line| {
        let message: Value = serde_json::from_str(line).ok()?;
        (message["target"]["name"] == name).then_some(())?;
        message["executable"].as_str().or(message["filenames"][0].as_str()).map(PathBuf::from)
    };
    messages.lines().rev().find_map(file).with_context(|| format!("cargo did not build `{name}`"))
}

/// Builds the `gpu` command.
pub(crate) fn build_gpu() -> Result<PathBuf> {
    build(&["--package", "gpu-cli", "--bin", "gpu"], "gpu")
}

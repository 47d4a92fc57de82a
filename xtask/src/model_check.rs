//! `cargo xtask model-check`: the runtime's ordering, caches and helper threads under shuttle.

use std::process::Command;

use anyhow::{Result, ensure};

use crate::{cargo, process};

pub(crate) fn run() -> Result<()> {
    // Only this one crate is built with the flag, so the rest of the build is reused.
    let arguments = [
        "rustc",
        "--quiet",
        "--message-format=json-render-diagnostics",
        "--package",
        "gpu-runtime",
        "--lib",
        "--profile",
        "test",
    ];
    let messages = process::output(
        cargo::command()
            .args(arguments)
            .args(["--", "--cfg", "shuttle"])
            .stderr(std::process::Stdio::inherit()),
    )?;
    let executable = |line| {
        Some(
            serde_json::from_str::<serde_json::Value>(line).ok()?["executable"]
                .as_str()?
                .to_owned(),
        )
    };
    let tests = messages.lines().rev().find_map(executable).unwrap_or_default();
    let report = process::output(Command::new(tests).args(["model::", "--nocapture"]))?;
    print!("{report}");
    ensure!(report.contains("6 passed"), "the model did not run");
    Ok(())
}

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
    build_with(command(), arguments, name)
}

/// [`build`], by a `cargo` that is set up for another workspace.
pub(crate) fn build_with(mut cargo: Command, arguments: &[&str], name: &str) -> Result<PathBuf> {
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

/// What `cargo metadata` says of the workspace.
pub(crate) struct Workspace {
    pub(crate) target: PathBuf,
    pub(crate) published: Vec<Package>,
    /// The version that all published crates share.
    pub(crate) version: String,
    pub(crate) rust_version: String,
    /// The newest CUDA that cudarc has a feature for, such as 13040.
    pub(crate) newest_cuda: u32,
}

pub(crate) struct Package {
    pub(crate) name: String,
    /// The name of its library, if it has one.
    pub(crate) library: Option<String>,
}

impl Workspace {
    pub(crate) fn read() -> Result<Self> {
        let metadata = process::output(command().args(["metadata", "--format-version=1"]))?;
        Self::parse(&serde_json::from_str(&metadata)?).context("cannot understand `cargo metadata`")
    }

    fn parse(metadata: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().map(String::from);
        let (packages, members) =
            (metadata["packages"].as_array()?, metadata["workspace_members"].as_array()?);
        let describe = |package: &Value| {
            let library =
                package["targets"].as_array()?.iter().find(|target| target["kind"][0] == "lib");
            Some(Package {
                name: text(&package["name"])?,
                library: library.and_then(|it| text(&it["name"])),
            })
        };
        let is_published =
            |package: &&Value| members.contains(&package["id"]) && package["publish"].is_null();
        let cudarc =
            packages.iter().find(|it| it["name"] == "cudarc" && !it["source"].is_null())?;
        let cuda_number = |feature: &String| feature.strip_prefix("cuda-")?.parse::<u32>().ok();
        Some(Self {
            target: text(&metadata["target_directory"])?.into(),
            published: packages.iter().filter(is_published).map(describe).collect::<Option<_>>()?,
            version: env!("CARGO_PKG_VERSION").into(),
            rust_version: env!("CARGO_PKG_RUST_VERSION").into(),
            newest_cuda: cudarc["features"].as_object()?.keys().filter_map(cuda_number).max()?,
        })
    }
}

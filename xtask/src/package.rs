//! `cargo xtask check-package`: the crates as a new user gets them, outside the checkout.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::cargo::{self, Workspace};
use crate::downloads;
use crate::process::{self, step};

const IN_EVERY_ARCHIVE: [&str; 3] = ["LICENSE-MIT", "LICENSE-APACHE", "README.md"];

/// Someone with no checkout, in an empty folder.
struct Stranger {
    home: tempfile::TempDir,
    /// Shared by all their builds, so that each dependency compiles once.
    target: PathBuf,
}

pub(crate) fn run() -> Result<()> {
    let workspace = Workspace::read()?;
    let stranger =
        Stranger { home: tempfile::tempdir()?, target: workspace.target.join("stranger") };
    // Cargo takes its own git checkouts never to change, and would reuse an earlier run's builds.
    let ours = workspace.published.iter().flat_map(|it| ["--package", &it.name]);
    process::output(stranger.cargo(cargo::root()).args(["clean", "--quiet"]).args(ours))?;
    step("the README's program and `gpu`, by git URL", || {
        let url = format!("file://{}", stranger.snapshot()?.display());
        stranger.run_readme("by-git", &format!("{{ git = {url:?} }}"))?;
        stranger.install_gpu("by-git", &["--git", &url, "gpu-cli"])
    })?;
    step("the README's program and `gpu`, from the archives", || {
        let unpacked = stranger.unpack(&workspace)?;
        stranger.run_readme("by-archive", &format!("{:?}", workspace.version))?;
        let cli = unpacked.join(format!("gpu-cli-{}", workspace.version));
        stranger.install_gpu("by-archive", &["--path", &cli.to_string_lossy()])
    })?;
    step("each backend alone, and none", || {
        ["", "cpu", "cuda", "rocm"]
            .into_iter()
            .try_for_each(|feature| process::output(&mut check("gpu-runtime", feature)).map(drop))
    })?;
    // Another crate in the program may choose cudarc's CUDA version for us.
    for version in [12000, 13000, workspace.newest_cuda] {
        step(&format!("the feature `cudarc`, with cudarc's cuda-{version}"), || {
            let mut cargo = check("gpu-runtime", &format!("cudarc,cudarc/cuda-{version}"));
            process::output(cargo.env("CUDARC_CUDA_VERSION", version.to_string())).map(drop)
        })?;
    }
    step(&format!("Rust {}", workspace.rust_version), || check_oldest_rust(&workspace))
}

fn check(package: &str, feature: &str) -> Command {
    let mut cargo = cargo::command();
    cargo.args([
        "check",
        "--quiet",
        "--no-default-features",
        "--package",
        package,
        "--features",
        feature,
    ]);
    cargo
}

fn check_oldest_rust(workspace: &Workspace) -> Result<()> {
    let version = format!("{}.0", workspace.rust_version);
    let bin =
        downloads::conda(&format!("rust-{version}"), &[&format!("rust={version}")])?.join("bin");
    let search = std::env::var_os("PATH").unwrap_or_default();
    let search =
        std::env::join_paths([bin.clone()].into_iter().chain(std::env::split_paths(&search)))?;
    let mut cargo = Command::new(bin.join("cargo"));
    cargo.current_dir(cargo::root()).env("PATH", search).env("RUSTC", bin.join("rustc"));
    // rustup points this at its own toolchain's libraries.
    cargo.env_remove("LD_LIBRARY_PATH").env("CARGO_INCREMENTAL", "0");
    cargo.args(["check", "--quiet", "--locked", "--all-features", "--target-dir"]);
    cargo.arg(workspace.target.join("oldest-rust"));
    process::output(cargo.args(workspace.published.iter().flat_map(|it| ["--package", &it.name])))
        .map(drop)
}

impl Stranger {
    fn cargo(&self, folder: &Path) -> Command {
        let mut cargo = cargo::command();
        cargo.current_dir(folder).env("CARGO_TARGET_DIR", &self.target);
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "0").env("CARGO_INCREMENTAL", "0");
        cargo.env("GPU_CACHE_DIR", self.home.path().join("kernels")).env("GPU_DEVICE", "cpu");
        cargo
    }

    /// A repository of the working tree as it is, committed or not.
    fn snapshot(&self) -> Result<PathBuf> {
        let repository = self.home.path().join("repository.git");
        process::output(Command::new("git").args(["init", "--quiet", "--bare"]).arg(&repository))?;
        for arguments in
            [&["add", "--all"][..], &["commit", "--quiet", "--no-gpg-sign", "--message=Snapshot"]]
        {
            let mut git = Command::new("git");
            git.current_dir(cargo::root()).env_remove("GIT_INDEX_FILE");
            git.args([
                "-c",
                "user.name=xtask",
                "-c",
                "user.email=xtask@localhost",
                "--work-tree=.",
            ]);
            process::output(git.arg("--git-dir").arg(&repository).args(arguments))?;
        }
        Ok(repository)
    }

    /// Packages and unpacks every published crate, and has them stand in for the registry's.
    fn unpack(&self, workspace: &Workspace) -> Result<PathBuf> {
        let mut package = self.cargo(cargo::root());
        package.args(["package", "--quiet", "--no-verify", "--allow-dirty", "--exclude-lockfile"]);
        process::output(
            package.args(workspace.published.iter().flat_map(|it| ["--package", &it.name])),
        )?;

        let unpacked = self.home.path().join("unpacked");
        fs::create_dir(&unpacked)?;
        let mut config = String::from("[patch.crates-io]\n");
        for cargo::Package { name, .. } in &workspace.published {
            let stem = format!("{name}-{}", workspace.version);
            let archive = self.target.join(format!("package/{stem}.crate"));
            process::output(
                Command::new("tar").arg("-xzmf").arg(archive).arg("-C").arg(&unpacked),
            )?;
            let folder = unpacked.join(stem);
            for file in IN_EVERY_ARCHIVE {
                let is_whole =
                    fs::read(folder.join(file)).ok() == Some(fs::read(cargo::root().join(file))?);
                ensure!(is_whole, "the archive of {name} lacks {file}");
            }
            config += &format!("{name} = {{ path = {folder:?} }}\n");
        }
        fs::create_dir(self.home.path().join(".cargo"))?;
        fs::write(self.home.path().join(".cargo/config.toml"), config)?;
        Ok(unpacked)
    }

    /// Runs the README's first program in a new crate whose one dependency is `gpu-runtime`.
    fn run_readme(&self, name: &str, dependency: &str) -> Result<()> {
        let readme =
            fs::read_to_string(cargo::root().join("README.md")).context("cannot read README.md")?;
        let folder = self.home.path().join(name);
        fs::create_dir_all(folder.join("src"))?;
        fs::write(
            folder.join("src/main.rs"),
            first_program(&readme).context("README.md has no Rust")?,
        )?;
        let manifest = format!(
            "[package]\nname = \"{name}\"\nedition = \"2024\"\n\n[dependencies]\ngpu-runtime = {dependency}\n"
        );
        fs::write(folder.join("Cargo.toml"), manifest)?;
        process::output(self.cargo(&folder).args(["run", "--quiet"])).map(drop)
    }

    /// Installs `gpu`, and runs a case that needs the packaged kernels and headers.
    fn install_gpu(&self, name: &str, source: &[&str]) -> Result<()> {
        let root = self.home.path().join(name);
        let mut install = self.cargo(self.home.path());
        process::output(
            install.args(["install", "--quiet", "--debug", "--root"]).arg(&root).args(source),
        )?;
        let mut gpu = Command::new(root.join("bin/gpu"));
        gpu.current_dir(&root).env("GPU_CACHE_DIR", root.join("kernels"));
        process::output(gpu.args(["test", "cpu", "launch::every_thread"])).map(drop)
    }
}

fn first_program(markdown: &str) -> Option<&str> {
    let (_, rest) = markdown.split_once("```rust")?.1.split_once('\n')?;
    Some(rest.split_once("\n```")?.0)
}

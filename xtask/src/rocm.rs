//! The ROCm that a simulated run uses.
//!
//! ROCm 7 comes from Debian's newest suite, and needs that suite's C library. Only a program's own
//! loader can bring one in, so such a run uses a *relinked* copy of the program, which names that
//! loader. Starting the loader by hand would not do, because the suite's cases start the running
//! program again.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Read;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};

use crate::{debian, downloads, process};

const DEBIAN_PACKAGES: [&str; 6] = [
    "libamdhip64-7",
    "libhiprtc7",
    "libhiprtc-builtins7",
    "libamd-comgr3",
    "libhsa-runtime64-1",
    "patchelf",
];
/// They add about 700 MB to the download.
const LIBRARY_PACKAGES: [&str; 6] =
    ["librocblas5", "librocblas-dev", "libroctx64-4", "librccl1", "librccl-dev", "librocm-smi64-7"];
const PATCHELF: &str = "usr/bin/patchelf";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Version {
    #[value(name = "6")]
    Six = 6,
    #[value(name = "7")]
    Seven = 7,
}

/// Which ROCm to use.
#[derive(Args, Clone, Copy, Default)]
#[group(id = "choice")]
pub(crate) struct Choice {
    /// ROCm's major version [default: that of the machine's ROCm, or else 6]
    #[arg(long)]
    rocm: Option<Version>,
}

pub(crate) struct Rocm {
    /// What `ROCM_PATH` is set to.
    pub(crate) root: PathBuf,
    pub(crate) version: Version,
    /// The loader that programs must have, unless the machine's will do.
    loader: Option<PathBuf>,
}

impl Rocm {
    /// The machine's ROCm if that is the one chosen, or else one from the cache.
    pub(crate) fn get(choice: Choice) -> Result<Self> {
        let has = |version: Version| downloads::installed_rocm_of(&[version as u32]);
        let root = choice.rocm.map_or_else(downloads::installed_rocm, has);
        let root = match (root, choice.rocm) {
            (Some(root), _) => root,
            (None, Some(Version::Seven)) => from_debian("rocm-7", &[])
                .context("cannot get ROCm 7 from Debian. If you have one, name it in ROCM_PATH")?,
            (None, _) => downloads::conda_rocm()?,
        };
        let version = if downloads::has_hip(&root, 7) { Version::Seven } else { Version::Six };
        Ok(Self { loader: own_loader(&root), root, version })
    }

    /// Debian's ROCm 7, with rocBLAS, RCCL and their headers.
    pub(crate) fn with_libraries() -> Result<Self> {
        let root = from_debian("rocm-7-libraries", &LIBRARY_PACKAGES)?;
        Ok(Self { loader: own_loader(&root), root, version: Version::Seven })
    }

    pub(crate) fn needs_relinking(&self) -> bool {
        self.loader.is_some()
    }

    /// A `program` that can load this ROCm: itself, or a relinked copy under `copies`.
    pub(crate) fn runnable(&self, program: &Path, copies: &Path) -> Result<PathBuf> {
        let Some(loader) = self.loader.as_ref().filter(|_| is_machine_code(program)) else {
            return Ok(program.into());
        };
        let (original, mut hasher) = (program.canonicalize()?, DefaultHasher::new());
        (&original, loader).hash(&mut hasher);
        let folder = copies.join(format!("{:016x}", hasher.finish()));
        let copy = folder.join(program.file_name().unwrap_or_default());
        // A second copy would replace the file of a program that runs, which could then not start itself.
        static RELINKING: Mutex<()> = Mutex::new(());
        let _alone = RELINKING.lock();
        let built = fs::metadata(&original)?.modified()?;
        if fs::metadata(&copy).and_then(|it| it.modified()).is_ok_and(|time| time == built) {
            return Ok(copy);
        }

        fs::create_dir_all(&folder)?;
        let scratch = tempfile::tempdir_in(&folder)?;
        let (draft, libraries) = (scratch.path().join("draft"), self.root.join("lib"));
        let patchelf = || {
            let mut command = Command::new(loader);
            command.arg("--library-path").arg(&libraries).arg(self.root.join(PATCHELF));
            command
        };
        // An RPATH, unlike a RUNPATH, also serves the libraries that the program loads. patchelf
        // breaks some programs if it does both at once, or in the other order.
        let (mut first, mut second) = (patchelf(), patchelf());
        first.args(["--force-rpath", "--add-rpath"]).arg(&libraries);
        first.arg("--output").arg(&draft).arg(&original);
        second.arg("--set-interpreter").arg(loader).arg(&draft);
        process::output(&mut first)
            .and_then(|_| process::output(&mut second))
            .with_context(|| format!("cannot relink {} for ROCm 7", program.display()))?;
        fs::set_permissions(&draft, fs::metadata(&original)?.permissions())?;
        File::open(&draft)?.set_modified(built)?;
        fs::rename(draft, &copy)?;
        Ok(copy)
    }
}

fn from_debian(name: &str, more: &[&str]) -> Result<PathBuf> {
    let is_complete = |root: &Path| downloads::has_hip(root, 7);
    downloads::install(name, is_complete, |root| {
        let platform = format!("{}-linux-gnu", std::env::consts::ARCH);
        debian::unpack(&[&DEBIAN_PACKAGES, more].concat(), root)?;
        // LLVM looks for its own dependencies only in `../lib` from where it is.
        symlink(&platform, root.join("usr/lib/lib"))?;
        Ok(symlink(Path::new("usr/lib").join(platform), root.join("lib"))?)
    })
}

/// The loader that came with a ROCm from Debian.
fn own_loader(root: &Path) -> Option<PathBuf> {
    let mut libraries = fs::read_dir(root.join("lib")).ok()?.flatten();
    let loader =
        libraries.find(|file| file.file_name().to_string_lossy().starts_with("ld-linux"))?;
    root.join(PATCHELF).exists().then(|| loader.path())
}

/// Whether `file` is a program that names a loader, which scripts and most libraries do not.
fn is_machine_code(file: &Path) -> bool {
    const LOADER: &[u8] = b"/ld-linux";
    let mut start = Vec::new();
    file.is_file()
        && File::open(file).and_then(|file| file.take(4096).read_to_end(&mut start)).is_ok()
        && start.starts_with(b"\x7fELF")
        && start.windows(LOADER.len()).any(|bytes| bytes == LOADER)
}

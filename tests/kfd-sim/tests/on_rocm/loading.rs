//! Which libraries are used, and what is said when HIP has no device. Each test needs a process in
//! which ROCm has not started, so it runs this program again.

use std::path::{Path, PathBuf};
use std::process::Command;

use gpu_core::support::loaded_libraries;

use super::*;

const CHILD: &str = "ON_ROCM_LOADING_CHILD";

/// Runs `body` in a new process, which `prepare` sets up.
fn in_a_new_process(prepare: impl FnOnce(&mut Command), body: impl FnOnce()) {
    if std::env::var_os(CHILD).is_some() {
        return body();
    }
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", std::thread::current().name().unwrap()]).env(CHILD, "1");
    prepare(&mut command);
    let output = command.output().unwrap();
    let log = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && log.contains("1 passed"), "{log}{output:?}");
}

fn installed(names: &[&str]) -> PathBuf {
    gpu_core::CompilerFile::library(hsa_sys::candidates(names)).unwrap().path().into()
}

fn load(path: &Path) {
    // SAFETY: the file is AMD's.
    unsafe { Library::open("it", [path.into()], ErrorKind::Driver, "") }.unwrap();
}

fn refusal() -> String {
    let error = RocmBackend::new().devices().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::BackendUnavailable);
    error.message().into()
}

#[test]
fn a_hip_that_is_loaded_from_elsewhere_is_used() {
    let body = || {
        // As PyTorch ships it: a file of its own, with no version in its name.
        let hip = installed(&["libamdhip64.so.7", "libamdhip64.so.6"]);
        let root = tempfile::tempdir().unwrap();
        for entry in hip.parent().unwrap().read_dir().unwrap().flatten() {
            if !entry.file_name().to_string_lossy().starts_with("libamdhip64") {
                std::os::unix::fs::symlink(entry.path(), root.path().join(entry.file_name()))
                    .unwrap();
            }
        }
        let theirs = root.path().join("libamdhip64.so");
        std::fs::copy(hip, &theirs).unwrap();
        load(&theirs);
        open(0).1.synchronize().unwrap();
        AgentCache::global().unwrap();
        assert_eq!(loaded_libraries("libamdhip64"), [theirs]);
        assert_eq!(loaded_libraries("libhsa-runtime64").len(), 1);
    };
    in_a_new_process(|_| (), body);
}

#[test]
fn nvidias_variable_is_named_when_it_hides_every_gpu() {
    for value in ["-1", ""] {
        in_a_new_process(
            |command| {
                _ = command.env("CUDA_VISIBLE_DEVICES", value).env_remove("HIP_VISIBLE_DEVICES")
            },
            || {
                let message = refusal();
                assert!(message.contains("CUDA_VISIBLE") && !message.contains("kfd"), "{message}");
            },
        );
    }
}

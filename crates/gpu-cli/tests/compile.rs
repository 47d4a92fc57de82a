//! `gpu compile`, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use gpu_runtime::{Bundle, Device, Grid};
use serde_json::{Value, json};

fn compile(dir: &Path, arguments: &[&str], cxx: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpu"));
    command.arg("compile").args(arguments).current_dir(dir);
    command.env("GPU_CACHE_DIR", "cache").env("GPU_CXX", cxx).output().unwrap()
}

#[test]
fn assuming_32_lanes_warns_for_wider_targets_until_warps_of_32_are_asked_for() {
    let dir = tempfile::tempdir().unwrap();
    let source = "__global__ void k(int* x) {\n *x = __any_sync(~0u, *x);\n}";
    fs::write(dir.path().join("any.cu"), source).unwrap();
    let warnings = |arguments: &str| {
        let output = compile(dir.path(), &Vec::from_iter(arguments.split(' ')), "");
        assert!(output.status.success(), "{output:?}");
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["warnings"].take()
    };
    let found = warnings("any.cu --json -t cpu,cpu-warp64");
    assert_eq!((&found[0]["line"], &found[0]["targets"]), (&json!(2), &json!(["cpu-warp64"])));
    assert_eq!(warnings("any.cu --json -t cpu-warp64 --warp-width 32"), json!([]));
}

#[test]
fn a_bundle_for_several_targets_lists_its_kernels_and_runs() {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("my headers")).unwrap();
    fs::write(dir.path().join("my headers/step.h"), "#define STEP (BASE + ONE)").unwrap();
    let source =
        "#include <step.h>\ntemplate <class T> __global__ void add(T* x, T y) { *x += y + STEP; }";
    fs::write(dir.path().join("add.cu"), source).unwrap();
    let mut arguments = vec!["-I", "my headers", "--instantiate", "add<int>"];
    arguments.extend(
        "add.cu --target cpu --target CPU-warp64 --target cpu -D BASE=20 -DONE -o add.gpu --json"
            .split(' '),
    );
    let output = compile(dir.path(), &arguments, "");
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let expected = json!([{
        "name": "add<int>",
        "signature": "add<int>(*mut i32, i32)",
        "parameters": [{"type": "*mut i32", "size": 8}, {"type": "i32", "size": 4}],
        "targets": ["cpu", "cpu-warp64"],
    }]);
    assert_eq!(serde_json::from_slice::<Value>(&output.stdout).unwrap()["kernels"], expected);

    let bundle = Bundle::from_bytes(&fs::read(dir.path().join("add.gpu")).unwrap()).unwrap();
    let device = Device::open("cpu").unwrap();
    let stream = device.stream().unwrap();
    let mut x = stream.upload(&[100]).unwrap();
    // SAFETY: the test made the bundle, whose kernel touches one element.
    unsafe {
        let add = device.load_bundle(&bundle).unwrap().kernel("add<int>").unwrap();
        stream.launch(&add, Grid::new(1, 1), (&mut x, 300)).unwrap();
    }
    assert_eq!(stream.download(&x).unwrap().wait().unwrap(), [421]);
}

#[test]
fn each_failure_names_its_cause_and_writes_nothing() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("good.cu"), "__global__ void k() {}").unwrap();
    fs::write(dir.path().join("bad.cu"), "\n__global__ void k() { oops; }").unwrap();
    fs::write(dir.path().join("empty.cu"), "").unwrap();
    for (arguments, cxx, cause) in [
        ("absent.cu -t cpu -o out", "", "absent.cu"),
        ("bad.cu -t cpu -o out", "", "bad.cu:2:"),
        ("empty.cu -t cpu -o out", "", "no `__global__`"),
        ("good.cu -t cpu -t z80 -o out", "", "z80"),
        ("good.cu -t cpu -D 1=2 -o out", "", "macro"),
        ("good.cu -t cpu -o out", "absent++", "Install g++"),
        ("good.cu -t cpu -o absent/out", "", "absent/out"),
        ("good.cu -t cpu -o ./good.cu", "", "replace the source"),
        ("good.cu -t cpu -o bad.cu", "", "replace a source file"),
    ] {
        let output = compile(dir.path(), &arguments.split(' ').collect::<Vec<_>>(), cxx);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0), "{arguments}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
        assert!(!dir.path().join("out").exists());
    }
}

#[test]
fn a_full_disk_loses_neither_the_compilation_nor_the_previous_bundle() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("k.cu"), "__global__ void k() {}").unwrap();
    fs::write(dir.path().join("out"), "previous").unwrap();
    // The limit on file sizes holds for `gpu` alone, and not for the compiler that it starts.
    let cxx = dir.path().join("cxx");
    let script =
        "#!/bin/sh\nc++ \"$@\" || exit\n[ ! -f unit.so ] || prlimit --pid $PPID --fsize=99:\n";
    fs::write(dir.path().join("script"), script).unwrap();
    // Another thread's fork could hold a file that this process wrote open, and so unrunnable.
    assert!(
        Command::new("install")
            .arg(dir.path().join("script"))
            .arg(&cxx)
            .status()
            .unwrap()
            .success()
    );
    let run = |output: &[&str]| {
        let mut command = Command::new("sh");
        command.args(["-c", "trap '' XFSZ; exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_gpu")]);
        command.args(["compile", "k.cu", "-t", "cpu"]).args(output).current_dir(&dir);
        command.env("GPU_CACHE_DIR", "cache").env("GPU_CXX", &cxx).output().unwrap()
    };
    let listed = run(&[]);
    assert!(listed.status.success() && listed.stdout.starts_with(b"k()"), "{listed:?}");
    assert_eq!(fs::read_dir(dir.path().join("cache")).unwrap().count(), 0);

    let written = run(&["-o", "out"]);
    assert!(String::from_utf8_lossy(&written.stderr).contains("cannot write out"), "{written:?}");
    assert_eq!(fs::read_to_string(dir.path().join("out")).unwrap(), "previous");
}

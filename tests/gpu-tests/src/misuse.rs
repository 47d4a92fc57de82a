//! Misuse that must not compile. Each test names the error that it must give, and the first shows
//! that the lines they share are right.
//!
//! These are not `compile_fail` doctests, because stable rustdoc ignores such a test's error code,
//! so any mistake would pass it. Only codes are compared, since messages change between releases.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

fn tool(variable: &str, default: &str) -> Command {
    let mut command = Command::new(std::env::var_os(variable).unwrap_or(default.into()));
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

fn messages(lines: &[u8]) -> impl Iterator<Item = Value> {
    lines.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok())
}

/// The file that describes `gpu-runtime` to rustc. Only cargo knows which of its files is current.
static RUNTIME: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = tool("CARGO", "cargo");
    cargo.args([
        "check",
        "--package=gpu-runtime",
        "--no-default-features",
        "--message-format=json",
    ]);
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let is_runtime =
        |it: &Value| it["reason"] == "compiler-artifact" && it["target"]["name"] == "gpu_runtime";
    let artifact = messages(&output.stdout).find(is_runtime).expect("cargo checked nothing");
    artifact["filenames"][0].as_str().unwrap().into()
});

/// Asserts that a function with this `body` gives errors with exactly these codes.
#[track_caller]
fn assert_errors(codes: &[&str], body: &str) {
    let scratch = tempfile::tempdir().unwrap();
    let mut rustc = tool("RUSTC", "rustc");
    rustc.args(["-", "--edition=2024", "--crate-type=lib", "--emit=metadata", "--cap-lints=allow"]);
    rustc.arg("--error-format=json").arg("--out-dir").arg(scratch.path());
    rustc.arg(format!("--extern=gpu_runtime={}", RUNTIME.display()));
    rustc.arg(format!("-Ldependency={}", RUNTIME.parent().unwrap().display()));
    let mut rustc = rustc.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let parameters = "s: &Stream, k: &Kernel, a: &mut Buffer<u32>, p: &mut PinnedBuffer<u32>";
    let source = format!("use gpu_runtime::*; fn f({parameters}) -> Result<()> {{\n{body}\n}}");
    rustc.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let output = rustc.wait_with_output().unwrap();

    // The closing count of errors points at no code.
    let is_error = |it: &Value| it["level"] == "error" && !it["spans"][0].is_null();
    let errors: Vec<_> = messages(&output.stderr).filter(is_error).collect();
    let found: BTreeSet<_> =
        errors.iter().map(|it| it["code"]["code"].as_str().unwrap_or("none")).collect();
    let said: String = errors.iter().filter_map(|it| it["rendered"].as_str()).collect();
    assert_eq!(Vec::from_iter(found), codes, "{said}");
    assert_eq!(
        output.status.success(),
        codes.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

macro_rules! programs {
    ($($name:ident [$($code:ident)?] $body:literal)*) => {$(
        #[test]
        fn $name() {
            assert_errors(&[$(stringify!($code))?], $body);
        }
    )*};
}

programs! {
    right_use_compiles []
        "let first = p.read()?[0];
         s.copy(&*a, &mut *p)?;
         unsafe { s.launch(k, Grid::new(1, 1), (&*p, &mut *a, first)) }"

    a_shared_borrow_cannot_be_written [E0277]
        "s.fill(&*a, 0)"

    one_operation_cannot_read_and_write_one_buffer [E0502]
        "s.copy(&*a, &mut *a)"

    one_buffer_cannot_be_two_outputs [E0499]
        "unsafe { s.launch(k, Grid::new(1, 1), (&mut *a, &mut *a)) }"

    a_launch_needs_unsafe [E0133]
        "s.launch(k, Grid::new(1, 1), (a,))"

    a_kernel_takes_no_host_slice [E0277]
        "unsafe { s.launch(k, Grid::new(1, 1), (&[1u32][..],)) }"

    a_copy_keeps_its_element_type [E0277]
        "s.copy(&s.alloc::<f32>(1)?, a)"

    elements_must_be_plain_data [E0277]
        "s.alloc::<String>(1).map(drop)"

    a_view_cannot_outlive_its_buffer [E0505]
        "let b = s.alloc::<u32>(1)?;
         let view = b.view();
         drop(b);
         s.copy(view, a)"

    the_host_cannot_read_while_the_device_writes [E0502]
        "let slice = p.read()?;
         s.copy(&*a, &mut *p)?;
         s.write(slice, a)"

    the_host_cannot_write_while_the_device_reads [E0502]
        "let slice = p.write()?;
         s.copy(&*p, a)?;
         slice[0] = 1;
         Ok(())"

    managed_memory_is_on_one_side_at_a_time [E0502]
        "let mut m = s.device().alloc_managed::<u32>(1, ManagedOptions::global())?;
         let slice = m.read()?;
         s.copy(&m, &mut *a)?;
         s.write(slice, a)"

    the_host_cannot_reach_device_memory [E0599]
        "a.read().map(drop)"

    a_buffer_cannot_shrink_under_a_view [E0502]
        "let mut g = s.device().alloc_growable::<u32>(1)?;
         let view = g.view();
         g.resize(0)?;
         s.copy(view, a)"

    a_host_function_cannot_borrow [E0373]
        "let local = 1;
         s.host_function(|| local + 1).map(drop)"
}

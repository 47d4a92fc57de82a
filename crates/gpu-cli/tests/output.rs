//! What `gpu info` and `gpu test` print, and how they exit.

use std::io::Read;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};

fn gpu(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_gpu"));
    command.args(arguments);
    command
}

fn run(arguments: &[&str]) -> Output {
    gpu(arguments).output().unwrap()
}

#[test]
fn test_prints_only_its_report_under_json() {
    let output = run(&["test", " CPU ", "--json", "pool::primary_is_private"]);
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&report["backend"], &report["simulated"]), (&json!("cpu"), &json!(false)));
    assert_eq!(report["cases"], json!([{"name": "pool::primary_is_private", "status": "passed"}]));
}

#[test]
fn info_accounts_for_every_backend() {
    let report: Value = serde_json::from_slice(&run(&["info", "--json"]).stdout).unwrap();
    let entries =
        || ["devices", "unavailable"].into_iter().flat_map(|list| report[list].as_array().unwrap());
    for backend in ["cpu", "cuda", "rocm"] {
        assert!(entries().any(|entry| entry["backend"] == backend), "{report:#}");
    }
}

#[test]
fn failures_exit_with_1_and_usage_errors_with_2() {
    for (arguments, code, cause) in [
        (&["test", "tpu"][..], 1, "There are: cuda, rocm, cpu"),
        (&["test", "cpu:9"], 1, "no cpu:9"),
        (&["test", "cpu", "no_such_case"], 1, "no_such_case"),
        (&["test"], 2, "BACKEND"),
    ] {
        let output = run(arguments);
        assert_eq!((output.status.code(), &output.stdout[..]), (Some(code), &[][..]), "{output:?}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = gpu(&["info"]).stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert_eq!((output.status.code(), &output.stderr[..]), (Some(141), &[][..]));
}

#[test]
fn an_unwritable_junit_file_does_not_cost_the_report() {
    let output = run(&["test", "cpu", "pool::primary_is_private", "--junit", "/absent/out.xml"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
}

/// What a command writes to a terminal, on both its outputs.
fn on_terminal(mut command: Command) -> String {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let screen = openpt(flags).unwrap();
    unlockpt(&screen).unwrap();
    let end = || ioctl_tiocgptpeer(&screen, flags).unwrap();
    command.env("TERM", "xterm").env_remove("CLICOLOR_FORCE").stdout(end()).stderr(end());
    let mut child = command.spawn().unwrap();
    drop(command);
    let mut shown = Vec::new();
    // The read ends with an error, once the other side has closed.
    let _ = std::fs::File::from(screen).read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap()
}

#[test]
fn a_terminal_gets_progress_and_colour_unless_no_color_is_set() {
    let shown = |no_color: bool| {
        let mut command = gpu(&["test", "cpu", "pool::primary_is_private"]);
        command.env_remove("NO_COLOR").envs(no_color.then_some(("NO_COLOR", "1")));
        on_terminal(command)
    };
    let (coloured, plain) = (shown(false), shown(true));
    assert!(coloured.contains("\x1b[32mok") && coloured.contains("/1"), "{coloured:?}");
    assert!(plain.contains("1 passed") && !plain.contains("\x1b[3"), "{plain:?}");
}

#[test]
fn info_is_a_table_with_advice_for_each_missing_backend() {
    let table = String::from_utf8(run(&["info"]).stdout).unwrap();
    assert!(table.contains("cpu:0  ") && table.contains("\n  architecture     cpu\n"), "{table}");
    for missing in table.split("\n\n").filter(|part| part.contains("not available")) {
        assert!(missing.contains("Install") || missing.contains("Check"), "{missing}");
    }
}

#[test]
fn the_suite_goes_on_when_a_rebuild_removes_its_program() {
    use std::os::fd::AsRawFd;
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let link = dir.path().join("gpu");
    std::fs::hard_link(env!("CARGO_BIN_EXE_gpu"), &link).unwrap();
    let program = std::fs::File::open(link).unwrap();
    drop(dir);
    let mut gpu = Command::new(format!("/proc/self/fd/{}", program.as_raw_fd()));
    let output = gpu.args(["test", "cpu", "ipc::pending_event_blocks"]).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains("1 passed, 0 failed"), "{output:?}");
}

#[test]
fn compiling_shows_each_target_on_a_terminal() {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("k.cu"), "__global__ void k() {}").unwrap();
    let mut command = gpu(&["compile", "k.cu", "-t", "cpu,cpu-warp64"]);
    command.current_dir(&dir).env("GPU_CACHE_BYTES", "0").env("NO_COLOR", "1");
    let shown = on_terminal(command);
    assert!(
        shown.contains("cpu: compiling") && shown.contains("cpu-warp64: compiling"),
        "{shown:?}"
    );
}

//! The example, as a user runs it.

#[test]
fn it_runs_with_no_compiler_in_reach() {
    let mut example = std::process::Command::new(env!("CARGO_BIN_EXE_precompiled-example"));
    let output = example.env_clear().env("GPU_CXX", "absent++").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "[1.0, 4.0, 9.0]\n", "{output:?}");
}

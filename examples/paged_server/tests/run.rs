//! Runs the example on the CPU.

use std::process::Command;

#[test]
fn tokens_match_the_reference_through_swaps_and_cancellations() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_paged_server"));
    let output = command.env("GPU_DEVICE", "cpu").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report = String::from_utf8(output.stdout).unwrap();
    let count = |label: &str| -> usize {
        report.lines().find_map(|line| line.strip_prefix(label)?.parse().ok()).expect(label)
    };
    assert!(report.contains("clients match the reference"), "{report}");
    assert!(count("swapped in: ") > 0 && count("cancelled: ") == 2, "{report}");
}

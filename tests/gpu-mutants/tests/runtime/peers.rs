//! Work between two devices.

use std::sync::Arc;

use gpu_cpu::CpuBackend;
use gpu_mutants::Plan;
use gpu_runtime::{Capability, Device, ErrorKind, Result};

use crate::rig::{DEADLINE, hold, open};

#[test]
fn unconnected_devices_copy_in_pieces_through_the_host() -> Result<()> {
    let there = open(&Plan::lacking(&[Capability::HostAddressable])).stream()?;
    let here = Device::open("cpu")?.stream()?;
    // One whole piece and part of another.
    let mut words = vec![0u64; (4 << 20) + 1001];
    words.iter_mut().step_by(500).zip(1..).for_each(|(word, at)| *word = at);
    let (source, mut copy) = (there.upload(&words)?, here.alloc(words.len())?);
    here.copy_from_peer(&source, &mut copy)?;
    assert!(here.download(&copy)?.wait()? == words);
    assert_eq!(here.wait_event(&there.record()?).unwrap_err().kind(), ErrorKind::WrongDevice);
    Ok(())
}

#[test]
fn a_stream_waits_for_a_connected_devices_event() -> Result<()> {
    let stream = || Device::from_backend(Arc::new(CpuBackend::new()), 0)?.stream();
    let (here, there) = (stream()?, stream()?);
    let held = hold(&there, DEADLINE);
    here.wait_event(&there.record()?)?;
    let mut after = here.completion()?;
    assert_eq!(after.wait_timeout(DEADLINE / 400).unwrap_err().kind(), ErrorKind::Timeout);
    drop(held);
    after.wait()
}

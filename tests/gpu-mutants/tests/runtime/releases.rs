//! When things go back to a driver that would stall the device for it.

use std::time::Duration;

use gpu_core::support::poll;
use gpu_mutants::Plan;
use gpu_runtime::Result;

use crate::rig::{DEADLINE, hold, open};

const MOMENT: Duration = Duration::from_millis(100);

fn objects(plan: &Plan) -> usize {
    let alive = plan.alive().into_iter();
    alive.filter(|(kind, _)| kind.to_lowercase().contains("memory")).map(|(_, count)| count).sum()
}

#[test]
fn a_stalling_release_never_goes_behind_long_work() -> Result<()> {
    let plan = Plan::discrete();
    let device = open(&plan);
    let (stream, memory) = (device.stream()?, device.alloc_exportable::<u8>(300 << 20)?);
    let held = hold(&stream, DEADLINE);
    drop(memory);
    std::thread::sleep(MOMENT);
    assert_eq!(objects(&plan), 1);
    drop(held);
    assert!(poll::within(DEADLINE, || Ok(objects(&plan) == 0))?);
    Ok(())
}

#[test]
fn a_stalling_release_goes_though_the_device_is_never_idle() -> Result<()> {
    let plan = Plan::discrete();
    let device = open(&plan);
    let (stream, memory) = (device.stream()?, device.alloc_exportable::<u8>(1)?);
    let mut step = hold(&stream, DEADLINE);
    drop(memory);
    // The next step is queued before the last is let go.
    let is_released = poll::within(DEADLINE, || {
        step = hold(&stream, DEADLINE);
        Ok(objects(&plan) == 0)
    });
    assert!(is_released?);
    Ok(())
}

#[test]
fn a_failed_query_delays_a_release_and_loses_nothing() -> Result<()> {
    let plan = Plan::lacking(&[]);
    let device = open(&plan);
    let (stream, mut memory) = (device.stream()?, device.alloc_exportable::<u8>(1)?);
    plan.refuse(&["Event::is_complete"]);
    stream.fill(&mut memory, 1)?;
    drop(memory);
    assert!(stream.completion()?.is_complete().is_err());
    std::thread::sleep(MOMENT);
    assert_eq!(objects(&plan), 1);
    plan.refuse(&[]);
    assert!(poll::within(DEADLINE, || Ok(objects(&plan) == 0))?);
    stream.synchronize()
}

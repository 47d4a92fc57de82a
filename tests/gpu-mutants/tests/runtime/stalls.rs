//! When the runtime makes the calls for which a driver stalls the whole device.

use std::time::Duration;

use gpu_core::support::poll;
use gpu_mutants::Plan;
use gpu_runtime::{PoolOptions, Result};

use crate::rig::{DEADLINE, hold, mix_kernel, open};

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
fn a_drain_that_began_before_a_release_does_not_let_it_go() -> Result<()> {
    let plan = Plan::discrete();
    let device = open(&plan);
    let stream = device.stream()?;
    let [first, second] = [(); 2].map(|()| device.alloc_exportable::<u8>(300 << 20));
    let earlier = hold(&stream, DEADLINE);
    drop(first);
    std::thread::sleep(MOMENT);
    // The reclaimer is now asleep, and has yet to see that the earlier work has finished.
    drop(earlier);
    device.synchronize()?;
    let _later = hold(&stream, DEADLINE);
    drop(second);
    std::thread::sleep(MOMENT);
    assert_eq!(objects(&plan), 1);
    Ok(())
}

#[test]
fn a_module_is_loaded_after_the_work_that_it_would_stall_behind() -> Result<()> {
    let plan = Plan::discrete();
    let device = open(&plan);
    let (stream, _compiled) = (device.stream()?, mix_kernel(&device)?);
    let watcher = plan.clone();
    let loads_meanwhile = stream.host_function(move || {
        std::thread::sleep(MOMENT);
        watcher.calls_of("Device::load_module")
    })?;
    mix_kernel(&device)?;
    assert_eq!(loads_meanwhile.wait()?, 1);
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
fn a_pool_is_destroyed_while_other_work_goes_on() -> Result<()> {
    let plan = Plan::discrete();
    let device = open(&plan);
    let (busy, stream) = (device.stream()?, device.stream()?);
    let (pools, _held) = (|| plan.alive()["pool"], hold(&busy, DEADLINE));
    let before = pools();
    stream.with_pool(&device.create_pool(PoolOptions::new())?)?.alloc_filled(1, 0)?;
    assert!(poll::within(DEADLINE / 2, || Ok(pools() == before))?);
    Ok(())
}

#[test]
fn synchronising_the_device_makes_every_release_that_was_waiting() -> Result<()> {
    let plan = Plan::discrete();
    let device = open(&plan);
    for _ in 0..20 {
        let stream = device.stream()?;
        let held = hold(&stream, DEADLINE);
        let (pooled, mut memory) = (stream.alloc_filled(1, 0u8)?, device.alloc_exportable(1)?);
        stream.copy(&pooled, &mut memory)?;
        drop((stream, pooled, memory, held));
        device.synchronize()?;
        assert_eq!(objects(&plan), 0);
    }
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

//! Devices, and handles' independence of threads and of each other.

use std::any::Any;

use gpu_runtime::{Capability, Device, PoolOptions, Priority};

use crate::case::{Case, Outcome, assert_fails, assert_same, case, words};
use crate::subject::{Mixer, SUITE, Subject, contents, mixed};
use crate::vendor;

pub(super) const CASES: &[Case] = &[
    case!(info_is_complete),
    case!(capabilities_match_profile),
    case!(every_priority_runs_work),
    case!(any_thread_works),
    case!(any_drop_order_on_any_thread_works),
    case!(buffer_outlives_its_pool_stream_and_device),
];

fn info_is_complete(t: &Subject) -> Outcome {
    let (info, devices) = (t.device.info(), t.backend().devices()?);
    assert_eq!(*info, devices[info.index], "listing and opening disagree");
    assert!(
        devices
            .iter()
            .enumerate()
            .all(|(at, it)| it.index == at && it.backend == t.backend().name())
    );
    assert!(
        [&info.name, &info.architecture, &info.driver_version].iter().all(|it| !it.is_empty()),
        "{info:?}"
    );
    assert!(info.warp_size.is_power_of_two() && info.multiprocessors > 0, "{info:?}");
    assert!(
        info.limits.threads_per_block >= 256 && info.limits.shared_memory_per_block >= 16 << 10,
        "{info:?}"
    );
    assert_eq!(t.device.has(Capability::VirtualMemory), info.limits.virtual_memory_granule > 0);
    let memory = t.device.memory_info()?;
    assert!(
        0 < memory.free && memory.free <= memory.total && memory.total <= info.total_memory,
        "{memory:?}"
    );
    assert_fails!(t.backend().open(devices.len()), UnknownDevice);
    Ok(())
}

fn capabilities_match_profile(t: &Subject) -> Outcome {
    for &capability in Capability::ALL {
        let (claimed, required) = (t.device.has(capability), t.profile().required.has(capability));
        // A profile of one of our backends may have been stored before that had this capability.
        let is_newer = claimed
            && match &*t.device.info().backend {
                "cpu" => capability == Capability::ForeignCapture,
                "cuda" => capability >= Capability::ConcurrentBranches,
                _ => false,
            };
        assert!(
            claimed == required || t.profile().optional.has(capability) || is_newer,
            "`{capability}`: claimed {claimed}, in the profile {required}"
        );
    }
    // Otherwise a backend could drop an optional capability, and its cases would only be skipped.
    for capability in vendor::capabilities(t)? {
        assert!(t.device.has(capability), "the driver has `{capability}`, but it is not claimed");
    }
    Ok(())
}

fn every_priority_runs_work(t: &Subject) -> Outcome {
    for priority in [Priority::Low, Priority::Normal, Priority::High] {
        let stream = t.device.stream_with_priority(priority)?;
        assert_eq!(contents(&stream, &stream.alloc_filled(3, 5u32)?)?, [5; 3]);
        // No effect of a priority is certain enough to assert, so the vendor is asked what it was given.
        if let Some(found) = vendor::priorities(t, stream.raw())? {
            let expected = match priority {
                Priority::Low => found.least,
                Priority::High => found.greatest,
                _ => 0,
            };
            assert_ne!(found.least, found.greatest, "the device has only one priority");
            assert_eq!(found.stream, expected, "{priority:?} gave {found:?}");
        }
    }
    Ok(())
}

fn any_thread_works(t: &Subject) -> Outcome {
    let (mixer, shared) = (t.mixer()?, t.device.stream()?);
    let work = |seed: u32| -> Outcome {
        let (own, input) = (t.device.stream()?, words(seed.into(), 5000));
        let mut buffer = own.upload(&input)?;
        mixer.stir(&shared, &mut buffer, seed)?;
        assert_same(
            &contents(&own, &buffer)?,
            &input.iter().map(|&it| mixed(it, 0, seed)).collect::<Vec<_>>(),
        );
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..8).map(|seed| scope.spawn(move || work(seed))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().expect("a thread panicked"))
    })
}

/// One of each handle, with work in flight.
fn handles(t: &Subject, device: Device) -> Outcome<Vec<Box<dyn Any + Send>>> {
    let (module, pool) = (t.load(&device, SUITE)?, device.create_pool(PoolOptions::new())?);
    let (mixer, stream) = (Mixer(module.kernel("mix")?), device.stream()?.with_pool(&pool)?);
    let (mut buffer, mut pinned) =
        (stream.alloc_filled(1 << 16, 1u32)?, device.alloc_pinned(1 << 16)?);
    mixer.stir(&stream, &mut buffer, 1)?;
    stream.copy(&buffer, &mut pinned)?;
    let (event, download) = (stream.record()?, stream.download(&buffer)?);
    Ok(vec![
        Box::new(module),
        Box::new(pool),
        Box::new(mixer),
        Box::new(stream),
        Box::new(buffer),
        Box::new(pinned),
        Box::new(event),
        Box::new(download),
        Box::new(device),
    ])
}

fn any_drop_order_on_any_thread_works(t: &Subject) -> Outcome {
    for seed in 0..t.scale(3, 30) {
        let mut all = handles(t, t.reopen()?)?;
        all.extend(handles(t, t.other_device()?)?);
        fastrand::Rng::with_seed(seed).shuffle(&mut all);
        all.into_iter().for_each(|handle| {
            std::thread::spawn(move || drop(handle)).join().expect("a drop panicked")
        });
    }
    let stream = t.device.stream()?;
    assert_eq!(contents(&stream, &stream.upload(&[1, 2])?)?, [1, 2]);
    Ok(())
}

fn buffer_outlives_its_pool_stream_and_device(t: &Subject) -> Outcome {
    let input = words(1, 1 << 18);
    let buffer = {
        let device = t.reopen()?;
        device.stream()?.with_pool(&device.create_pool(PoolOptions::new())?)?.upload(&input)?
    };
    buffer.device().synchronize()?;
    assert_same(&contents(&buffer.device().stream()?, &buffer)?, &input);
    Ok(())
}

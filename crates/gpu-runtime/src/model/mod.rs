//! The runtime under shuttle's schedules. `cargo xtask model-check` runs it.
//!
//! Shuttle decides how threads interleave, the janitor's, the reclaimer's and the monitor's among
//! them. It fails a run that deadlocks or never ends, and the device in `machine.rs` fails one that
//! races.

mod machine;

use std::sync::Arc;

use machine::Object;
use shuttle::rand::Rng;
use shuttle::scheduler::{PctScheduler, RandomScheduler, Scheduler};
use shuttle::sync::{Mutex, RwLock};

use crate::{Buffer, Device, Graph, Grid, Kernel, Result, Stream};

fn explore(scheduler: impl Scheduler + 'static, program: fn(&Object, Device) -> Result<()>) {
    let mut config = shuttle::Config::new();
    config.stack_size = 1 << 20;
    shuttle::Runner::new(scheduler, config).run(move || {
        let machine = Object::default();
        program(&machine, Device::from_backend(Arc::new(machine.clone()), 0).unwrap()).unwrap();
    });
}

fn pick(count: usize) -> usize {
    shuttle::rand::thread_rng().gen_range(0..count)
}

fn load(device: &Device) -> Result<Kernel> {
    // SAFETY: the model runs no code.
    unsafe { device.load_image(&[]) }?.kernel("any")
}

fn launch(on: &Stream, kernel: &Kernel, from: &Buffer<u32>, to: &mut Buffer<u32>) -> Result<()> {
    // SAFETY: the model's kernels read their first argument and write their second.
    unsafe { on.launch(kernel, Grid::new(1, 1), (from, to)) }
}

struct Shared {
    streams: [Stream; 3],
    kernel: Kernel,
    mailbox: Mutex<Buffer<u32>>,
    common: RwLock<Buffer<u32>>,
    /// It writes `common` without borrowing it.
    graph: Graph,
    /// Nothing writes it again, so launches read it on the gate's first branch.
    weights: Buffer<u32>,
}

fn random_work(shared: &Shared) -> Result<()> {
    let Shared { streams, kernel, mailbox, common, graph, weights } = shared;
    let mut own = streams[pick(3)].alloc::<u32>(1)?;
    for _ in 0..10 {
        let stream = &streams[pick(3)];
        match pick(12) {
            0 => stream.fill(&mut own, 0)?,
            1 => stream.copy(&*common.read().unwrap(), &mut own)?,
            2 => launch(stream, kernel, &common.read().unwrap(), &mut own)?,
            3 => launch(stream, kernel, &own, &mut common.write().unwrap())?,
            4 => std::mem::swap(&mut own, &mut mailbox.lock().unwrap()),
            5 => own = stream.alloc_filled(1, 0)?,
            6 => stream.replay(graph)?,
            7 => stream.completion()?.wait()?,
            // Empties every cache, from whichever thread this is.
            8 => stream.cache().pool().shrink_caches(0),
            9 | 10 => launch(stream, kernel, weights, &mut own)?,
            _ => stream.device().stream()?.copy(&own, &mut stream.alloc(1)?)?,
        }
    }
    Ok(())
}

/// Runs `body` on several threads, and then lets go of `shared`.
fn on_threads<T: Send + Sync + 'static>(shared: T, body: fn(&T) -> Result<()>) -> Result<()> {
    let shared = Arc::new(shared);
    let threads = [(); 3].map(|()| shared.clone());
    let threads = threads.map(|shared| shuttle::thread::spawn(move || body(&shared)));
    drop(shared);
    threads.into_iter().try_for_each(|thread| thread.join().unwrap())
}

#[test]
fn no_schedule_races_deadlocks_or_leaks() {
    explore(RandomScheduler::new_from_seed(1, 1500), |machine, device| {
        let streams = [device.stream()?, device.stream()?, device.stream()?];
        let mut common = streams[0].alloc(1)?;
        let (graph, ()) = device.capture(|| streams[0].fill(&mut common, 0))?;
        let shared = Shared {
            kernel: load(&device)?,
            mailbox: Mutex::new(streams[1].alloc(1)?),
            weights: streams[2].alloc_filled(1, 0)?,
            common: RwLock::new(common),
            graph,
            streams,
        };
        on_threads(shared, random_work)?;
        device.synchronize().and(device.synchronize())?;
        assert_eq!(machine.with(|it| (it.blocks, it.objects))?, (0, 0), "some leaked");
        Ok(())
    });
}

/// A stream that has read a buffer before may skip its lock, but not after a write.
#[test]
fn repeated_reads_follow_each_write() {
    explore(RandomScheduler::new_from_seed(2, 1000), |_, device| {
        let shared = (RwLock::new(device.stream()?.alloc(1)?), load(&device)?);
        on_threads(shared, |(common, kernel)| {
            let stream = kernel.device().stream()?;
            let mut own = stream.alloc(1)?;
            (0..8).try_for_each(|_| match pick(4) {
                0 => launch(&stream, kernel, &own, &mut common.write().unwrap()),
                _ => launch(&stream, kernel, &common.read().unwrap(), &mut own),
            })
        })
    });
}

/// Two threads write the halves of a buffer, which a third stream is still writing.
#[test]
fn split_views_keep_their_order() {
    // The window is a few steps wide, which random schedules seldom hit.
    explore(PctScheduler::new_from_seed(1, 2, 2000), |_, device| {
        let [home, slow, other] = [device.stream()?, device.stream()?, device.stream()?];
        let mut buffer = home.alloc::<u32>(2)?;
        slow.fill(buffer.slice_mut(1..)?, 0)?;
        let (front, back) = buffer.view_mut().split_at(1)?;
        shuttle::thread::scope(|scope| {
            let thread = scope.spawn(|| home.fill(front, 0));
            other.fill(back, 0).and(thread.join().unwrap())
        })
    });
}

/// One thread writes half of a buffer while another reads the rest, and then reads all of it.
#[test]
fn a_read_of_one_half_gives_no_right_to_the_other() {
    explore(RandomScheduler::new_from_seed(5, 1000), |_, device| {
        let [home, writer, reader] = [device.stream()?, device.stream()?, device.stream()?];
        let (mut buffer, mut copy) = (home.alloc::<u32>(2)?, reader.alloc::<u32>(1)?);
        let (front, back) = buffer.view_mut().split_at(1)?;
        shuttle::thread::scope(|scope| {
            let thread = scope.spawn(|| writer.fill(front, 0));
            reader.copy(&back, &mut copy).and(thread.join().unwrap())
        })?;
        reader.copy(buffer.slice(..1)?, &mut copy)
    });
}

/// Nobody synchronises, so only the helper threads can release anything.
#[test]
fn the_janitor_releases_everything_and_nothing_early() {
    explore(RandomScheduler::new_from_seed(3, 1000), |machine, device| {
        on_threads([device.stream()?, device.stream()?], |streams| {
            let (device, any) = (streams[0].device(), || &streams[pick(2)]);
            let (mut from, mut to) = (device.alloc_exportable(1)?, device.alloc_exportable(1)?);
            any().fill(&mut from, 0)?;
            launch(any(), &load(device)?, &from, &mut to)?;
            any().copy(&from, &mut to)
        })?;
        while machine.with(|it| it.objects)? > 0 {
            shuttle::thread::yield_now();
        }
        Ok(())
    });
}

/// A wake that is lost, as the monitor's thread ends, shows as a deadlock.
#[test]
fn the_monitor_wakes_every_future_and_none_early() {
    explore(RandomScheduler::new_from_seed(4, 1000), |machine, device| {
        on_threads((machine.clone(), [device.stream()?, device.stream()?]), |(machine, streams)| {
            for _ in 0..3 {
                let stream = &streams[pick(2)];
                let mut result = stream.device().alloc_exportable(1)?;
                stream.fill(&mut result, 0u32)?;
                shuttle::future::block_on(stream.completion()?)?;
                assert!(machine.with(|it| it.has_finished_with(result.address()))?);
            }
            Ok(())
        })
    });
}

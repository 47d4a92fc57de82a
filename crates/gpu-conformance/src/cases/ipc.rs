//! Events and memory shared between processes. Each case's peer function follows it.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use gpu_core::{ErrorKind, EventKind, Priority};
use gpu_runtime::{
    Buffer, Channel, EventHandle, Grid, IpcEvent, MemoryHandle, PoolHandle, PoolOptions,
};

use crate::case::{Case, Outcome, assert_fails, assert_same, case, words};
use crate::latch::{DEADLINE, Latch, assert_eventually, assert_stays_pending};
use crate::peer::Peer;
use crate::subject::{Subject, contents, mixed};

pub(super) const CASES: &[Case] = &[
    case!(event_across_processes, IpcEvents).with_peer(wait_and_leave),
    case!(pending_event_blocks_importer, IpcEvents, IpcMemory).with_peer(consume_when_ready),
    case!(event_rerecorded, IpcEvents, IpcMemory).with_peer(return_each_round),
    case!(view_is_imported_without_a_copy, IpcMemory).with_peer(edit_view),
    case!(import_maps_into_the_consumers_own_device, IpcMemory).with_peer(stir_import),
    case!(export_keeps_its_memory, IpcMemory).with_peer(import_twice),
    case!(pool_is_exported_by_descriptor, PoolExport).with_peer(edit_pool_buffers),
    case!(private_memory_says_why_it_cannot_be_exported, IpcMemory),
    case!(bad_handles_never_reach_the_driver, IpcEvents, IpcMemory),
    case!(killed_exporter_never_hangs_the_importer, IpcEvents, IpcMemory)
        .with_peer(export_and_stall),
    case!(killed_exporter_stops_an_importer_that_keeps_enqueueing, IpcEvents, IpcMemory)
        .with_peer(export_and_stall),
    case!(killed_exporter_of_a_pool_leaves_the_importer_working, PoolExport)
        .with_peer(export_pool_and_stall),
    case!(killed_importer_leaves_the_exporter_working, IpcEvents, IpcMemory)
        .with_peer(import_and_stall),
];

const LEN: usize = 1 << 16;
/// What a process sends to say that it has reached the next step.
const STEP: u64 = 0;

fn receive_event(t: &Subject, channel: &mut Channel) -> Outcome<IpcEvent> {
    // SAFETY: the other process is this suite, and keeps its event for as long as the case says.
    Ok(unsafe { t.device.import_event(&channel.receive()?)? })
}

fn receive_memory(t: &Subject, channel: &mut Channel) -> Outcome<Buffer<u32>> {
    // SAFETY: the other process is this suite, which orders its work with ours.
    Ok(unsafe { t.device.import_memory(&channel.receive()?)? })
}

fn exportable(t: &Subject, words: &[u32]) -> Outcome<Buffer<u32>> {
    let (stream, mut buffer) = (t.device.stream()?, t.device.alloc_exportable(words.len())?);
    stream.write(words, &mut buffer)?;
    Ok(stream.synchronize().map(|()| buffer)?)
}

fn event_across_processes(t: &Subject) -> Outcome {
    let (stream, add) = (t.device.stream()?, t.kernel("vector_add")?);
    let (start, end) = (t.device.create_ipc_event()?, t.device.create_ipc_event()?);
    let (a, b, mut sums) = (
        stream.alloc_filled(LEN, 1.5f32)?,
        stream.alloc_filled(LEN, 2.0f32)?,
        stream.alloc::<f32>(LEN)?,
    );
    for _ in 0..5 {
        stream.record_ipc(&start)?;
        // SAFETY: all three have that many elements.
        unsafe { stream.launch(&add, Grid::cover(LEN, 256), (&a, &b, &mut sums, LEN as u32))? };
        stream.record_ipc(&end)?;
        end.synchronize()?;
        assert!(start.is_complete()? && end.is_complete()?);
    }
    // The safe API has no way to ask this, so ask the backend.
    let raw = t.raw()?;
    let (raw_stream, shared, timed) = (
        raw.create_stream(Priority::Normal)?,
        [raw.create_ipc_event()?, raw.create_ipc_event()?],
        raw.create_event(EventKind::Timing)?,
    );
    shared.iter().try_for_each(|event| raw_stream.record(&**event))?;
    raw_stream.record(&*timed)?;
    raw_stream.synchronize()?;
    assert_fails!(shared[1].elapsed_since(&*shared[0]), InvalidArgument);
    assert_fails!(timed.elapsed_since(&*shared[0]), InvalidArgument);

    // In waves, since each child takes a context's worth of the device's memory.
    for _ in 0..t.scale(1, 4) {
        let mut children =
            (0..t.scale(4, 16)).map(|_| Peer::start()).collect::<Outcome<Vec<_>>>()?;
        children.iter_mut().try_for_each(|child| child.channel.send(&end.export()?))?;
        children.into_iter().try_for_each(Peer::finish)?;
    }
    assert_same(&contents(&stream, &sums)?, &[3.5; LEN]);
    Ok(())
}

fn wait_and_leave(t: &Subject, channel: &mut Channel) -> Outcome {
    let (event, stream) = (receive_event(t, channel)?, t.device.stream()?);
    event.completion()?.wait_timeout(DEADLINE)?;
    assert!(event.is_complete()?);
    assert_fails!(stream.record_ipc(&event), InvalidOperation, "maker");
    stream.wait_ipc(&event)?;
    drop(event);
    Ok(t.device.synchronize()?)
}

fn pending_event_blocks_importer(t: &Subject) -> Outcome {
    let (mut peer, stream, ready) =
        (Peer::start()?, t.device.stream()?, t.device.create_ipc_event()?);
    let mut buffer = exportable(t, &[0; LEN])?;
    let export = buffer.export()?;
    peer.channel.send(&ready.export()?)?;
    peer.channel.send(export.handle())?;
    peer.channel.receive::<u64>()?;

    let latch = Latch::shut(&stream)?;
    stream.fill(&mut buffer, 7)?;
    stream.record_ipc(&ready)?;
    peer.channel.send(&STEP)?;
    peer.channel.receive::<u64>()?;
    latch.open();
    peer.finish()
}

fn consume_when_ready(t: &Subject, channel: &mut Channel) -> Outcome {
    let (ready, buffer, stream) =
        (receive_event(t, channel)?, receive_memory(t, channel)?, t.device.stream()?);
    channel.send(&STEP)?;
    channel.receive::<u64>()?;
    assert_stays_pending(|| ready.is_complete());
    assert_fails!(ready.completion()?.wait_timeout(Duration::from_millis(5)), Timeout);
    std::thread::scope(|scope| {
        // On a thread, since a backend may make the host wait too.
        let reader =
            scope.spawn(|| stream.wait_ipc(&ready).and_then(|()| contents(&stream, &buffer)));
        let awaiter = scope.spawn(|| pollster::block_on(gpu_runtime::Wait::wait_async(&ready)));
        assert_stays_pending(|| Ok(reader.is_finished() || awaiter.is_finished()));
        channel.send(&STEP)?;
        assert_same(&reader.join().expect("a thread panicked")?, &[7; LEN]);
        Ok(awaiter.join().expect("a thread panicked")?)
    })
}

const ROUNDS: u32 = 100;

/// Plays one side of a rally in which each stirs `buffer` in turn, ordered only by the two events.
fn rally(
    t: &Subject,
    channel: &mut Channel,
    buffer: &mut Buffer<u32>,
    serves: bool,
) -> Outcome<Vec<u32>> {
    let (stream, mixer, ours) = (t.device.stream()?, t.mixer()?, t.device.create_ipc_event()?);
    channel.send(&ours.export()?)?;
    let theirs = receive_event(t, channel)?;
    for turn in 0..2 * ROUNDS {
        if (turn % 2 == 0) == serves {
            // Slow now and then, so that a wait that does not wait shows, past any ring of slots.
            if turn % 20 < 2 {
                stream.host_function(|| std::thread::sleep(Duration::from_millis(5)))?;
            }
            mixer.stir(&stream, &mut *buffer, turn)?;
            stream.record_ipc(&ours)?;
            channel.send(&STEP)?;
        } else {
            channel.receive::<u64>()?;
            stream.wait_ipc(&theirs)?;
        }
    }
    let result = contents(&stream, buffer)?;
    channel.send(&STEP)?;
    channel.receive::<u64>()?;
    Ok(result)
}

fn event_rerecorded(t: &Subject) -> Outcome {
    let (mut peer, mut buffer) = (Peer::start()?, exportable(t, &[1; LEN])?);
    let export = buffer.export()?;
    peer.channel.send(export.handle())?;
    let result = rally(t, &mut peer.channel, &mut buffer, true)?;
    assert_same(&result, &[(0..2 * ROUNDS).fold(1, |value, turn| mixed(value, 0, turn)); LEN]);
    peer.finish()
}

fn return_each_round(t: &Subject, channel: &mut Channel) -> Outcome {
    let mut buffer = receive_memory(t, channel)?;
    rally(t, channel, &mut buffer, false).map(drop)
}

fn view_is_imported_without_a_copy(t: &Subject) -> Outcome {
    let (mut peer, mut expected) = (Peer::start()?, words(1, LEN));
    let buffer = exportable(t, &expected)?;
    let export = buffer.slice(101..2000)?.export()?;
    assert_eq!(export.handle().byte_range(), 404..8000);
    peer.channel.send(export.handle())?;
    peer.finish()?;
    expected[101..2000].iter_mut().for_each(|it| *it = mixed(*it, 0, 1));
    assert_same(&contents(&t.device.stream()?, &buffer)?, &expected);
    Ok(())
}

fn edit_view(t: &Subject, channel: &mut Channel) -> Outcome {
    let (mut view, stream) = (receive_memory(t, channel)?, t.device.stream()?);
    assert_same(&contents(&stream, &view)?, &words(1, LEN)[101..2000]);
    t.mixer()?.stir(&stream, &mut view, 1)?;
    Ok(stream.synchronize()?)
}

fn import_maps_into_the_consumers_own_device(t: &Subject) -> Outcome {
    // The peer opens only the device under test. The handle goes by way of the vendor's form.
    let (mut peer, producer) = (Peer::start()?, t.other_device()?);
    let (stream, mut buffer) = (producer.stream()?, producer.alloc_exportable(LEN)?);
    stream.fill(&mut buffer, 3u32)?;
    stream.synchronize()?;
    let export = buffer.export()?;
    peer.channel.send(&MemoryHandle::from_vendor(
        &producer,
        std::process::id(),
        export.handle().vendor_bytes(),
        8..4 * LEN,
    )?)?;
    peer.finish()?;
    assert_same(&contents(&stream, &buffer)?[..4], &[3, 3, mixed(3, 0, 1), mixed(3, 0, 1)]);
    Ok(())
}

fn stir_import(t: &Subject, channel: &mut Channel) -> Outcome {
    let stream = t.device.stream()?;
    t.mixer()?.stir(&stream, &mut receive_memory(t, channel)?, 1)?;
    Ok(stream.synchronize()?)
}

fn export_keeps_its_memory(t: &Subject) -> Outcome {
    let (mut peer, export) = (Peer::start()?, exportable(t, &words(2, LEN))?.export()?);
    t.device.synchronize()?;
    let _would_overwrite = exportable(t, &[0; LEN])?;
    peer.channel.send(export.handle())?;
    peer.finish()
}

fn import_twice(t: &Subject, channel: &mut Channel) -> Outcome {
    let (handle, [stream, other]): (MemoryHandle, _) = (channel.receive()?, t.streams()?);
    // SAFETY: the exporter leaves the memory alone until this process has ended.
    let import = || unsafe { t.device.import_memory::<u32>(&handle) };
    let (mut first, second) = (import()?, import()?);
    assert_same(&contents(&stream, &second)?, &words(2, LEN));
    Latch::shut(&stream)?.open_soon();
    stream.fill(&mut first, 5)?;
    drop(first);
    assert_same(&contents(&other, &second)?, &[5; LEN]);
    Latch::shut(&stream)?.open_soon();
    stream.fill(&mut { second }, 6)?;
    assert_same(&contents(&other, &import()?)?, &[6; LEN]);
    t.device.synchronize()?;
    assert_same(&contents(&other, &import()?)?, &[6; LEN]);
    Ok(())
}

fn pool_is_exported_by_descriptor(t: &Subject) -> Outcome {
    let (mut peer, pool) = (Peer::start()?, t.device.create_pool(PoolOptions::exportable())?);
    let stream = t.device.stream()?.with_pool(&pool)?;
    let buffers = [stream.alloc_filled(LEN, 1u32)?, stream.alloc_filled(1000, 2)?];
    let exports = [buffers[0].export()?, buffers[1].slice(10..)?.export()?];
    stream.synchronize()?;
    peer.channel.send(&pool.export()?)?;
    exports.iter().try_for_each(|export| peer.channel.send(export.handle()))?;
    peer.finish()?;
    assert_same(&contents(&stream, &buffers[0])?, &[mixed(1, 0, 9); LEN]);
    assert_same(&contents(&stream, &buffers[1])?[9..11], &[2, mixed(2, 0, 9)]);
    drop((buffers, exports));
    assert_eq!(pool.stats()?.cached, 0);
    Ok(())
}

fn edit_pool_buffers(t: &Subject, channel: &mut Channel) -> Outcome {
    let (stream, mixer) = (t.device.stream()?, t.mixer()?);
    // SAFETY: the exporter leaves the memory alone until this process has ended.
    unsafe {
        let pool = t.device.import_pool(&channel.receive::<PoolHandle>()?)?;
        for _ in 0..2 {
            let handle = channel.receive()?;
            assert_fails!(t.device.import_memory::<u32>(&handle), InvalidHandle, "pool");
            mixer.stir(&stream, &mut pool.import(&handle)?, 9)?;
        }
    }
    Ok(t.device.synchronize()?)
}

fn private_memory_says_why_it_cannot_be_exported(t: &Subject) -> Outcome {
    assert_fails!(
        t.device.stream()?.alloc::<u8>(1)?.export(),
        InvalidOperation,
        "declared at allocation",
        "alloc_exportable"
    );
    assert_fails!(t.device.primary_pool()?.export(), InvalidOperation, "PoolOptions::exportable");
    Ok(())
}

fn bad_handles_never_reach_the_driver(t: &Subject) -> Outcome {
    let (event, export) =
        (t.device.create_ipc_event()?, t.device.alloc_exportable::<u8>(1)?.export()?);
    let (handle, info) = (event.export()?, t.device.info());
    assert_eq!(
        (handle.backend(), handle.device_index(), handle.device_uuid()),
        (&*info.backend, info.index, info.uuid)
    );
    let bytes = handle.to_bytes();
    assert_eq!(EventHandle::from_bytes(&bytes)?, handle);
    assert_fails!(EventHandle::from_bytes(&bytes[..bytes.len() - 1]), InvalidHandle, "truncated");
    assert_fails!(EventHandle::from_bytes(handle.vendor_bytes()), InvalidHandle);
    assert_fails!(MemoryHandle::from_bytes(&bytes), InvalidHandle, "kind");
    let rewrapped = EventHandle::from_vendor(&t.device, std::process::id(), handle.vendor_bytes())?;
    // SAFETY: all are refused.
    unsafe {
        assert_fails!(t.device.import_event(&handle), InvalidHandle, "own");
        assert_fails!(t.device.import_event(&rewrapped), InvalidHandle, "own");
        assert_fails!(t.device.import_memory::<u8>(export.handle()), InvalidHandle, "own");
    }
    Ok(())
}

fn files_of(process: u32, folder: &std::path::Path) -> Outcome<Vec<std::ffi::OsString>> {
    let names =
        |folder| std::fs::read_dir(folder).map(|all| all.flatten().map(|it| it.file_name()));
    let named_for_it = names("/dev/shm".as_ref())?
        .filter(|name| name.to_string_lossy().contains(&process.to_string()));
    Ok(names(folder)?.chain(named_for_it).collect())
}

fn killed_exporter_never_hangs_the_importer(t: &Subject) -> Outcome {
    // Killed before it sends, before the import, during a host's wait, and during a stream's.
    for step in 0..4 {
        let (scratch, device) = (tempfile::tempdir()?, t.reopen()?);
        let mut peer = Peer::start_with(&[("TMPDIR", scratch.path().as_os_str())])?;
        if step == 0 {
            peer.kill();
            assert_fails!(peer.channel.receive::<EventHandle>(), PeerLost);
            continue;
        }
        let (event, memory): (EventHandle, MemoryHandle) =
            (peer.channel.receive()?, peer.channel.receive()?);
        // SAFETY: the exporter's death is what the runtime must notice.
        let import = || unsafe {
            device
                .import_event(&event)
                .and_then(|event| Ok((event, device.import_memory::<u32>(&memory)?)))
        };
        if step == 1 {
            peer.kill();
            assert_fails!(import(), PeerLost, &peer.id().to_string());
        } else {
            let ((event, _memory), stream) = (import()?, device.stream()?);
            std::thread::scope(|scope| {
                let waiter = scope.spawn(|| match step {
                    2 => pollster::block_on(gpu_runtime::Wait::wait_async(&event)),
                    _ => stream.wait_ipc(&event).and_then(|()| stream.synchronize()),
                });
                assert_stays_pending(|| Ok(waiter.is_finished()));
                peer.kill();
                assert_eventually("the wait ends", || Ok(waiter.is_finished()));
                let outcome = waiter.join().expect("a thread panicked");
                assert_eq!(
                    outcome.map_err(|error| error.kind()),
                    Err(ErrorKind::PeerLost),
                    "at step {step}"
                );
            });
        }
        assert_eq!(files_of(peer.id(), scratch.path())?, Vec::<std::ffi::OsString>::new());
    }
    Ok(())
}

fn killed_exporter_stops_an_importer_that_keeps_enqueueing(t: &Subject) -> Outcome {
    let (mut peer, stream) = (Peer::start()?, t.device.stream()?);
    let (event, mut buffer) = (receive_event(t, &mut peer.channel)?, stream.alloc::<u32>(16)?);
    let enqueued = Arc::new(AtomicU32::new(0));
    let count = enqueued.clone();
    // The thread is not scoped, so that if it hangs the case still fails at once.
    let importer = std::thread::spawn(move || {
        stream.wait_ipc(&event)?;
        // More than any backend queues, so that the host ends up blocked in the driver.
        for _ in 0..100_000 {
            stream.fill(&mut buffer, count.fetch_add(1, Relaxed))?;
        }
        stream.synchronize()
    });
    // A backend whose wait blocks the host stops at a count of 0, which will do as well.
    assert_eventually("the importer is held up", || {
        let before = enqueued.load(Relaxed);
        assert_stays_pending(|| Ok(importer.is_finished()));
        Ok(enqueued.load(Relaxed) == before)
    });
    peer.kill();
    assert_eventually("the importer is let go", || Ok(importer.is_finished()));
    assert_fails!(importer.join().expect("a thread panicked"), PeerLost);
    Ok(())
}

fn export_and_stall(t: &Subject, channel: &mut Channel) -> Outcome {
    let (stream, event, export) =
        (t.device.stream()?, t.device.create_ipc_event()?, exportable(t, &[0; LEN])?.export()?);
    let _latch = Latch::shut(&stream)?;
    stream.record_ipc(&event)?;
    channel.send(&event.export()?)?;
    channel.send(export.handle())?;
    Ok(channel.receive::<u64>().map(drop)?)
}

fn killed_exporter_of_a_pool_leaves_the_importer_working(t: &Subject) -> Outcome {
    let (scratch, stream) = (tempfile::tempdir()?, t.device.stream()?);
    let mut peer = Peer::start_with(&[("TMPDIR", scratch.path().as_os_str())])?;
    let (handle, first, second): (PoolHandle, MemoryHandle, MemoryHandle) =
        (peer.channel.receive()?, peer.channel.receive()?, peer.channel.receive()?);
    // SAFETY: the memory is not used after the exporter's death, which the runtime must notice.
    unsafe {
        let pool = t.device.import_pool(&handle)?;
        let buffer = pool.import::<u32>(&first)?;
        assert_same(&contents(&stream, &buffer)?, &[1; LEN]);
        peer.kill();
        assert_fails!(pool.import::<u32>(&second), PeerLost);
        assert_fails!(t.device.import_pool(&handle), PeerLost);
    }
    t.device.synchronize()?;
    assert_same(&contents(&stream, &stream.alloc_filled(LEN, 3u32)?)?, &[3; LEN]);
    assert_eq!(files_of(peer.id(), scratch.path())?, Vec::<std::ffi::OsString>::new());
    Ok(())
}

fn export_pool_and_stall(t: &Subject, channel: &mut Channel) -> Outcome {
    let pool = t.device.create_pool(PoolOptions::exportable())?;
    let stream = t.device.stream()?.with_pool(&pool)?;
    let exports =
        [stream.alloc_filled(LEN, 1u32)?.export()?, stream.alloc_filled(LEN, 2u32)?.export()?];
    stream.synchronize()?;
    channel.send(&pool.export()?)?;
    exports.iter().try_for_each(|export| channel.send(export.handle()))?;
    Ok(channel.receive::<u64>().map(drop)?)
}

fn killed_importer_leaves_the_exporter_working(t: &Subject) -> Outcome {
    let (mut peer, stream, event) =
        (Peer::start()?, t.device.stream()?, t.device.create_ipc_event()?);
    let mut buffer = exportable(t, &[0; LEN])?;
    let export = buffer.export()?;
    peer.channel.send(&event.export()?)?;
    peer.channel.send(export.handle())?;
    peer.channel.receive::<u64>()?;
    peer.kill();
    assert_fails!(peer.channel.receive::<u64>(), PeerLost);
    stream.fill(&mut buffer, 1)?;
    stream.record_ipc(&event)?;
    event.completion()?.wait_timeout(DEADLINE)?;
    assert_same(&contents(&stream, &buffer)?, &[1; LEN]);
    Ok(())
}

fn import_and_stall(t: &Subject, channel: &mut Channel) -> Outcome {
    let _imports = (receive_event(t, channel)?, receive_memory(t, channel)?);
    channel.send(&STEP)?;
    Ok(channel.receive::<u64>().map(drop)?)
}

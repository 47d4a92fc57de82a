//! Other libraries' streams, memory and work. The backend's raw traits play the other library.

use std::ptr::NonNull;
use std::sync::mpsc;

use dlpark::ffi::{DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensorVersioned, DLTensor};
use gpu_core::{Attachment, Fill, Pattern, Priority, RawHandle, Sharing, Transfer};
use gpu_runtime::{
    Buffer, ByValue, ByteFormat, DevicePtr, DlpackTensor, ForeignGroup, Grid, Stream,
};

use crate::case::{Case, Outcome, assert_fails, assert_same, case, on_a_small_stack};
use crate::latch::{DEADLINE, Latch, assert_eventually, assert_stays_pending};
use crate::subject::{Subject, contents, mixed};

pub(super) const CASES: &[Case] = &[
    case!(foreign_work_is_ordered, ForeignStreams),
    case!(foreign_work_is_captured, ForeignStreams, ForeignCapture),
    case!(typed_foreign_work_is_ordered, ForeignStreams),
    case!(typed_foreign_work_is_captured, ForeignStreams, ForeignCapture),
    case!(a_foreign_group_is_ordered_on_each_stream, ForeignStreams),
    case!(abandoning_loses_the_device),
    case!(
        foreign_work_shares_a_graph_with_host_and_cooperative_work,
        ForeignStreams,
        ForeignCapture,
        CooperativeLaunch
    )
    .built_in_only(),
    case!(long_foreign_work_is_captured_on_a_small_stack, ForeignStreams, ForeignCapture)
        .built_in_only(),
    case!(borrowed_stream_is_shared_and_left_alive, ForeignStreams),
    case!(adopted_stream_runs_work, ForeignStreams),
    case!(adopted_memory_is_released_after_its_work),
    case!(adopted_owner_is_released_while_another_stream_is_held),
    case!(dropping_a_borrowed_streams_event_never_waits, ForeignStreams),
    case!(per_thread_stream_cannot_be_borrowed, ForeignStreams).built_in_only(),
    case!(raw_handles_tell_objects_apart),
    case!(dlpack_round_trip_keeps_order_and_frees),
    case!(dlpack_imports_pinned_and_managed_memory_in_place, ManagedMemory).built_in_only(),
    case!(dlpack_imports_booleans_and_small_floats_as_bytes).built_in_only(),
];

const LEN: usize = 1 << 18;

/// Has another library copy `source` to `destination` on `stream`.
fn foreign_copy(
    t: &Subject,
    stream: &Stream,
    source: &Buffer<u32>,
    destination: &mut Buffer<u32>,
) -> Outcome {
    let library = t.raw()?;
    // SAFETY: the copy goes to the given stream, between the declared buffers of `LEN` words.
    unsafe {
        stream.foreign((source, destination), |scope| {
            assert_fails!(stream.synchronize(), InvalidOperation);
            let transfer = Transfer::new(scope.addresses()[0], scope.addresses()[1], 4 * LEN);
            library.borrow_stream(scope.stream())?.copy(transfer)
        })??;
    }
    Ok(())
}

/// As [`foreign_copy`], by the typed form.
fn typed_copy(
    t: &Subject,
    stream: &Stream,
    source: &Buffer<u32>,
    destination: &mut Buffer<u32>,
) -> Outcome {
    let library = t.raw()?;
    // SAFETY: the copy goes to the given stream, between the declared buffers of `LEN` words.
    unsafe {
        stream.with_foreign(
            "copy",
            (source, destination, ByValue(LEN)),
            |scope, (from, to, len)| {
                assert_fails!(stream.synchronize(), InvalidOperation);
                let transfer =
                    Transfer::new(DevicePtr::from_ptr(from), DevicePtr::from_ptr(to), 4 * len);
                library.borrow_stream(scope.stream())?.copy(transfer)
            },
        )??;
    }
    Ok(())
}

type ForeignCopy = fn(&Subject, &Stream, &Buffer<u32>, &mut Buffer<u32>) -> Outcome;

fn foreign_work_is_ordered(t: &Subject) -> Outcome {
    copy_is_ordered(t, foreign_copy)
}

fn typed_foreign_work_is_ordered(t: &Subject) -> Outcome {
    copy_is_ordered(t, typed_copy)
}

/// The copy goes in two halves, each on its own stream. One goes by way of a third buffer.
fn a_foreign_group_is_ordered_on_each_stream(t: &Subject) -> Outcome {
    copy_is_ordered(t, |t, stream, source, destination| {
        let (library, other, mut group) = (t.raw()?, t.device.stream()?, ForeignGroup::new());
        let mut back = other.alloc::<u32>(LEN / 2)?;
        let halves =
            [(stream, destination.slice_mut(..LEN / 2)?, 0), (&other, back.view_mut(), LEN / 2)];
        let mut copies = Vec::new();
        for (stream, half, start) in halves {
            let from = DevicePtr::from_ptr(group.declare(stream, source.slice(start..)?));
            let to = DevicePtr::from_ptr(group.declare(stream, half));
            copies.push((group.stream(stream), Transfer::new(from, to, 2 * LEN)));
        }
        // SAFETY: each copy goes to the stream for which its halves were declared.
        unsafe {
            group.run("copy", |scopes| {
                copies.iter().try_for_each(|&(at, copy)| {
                    library.borrow_stream(scopes[at].stream())?.copy(copy)
                })
            })??;
        }
        Ok(stream.copy(&back, destination.slice_mut(LEN / 2..)?)?)
    })
}

fn abandoning_loses_the_device(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    let result = stream.download(&stream.alloc_filled(4, 1u32)?)?;
    t.device.abandon(gpu_core::Error::new(gpu_core::ErrorKind::PeerLost, "a rank has gone"));
    assert_fails!(result.wait(), PeerLost, "a rank has gone");
    assert_fails!(stream.alloc::<u32>(4), PeerLost, "a rank has gone");
    Ok(())
}

fn copy_is_ordered(t: &Subject, copy: ForeignCopy) -> Outcome {
    let [writer, middle, reader] = t.streams()?;
    let (mut source, mut destination) =
        (middle.alloc_filled(LEN, 0)?, middle.alloc_filled(LEN, 0)?);
    let latch = Latch::shut(&writer)?;
    writer.fill(&mut source, 1)?;
    copy(t, &middle, &source, &mut destination)?;
    reader.fill(&mut source, 2)?;
    let result = reader.download(&destination)?;
    assert_stays_pending(|| result.is_complete());
    latch.open();
    assert_same(&result.wait()?, &[1; LEN]);
    Ok(())
}

fn foreign_work_is_captured(t: &Subject) -> Outcome {
    copy_is_captured(t, foreign_copy)
}

fn typed_foreign_work_is_captured(t: &Subject) -> Outcome {
    copy_is_captured(t, typed_copy)
}

fn copy_is_captured(t: &Subject, copy: ForeignCopy) -> Outcome {
    let stream = t.device.stream()?;
    let (mut source, mut destination) =
        (stream.alloc_filled(LEN, 1)?, stream.alloc_filled(LEN, 0)?);
    let (graph, ()) = t.device.capture(|| {
        stream.fill(&mut source, 2)?;
        copy(t, &stream, &source, &mut destination)
    })?;
    assert_same(&contents(&stream, &destination)?, &[0; LEN]);
    stream.replay(&graph)?;
    assert_same(&contents(&stream, &destination)?, &[2; LEN]);
    Ok(())
}

fn foreign_work_shares_a_graph_with_host_and_cooperative_work(t: &Subject) -> Outcome {
    let (stream, mixer) = (t.device.stream()?, t.mixer()?);
    let (mut first, mut second) = (t.device.alloc_pinned::<u32>(LEN)?, t.device.alloc_pinned(LEN)?);
    let (mut source, mut destination) =
        (stream.alloc_filled(LEN, 0)?, stream.alloc_filled(LEN, 0)?);
    let (mut graph, ()) = t.device.capture(|| -> Outcome {
        stream.fill(&mut first, 3)?;
        stream.copy(&first, &mut second)?;
        stream.copy(&second, &mut source)?;
        foreign_copy(t, &stream, &source, &mut destination)?;
        let arguments = (&source, &mut destination, 5u32, 64u32);
        // SAFETY: both buffers have more than 64 words.
        unsafe { stream.launch(&mixer.0, Grid::new(1, 64).cooperative(), arguments)? };
        Ok(mixer.stir(&stream, destination.slice_mut(..64)?, 1)?)
    })?;
    let launches: Vec<_> = graph.launches(&mixer.0).collect();
    for salts in [[5u32, 1], [6, 2]] {
        for (&launch, salt) in launches.iter().zip(salts) {
            // SAFETY: any salt will do.
            unsafe { graph.set_argument(launch, 2, salt)? };
        }
        stream.replay(&graph)?;
        let stirred = mixed(mixed(3, 3, salts[0]), 0, salts[1]);
        assert_eq!(contents(&stream, &destination)?[63..65], [stirred, 3]);
    }
    Ok(())
}

fn long_foreign_work_is_captured_on_a_small_stack(t: &Subject) -> Outcome {
    let (stream, library, len) = (t.device.stream()?, t.raw()?, t.scale(5_000, 20_000));
    let run = || -> Outcome {
        let (source, mut words) =
            (stream.upload(&Vec::from_iter(0..len))?, stream.alloc_filled(len as usize, 0u32)?);
        // SAFETY: the copies go to the given stream, each between words of the declared buffers.
        let (graph, enqueued) = t.device.capture(|| unsafe {
            stream.foreign((&source, &mut words), |scope| {
                let theirs = library.borrow_stream(scope.stream())?;
                let word =
                    |buffer: usize, at: u32| scope.addresses()[buffer].offset(4 * at as usize);
                (0..len).try_for_each(|at| theirs.copy(Transfer::new(word(0, at), word(1, at), 4)))
            })
        })?;
        enqueued?;
        stream.replay(&graph)?;
        assert_same(&contents(&stream, &words)?, &Vec::from_iter(0..len));
        Ok(())
    };
    on_a_small_stack(run)
}

fn borrowed_stream_is_shared_and_left_alive(t: &Subject) -> Outcome {
    let theirs = t.raw()?.create_stream(Priority::Normal)?;
    // SAFETY: `theirs` outlives this and its work.
    let ours = unsafe { t.device.borrow_stream(theirs.raw())? };
    assert_eq!(ours.raw(), theirs.raw());
    let latch = Latch::shut_raw(&*theirs)?;
    let (buffer, done) = (ours.alloc_filled(LEN, 3u32)?, ours.completion()?);
    assert_stays_pending(|| done.is_complete());
    drop(ours);
    latch.open();
    theirs.synchronize()?;
    drop(theirs);
    assert_same(&contents(&t.device.stream()?, &buffer)?, &[3; LEN]);
    drop(buffer);
    Ok(t.device.synchronize()?)
}

fn adopted_stream_runs_work(t: &Subject) -> Outcome {
    let theirs = std::mem::ManuallyDrop::new(t.raw()?.create_stream(Priority::Normal)?);
    // SAFETY: its maker has let go of it.
    let ours = unsafe { t.device.adopt_stream(theirs.raw())? };
    assert_same(&contents(&ours, &ours.alloc_filled(LEN, 3u32)?)?, &[3; LEN]);
    drop(ours);
    Ok(t.device.synchronize()?)
}

fn adopted_memory_is_released_after_its_work(t: &Subject) -> Outcome {
    let (library, stream, (alive, released)) =
        (t.raw()?, t.device.stream()?, mpsc::channel::<()>());
    let (memory, theirs) =
        (library.allocate(4 * LEN, Sharing::Private)?, library.create_stream(Priority::Normal)?);
    // SAFETY: the memory has `LEN` words, is idle once adopted, and lives in the owner.
    let buffer = unsafe {
        theirs.fill(Fill::new(memory.address(), Pattern::U32(4), LEN))?;
        theirs.synchronize()?;
        stream.adopt::<u32, _>(memory.address(), LEN, (memory, alive))?
    };
    let latch = Latch::shut(&stream)?;
    let result = stream.download(&buffer)?;
    drop(buffer);
    assert_stays_pending(|| Ok(released.try_recv() == Err(mpsc::TryRecvError::Disconnected)));
    latch.open();
    assert_same(&result.wait()?, &[4; LEN]);
    assert_eq!(released.recv_timeout(DEADLINE), Err(mpsc::RecvTimeoutError::Disconnected));
    Ok(())
}

fn adopted_owner_is_released_while_another_stream_is_held(t: &Subject) -> Outcome {
    let ([stream, other], (owner, released)) = (t.streams()?, mpsc::channel::<()>());
    let memory = stream.alloc_filled(LEN, 0u32)?;
    let latch = Latch::shut(&other)?;
    // SAFETY: the memory has `LEN` words, and is left alone until the owner has been dropped.
    let mut adopted = unsafe { stream.adopt::<u32, _>(memory.address(), LEN, owner)? };
    stream.fill(&mut adopted, 1)?;
    drop(adopted);
    assert_eventually("the owner is dropped once its own work has finished", || {
        Ok(released.try_recv() == Err(mpsc::TryRecvError::Disconnected))
    });
    latch.open();
    assert_same(&contents(&stream, &memory)?, &[1; LEN]);
    Ok(())
}

fn dropping_a_borrowed_streams_event_never_waits(t: &Subject) -> Outcome {
    let theirs = t.raw()?.create_stream(Priority::Normal)?;
    for is_pending in [false, true] {
        let earlier = is_pending.then(|| Latch::shut_raw(&*theirs)).transpose()?;
        // SAFETY: `theirs` outlives this and its work.
        let ours = unsafe { t.device.borrow_stream(theirs.raw())? };
        let event = ours.record()?;
        if !is_pending {
            ours.synchronize()?;
        }
        // The stream goes first, so that the event holds whatever is left of it.
        drop(ours);
        let latch = earlier.map_or_else(|| Latch::shut_raw(&*theirs), Ok)?;
        drop(event);
        latch.open();
        theirs.synchronize()?;
    }
    Ok(())
}

fn per_thread_stream_cannot_be_borrowed(t: &Subject) -> Outcome {
    // In CUDA and HIP this names another stream on each thread, so no order could be kept on it.
    let handle = RawHandle::from_ptr(std::ptr::without_provenance::<()>(2));
    // SAFETY: it is refused before anything uses it.
    unsafe {
        assert_fails!(t.raw()?.borrow_stream(handle), InvalidArgument);
        assert_fails!(t.device.borrow_stream(handle), InvalidArgument);
    }
    let stream = t.device.stream()?;
    assert_eq!(contents(&stream, &stream.alloc_filled(3, 5u32)?)?, [5; 3]);
    Ok(())
}

fn raw_handles_tell_objects_apart(t: &Subject) -> Outcome {
    let [first, second] = t.streams()?;
    let events = [first.record()?, first.record()?];
    assert_ne!(first.raw(), second.raw());
    assert_ne!(events[0].raw()?, events[1].raw()?);
    assert_ne!(t.kernel("mix")?.raw(), t.kernel("reverse")?.raw());
    assert_eq!(t.kernel("mix")?.raw(), t.kernel("mix")?.raw());
    Ok(())
}

fn dlpack_round_trip_keeps_order_and_frees(t: &Subject) -> Outcome {
    let [producer, consumer] = t.streams()?;
    let mut buffer = producer.alloc_filled(LEN, 1u32)?;
    if !t.device.info().is_host && t.device.info().dlpack_device_type.is_none() {
        assert_fails!(producer.export_dlpack(buffer, &[LEN]), Unsupported);
        return Ok(());
    }
    Latch::shut(&producer)?.open_soon();
    producer.fill(&mut buffer, 2)?;
    let (address, refused) = (
        buffer.address(),
        producer.export_dlpack(buffer, &[LEN, 2]).err().ok_or("a wrong shape passed")?,
    );
    assert_eq!(refused.error.kind(), gpu_core::ErrorKind::LengthMismatch);
    let tensor = producer.export_dlpack(refused.value, &[LEN / 4, 1, 4])?;
    let refused = consumer.import_dlpack::<f32>(tensor).err().ok_or("a wrong type passed")?;
    assert!(refused.error.message().contains("holds uint32, not `f32`"), "{}", refused.error);
    let (imported, shape) = consumer.import_dlpack::<u32>(refused.value)?;
    assert_eq!((imported.address(), shape), (address, vec![LEN / 4, 1, 4]));
    assert_same(&contents(&consumer, &imported)?, &[2; LEN]);
    drop(imported);
    t.device.synchronize()?;
    assert_eq!(t.device.primary_pool()?.stats()?.live, 0);
    Ok(())
}

/// A tensor of `len` bytes that `edit` has changed, as another library might have described it.
///
/// # Safety
///
/// The changed tensor is valid, and its data outlives it.
unsafe fn edited_tensor(
    stream: &Stream,
    len: usize,
    edit: impl FnOnce(&mut DLTensor),
) -> Outcome<DlpackTensor> {
    let raw = stream.export_dlpack(stream.alloc_filled(len, 1u8)?, &[len])?.into_raw();
    // SAFETY: the tensor is ours alone, and the caller vouches for the change.
    unsafe {
        edit(&mut raw.cast::<DLManagedTensorVersioned>().as_mut().dl_tensor);
        Ok(DlpackTensor::from_raw(raw))
    }
}

fn dlpack_imports_pinned_and_managed_memory_in_place(t: &Subject) -> Outcome {
    let (stream, library, info) = (t.device.stream()?, t.raw()?, t.device.info());
    let tensor_at = |start: NonNull<u8>, device_type| {
        // SAFETY: each block below has 72 bytes, and outlives the tensor's use.
        unsafe {
            edited_tensor(&stream, 64, |tensor| {
                (tensor.data, tensor.byte_offset) = (start.as_ptr().cast(), 8);
                tensor.device = DLDevice { device_type, device_id: 0 };
            })
        }
    };
    let (pinned, managed) =
        (library.allocate_pinned(72)?, library.allocate_managed(72, Attachment::Global)?);
    let is_rocm = info.dlpack_device_type == Some(DLDeviceType::ROCM.0);
    for (value, start, device_type) in [
        (
            2u8,
            pinned.host_address(),
            if is_rocm { DLDeviceType::ROCMHOST } else { DLDeviceType::CUDAHOST },
        ),
        (3, pinned.host_address(), DLDeviceType::CPU),
        (4, managed.host_address(), DLDeviceType::CUDAMANAGED),
    ] {
        let start = start.ok_or("the host cannot reach it")?;
        let (mut buffer, _) = stream.import_dlpack::<u8>(tensor_at(start, device_type)?)?;
        let source = stream.upload(&[value; 32])?;
        stream.fill(&mut buffer, value + 10)?;
        let (graph, ()) = t.device.capture(|| stream.copy(&source, buffer.slice_mut(32..)?))?;
        stream.replay(&graph)?;
        let expected = [[value + 10; 32], [value; 32]].concat();
        assert_eq!(contents(&stream, &buffer)?, expected);
        drop((graph, buffer));
        t.device.synchronize()?;
        // SAFETY: no work is left, and the block has these bytes.
        assert_eq!(unsafe { start.add(8).cast::<[u8; 64]>().read() }, *expected);
    }
    let mut ordinary = [0u8; 72];
    let tensor = tensor_at(NonNull::from(&mut ordinary).cast(), DLDeviceType::CPU)?;
    if !info.is_host {
        assert_fails!(stream.import_dlpack::<u8>(tensor), WrongDevice, "pinned");
    }
    Ok(())
}

fn dlpack_imports_booleans_and_small_floats_as_bytes(t: &Subject) -> Outcome {
    let stream = t.device.stream()?;
    for (code, format) in [
        (DLDataTypeCode::BOOL, Some(ByteFormat::Bool)),
        (DLDataTypeCode::FLOAT8_E4M3FN, Some(ByteFormat::E4m3Fn)),
        (DLDataTypeCode::FLOAT8_E5M2, Some(ByteFormat::E5m2)),
        (DLDataTypeCode::UINT, None),
    ] {
        // SAFETY: a byte of 1 is valid in each type.
        let tensor = unsafe { edited_tensor(&stream, 4, |tensor| tensor.dtype.code = code)? };
        assert_eq!(tensor.byte_format(), format);
        let refused = stream.import_dlpack::<i8>(tensor).err().ok_or("a wrong type passed")?;
        assert_eq!(contents(&stream, &stream.import_dlpack::<u8>(refused.value)?.0)?, [1; 4]);
    }
    Ok(())
}

//! Managed memory.

use std::io::{Read, Seek, Write};

use gpu_runtime::{Advice, Grid, Location, ManagedBuffer, ManagedOptions, Stream};

use crate::case::{Case, Outcome, assert_fails, assert_same, case, words};
use crate::latch::{Latch, assert_stays_pending};
use crate::subject::{Subject, contents, mixed};

pub(super) const CASES: &[Case] = &[
    case!(round_trip_global, ManagedMemory),
    case!(round_trip_global_prefetch, ManagedMemory, ConcurrentManagedAccess),
    case!(round_trip_host, ManagedMemory, ConcurrentManagedAccess),
    case!(round_trip_host_prefetch, ManagedMemory, ConcurrentManagedAccess),
    case!(file_io, ManagedMemory),
    case!(host_access_waits_for_every_stream, ManagedMemory),
    case!(host_access_is_safe_during_unrelated_work, ManagedMemory),
    case!(attached_buffer_still_works_anywhere, ManagedMemory),
    case!(hints_change_no_contents, ManagedMemory),
    case!(more_than_is_free_is_refused, ManagedMemory),
];

const LEN: usize = 32 * 64;

fn filled(t: &Subject, options: ManagedOptions) -> Outcome<(ManagedBuffer<u32>, u32)> {
    let (mut buffer, value) = (t.device.alloc_managed(LEN, options)?, words(1, 1)[0] / 2);
    buffer.write()?.fill(value);
    Ok((buffer, value))
}

fn add_index(t: &Subject, stream: &Stream, buffer: &mut ManagedBuffer<u32>) -> Outcome {
    // SAFETY: the buffer has that many elements.
    unsafe { stream.launch(&t.kernel("add_index")?, Grid::new(32, 64), (buffer, LEN as u32))? };
    Ok(())
}

fn counting_from(value: u32) -> Vec<u32> {
    (value..).take(LEN).collect()
}

fn round_trip(t: &Subject, options: ManagedOptions, prefetch: bool) -> Outcome {
    let (stream, (mut buffer, value)) = (t.device.stream()?, filled(t, options)?);
    if prefetch {
        stream.prefetch(&buffer, Location::Device)?;
    }
    add_index(t, &stream, &mut buffer)?;
    if prefetch {
        stream.prefetch(&buffer, Location::Host)?;
    }
    assert_same(buffer.read()?, &counting_from(value));
    Ok(())
}

fn round_trip_global(t: &Subject) -> Outcome {
    round_trip(t, ManagedOptions::global(), false)
}

fn round_trip_global_prefetch(t: &Subject) -> Outcome {
    round_trip(t, ManagedOptions::global(), true)
}

fn round_trip_host(t: &Subject) -> Outcome {
    round_trip(t, ManagedOptions::host(), false)
}

fn round_trip_host_prefetch(t: &Subject) -> Outcome {
    round_trip(t, ManagedOptions::host(), true)
}

fn file_io(t: &Subject) -> Outcome {
    let (stream, (mut buffer, value), mut file) =
        (t.device.stream()?, filled(t, ManagedOptions::global())?, tempfile::tempfile()?);
    file.write_all(bytemuck::cast_slice(buffer.read()?))?;
    add_index(t, &stream, &mut buffer)?;
    assert_same(buffer.read()?, &counting_from(value));
    file.rewind()?;
    file.read_exact(bytemuck::cast_slice_mut(buffer.write()?))?;
    assert_same(buffer.read()?, &[value; LEN]);
    add_index(t, &stream, &mut buffer)?;
    assert_same(buffer.read()?, &counting_from(value));
    Ok(())
}

fn host_access_waits_for_every_stream(t: &Subject) -> Outcome {
    let ([writer, reader], mixer, (mut buffer, value)) =
        (t.streams()?, t.mixer()?, filled(t, ManagedOptions::global())?);
    let mut copy = reader.alloc_filled(LEN, 0)?;
    Latch::shut(&writer)?.open_soon();
    mixer.stir(&writer, &mut buffer, 1)?;
    assert_same(pollster::block_on(buffer.read_async())?, &[mixed(value, 0, 1); LEN]);

    Latch::shut(&reader)?.open_soon();
    mixer.mix(&reader, &buffer, &mut copy, 0)?;
    buffer.write()?.fill(0);
    assert_same(&contents(&reader, &copy)?, &[mixed(value, 0, 1); LEN]);
    Ok(())
}

fn host_access_is_safe_during_unrelated_work(t: &Subject) -> Outcome {
    let ([stream, busy], mixer) = (t.streams()?, t.mixer()?);
    let ((mut ours, value), (mut theirs, _)) =
        (filled(t, ManagedOptions::global())?, filled(t, ManagedOptions::global())?);
    mixer.stir(&stream, &mut ours, 1)?;
    mixer.stir(&busy, &mut theirs, 1)?;
    let latch = Latch::shut(&busy)?;
    let pending = busy.completion()?;
    assert_same(ours.read()?, &[mixed(value, 0, 1); LEN]);
    assert_stays_pending(|| pending.is_complete());
    latch.open();
    for round in 0..200 {
        mixer.stir(&busy, &mut theirs, 1)?;
        ours.write()?.fill(round);
    }
    assert_same(&contents(&stream, &ours)?, &[199; LEN]);
    Ok(())
}

fn attached_buffer_still_works_anywhere(t: &Subject) -> Outcome {
    let ([home, other], mixer, (mut buffer, value)) =
        (t.streams()?, t.mixer()?, filled(t, ManagedOptions::host())?);
    home.attach(&mut buffer)?;
    mixer.stir(&home, &mut buffer, 1)?;
    mixer.stir(&other, &mut buffer, 2)?;
    drop((home, other));
    assert_same(buffer.read()?, &[mixed(mixed(value, 0, 1), 0, 2); LEN]);
    Ok(())
}

fn hints_change_no_contents(t: &Subject) -> Outcome {
    let (stream, (mut buffer, value)) = (t.device.stream()?, filled(t, ManagedOptions::global())?);
    for place in [Location::Device, Location::Host] {
        for advice in [
            Advice::ReadMostly,
            Advice::PreferredLocation(place),
            Advice::AccessedBy(place),
            Advice::Reset,
        ] {
            buffer.advise(100..1500, advice)?;
            stream.prefetch(buffer.slice(7..1111)?, place)?;
        }
        stream.prefetch(buffer.slice(..0)?, place)?;
    }
    add_index(t, &stream, &mut buffer)?;
    assert_same(buffer.read()?, &counting_from(value));
    assert_fails!(buffer.advise(..=LEN, Advice::Reset), OutOfBounds);
    assert_fails!(
        stream.prefetch(&stream.alloc::<u8>(1)?, Location::Host),
        InvalidArgument,
        "not managed"
    );
    assert!(t.device.alloc_managed::<u32>(0, ManagedOptions::global())?.read()?.is_empty());
    Ok(())
}

fn more_than_is_free_is_refused(t: &Subject) -> Outcome {
    // The runtime refuses this itself, so no driver is asked for it.
    let bytes = t.device.info().total_memory as usize + 1;
    assert_fails!(
        t.device.alloc_managed::<u8>(bytes, ManagedOptions::global()),
        OutOfMemory,
        "oversubscribe"
    );
    Ok(())
}

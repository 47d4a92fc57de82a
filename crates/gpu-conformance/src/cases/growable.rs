//! Buffers that grow in place.

use crate::case::{Case, Outcome, assert_fails, assert_same, case, words};
use crate::latch::Latch;
use crate::subject::{Subject, contents};

pub(super) const CASES: &[Case] = &[
    case!(address_and_contents_survive_resizing, VirtualMemory),
    case!(shrinking_waits_for_work, VirtualMemory),
    case!(released_memory_goes_back_and_maps_again, VirtualMemory).alone(),
];

fn address_and_contents_survive_resizing(t: &Subject) -> Outcome {
    let (stream, input) = (t.device.stream()?, words(1, 3 << 19));
    let mut buffer = t.device.alloc_growable::<u32>(1 << 28)?;
    let address = buffer.address();
    assert_eq!((buffer.len(), buffer.capacity()), (0, 1 << 28));
    for len in [1, 1000, (1 << 19) + 1, input.len()] {
        let old = buffer.len();
        buffer.resize(len)?;
        stream.write(&input[old..len], buffer.slice_mut(old..)?)?;
    }
    assert_same(&contents(&stream, &buffer)?, &input);
    assert_fails!(buffer.resize((1 << 28) + 1), OutOfBounds, "capacity");
    buffer.resize(1001)?;
    assert_same(&contents(&stream, &buffer)?, &input[..1001]);
    assert_eq!(buffer.address(), address);
    Ok(())
}

fn shrinking_waits_for_work(t: &Subject) -> Outcome {
    let (stream, mut buffer) = (t.device.stream()?, t.device.alloc_growable::<u32>(1 << 20)?);
    buffer.resize(1 << 20)?;
    Latch::shut(&stream)?.open_soon();
    stream.fill(&mut buffer, 6)?;
    let sixes = stream.download(&buffer)?;
    buffer.resize(0)?;
    assert_same(&sixes.wait()?, &vec![6; 1 << 20]);
    Ok(())
}

fn released_memory_goes_back_and_maps_again(t: &Subject) -> Outcome {
    const BYTES: usize = 256 << 20;
    let (stream, total) = (t.device.stream()?, t.device.info().total_memory as usize);
    let (mut buffer, free) = (t.device.alloc_growable::<u8>(total + BYTES)?, || {
        t.device.memory_info().map(|it| it.free as usize)
    });
    for value in [1, 2] {
        buffer.resize(BYTES)?;
        assert_fails!(buffer.resize(total + BYTES), OutOfMemory);
        stream.fill(buffer.slice_mut(BYTES - 2..)?, value)?;
        assert_eq!(stream.download(buffer.slice(BYTES - 2..)?)?.wait()?, [value; 2]);
        let before = free()?;
        buffer.resize(0)?;
        assert!(free()? >= before + BYTES / 2, "no memory went back");
    }
    Ok(())
}

use bytemuck::Pod;
use gpu_core::{DevicePtr, Fill, MemoryKind, Pattern, Result, Transfer};

use crate::gate::Command;
use crate::memory::{Buffer, ViewMut};
use crate::stream::Stream;

/// # Filling
impl Stream {
    /// Allocates `len` copies of `value`.
    pub fn alloc_filled<T: Pod>(&self, len: usize, value: T) -> Result<Buffer<T>> {
        let mut buffer = self.alloc(len)?;
        self.fill(&mut buffer, value).map(|()| buffer)
    }

    /// Sets every element to `value`.
    pub fn fill<'a, T: Pod>(&self, destination: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        let region = destination.into().region();
        self.context().run("fill", || {
            let access = [region.write()];
            self.gate().check_owns(&access)?;
            let (value, kind) = (bytemuck::bytes_of(&value), region.allocation.kind);
            // SAFETY: the plan stays within the region.
            plan(region.address, region.bytes, kind, value, |command| unsafe {
                self.submit_as("fill", command, &access).map(drop)
            })
        })
    }
}

/// The widest pattern that `bytes` consist of and that `address` is aligned for.
fn pattern(address: DevicePtr, bytes: &[u8]) -> Option<Pattern> {
    let repeats = |size: usize| {
        address.0.is_multiple_of(size as u64)
            && bytes.chunks(size).all(|chunk| Some(chunk) == bytes.get(..size))
    };
    match *bytes {
        [a, b, c, d, ..] if repeats(4) => Some(Pattern::U32(u32::from_ne_bytes([a, b, c, d]))),
        [a, b, ..] if repeats(2) => Some(Pattern::U16(u16::from_ne_bytes([a, b]))),
        [a, ..] if repeats(1) => Some(Pattern::U8(a)),
        _ => None,
    }
}

/// Gives `emit` the commands that fill `bytes` at `start` with copies of `value`.
fn plan<'a>(
    start: DevicePtr,
    bytes: usize,
    kind: MemoryKind,
    value: &[u8],
    mut emit: impl FnMut(Command<'a>) -> Result<()>,
) -> Result<()> {
    if bytes == 0 {
        return Ok(());
    }
    let fill = |start, pattern: Pattern, bytes: usize| {
        let mut fill = Fill::new(start, pattern, bytes / pattern.size());
        fill.kind = kind;
        Command::Fill(fill)
    };
    if let Some(pattern) = pattern(start, value) {
        return emit(fill(start, pattern, bytes));
    }
    // Drivers repeat at most four bytes. Write one element in pieces, then keep doubling it.
    let mut done = 0;
    while done < value.len() {
        let at = start.offset(done);
        let piece = [4, 2]
            .into_iter()
            .find_map(|size| Some((size, pattern(at, value.get(done..done + size)?)?)));
        let (size, pattern) = piece.unwrap_or((1, Pattern::U8(value[done])));
        emit(fill(at, pattern, size))?;
        done += size;
    }
    while done < bytes {
        let more = done.min(bytes - done);
        let mut copy = Transfer::new(start, start.offset(done), more);
        (copy.source_kind, copy.destination_kind) = (kind, kind);
        emit(Command::Copy(copy))?;
        done += more;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_plan_writes_the_value_everywhere_and_nothing_else(
            value in prop::collection::vec(0..2u8, 1..14), count in 0..40usize, start in 0..8usize,
        ) {
            let bytes = value.len() * count;
            let mut memory = vec![9; start + bytes + 8];
            plan(DevicePtr(start as u64), bytes, MemoryKind::Device, &value, |command| {
                match command {
                    Command::Fill(fill) => {
                        let unit = match fill.pattern {
                            Pattern::U8(it) => it.to_ne_bytes().to_vec(),
                            Pattern::U16(it) => it.to_ne_bytes().to_vec(),
                            Pattern::U32(it) => it.to_ne_bytes().to_vec(),
                        };
                        let at = fill.destination.0 as usize;
                        assert_eq!(at % unit.len(), 0);
                        memory[at..][..unit.len() * fill.count].copy_from_slice(&unit.repeat(fill.count));
                    }
                    Command::Copy(copy) => {
                        let (from, to) = (copy.source.0 as usize, copy.destination.0 as usize);
                        assert!(from + copy.bytes <= to);
                        memory.copy_within(from..from + copy.bytes, to);
                    }
                    _ => unreachable!(),
                }
                Ok(())
            })
            .unwrap();
            prop_assert_eq!(memory, [vec![9; start], value.repeat(count), vec![9; 8]].concat());
        }
    }
}

use bytemuck::Pod;
use gpu_core::{DevicePtr, Fill, Operation, Pattern, Result, Transfer};

use crate::order::{Pace, Work};
use crate::{Stream, ViewMut};

impl Stream {
    /// Sets every element to `value`.
    pub fn fill<'a, T: Pod>(&self, destination: impl Into<ViewMut<'a, T>>, value: T) -> Result<()> {
        let region = destination.into().region();
        self.context().run("fill", || {
            let access = [region.write()];
            self.check_owns(&access)?;
            plan(region.address, region.bytes, bytemuck::bytes_of(&value), |operation| {
                // SAFETY: the plan stays within the region.
                unsafe { self.enqueue(Work::new("fill", Pace::Plain, &access), &operation, None) }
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

/// Gives `emit` the operations that fill `bytes` at `start` with copies of `value`.
fn plan(
    start: DevicePtr,
    bytes: usize,
    value: &[u8],
    mut emit: impl FnMut(Operation<'static>) -> Result<()>,
) -> Result<()> {
    if bytes == 0 {
        return Ok(());
    }
    if let Some(pattern) = pattern(start, value) {
        return emit(Operation::Fill(Fill::new(start, pattern, bytes / pattern.size())));
    }
    // Drivers repeat at most four bytes. Write one element in pieces, then keep doubling it.
    let mut done = 0;
    while done < value.len() {
        let at = start.offset(done);
        let piece = [4, 2]
            .into_iter()
            .find_map(|size| Some((size, pattern(at, value.get(done..done + size)?)?)));
        let (size, pattern) = piece.unwrap_or((1, Pattern::U8(value[done])));
        emit(Operation::Fill(Fill::new(at, pattern, size / pattern.size())))?;
        done += size;
    }
    while done < bytes {
        let more = done.min(bytes - done);
        emit(Operation::Copy(Transfer::new(start, start.offset(done), more)))?;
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
            plan(DevicePtr(start as u64), bytes, &value, |operation| {
                match operation {
                    Operation::Fill(fill) => {
                        let unit = match fill.pattern {
                            Pattern::U8(it) => it.to_ne_bytes().to_vec(),
                            Pattern::U16(it) => it.to_ne_bytes().to_vec(),
                            Pattern::U32(it) => it.to_ne_bytes().to_vec(),
                        };
                        let at = fill.destination.0 as usize;
                        assert_eq!(at % unit.len(), 0);
                        memory[at..][..unit.len() * fill.count].copy_from_slice(&unit.repeat(fill.count));
                    }
                    Operation::Copy(copy) => {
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

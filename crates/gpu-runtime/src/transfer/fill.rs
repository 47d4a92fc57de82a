use bytemuck::Pod;
use gpu_core::{ElementFill, Result};

use crate::gate::{self, Command};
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
        let destination = destination.into();
        let (region, len) = (destination.region(), destination.len());
        self.context().run("fill", || {
            let access = [region.write()];
            self.gate().check_owns(&access)?;
            let mut fill = ElementFill::new(region.address, bytemuck::bytes_of(&value), len);
            fill.kind = region.allocation.kind;
            // SAFETY: the plan stays within the region.
            plan(fill, gate::is_capturing(self.context()), |command| unsafe {
                self.submit_as("fill", command, &access).map(drop)
            })
        })
    }
}

/// Gives `emit` the commands that make `fill`. A graph has no node for a fill of wide elements.
fn plan<'a>(
    fill: ElementFill<'a>,
    is_for_a_graph: bool,
    emit: impl Fn(Command<'a>) -> Result<()>,
) -> Result<()> {
    match fill.as_fill() {
        _ if fill.count == 0 || fill.element.is_empty() => Ok(()),
        Some(fill) => emit(Command::Fill(fill)),
        None if is_for_a_graph => {
            fill.by_doubling(|it| emit(Command::Fill(it)), |it| emit(Command::Copy(it)))
        }
        None => emit(Command::FillElements(fill)),
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use gpu_core::{DevicePtr, Pattern};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_plan_writes_the_value_everywhere_and_nothing_else(
            value in prop::collection::vec(0..2u8, 1..14), count in 0..40usize, start in 0..8usize,
        ) {
            let bytes = value.len() * count;
            let memory = RefCell::new(vec![9; start + bytes + 8]);
            plan(ElementFill::new(DevicePtr(start as u64), &value, count), true, |command| {
                let mut memory = memory.borrow_mut();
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
            prop_assert_eq!(memory.take(), [vec![9; start], value.repeat(count), vec![9; 8]].concat());
        }
    }
}

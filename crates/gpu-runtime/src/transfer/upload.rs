use std::sync::Arc;
use std::time::Duration;

use bytemuck::Pod;
use gpu_core::{Result, Transfer};

use super::check_lengths;
use crate::memory::{Allocation, Region};
use crate::order::{Pace, Progress, Work, poll_until};
use crate::{Buffer, Stream, ViewMut};

const IDLE_STREAM_ANSWERS_IN: Duration = Duration::from_micros(140);

/// # From the host
impl Stream {
    /// Allocates a buffer and [writes](Self::write) `source` to it.
    pub fn upload<T: Pod>(&self, source: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.alloc(source.len())?;
        self.write(source, &mut buffer).map(|()| buffer)
    }

    /// Copies `source` to a buffer of the same length, in stream order.
    ///
    /// `source` has been read when this returns; the device may still be receiving it. Once the
    /// stream's pending writes come to about half the [pinned limit](crate::TransferLimits), it
    /// waits for the stream to take some. To never wait, [`copy`](Self::copy) from a [`PinnedBuffer`](crate::PinnedBuffer).
    pub fn write<'a, T: Pod>(
        &self,
        source: &[T],
        destination: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let destination = destination.into();
        self.context().run_now("upload", || {
            check_lengths(source.len(), destination.len())?;
            self.write_bytes(as_bytes(source), destination.region())
        })
    }

    pub(super) fn write_bytes(&self, source: &[u8], destination: Region<'_>) -> Result<()> {
        let access = [destination.write()];
        self.check_owns(&access)?;
        if source.is_empty() {
            return Ok(());
        }
        if source.len() <= self.context().info.limits.inline_write_bytes {
            let work = Work::new("upload", Pace::Plain, &access);
            // SAFETY: the region is as long as the source, and ordered.
            return self
                .timeline()
                .submit(work, |raw| unsafe { raw.write(destination.address, source) })
                .map(drop);
        }
        let engine = &self.device().0.engine;
        if self.is_host_addressable(destination) && !destination.allocation.usage.is_aliased() {
            // Staging would only copy twice, unless the stream has work to finish first.
            let turn = self.submit(Work::unnamed(Pace::Awaited, &access), |_| Ok(()))?;
            if poll_until(Some(IDLE_STREAM_ANSWERS_IN), || turn.timeline.poll(turn.count)).is_ok() {
                // SAFETY: all work on it has finished, and it is borrowed, so none can start.
                unsafe {
                    engine.crew.copy(source.as_ptr(), destination.address.as_ptr(), source.len())
                };
                return Ok(());
            }
        }
        let chunk_bytes = engine.chunk_bytes(source.len());
        let take_chunk = || self.device().pinned_allocation(chunk_bytes, Some(self));
        // A chunk is dropped with its copy in flight, and so is reused only after that.
        let send = |(chunk, to): (Arc<Allocation>, Region<'_>)| {
            let transfer = Transfer::new(chunk.address, to.address, to.bytes);
            let accesses = [Region::whole(&chunk).read(), to.write()];
            // SAFETY: both ranges are in bounds, and ordered.
            self.submit(Work::new("upload", Pace::Awaited, &accesses), |raw| unsafe {
                raw.copy(transfer)
            })
            .map(drop)
        };
        let (mut filled, mut next) = (None, None);
        for offset in (0..source.len()).step_by(chunk_bytes) {
            let piece = &source[offset..source.len().min(offset + chunk_bytes)];
            let chunk = next.take().map_or_else(take_chunk, Ok)?;
            let errand = || {
                filled.take().map_or(Ok(()), send)?;
                (offset + piece.len() < source.len()).then(take_chunk).transpose()
            };
            // SAFETY: the chunk is idle, ours, and at least as large as the piece.
            next = unsafe {
                engine.crew.copy_part(
                    piece.as_ptr(),
                    chunk.host_bytes(),
                    piece.len(),
                    source.len(),
                    errand,
                )?
            };
            filled = Some((chunk, destination.part(offset, piece.len())));
        }
        filled.map_or(Ok(()), send)
    }
}

/// `bytemuck::cast_slice`, which does not panic on elements of no size.
fn as_bytes<T: Pod>(elements: &[T]) -> &[u8] {
    bytemuck::try_cast_slice(elements).unwrap_or_default()
}

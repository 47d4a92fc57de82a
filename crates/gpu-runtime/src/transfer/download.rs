use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::Pod;
use gpu_core::{Capability, Error, ErrorKind, Result, Transfer};
use parking_lot::Mutex;

use super::check_lengths;
use super::staging::LentChunk;
use crate::memory::{Allocation, Backing, Region};
use crate::order::{Pace, Progress, Stamp, Work};
use crate::{Completion, Stream, View};

/// Chunks that the device fills ahead of the one that the host is copying out.
const CHUNKS_IN_FLIGHT: usize = 4;

/// # To the host
impl Stream {
    /// Starts copying a buffer, as it will be at this point of the stream, into a new `Vec`.
    ///
    /// It never blocks, and the buffer may be changed or dropped at once. For the highest rate on
    /// large buffers, [`read`](Self::read) into memory that exists.
    ///
    /// Past a quarter of the [pinned limit](crate::TransferLimits), or with half of it in unclaimed
    /// downloads, it runs as [host functions](Self::host_function).
    pub fn download<'a, T: Pod + Send + Sync>(
        &self,
        source: impl Into<View<'a, T>>,
    ) -> Result<Completion<Vec<T>>> {
        let source = source.into();
        let (len, source, device) = (source.len(), source.region(), self.device().clone());
        self.context().run_now("download", || {
            self.check_owns(&[source.read()])?;
            if source.bytes == 0 {
                return Ok(self.completion()?.then(move || zeroes(len)));
            }
            if let Some(loan) = device.0.engine.pinned.lend(source.bytes) {
                let chunk = device.pinned_allocation(source.bytes, None)?;
                let lent = LentChunk::new(loan, chunk);
                return Ok(Completion::at(self.stage(source, lent.chunk())?).then(move || {
                    let (mut elements, chunk) = (zeroes::<T>(len)?, lent.chunk());
                    // SAFETY: the chunk has arrived, and is as large as the elements.
                    unsafe {
                        device.0.engine.crew.copy(
                            chunk.host_bytes(),
                            elements.as_mut_ptr().cast(),
                            chunk.bytes,
                        )
                    };
                    Ok(elements)
                }));
            }
            let elements = Arc::new(Mutex::new(zeroes::<T>(len)?));
            self.download_in_pieces(source, &elements)?;
            Ok(self.completion()?.then(move || Ok(std::mem::take(&mut *elements.lock()))))
        })
    }

    /// Has the stream itself empty one chunk after another, so that pinned memory stays bounded
    /// however long the result goes unclaimed.
    fn download_in_pieces<T: Pod + Send>(
        &self,
        source: Region<'_>,
        elements: &Arc<Mutex<Vec<T>>>,
    ) -> Result<()> {
        let copy_out = |from: Region<'_>, offset: usize| {
            let (device, elements) = (self.device().clone(), elements.clone());
            let (start, bytes) = (
                from.allocation.host.unwrap_or(from.allocation.address).offset(from.offset()),
                from.bytes,
            );
            self.call_host(&[from.read()], move || {
                // SAFETY: the stamp keeps the bytes as they are, and they fit at the offset.
                unsafe {
                    device.0.engine.crew.copy(
                        start.as_ptr(),
                        elements.lock().as_mut_ptr().cast::<u8>().add(offset),
                        bytes,
                    )
                };
            })
        };
        if self.is_host_addressable(source) {
            return copy_out(source, 0).map(drop);
        }
        self.with_shared_chunk(source.bytes, |chunk| {
            for offset in (0..source.bytes).step_by(chunk.bytes) {
                let bytes = chunk.bytes.min(source.bytes - offset);
                self.stage(source.part(offset, bytes), chunk)?;
                copy_out(Region::whole(chunk).part(0, bytes), offset)?;
            }
            Ok(())
        })
    }

    /// Copies a buffer to `destination`, of the same length, and blocks until it is there.
    pub fn read<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        destination: &mut [T],
    ) -> Result<()> {
        let source = source.into();
        self.context().run_now("download", || {
            check_lengths(source.len(), destination.len())?;
            self.read_bytes(
                source.region(),
                bytemuck::try_cast_slice_mut(destination).unwrap_or_default(),
            )
        })
    }

    pub(crate) fn read_bytes(&self, source: Region<'_>, destination: &mut [u8]) -> Result<()> {
        let engine = &self.device().0.engine;
        self.check_owns(&[source.read()])?;
        if destination.is_empty() {
            return Ok(());
        }
        // A graph or a second handle could write while the host reads.
        if self.is_host_addressable(source) && !source.allocation.usage.is_aliased() {
            let stamp = self.submit(Work::unnamed(Pace::Awaited, &[source.read()]), |_| Ok(()))?;
            stamp.timeline.block(stamp.count)?;
            // SAFETY: its writes have finished, and it is borrowed, so none can start.
            unsafe {
                engine.crew.copy(
                    source.address.as_ptr(),
                    destination.as_mut_ptr(),
                    destination.len(),
                )
            };
            return Ok(());
        }
        let chunk_bytes = engine.read_chunk_bytes(destination.len());
        let mut pieces = destination.chunks_mut(chunk_bytes).enumerate();
        let mut in_flight = VecDeque::new();
        loop {
            for (index, piece) in pieces.by_ref().take(CHUNKS_IN_FLIGHT - in_flight.len()) {
                let chunk = self.device().pinned_allocation(chunk_bytes, Some(self))?;
                let arrival = self.stage(source.part(index * chunk_bytes, piece.len()), &chunk)?;
                in_flight.push_back((chunk, arrival, piece));
            }
            let Some((chunk, arrival, piece)) = in_flight.pop_front() else { return Ok(()) };
            arrival.timeline.block(arrival.count)?;
            // A wait costs microseconds even for what has arrived, so the next is begun here.
            let errand = || {
                in_flight.front().map_or(Ok(true), |(_, next, _)| next.timeline.poll(next.count))
            };
            // SAFETY: the chunk has arrived, and is at least as large as the piece.
            unsafe {
                engine.crew.copy_part(
                    chunk.host_bytes(),
                    piece.as_mut_ptr(),
                    piece.len(),
                    source.bytes,
                    errand,
                )?
            };
        }
    }

    pub(super) fn is_host_addressable(&self, region: Region<'_>) -> bool {
        self.context().has(Capability::HostAddressable)
            && !matches!(region.allocation.backing, Backing::Managed(_))
    }

    /// Enqueues the copy of `source` to the start of `chunk`, which is large enough.
    fn stage(&self, source: Region<'_>, chunk: &Arc<Allocation>) -> Result<Stamp> {
        let transfer = Transfer::new(source.address, chunk.address, source.bytes);
        let accesses = [source.read(), Region::whole(chunk).write()];
        // SAFETY: both ranges are in bounds, and ordered.
        self.submit(Work::new("download", Pace::Awaited, &accesses), |raw| unsafe {
            raw.copy(transfer)
        })
    }
}

pub(super) fn zeroes<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {len} elements"))
    })
}

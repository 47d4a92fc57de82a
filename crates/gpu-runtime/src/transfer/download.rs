use std::collections::VecDeque;
use std::sync::Arc;

use bytemuck::Pod;
use gpu_core::{Capability, Error, ErrorKind, MemoryKind, Result};
use parking_lot::Mutex;

use super::check_lengths;
use crate::gate::Command;
use crate::memory::{Allocation, Region, View};
use crate::progress::{Completion, Stamp};
use crate::staging::{Engine, LentChunk, Manner, chunk_start, pinned_allocation};
use crate::stream::Stream;

/// Chunks that the device fills ahead of the one that the host is copying out.
const CHUNKS_IN_FLIGHT: usize = 4;

/// # To the host
impl Stream {
    /// Starts copying a buffer, as it will be at this point of the stream, into a new `Vec`.
    ///
    /// It does not wait for the stream, and the buffer may be changed or dropped at once. For the highest rate on
    /// large buffers, [`read`](Self::read) into memory that exists.
    ///
    /// Past a quarter of the [pinned limit](crate::TransferLimits), or with half of it in unclaimed
    /// downloads, it runs as up to 24 [host functions](Self::host_function), through one pinned block
    /// that is at least a twenty-fourth of its size.
    pub fn download<'a, T: Pod + Send + Sync>(
        &self,
        source: impl Into<View<'a, T>>,
    ) -> Result<Completion<Vec<T>>> {
        let source = source.into();
        let (len, source, device) = (source.len(), source.region(), self.device().clone());
        self.context().run_outside_capture("download", || {
            self.gate().check_owns(&[source.read()])?;
            if source.bytes == 0 {
                return Ok(self.completion()?.then(move || zeroes(len)));
            }
            if let Some(lent) = LentChunk::new(&device, source.bytes)? {
                return Ok(Completion::at(stage(self, source, lent.chunk())?).then(move || {
                    let (mut elements, chunk) = (zeroes::<T>(len)?, lent.chunk());
                    let (from, to) = (chunk_start(chunk), elements.as_mut_ptr().cast());
                    // SAFETY: the chunk has arrived, and is as large as the elements.
                    unsafe { device.part::<Engine>().crew.copy(from, to, chunk.bytes) };
                    Ok(elements)
                }));
            }
            let elements = Arc::new(Mutex::new(zeroes::<T>(len)?));
            download_in_pieces(self, source, &elements)?;
            Ok(self.completion()?.then(move || Ok(std::mem::take(&mut *elements.lock()))))
        })
    }

    /// Copies a buffer to `destination`, of the same length, and blocks until it is there.
    pub fn read<'a, T: Pod>(
        &self,
        source: impl Into<View<'a, T>>,
        destination: &mut [T],
    ) -> Result<()> {
        let source = source.into();
        self.context().run_outside_capture("download", || {
            check_lengths(source.len(), destination.len())?;
            read_bytes(
                self,
                source.region(),
                bytemuck::try_cast_slice_mut(destination).unwrap_or_default(),
            )
        })
    }
}

/// Has the stream itself empty one chunk after another, so that pinned memory stays bounded however
/// long the result goes unclaimed.
fn download_in_pieces<T: Pod + Send>(
    stream: &Stream,
    source: Region<'_>,
    elements: &Arc<Mutex<Vec<T>>>,
) -> Result<()> {
    let copy_out = |from: Region<'_>, offset: usize| {
        let (device, elements) = (stream.device().clone(), elements.clone());
        let start = from.allocation.kind.host_address(from.address).unwrap_or(from.address);
        let bytes = from.bytes;
        // SAFETY: the stamp keeps the bytes as they are, and they fit at the offset.
        stream.call_host(&[from.read()], move || unsafe {
            let mut elements = elements.lock();
            let to = elements.as_mut_ptr().cast::<u8>().add(offset);
            device.part::<Engine>().crew.copy(start.as_ptr(), to, bytes);
        })
    };
    if is_host_addressable(source) || matches!(source.allocation.kind, MemoryKind::Pinned { .. }) {
        return copy_out(source, 0);
    }
    stream.ration().with_shared_chunk(stream.device(), source.bytes, |chunk| {
        for offset in (0..source.bytes).step_by(chunk.bytes) {
            let bytes = chunk.bytes.min(source.bytes - offset);
            stage(stream, source.part(offset, bytes), chunk)?;
            copy_out(Region::whole(chunk).part(0, bytes), offset)?;
        }
        Ok(())
    })
}

/// Copies `source` to `destination`, which is as long, and blocks until it is there.
pub(crate) fn read_bytes(
    stream: &Stream,
    source: Region<'_>,
    destination: &mut [u8],
) -> Result<()> {
    let (device, engine) = (stream.device(), stream.device().part::<Engine>());
    stream.gate().check_owns(&[source.read()])?;
    if destination.is_empty() {
        return Ok(());
    }
    // A graph or a second handle could write while the host reads.
    if is_host_addressable(source) && !source.allocation.usage.is_aliased() {
        stream.gate().mark(&[source.read()])?.block()?;
        // SAFETY: its writes have finished, and it is borrowed, so none can start.
        unsafe {
            engine.crew.copy(source.address.as_ptr(), destination.as_mut_ptr(), source.bytes)
        };
        return Ok(());
    }
    let chunk_bytes = engine.read_chunk_bytes(destination.len());
    let mut pieces = destination.chunks_mut(chunk_bytes).enumerate();
    let (mut in_flight, manner) = (VecDeque::new(), Manner::of_download(source.bytes));
    engine.crew.alert(manner);
    loop {
        for (index, piece) in pieces.by_ref().take(CHUNKS_IN_FLIGHT - in_flight.len()) {
            let chunk = pinned_allocation(device, chunk_bytes, Some(stream.ration()))?;
            let arrival = stage(stream, source.part(index * chunk_bytes, piece.len()), &chunk)?;
            in_flight.push_back((chunk, arrival, piece));
        }
        let Some((chunk, arrival, piece)) = in_flight.pop_front() else { return Ok(()) };
        arrival.block()?;
        // A wait costs microseconds even for what has arrived, so the next is begun here.
        let meanwhile = || in_flight.front().map_or(Ok(true), |(_, next, _)| next.poll());
        let (from, to) = (chunk_start(&chunk), piece.as_mut_ptr());
        // SAFETY: the chunk has arrived, and is at least as large as the piece.
        unsafe { engine.crew.copy_part(from, to, piece.len(), manner, meanwhile)? };
    }
}

/// Whether the host can use `region` at the device's address for it.
pub(super) fn is_host_addressable(Region { allocation, .. }: Region<'_>) -> bool {
    allocation.device.has(Capability::HostAddressable) && allocation.kind != MemoryKind::Managed
}

/// Enqueues the copy of `source` to the start of `chunk`, which is large enough.
fn stage(stream: &Stream, source: Region<'_>, chunk: &Arc<Allocation>) -> Result<Stamp> {
    let chunk = Region::whole(chunk);
    let (command, accesses) =
        (Command::Copy(source.copy_to(chunk)), [source.read(), chunk.write()]);
    // SAFETY: both ranges are in bounds.
    let count = unsafe { stream.submit_as("download", command, &accesses)? };
    Ok(stream.gate().timeline().at(count))
}

pub(super) fn zeroes<T: Pod>(len: usize) -> Result<Vec<T>> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| {
        Error::new(ErrorKind::OutOfMemory, format!("the host has no room for {len} elements"))
    })
}

//! Growable buffers in other processes. Drivers share virtual memory one mapping at a time, each by a
//! file descriptor, and the importer lays the mappings end to end in addresses of its own.

use std::os::fd::{AsFd, OwnedFd};

use bytemuck::Pod;
use gpu_core::support::invalid_handle;
use gpu_core::{Capability, Error, ErrorKind, MemoryKind, Protection, Result, Sharing, Uuid};

use super::envelope::{Envelope, Kind};
use super::frame::MAX_DESCRIPTORS;
use super::peer::Process;
use crate::device::Device;
use crate::kinds::GrowableBuffer;
use crate::memory::{Allocation, Buffer, Owner, ReadOnlyBuffer, Region, View};
use crate::process::Raw;
use crate::progress::Cost;

/// Names a [`GrowableBuffer`]'s memory to another process, and keeps that memory from being freed.
///
/// It holds a file descriptor for each of the buffer's mappings, so it travels over a Unix socket, as
/// with a [`Channel`](crate::Channel).
#[derive(Debug)]
pub struct GrowableHandle {
    envelope: Envelope,
    /// Where each mapping ends.
    ends: Vec<u64>,
    descriptors: Vec<OwnedFd>,
}

fn list(ends: &[u64]) -> Vec<u8> {
    ends.iter().flat_map(|end| end.to_le_bytes()).collect()
}

/// Goes where other handles have the vendor's, so that the envelope's checksum covers the list too.
fn checksum(list: &[u8]) -> Vec<u8> {
    crc32fast::hash(list).to_le_bytes().to_vec()
}

impl GrowableHandle {
    /// The name of the exporter's backend.
    pub fn backend(&self) -> &str {
        &self.envelope.backend
    }

    /// The index of the exporter's device, in the exporter's process.
    pub fn device_index(&self) -> usize {
        self.envelope.device_index as usize
    }

    /// The identity of the exporter's device, which is the same in every process.
    pub fn device_uuid(&self) -> Option<Uuid> {
        self.envelope.device_uuid
    }

    /// Its versioned, checksummed form, without the descriptors.
    pub fn to_bytes(&self) -> Vec<u8> {
        [self.envelope.encode(), list(&self.ends)].concat()
    }

    /// What must be sent with [`to_bytes`](Self::to_bytes), in this order.
    pub fn descriptors(&self) -> &[OwnedFd] {
        &self.descriptors
    }

    /// Puts together what [`to_bytes`](Self::to_bytes) wrote and the descriptors sent with it.
    ///
    /// # Errors
    ///
    /// [`InvalidHandle`](ErrorKind::InvalidHandle) for other bytes, or another number of descriptors.
    pub fn from_parts(bytes: &[u8], mut descriptors: Vec<OwnedFd>) -> Result<Self> {
        Self::taking(bytes, &mut descriptors)
    }

    /// Takes `descriptors` only if it succeeds.
    pub(super) fn taking(bytes: &[u8], descriptors: &mut Vec<OwnedFd>) -> Result<Self> {
        let count = descriptors.len();
        check_count(count).map_err(|error| invalid_handle(error.message()))?;
        let (envelope, list) = bytes.split_at(bytes.len().saturating_sub(8 * count));
        let envelope = Envelope::decode(envelope, Kind::Growable).map_err(|error| {
            invalid_handle(format!("{}, or is not for {count} descriptors", error.message()))
        })?;
        let ends: Vec<_> = list.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
        let last = ends.iter().try_fold(0, |start, &end| (start < end).then_some(end));
        if envelope.vendor != checksum(list) || last != Some(envelope.allocation_bytes) {
            return Err(invalid_handle("the handle's list of mappings is damaged"));
        }
        Ok(Self { envelope, ends, descriptors: std::mem::take(descriptors) })
    }
}

fn check_count(mappings: usize) -> Result<()> {
    if mappings <= MAX_DESCRIPTORS {
        return Ok(());
    }
    let message = format!(
        "a handle has at most {MAX_DESCRIPTORS} mappings, but this has {mappings}. Grow the buffer in larger steps"
    );
    Err(Error::new(ErrorKind::InvalidOperation, message))
}

impl<T: Pod> GrowableBuffer<T> {
    /// A handle of the elements that it has now, for [`Device::import_growable`].
    ///
    /// The buffer may still be resized or dropped. Importers keep the memory that they were given,
    /// which goes back to the device when the last handle and import of it has gone. Memory that the
    /// buffer maps later is not theirs until it is exported again.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidOperation`] unless the buffer came from
    /// [`Device::alloc_growable_exportable`], or if it has grown in more than 4,096 steps.
    pub fn export(&self) -> Result<GrowableHandle> {
        let (device, bytes) = (self.device(), self.region().bytes);
        device.context().run_outside_capture("export memory", || {
            let exported = self.with_exportable_mappings(|range, ends| {
                let starts = std::iter::once(0).chain(ends.iter().copied());
                let starts: Vec<_> = starts.take(ends.len()).take_while(|&at| at < bytes).collect();
                check_count(starts.len())?;
                // SAFETY: the range is a shared one, and a live mapping starts at each of these.
                let descriptors = starts.iter().map(|&start| unsafe { range.export(start) });
                let ends: Vec<_> = ends[..starts.len()].iter().map(|&end| end as u64).collect();
                Ok::<_, Error>((ends, descriptors.collect::<Result<_>>()?))
            });
            let (ends, descriptors) = exported.ok_or_else(|| {
                let message = "sharing is declared at allocation, and this buffer is private. \
                               Use `Device::alloc_growable_exportable`";
                Error::new(ErrorKind::InvalidOperation, message)
            })??;
            let envelope = Envelope {
                allocation_bytes: ends.last().copied().unwrap_or(0),
                bytes: bytes as u64,
                ..Envelope::new(Kind::Growable, device, Process::current(), checksum(&list(&ends)))?
            };
            Ok(GrowableHandle { envelope: envelope.checked()?, ends, descriptors })
        })
    }
}

/// # Growable memory of other processes
impl Device {
    /// As [`alloc_growable`](Self::alloc_growable), for a buffer that can be
    /// [exported](GrowableBuffer::export).
    ///
    /// A handle needs a file descriptor for each step that the buffer has grown by, and for each GiB
    /// of a larger step, so grow it in large steps. Shrinking gives back only whole such parts.
    ///
    /// ```
    /// # let device = gpu_runtime::Device::open("cpu")?;
    /// let mut weights = device.alloc_growable_exportable::<f32>(1 << 28)?;
    /// weights.resize(1 << 20)?;
    /// weights.resize(1 << 21)?;
    /// assert_eq!(weights.export()?.descriptors().len(), 2);
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] if the backend cannot share virtual memory.
    pub fn alloc_growable_exportable<T: Pod>(&self, capacity: usize) -> Result<GrowableBuffer<T>> {
        self.reserve_growable(capacity, Sharing::Exportable)
    }

    /// Maps the elements that another process's growable buffer had when it was exported, without
    /// copying. The result keeps that memory, even after the exporter has exited.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::PeerLost`] if the exporter has exited before this call.
    /// [`ErrorKind::InvalidHandle`] for a handle of this process, or of another backend.
    ///
    /// # Safety
    ///
    /// The handle comes from a trusted process. Automatic ordering stops at the edge of this import:
    /// its work is ordered with the exporter's, and with any other import's, by events or messages.
    pub unsafe fn import_growable<T: Pod>(&self, handle: &GrowableHandle) -> Result<Buffer<T>> {
        // SAFETY: the caller's rule is the callee's.
        unsafe { self.map_growable(handle, Protection::ReadWrite) }
    }

    /// As [`import_growable`](Self::import_growable), but only to read. The mapping is read-only
    /// too, so a kernel that writes it faults.
    ///
    /// # Safety
    ///
    /// As for [`import_growable`](Self::import_growable).
    pub unsafe fn import_growable_read_only<T: Pod>(
        &self,
        handle: &GrowableHandle,
    ) -> Result<ReadOnlyBuffer<T>> {
        // SAFETY: the caller's rule is the callee's.
        unsafe { self.map_growable(handle, Protection::ReadOnly) }.map(ReadOnlyBuffer::new)
    }

    /// # Safety
    ///
    /// As for [`import_growable`](Self::import_growable).
    unsafe fn map_growable<T: Pod>(
        &self,
        GrowableHandle { envelope, ends, descriptors }: &GrowableHandle,
        protection: Protection,
    ) -> Result<Buffer<T>> {
        let context = self.context();
        context.run("import memory", || {
            context.require(Capability::VirtualMemory)?;
            envelope.admit(self)?;
            let granule = context.info.limits.virtual_memory_granule.max(1);
            if !ends.iter().all(|end| end.is_multiple_of(granule as u64)) {
                let message = format!("the handle's mappings are not in units of {granule} bytes");
                return Err(invalid_handle(message));
            }
            let bytes = envelope.allocation_bytes as usize;
            let range = Raw::new(context.raw.reserve_shared_addresses(bytes.max(granule))?);
            let mut start = 0;
            for (end, descriptor) in ends.iter().map(|&end| end as usize).zip(descriptors) {
                // SAFETY: the ends rise to the range's size, and the caller trusts the descriptors.
                unsafe { range.import(start, end - start, descriptor.as_fd(), protection)? };
                start = end;
            }
            let allocation = Allocation::new(self, MemoryKind::Mapped, range.address(), bytes)
                .backed_by(Owner(range, Cost::Stalls(bytes)));
            let offset = envelope.offset as usize;
            let len =
                View::<T>::of(Region::whole(&allocation).part(offset, envelope.bytes as usize))?
                    .len();
            Ok(Buffer::at(allocation, offset, len))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn descriptors(count: usize) -> Vec<OwnedFd> {
        (0..count).map(|_| std::fs::File::open("/dev/null").unwrap().into()).collect()
    }

    fn bytes_with(ends: &[u64]) -> Vec<u8> {
        let envelope = Envelope {
            kind: Kind::Growable,
            backend: "cuda".into(),
            device_index: 1,
            device_uuid: None,
            process: Process { id: 4321, started: 99, namespace: 5 },
            pool: 0,
            allocation_bytes: 300,
            offset: 0,
            bytes: 250,
            vendor: checksum(&list(ends)),
        };
        GrowableHandle { envelope, ends: ends.to_vec(), descriptors: Vec::new() }.to_bytes()
    }

    #[test]
    fn a_handle_round_trips_and_any_damage_is_refused() {
        let open = |bytes: &[u8], count| GrowableHandle::from_parts(bytes, descriptors(count));
        let is_refused = |bytes: &[u8], count| {
            open(bytes, count).is_err_and(|error| error.kind() == ErrorKind::InvalidHandle)
        };
        let good = bytes_with(&[100, 300]);
        assert_eq!(open(&good, 2).unwrap().to_bytes(), good);
        assert!([0, 1, 3, 40].into_iter().all(|count| is_refused(&good, count)));
        for at in 0..good.len() {
            let mut damaged = good.clone();
            damaged[at] ^= 1;
            assert!(is_refused(&damaged, 2) && is_refused(&good[..at], 2), "at {at}");
        }
        for ends in [[0, 300], [400, 300], [300, 300], [100, 200], [100, 400]] {
            assert!(is_refused(&bytes_with(&ends), 2), "{ends:?}");
        }
    }
}

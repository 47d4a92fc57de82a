//! The allocations that a device has imported.
//!
//! Drivers map each only once, so a second import of one shares the first's mapping, and its
//! [`Allocation`] too, which orders the two. A buffer that is alone on its allocation can be split into
//! pieces that are ordered separately. Its bytes are then *lent* to the pieces, and cannot be imported
//! again until those have gone.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use bytemuck::Pod;
use gpu_core::support::invalid_handle;
use gpu_core::{Error, ErrorKind, MemPool, Memory, MemoryKind, Protection, Result};

use super::MemoryHandle;
use super::peer::Process;
use crate::device::Device;
use crate::memory::{Allocation, Backing, Buffer, Piece, Region, Split, View};
use crate::process::Raw;
use crate::progress::Cost;
use crate::sync::{Mutex, rank};

pub(super) type SharedPool = Arc<Raw<Box<dyn MemPool>>>;

#[derive(Default)]
pub(crate) struct Imports(Mutex<rank::Directory, HashMap<(Process, Vec<u8>), Import>>);

#[derive(Default)]
struct Import {
    allocation: Weak<Allocation>,
    /// Outlives `allocation` until its work has finished.
    mapping: Weak<Mapping>,
}

struct Mapping {
    memory: Raw<Box<dyn Memory>>,
    bytes: usize,
    /// Whether every import of it has been read-only. It changes only while [`Imports`] is locked.
    is_read_only: AtomicBool,
    _pool: Option<SharedPool>,
}

impl Mapping {
    fn new(
        memory: Box<dyn Memory>,
        bytes: usize,
        pool: Option<&SharedPool>,
        protection: Protection,
    ) -> Result<Arc<Self>> {
        let (memory, is_read_only) = (Raw::new(memory), protection == Protection::ReadOnly);
        if is_read_only {
            // SAFETY: it was just imported, and `allow_writes` comes before any buffer that can write.
            unsafe { memory.protect(protection)? };
        }
        Ok(Arc::new(Self {
            memory,
            bytes,
            is_read_only: is_read_only.into(),
            _pool: pool.cloned(),
        }))
    }

    fn allow_writes(&self) -> Result<()> {
        if self.is_read_only.load(Relaxed) {
            // SAFETY: it is imported, and this takes no right away.
            unsafe { self.memory.protect(Protection::ReadWrite)? };
            self.is_read_only.store(false, Relaxed);
        }
        Ok(())
    }
}

/// The backing of a whole imported allocation.
struct Imported {
    mapping: Arc<Mapping>,
    /// The bytes that are lent to pieces.
    lent: Mutex<rank::Leaf, Option<Range<usize>>>,
}

impl Backing for Imported {
    fn release(self: Box<Self>, allocation: &Allocation) {
        allocation.retire(Cost::Stalls(allocation.bytes), self.mapping);
    }

    fn split(&self, region: Region<'_>) -> Split {
        // An import takes its reference first and this lock second, so one of us sees the other.
        let mut lent = self.lent.lock();
        if Arc::strong_count(region.allocation) > 1 {
            return Split::Aliases;
        }
        *lent = Some(region.offset()..region.offset() + region.bytes);
        drop(lent);
        let part = region.allocation.part(region.offset(), region.bytes);
        Split::Instead(part.backed_by(Loan(region.allocation.clone())))
    }
}

/// The backing of the bytes that an imported allocation has lent.
struct Loan(Arc<Allocation>);

impl Backing for Loan {
    fn release(self: Box<Self>, allocation: &Allocation) {
        // The history goes back first, so that the next import is ordered after the pieces' work.
        Box::new(Piece(self.0.clone())).release(allocation);
        if let Some(imported) = self.0.backing::<Imported>() {
            *imported.lent.lock() = None;
        }
    }

    fn whole(&self) -> Option<&Arc<Allocation>> {
        Some(&self.0)
    }
}

impl Imported {
    fn check_not_lent(&self, wanted: Range<usize>) -> Result<()> {
        match &*self.lent.lock() {
            Some(lent) if lent.start.max(wanted.start) < lent.end.min(wanted.end) => {
                Err(Error::new(
                    ErrorKind::InvalidOperation,
                    "an earlier import of these bytes has been split. Use its pieces, or drop them first",
                ))
            }
            _ => Ok(()),
        }
    }
}

impl Device {
    /// The buffer that a handle names. `import` maps its allocation, unless that has been done.
    pub(super) fn map<T: Pod>(
        &self,
        MemoryHandle(envelope): &MemoryHandle,
        pool: Option<&SharedPool>,
        protection: Protection,
        import: impl FnOnce(&[u8], usize) -> Result<Box<dyn Memory>>,
    ) -> Result<Buffer<T>> {
        envelope.admit(self)?;
        let bytes = envelope.allocation_bytes as usize;
        let wanted = envelope.offset as usize..(envelope.offset + envelope.bytes) as usize;
        // With the janitor held off, a mapping is either live or wholly gone.
        let allocation = self.context().between_sweeps(|| {
            let mut imports = self.part::<Imports>().0.lock();
            imports.retain(|_, import| import.mapping.strong_count() > 0);
            let entry = imports.entry((envelope.process, envelope.vendor.clone())).or_default();
            let earlier = entry.mapping.upgrade();
            if earlier.as_ref().is_some_and(|it| wanted.end > it.bytes) {
                return Err(invalid_handle(
                    "an earlier import mapped less of this allocation. Import the largest range first",
                ));
            }
            if let Some(mapping) = earlier.as_ref().filter(|_| protection == Protection::ReadWrite) {
                mapping.allow_writes()?;
            }
            if let Some(allocation) = entry.allocation.upgrade() {
                return Ok(allocation);
            }
            let in_flight = earlier.as_ref().map(|_| self.context().all_work()).unwrap_or_default();
            let mapping = match earlier {
                Some(mapping) => mapping,
                None => Mapping::new(import(&envelope.vendor, bytes.max(1))?, bytes, pool, protection)?,
            };
            entry.mapping = Arc::downgrade(&mapping);
            let (address, bytes) = (mapping.memory.address(), mapping.bytes);
            let allocation = Allocation::new(self, MemoryKind::Device, address, bytes)
                .backed_by(Imported { mapping, lent: Mutex::default() });
            // An earlier buffer of this mapping may have left work running.
            allocation.usage.assume_written_by(&in_flight);
            entry.allocation = Arc::downgrade(&allocation);
            Ok::<_, Error>(allocation)
        })?;
        allocation.backing::<Imported>().map_or(Ok(()), |it| it.check_not_lent(wanted.clone()))?;
        allocation.usage.add_alias(protection == Protection::ReadWrite);
        let len = View::<T>::of(Region::whole(&allocation).part(wanted.start, wanted.len()))?.len();
        Ok(Buffer::at(allocation, wanted.start, len))
    }
}

use std::collections::HashMap;
use std::fmt;
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};

use bytemuck::Pod;
use gpu_core::support::invalid_handle;
use gpu_core::{Capability, Error, ErrorKind, MemPool, Memory, MemoryKind, Result, Sharing};

use super::envelope::{Envelope, Kind};
use super::peer::Process;
use super::{MemoryHandle, PoolHandle};
use crate::device::Device;
use crate::memory::{Allocation, Buffer, Owner, Region, View, bytes_of};
use crate::pool::{Pool, Pooled, retry_when_out_of_memory};
use crate::process::Raw;
use crate::progress::{Cost, Progress};
use crate::sync::{Mutex, rank};

/// The backing of memory from [`Device::alloc_exportable`].
type Exportable = Owner<Raw<Box<dyn Memory>>>;

/// Memory on offer to other processes. While this lives the memory is not freed, even if its buffer
/// is dropped: keep it until the importers have finished.
pub struct Export {
    handle: MemoryHandle,
    _memory: Arc<Allocation>,
}

impl Export {
    /// What to send them.
    pub fn handle(&self) -> &MemoryHandle {
        &self.handle
    }
}

impl fmt::Debug for Export {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Export").field(&self.handle).finish()
    }
}

impl<T: Pod> View<'_, T> {
    /// Offers these elements to other processes. Drivers share whole allocations, so an importer
    /// that means to can reach the rest of the buffer.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidOperation`] unless the buffer came from [`Device::alloc_exportable`] or
    /// an [exportable pool](crate::PoolOptions::exportable).
    pub fn export(&self) -> Result<Export> {
        let region = self.region();
        let (root, device) = (region.allocation.root(), &region.allocation.device);
        device.context().run_outside_capture("export memory", || {
            let (pool, vendor) = match (root.backing::<Exportable>(), root.backing()) {
                (Some(Owner(memory, _)), _) => (0, memory.export()?),
                (_, Some(Pooled { cache, born, .. })) if cache.pool().sharing == Sharing::Exportable => {
                    cache.gate().timeline().block(*born)?;
                    // SAFETY: the allocation is live, and its stream has reached it.
                    (cache.pool().id, unsafe { cache.pool().expose()?.export_allocation(root.address)? })
                }
                _ => {
                    let message = "sharing is declared at allocation, and this buffer is private. \
                                   Use `Device::alloc_exportable`, or a pool made with `PoolOptions::exportable`";
                    return Err(Error::new(ErrorKind::InvalidOperation, message));
                }
            };
            let envelope = Envelope {
                pool,
                allocation_bytes: root.bytes as u64,
                offset: region.address.0 - root.address.0,
                bytes: region.bytes as u64,
                ..Envelope::new(Kind::Memory, device, Process::current(), vendor)?
            };
            Ok(Export { handle: MemoryHandle(envelope), _memory: region.allocation.clone() })
        })
    }
}

impl<T: Pod> Buffer<T> {
    /// Offers it to other processes. See [`View::export`].
    pub fn export(&self) -> Result<Export> {
        self.view().export()
    }
}

impl Pool {
    /// A handle for [`Device::import_pool`]. The pool must be
    /// [exportable](crate::PoolOptions::exportable).
    pub fn export(&self) -> Result<PoolHandle> {
        let state = self.state();
        state.context.run("export a pool", || {
            if state.sharing != Sharing::Exportable {
                let message =
                    "sharing is declared when a pool is made. Use `PoolOptions::exportable`";
                return Err(Error::new(ErrorKind::InvalidOperation, message));
            }
            let envelope =
                Envelope::new(Kind::Pool, self.device(), Process::current(), Vec::new())?;
            Ok(PoolHandle(Envelope { pool: state.id, ..envelope }, state.expose()?.export()?))
        })
    }
}

/// Another process's pool, whose buffers can be imported. They keep it open.
#[derive(Clone)]
pub struct ImportedPool {
    raw: SharedPool,
    origin: Envelope,
    device: Device,
}

type SharedPool = Arc<Raw<Box<dyn MemPool>>>;

impl ImportedPool {
    /// Maps a buffer of this pool, as [`Device::import_memory`] maps any other.
    ///
    /// # Safety
    ///
    /// As for [`Device::import_memory`].
    pub unsafe fn import<T: Pod>(&self, handle: &MemoryHandle) -> Result<Buffer<T>> {
        self.device.context().run("import memory", || {
            if (handle.0.pool, handle.0.process) != (self.origin.pool, self.origin.process) {
                return Err(invalid_handle("the memory is not from this pool"));
            }
            // SAFETY: the caller trusts the handle, which is this pool's.
            self.device.map(handle, Some(&self.raw), |vendor, bytes| unsafe {
                self.raw.import_allocation(vendor, bytes)
            })
        })
    }
}

impl fmt::Debug for ImportedPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ImportedPool(of process {} on {})", self.origin.process.id, self.device)
    }
}

/// The allocations that a device has imported. Drivers map each only once, so a second import of
/// one shares the first's mapping.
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
    _pool: Option<SharedPool>,
}

/// # Other processes
impl Device {
    /// Allocates device memory that can be [exported](Buffer::export), outside any pool.
    ///
    /// Needs [`Capability::IpcMemory`].
    pub fn alloc_exportable<T: Pod>(&self, len: usize) -> Result<Buffer<T>> {
        let context = self.context();
        context.run("allocate exportable memory", || {
            context.require(Capability::IpcMemory)?;
            let bytes = bytes_of::<T>(len)?.max(1);
            let memory = retry_when_out_of_memory(self, bytes, || {
                context.raw.allocate(bytes, Sharing::Exportable).map(Raw::new)
            })?;
            let allocation = Allocation::new(self, MemoryKind::Device, memory.address(), bytes);
            let backing: Exportable = Owner(memory, Cost::Stalls(bytes));
            Ok(Buffer::new(allocation.backed_by(backing), len))
        })
    }

    /// Maps another process's memory into this device, without copying. Importing it again gives
    /// the same memory.
    ///
    /// Needs [`Capability::IpcMemory`]. The errors are [`import_event`](Self::import_event)'s.
    ///
    /// # Safety
    ///
    /// The handle comes from a trusted process, which keeps its [`Export`] while this buffer is
    /// used. Automatic ordering stops at the process's edge: the two order their work with
    /// [`IpcEvent`](crate::IpcEvent)s or messages.
    pub unsafe fn import_memory<T: Pod>(&self, handle: &MemoryHandle) -> Result<Buffer<T>> {
        let context = self.context();
        context.run("import memory", || {
            context.require(Capability::IpcMemory)?;
            if handle.0.pool != 0 {
                return Err(invalid_handle(
                    "the memory is from a pool. Import the pool, and the memory through that",
                ));
            }
            // SAFETY: the caller trusts the handle, which `map` checks is this backend's.
            self.map(handle, None, |vendor, bytes| unsafe {
                context.raw.import_memory(vendor, bytes)
            })
        })
    }

    /// Opens another process's pool. Needs [`Capability::PoolExport`].
    ///
    /// # Safety
    ///
    /// The handle comes from a trusted process.
    pub unsafe fn import_pool(&self, handle: &PoolHandle) -> Result<ImportedPool> {
        let context = self.context();
        context.run("import a pool", || {
            context.require(Capability::PoolExport)?;
            handle.0.admit(self)?;
            // SAFETY: the caller trusts the handle, which is this backend's.
            let raw = Arc::new(Raw::new(unsafe { context.raw.import_pool(handle.as_fd())? }));
            Ok(ImportedPool { raw, origin: handle.0.clone(), device: self.clone() })
        })
    }

    fn map<T: Pod>(
        &self,
        MemoryHandle(envelope): &MemoryHandle,
        pool: Option<&SharedPool>,
        import: impl FnOnce(&[u8], usize) -> Result<Box<dyn Memory>>,
    ) -> Result<Buffer<T>> {
        envelope.admit(self)?;
        let bytes = envelope.allocation_bytes as usize;
        // With the janitor held off, a mapping is either live or wholly gone.
        let allocation = self.context().between_sweeps(|| {
            let mut imports = self.part::<Imports>().0.lock();
            imports.retain(|_, import| import.mapping.strong_count() > 0);
            let entry = imports.entry((envelope.process, envelope.vendor.clone())).or_default();
            let earlier = entry.mapping.upgrade();
            if earlier.as_ref().is_some_and(|it| envelope.offset + envelope.bytes > it.bytes as u64) {
                return Err(invalid_handle("an earlier import mapped less of this allocation. Import the largest range first"));
            }
            if let Some(allocation) = entry.allocation.upgrade() {
                return Ok(allocation);
            }
            let in_flight = earlier.as_ref().map(|_| self.context().all_work()).unwrap_or_default();
            let mapping = match earlier {
                Some(mapping) => mapping,
                None => Arc::new(Mapping { memory: Raw::new(import(&envelope.vendor, bytes.max(1))?), bytes, _pool: pool.cloned() }),
            };
            entry.mapping = Arc::downgrade(&mapping);
            let (address, bytes) = (mapping.memory.address(), mapping.bytes);
            let allocation = Allocation::new(self, MemoryKind::Device, address, bytes)
                .backed_by(Owner(mapping, Cost::Stalls(bytes)));
            allocation.usage.add_alias(true);
            // An earlier buffer of this mapping may have left work running.
            allocation.usage.assume_written_by(&in_flight);
            entry.allocation = Arc::downgrade(&allocation);
            Ok::<_, Error>(allocation)
        })?;
        let offset = envelope.offset as usize;
        let region = Region {
            allocation: &allocation,
            address: allocation.address.offset(offset),
            bytes: envelope.bytes as usize,
        };
        let len = View::<T>::of(region)?.len();
        Ok(Buffer::at(allocation, offset, len))
    }
}

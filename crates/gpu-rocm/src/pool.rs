use std::collections::HashMap;
use std::ffi::c_int;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use gpu_core::support::{handle_bytes, poll};
use gpu_core::{
    DevicePtr, Error, ErrorKind, Event, EventKind, MemPool, Memory, PoolUsage, RawHandle, Result,
    Sharing, Stream, downcast,
};
use hip_runtime_sys::*;
use parking_lot::Mutex;

use crate::address_range::location;
use crate::context::{Context, call_in, query_in};
use crate::error::report;
use crate::event::RocmEvent;
use crate::memory::{DeviceMemory, Origin, allocated, check_size, not_importable};
use crate::stream::RocmStream;
use crate::{access, virtual_heap};

/// How long a trim waits for the frees that it has just passed on, which follow no work.
const SETTLE: Duration = Duration::from_millis(50);
/// How long a pool's last frees get to run, before HIP's destructor is left to wait for them.
const LAST_FREES: Duration = Duration::from_secs(10);

/// Empty pools that are still to be destroyed.
static RETIRED: Mutex<Vec<hipMemPool_t>> = Mutex::new(Vec::new());

/// HIP 7 destroys no pool while any library captures, so those are kept for the next call.
fn destroy_retired(context: &Context) {
    let mut pools = std::mem::take(&mut *RETIRED.lock());
    pools.retain(|&pool| {
        // SAFETY: the pool is ours, and nothing is allocated from it. HIP finds its device by itself.
        let result = unsafe { call_in!(context, hipMemPoolDestroy(pool)) };
        let must_wait =
            result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotCapturable);
        if !must_wait {
            report("destroy a pool", result);
        }
        must_wait
    });
    RETIRED.lock().append(&mut pools);
}

pub(crate) struct RocmPool {
    context: Arc<Context>,
    raw: hipMemPool_t,
    /// The user's release threshold, for a pool of ours. HIP's own stays at its maximum, because
    /// below that it is reported to lose data. `None` for a pool that the driver owns.
    threshold: Option<AtomicU64>,
    ledger: Mutex<Ledger>,
    /// HIP makes one descriptor for a pool, and leaves closing it to us.
    descriptor: Mutex<Option<OwnedFd>>,
}

/// HIP hands a block straight back to the stream that allocated it, even while its free is pending
/// on another stream. Such frees are kept here until their stream has reached them.
#[derive(Default)]
struct Ledger {
    allocated_on: HashMap<DevicePtr, hipStream_t>,
    held_frees: Vec<(DevicePtr, RocmEvent)>,
}

impl RocmPool {
    fn wrap(context: &Arc<Context>, raw: hipMemPool_t, is_ours: bool) -> Self {
        let threshold = is_ours.then(|| AtomicU64::new(u64::MAX));
        let (ledger, descriptor) = Default::default();
        Self { context: context.clone(), raw, threshold, ledger, descriptor }
    }

    pub(crate) fn create(context: &Arc<Context>, sharing: Sharing) -> Result<Self> {
        destroy_retired(context);
        let properties = hipMemPoolProps {
            allocType: hipMemAllocationTypePinned,
            // A pool that can be exported is spared HIP 7's heap. Nothing is shared until it is.
            handleTypes: match sharing == Sharing::Exportable || virtual_heap::exists(context.api) {
                true => hipMemHandleTypePosixFileDescriptor,
                false => hipMemHandleTypeNone,
            },
            location: location(context.ordinal),
            ..Default::default()
        };
        let mut raw = hipMemPool_t::default();
        // SAFETY: the pointers are to locals.
        unsafe { call_in!(context, hipMemPoolCreate(&mut raw, &properties))? };
        let pool = Self::wrap(context, raw, true);
        pool.set(hipMemPoolAttrReleaseThreshold, u64::MAX)?;
        pool.set(hipMemPoolReuseAllowInternalDependencies, 0)?;
        // With this on, a wait for an event also unlocks blocks that were freed after the event.
        pool.set(hipMemPoolReuseFollowEventDependencies, 0)?;
        Ok(pool)
    }

    pub(crate) fn default_of(context: &Arc<Context>) -> Result<Self> {
        let mut raw = hipMemPool_t::default();
        // SAFETY: the pointer is to a local.
        unsafe { call_in!(context, hipDeviceGetDefaultMemPool(&mut raw, context.ordinal))? };
        Ok(Self::wrap(context, raw, false))
    }

    pub(crate) fn current_of(context: &Arc<Context>) -> Result<Self> {
        let mut raw = hipMemPool_t::default();
        // SAFETY: the pointer is to a local.
        unsafe { call_in!(context, hipDeviceGetMemPool(&mut raw, context.ordinal))? };
        Ok(Self::wrap(context, raw, false))
    }

    /// # Safety
    ///
    /// `descriptor` came from [`MemPool::export`].
    pub(crate) unsafe fn import(
        context: &Arc<Context>,
        descriptor: BorrowedFd<'_>,
    ) -> Result<Self> {
        let mut raw = hipMemPool_t::default();
        let handle = std::ptr::without_provenance_mut(descriptor.as_raw_fd() as usize);
        let kind = hipMemHandleTypePosixFileDescriptor;
        // SAFETY: the caller vouches for the descriptor, which HIP takes cast to a pointer.
        unsafe {
            call_in!(context, hipMemPoolImportFromShareableHandle(&mut raw, handle, kind, 0))
        }
        .map_err(not_importable)?;
        Ok(Self::wrap(context, raw, true))
    }

    /// Reads an attribute of 64 bits.
    fn get(&self, attribute: hipMemPoolAttr) -> Result<u64> {
        let mut value = 0_u64;
        let pointer = (&raw mut value).cast();
        // SAFETY: no attribute is larger than the local.
        unsafe { call_in!(&self.context, hipMemPoolGetAttribute(self.raw, attribute, pointer))? };
        Ok(value)
    }

    /// Sets an attribute of 64 bits, or clears one of 32.
    fn set(&self, attribute: hipMemPoolAttr, mut value: u64) -> Result<()> {
        let pointer = (&raw mut value).cast();
        // SAFETY: no attribute is larger than the local.
        unsafe { call_in!(&self.context, hipMemPoolSetAttribute(self.raw, attribute, pointer)) }
    }

    fn take(&self, stream: hipStream_t, bytes: usize) -> Result<DevicePtr> {
        let mut address = null_mut();
        // SAFETY: the pool and the stream are alive, and the pointer is to a local.
        unsafe {
            call_in!(&self.context, hipMallocFromPoolAsync(&mut address, bytes, self.raw, stream))?
        };
        allocated(address)
    }

    /// As [`take`](Self::take), from a pool that may have a [`virtual_heap`].
    fn take_from_heap(&self, stream: hipStream_t, bytes: usize) -> Result<DevicePtr> {
        let trim = || self.release_unused().map(drop);
        let address =
            virtual_heap::with_room(&self.context, bytes, trim, || self.take(stream, bytes))?;
        report("renew a pool's release threshold", self.renew_threshold());
        // SAFETY: `free` forgets it.
        unsafe { access::add_heap_block(&self.context, address, bytes) };
        Ok(address)
    }

    /// An allocation may have made the heap, which knows of no threshold until one is set again.
    fn renew_threshold(&self) -> Result<()> {
        let threshold = self.get(hipMemPoolAttrReleaseThreshold)?;
        if threshold > 0
            && virtual_heap::can_be_trimmed(
                &self.context,
                self.get(hipMemPoolAttrReservedMemHigh)?,
            )?
        {
            self.set(hipMemPoolAttrReleaseThreshold, threshold)?;
        }
        Ok(())
    }

    fn may_have_heap(&self) -> bool {
        self.threshold.is_none() && virtual_heap::exists(self.context.api)
    }

    /// Gives HIP the held frees that their streams have reached.
    fn pass_on_frees(&self, ledger: &mut Ledger) -> Result<()> {
        let is_reached = |(_, event): &mut (_, RocmEvent)| matches!(event.is_complete(), Ok(true));
        for (address, _) in ledger.held_frees.extract_if(.., is_reached) {
            let stream = self.context.side_stream()?;
            // SAFETY: the caller of `free` gave it up, and all its uses have finished.
            unsafe { call_in!(&self.context, hipFreeAsync(address.as_ptr(), stream))? };
        }
        Ok(())
    }
}

// SAFETY: HIP reuses a block only on the stream of its free or once the free has run, given the
// ledger and the reuse attributes that `create` turns off.
unsafe impl MemPool for RocmPool {
    fn allocate(&self, stream: &dyn Stream, bytes: usize) -> Result<DevicePtr> {
        check_size(bytes)?;
        let stream = downcast::<RocmStream>(stream)?.raw;
        let mut ledger = self.ledger.lock();
        self.pass_on_frees(&mut ledger)?;
        let address = if self.may_have_heap() {
            self.take_from_heap(stream, bytes)?
        } else {
            let _turn = virtual_heap::keep_out();
            self.take(stream, bytes)?
        };
        ledger.allocated_on.insert(address, stream);
        Ok(address)
    }

    unsafe fn free(&self, stream: &dyn Stream, address: DevicePtr) -> Result<()> {
        let stream = downcast::<RocmStream>(stream)?;
        if self.may_have_heap() {
            access::forget(address);
        }
        if self.ledger.lock().allocated_on.remove(&address) == Some(stream.raw) {
            // SAFETY: the caller gives it up.
            return unsafe { call_in!(&self.context, hipFreeAsync(address.as_ptr(), stream.raw)) };
        }
        let reached = RocmEvent::new(&self.context, EventKind::Ordering)?;
        reached.record_on(stream)?;
        self.ledger.lock().held_frees.push((address, reached));
        Ok(())
    }

    fn release_threshold(&self) -> Result<u64> {
        match &self.threshold {
            Some(threshold) => Ok(threshold.load(Relaxed)),
            None => self.get(hipMemPoolAttrReleaseThreshold),
        }
    }

    fn set_release_threshold(&self, bytes: u64) -> Result<()> {
        match &self.threshold {
            Some(threshold) => threshold.store(bytes, Relaxed),
            None => self.set(hipMemPoolAttrReleaseThreshold, bytes)?,
        }
        Ok(())
    }

    fn trim(&self, keep: u64) -> Result<()> {
        self.pass_on_frees(&mut self.ledger.lock())?;
        if let Some(stream) = self.context.side_stream_if_made() {
            // SAFETY: the stream is alive.
            let query = || unsafe { query_in!(&self.context, hipStreamQuery(stream)) };
            poll::within(SETTLE, query)?;
        }
        // HIP counts only unused bytes against what it is told to keep.
        let unused = keep.saturating_sub(self.get(hipMemPoolAttrUsedMemCurrent)?);
        let unused = usize::try_from(unused).unwrap_or(usize::MAX);
        // SAFETY: the pool is alive.
        unsafe { call_in!(&self.context, hipMemPoolTrimTo(self.raw, unused)) }
    }

    fn usage(&self) -> Result<PoolUsage> {
        self.pass_on_frees(&mut self.ledger.lock())?;
        // Other threads can change the figures between the three reads.
        let used = self.get(hipMemPoolAttrUsedMemCurrent)?;
        let reserved = self.get(hipMemPoolAttrReservedMemCurrent)?.max(used);
        Ok(PoolUsage::new(used, reserved, self.get(hipMemPoolAttrReservedMemHigh)?.max(reserved)))
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self.raw.0)
    }

    fn export(&self) -> Result<OwnedFd> {
        let mut slot = self.descriptor.lock();
        let descriptor = match &mut *slot {
            Some(descriptor) => descriptor,
            None => slot.insert(self.make_descriptor()?),
        };
        descriptor.try_clone().map_err(|cause| Error::io("copy a pool's descriptor", cause))
    }

    unsafe fn export_allocation(&self, address: DevicePtr) -> Result<Vec<u8>> {
        let mut data = hipMemPoolPtrExportData::default();
        // SAFETY: the caller vouches for the allocation, and the pointer is to a local.
        unsafe { call_in!(&self.context, hipMemPoolExportPointer(&mut data, address.as_ptr()))? };
        Ok(data.reserved.into())
    }

    unsafe fn import_allocation(&self, handle: &[u8], bytes: usize) -> Result<Box<dyn Memory>> {
        let mut data = hipMemPoolPtrExportData { reserved: handle_bytes(handle)? };
        let mut address = null_mut();
        // SAFETY: the caller vouches for the handle, and the pointers are to locals.
        unsafe {
            call_in!(&self.context, hipMemPoolImportPointer(&mut address, self.raw, &mut data))
        }
        .map_err(not_importable)?;
        let origin = Origin::ImportedFromPool;
        Ok(Box::new(DeviceMemory::adopt(&self.context, allocated(address)?, bytes, origin)))
    }
}

impl RocmPool {
    /// Gives back what is unused, and says whether that was all. HIP's destructor would do it with
    /// no lock, while any free on another thread walks the same blocks.
    fn release_unused(&self) -> Result<bool> {
        // SAFETY: the pool is alive.
        unsafe { call_in!(&self.context, hipMemPoolTrimTo(self.raw, 0))? };
        Ok(self.get(hipMemPoolAttrReservedMemCurrent)? <= self.get(hipMemPoolAttrUsedMemCurrent)?)
    }

    fn make_descriptor(&self) -> Result<OwnedFd> {
        let mut number: c_int = -1;
        let (handle, kind) = ((&raw mut number).cast(), hipMemHandleTypePosixFileDescriptor);
        // SAFETY: for this kind HIP writes one `int`.
        unsafe {
            call_in!(&self.context, hipMemPoolExportToShareableHandle(handle, self.raw, kind, 0))?
        };
        if number < 0 {
            return Err(Error::new(ErrorKind::Io, "HIP cannot make a pool's file in /dev/shm"));
        }
        // HIP never removes the file, which it names after the pool's address. Importers need only
        // the descriptor.
        let file = std::path::PathBuf::from(format!("/dev/shm/{:p}", self.raw.0));
        if std::fs::read_link(format!("/proc/self/fd/{number}")).is_ok_and(|target| target == file)
        {
            let removed = std::fs::remove_file(file).map_err(|cause| Error::io("unlink it", cause));
            report("remove a pool's file", removed);
        }
        // SAFETY: HIP opened it for us, and this runs once for the pool.
        Ok(unsafe { OwnedFd::from_raw_fd(number) })
    }
}

impl Drop for RocmPool {
    fn drop(&mut self) {
        let mut ledger = std::mem::take(self.ledger.get_mut());
        let reached = ledger.held_frees.iter().try_for_each(|(_, event)| event.synchronize());
        report("free a pool's memory", reached.and_then(|()| self.pass_on_frees(&mut ledger)));
        if self.threshold.is_some() {
            report("empty a pool", poll::within(LAST_FREES, || self.release_unused()).map(drop));
            RETIRED.lock().push(self.raw);
            destroy_retired(&self.context);
        }
    }
}

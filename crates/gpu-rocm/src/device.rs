use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::Arc;

use gpu_core::{
    AddressRange, Attachment, Capability, Device, DeviceInfo, DevicePtr, Error, ErrorKind, Event,
    EventKind, Graph, IpcEvent, KernelMemory, ManagedBuffer, MemPool, Memory, MemoryInfo,
    MemoryKind, Module, Node, Priority, RawHandle, Result, Sharing, Stream, downcast,
};
use hip_runtime_sys::hipErrorPeerAccessAlreadyEnabled;

use crate::IpcEvents;
use crate::address_range::RocmAddressRange;
use crate::api::{Api, call};
use crate::context::{Context, call_in};
use crate::error::is_status;
use crate::event::RocmEvent;
use crate::graph::RocmGraph;
use crate::hip_ipc_event::HipIpcEvent;
use crate::ipc_event::RocmIpcEvent;
use crate::managed::RocmManagedBuffer;
use crate::memory::{DeviceMemory, HostMemory};
use crate::module::RocmModule;
use crate::pool::RocmPool;
use crate::stream::{Ownership, RocmStream};

pub(crate) struct RocmDevice {
    pub(crate) context: Arc<Context>,
    info: DeviceInfo,
    ipc_events: IpcEvents,
}

impl RocmDevice {
    pub(crate) fn new(api: &'static Api, info: DeviceInfo, ipc_events: IpcEvents) -> Result<Self> {
        Ok(Self { context: Context::new(api, api.ordinal(info.index)?), info, ipc_events })
    }

    /// The context, if the device has `capability`.
    fn with(&self, capability: Capability) -> Result<&Arc<Context>> {
        match self.info.capabilities.has(capability) {
            true => Ok(&self.context),
            false => Err(Error::unsupported(capability)),
        }
    }
}

// SAFETY: the description is HIP's own, and each object below meets its trait's rules.
unsafe impl Device for RocmDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(std::ptr::without_provenance::<u8>(self.context.ordinal as usize))
    }

    fn while_current(&self, body: &mut dyn FnMut()) -> Result<()> {
        // A user's closure cannot be handed to a stand-in.
        if crate::stand_in::thread_is_ending() {
            let message = "another library cannot use HIP from a thread-local's destructor";
            return Err(Error::new(ErrorKind::InvalidOperation, message));
        }
        let calls = |_: &_| {
            body();
            Ok(())
        };
        // SAFETY: the thread is not ending, so `calls` runs on it.
        unsafe { self.context.api.scope(Some(self.context.ordinal), calls) }
    }

    fn memory_info(&self) -> Result<MemoryInfo> {
        self.context.memory_info()
    }

    fn create_stream(&self, priority: Priority) -> Result<Box<dyn Stream>> {
        Ok(Box::new(RocmStream::new(&self.context, priority)?))
    }

    fn create_event(&self, kind: EventKind) -> Result<Box<dyn Event>> {
        Ok(Box::new(RocmEvent::new(&self.context, kind)?))
    }

    fn allocate(&self, bytes: usize, sharing: Sharing) -> Result<Box<dyn Memory>> {
        Ok(Box::new(DeviceMemory::allocate(&self.context, bytes, sharing)?))
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        Ok(Box::new(HostMemory::allocate(&self.context, bytes)?))
    }

    unsafe fn load_module(&self, image: &[u8]) -> Result<Box<dyn Module>> {
        // SAFETY: the caller trusts the image.
        Ok(Box::new(unsafe { RocmModule::load(&self.context, &self.info, image)? }))
    }

    fn kernel_memory(&self, memory: KernelMemory) -> Result<Option<usize>> {
        crate::kernel_memory::size(&self.context, memory)
    }

    fn grow_kernel_memory(&self, memory: KernelMemory, bytes: usize) -> Result<()> {
        crate::kernel_memory::grow(&self.context, memory, bytes)
    }

    fn create_pool(&self, sharing: Sharing) -> Result<Box<dyn MemPool>> {
        let context = self.with(Capability::MemoryPools)?;
        if sharing == Sharing::Exportable {
            self.with(Capability::PoolExport)?;
        }
        Ok(Box::new(RocmPool::create(context, sharing)?))
    }

    fn default_pool(&self) -> Result<Box<dyn MemPool>> {
        Ok(Box::new(RocmPool::default_of(self.with(Capability::MemoryPools)?)?))
    }

    fn current_pool(&self) -> Result<Box<dyn MemPool>> {
        Ok(Box::new(RocmPool::current_of(self.with(Capability::MemoryPools)?)?))
    }

    fn allocate_managed(
        &self,
        bytes: usize,
        attachment: Attachment<'_>,
    ) -> Result<Box<dyn ManagedBuffer>> {
        Ok(Box::new(RocmManagedBuffer::allocate(&self.context, bytes, attachment)?))
    }

    unsafe fn register_host(&self, start: NonNull<u8>, bytes: usize) -> Result<Box<dyn Memory>> {
        // SAFETY: the caller keeps the memory valid.
        Ok(Box::new(unsafe { HostMemory::register(&self.context, start, bytes)? }))
    }

    fn locate_host_memory(&self, address: NonNull<u8>) -> Result<Option<(DevicePtr, MemoryKind)>> {
        Ok(crate::transfer::locate(&self.context, DevicePtr::from_ptr(address.as_ptr())))
    }

    fn reserve_addresses(&self, bytes: usize) -> Result<Box<dyn AddressRange>> {
        let context = self.with(Capability::VirtualMemory)?;
        Ok(Box::new(RocmAddressRange::reserve(context, bytes, Sharing::Private)?))
    }

    fn reserve_shared_addresses(&self, bytes: usize) -> Result<Box<dyn AddressRange>> {
        let context = self.with(Capability::VirtualMemory)?;
        Ok(Box::new(RocmAddressRange::reserve(context, bytes, Sharing::Exportable)?))
    }

    fn create_ipc_event(&self) -> Result<Box<dyn IpcEvent>> {
        Ok(Box::new(match self.ipc_events {
            IpcEvents::Own => RocmIpcEvent::new(&self.context)?,
            IpcEvents::Hip => RocmIpcEvent::Hip(HipIpcEvent::new(&self.context, &self.info)?),
        }))
    }

    unsafe fn import_event(&self, handle: &[u8]) -> Result<Box<dyn IpcEvent>> {
        // SAFETY: the caller vouches for the handle.
        Ok(Box::new(unsafe { RocmIpcEvent::import(&self.context, handle)? }))
    }

    fn clean_up_event(&self, handle: &[u8]) {
        if let Ok(handle) = handle.try_into() {
            crate::hip_event_file::remove(handle);
        }
    }

    unsafe fn import_memory(&self, handle: &[u8], bytes: usize) -> Result<Box<dyn Memory>> {
        // SAFETY: the caller vouches for the handle.
        Ok(Box::new(unsafe { DeviceMemory::import(&self.context, handle, bytes)? }))
    }

    unsafe fn import_pool(&self, descriptor: BorrowedFd<'_>) -> Result<Box<dyn MemPool>> {
        // SAFETY: the caller vouches for the descriptor.
        Ok(Box::new(unsafe { RocmPool::import(self.with(Capability::PoolExport)?, descriptor)? }))
    }

    unsafe fn create_graph(&self, nodes: &[Node<'_>]) -> Result<Box<dyn Graph>> {
        // SAFETY: the caller vouches for the operations.
        Ok(Box::new(unsafe { RocmGraph::new(&self.context, nodes)? }))
    }

    fn connect_peer(&self, peer: &dyn Device) -> Result<bool> {
        let Ok(peer) = downcast::<Self>(peer) else { return Ok(false) };
        let (here, there) = (self.context.ordinal, peer.context.ordinal);
        if here == there {
            return Ok(true);
        }
        let mut reachable = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(self.context.api, hipDeviceCanAccessPeer(&mut reachable, here, there))? };
        if reachable == 0 {
            return Ok(false);
        }
        // SAFETY: it takes no pointer.
        match unsafe { call_in!(&self.context, hipDeviceEnablePeerAccess(there, 0)) } {
            Err(error) if !is_status(&error, hipErrorPeerAccessAlreadyEnabled) => Err(error),
            _ => Ok(true),
        }
    }

    unsafe fn borrow_stream(&self, stream: RawHandle) -> Result<Box<dyn Stream>> {
        Ok(Box::new(RocmStream::wrap(&self.context, stream, Ownership::Borrowed)?))
    }

    unsafe fn adopt_stream(&self, stream: RawHandle) -> Result<Box<dyn Stream>> {
        Ok(Box::new(RocmStream::wrap(&self.context, stream, Ownership::Owned)?))
    }
}

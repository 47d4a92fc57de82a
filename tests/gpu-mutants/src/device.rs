use std::any::Any;
use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::ptr::NonNull;
use std::sync::Arc;

use gpu_core::{
    AddressRange, Attachment, Backend, Capability, Compiler, Device, DeviceInfo, Error, ErrorKind,
    Event, EventKind, Graph, IpcEvent, ManagedBuffer, MemPool, Memory, MemoryInfo, Module, Node,
    Priority, RawHandle, Result, Sharing, Stream,
};
use gpu_cpu::{CpuBackend, CpuConfig};
use parking_lot::Mutex;

use crate::event::WrappedEvent;
use crate::graph::HollowGraph;
use crate::memory::{WrappedMemory, WrappedRange, inner_attachment};
use crate::module::WrappedModule;
use crate::plan::Token;
use crate::pool::WrappedPool;
use crate::stream::WrappedStream;
use crate::{Flaw, Plan};

/// The CPU backend, doing as a [`Plan`] says.
pub struct Wrapper {
    inner: CpuBackend,
    plan: Arc<Plan>,
}

impl Wrapper {
    /// A backend that follows `plan`.
    pub fn new(plan: Arc<Plan>) -> Self {
        Self { inner: CpuBackend::with_config(CpuConfig::default()), plan }
    }

    fn amend(&self, mut info: DeviceInfo) -> DeviceInfo {
        self.plan.hidden.iter().for_each(|capability| info.capabilities.set(capability, false));
        info.capabilities
            .set(Capability::StreamPriorities, self.plan.has(Flaw::UndeclaredCapability));
        for capability in [Capability::NativeGraphs, Capability::ForeignCapture] {
            info.capabilities.set(capability, self.plan.has_hollow_graphs);
        }
        info
    }
}

impl Backend for Wrapper {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        self.plan.call("Backend::devices")?;
        Ok(self.inner.devices()?.into_iter().map(|info| self.amend(info)).collect())
    }

    fn open(&self, index: usize) -> Result<Arc<dyn Device>> {
        self.plan.call("Backend::open")?;
        let inner = self.inner.open(index)?;
        Ok(Arc::new(WrappedDevice {
            info: self.amend(inner.info().clone()),
            only_stream: inner.create_stream(Priority::Normal)?.into(),
            loaded: Mutex::default(),
            inner,
            plan: self.plan.token("device"),
        }))
    }

    fn compiler(&self, architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
        self.plan.call("Backend::compiler")?;
        self.inner.compiler(architecture)
    }
}

pub(crate) struct WrappedDevice {
    pub(crate) inner: Arc<dyn Device>,
    info: DeviceInfo,
    /// For [`Flaw::SharedQueue`].
    only_stream: Arc<dyn Stream>,
    /// For [`Flaw::SharedVariables`].
    loaded: Mutex<HashMap<Vec<u8>, Arc<dyn Module>>>,
    plan: Token,
}

impl WrappedDevice {
    fn call(&self, method: &'static str) -> Result<&dyn Device> {
        self.plan.call(method).map(|()| &*self.inner)
    }

    fn stream(&self, inner: Arc<dyn Stream>) -> Box<dyn Stream> {
        Box::new(WrappedStream { inner, plan: self.plan.token("stream") })
    }

    fn memory(&self, inner: Box<dyn Memory>) -> Box<dyn Memory> {
        Box::new(WrappedMemory::new(&self.plan, inner))
    }

    fn pool(&self, inner: Box<dyn MemPool>, is_own: bool) -> Result<Box<dyn MemPool>> {
        let idle_stream = self.inner.create_stream(Priority::Normal)?;
        Ok(Box::new(WrappedPool::new(&self.plan, inner, idle_stream, is_own)))
    }
}

// SAFETY: it forwards to a sound backend. A flaw breaks the contract on purpose, in a process that
// exists to be caught.
unsafe impl Device for WrappedDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn memory_info(&self) -> Result<MemoryInfo> {
        self.call("Device::memory_info")?.memory_info()
    }

    fn create_stream(&self, priority: Priority) -> Result<Box<dyn Stream>> {
        let own = self.call("Device::create_stream")?.create_stream(priority)?.into();
        Ok(self.stream(if self.plan.has(Flaw::SharedQueue) {
            self.only_stream.clone()
        } else {
            own
        }))
    }

    fn create_event(&self, kind: EventKind) -> Result<Box<dyn Event>> {
        let inner = self.call("Device::create_event")?.create_event(kind)?;
        Ok(Box::new(WrappedEvent::local(&self.plan, inner)))
    }

    fn allocate(&self, bytes: usize, sharing: Sharing) -> Result<Box<dyn Memory>> {
        let skew = if self.plan.has(Flaw::MisalignedMemory) { 16 } else { 0 };
        match self.call("Device::allocate")?.allocate(bytes.saturating_add(skew), sharing) {
            Ok(inner) => Ok(Box::new(WrappedMemory::new(&self.plan, inner).skewed(skew))),
            Err(_) if self.plan.has(Flaw::VagueExhaustion) => {
                Err(Error::new(ErrorKind::Driver, "invalid value"))
            }
            Err(error) => Err(error),
        }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        let inner = self.call("Device::allocate_pinned")?.allocate_pinned(bytes)?;
        Ok(Box::new(WrappedMemory::new(&self.plan, inner).pinned(bytes)))
    }

    unsafe fn load_module(&self, image: &[u8]) -> Result<Box<dyn Module>> {
        // SAFETY: the caller's rule.
        let mut inner = unsafe { self.call("Device::load_module")?.load_module(image) }?.into();
        if self.plan.has(Flaw::SharedVariables) {
            inner = self.loaded.lock().entry(image.into()).or_insert(inner).clone();
        }
        Ok(Box::new(WrappedModule { inner, plan: self.plan.token("module") }))
    }

    fn create_pool(&self, sharing: Sharing) -> Result<Box<dyn MemPool>> {
        let inner = self.call("Device::create_pool")?;
        match self.plan.has(Flaw::PrimaryIsDefault) {
            true => self.pool(inner.default_pool()?, false),
            false => self.pool(inner.create_pool(sharing)?, true),
        }
    }

    fn default_pool(&self) -> Result<Box<dyn MemPool>> {
        self.pool(self.call("Device::default_pool")?.default_pool()?, false)
    }

    fn current_pool(&self) -> Result<Box<dyn MemPool>> {
        self.pool(self.call("Device::current_pool")?.current_pool()?, false)
    }

    fn allocate_managed(
        &self,
        bytes: usize,
        attachment: Attachment<'_>,
    ) -> Result<Box<dyn ManagedBuffer>> {
        let inner = self
            .call("Device::allocate_managed")?
            .allocate_managed(bytes, inner_attachment(attachment)?)?;
        Ok(Box::new(WrappedMemory::new(&self.plan, inner)))
    }

    unsafe fn register_host(&self, start: NonNull<u8>, bytes: usize) -> Result<Box<dyn Memory>> {
        // SAFETY: the caller's rule.
        Ok(self.memory(unsafe { self.call("Device::register_host")?.register_host(start, bytes) }?))
    }

    fn reserve_addresses(&self, bytes: usize) -> Result<Box<dyn AddressRange>> {
        if self.plan.has(Flaw::FalseCapability) {
            return Err(Error::unsupported(Capability::VirtualMemory));
        }
        let inner = self.call("Device::reserve_addresses")?.reserve_addresses(bytes)?;
        Ok(Box::new(WrappedRange::new(&self.plan, inner)))
    }

    fn create_ipc_event(&self) -> Result<Box<dyn IpcEvent>> {
        let inner = self.call("Device::create_ipc_event")?.create_ipc_event()?;
        Ok(Box::new(WrappedEvent::shared(&self.plan, inner, false)))
    }

    unsafe fn import_event(&self, handle: &[u8]) -> Result<Box<dyn IpcEvent>> {
        // SAFETY: the caller's rule.
        let inner = unsafe { self.call("Device::import_event")?.import_event(handle) }?;
        Ok(Box::new(WrappedEvent::shared(&self.plan, inner, true)))
    }

    unsafe fn import_memory(&self, handle: &[u8], bytes: usize) -> Result<Box<dyn Memory>> {
        // SAFETY: the caller's rule.
        let shared = unsafe { self.call("Device::import_memory")?.import_memory(handle, bytes) }?;
        if !self.plan.has(Flaw::ImportByCopy) {
            return Ok(self.memory(shared));
        }
        let copy = self.inner.allocate(bytes, Sharing::Private)?;
        // SAFETY: both have `bytes`, and the host can address them.
        unsafe { copy.address().as_ptr::<u8>().copy_from(shared.address().as_ptr(), bytes) };
        Ok(self.memory(copy))
    }

    unsafe fn import_pool(&self, descriptor: BorrowedFd<'_>) -> Result<Box<dyn MemPool>> {
        // SAFETY: the caller's rule.
        self.pool(unsafe { self.call("Device::import_pool")?.import_pool(descriptor) }?, true)
    }

    unsafe fn create_graph(&self, nodes: &[Node<'_>]) -> Result<Box<dyn Graph>> {
        let inner = self.call("Device::create_graph")?;
        match self.plan.has_hollow_graphs {
            true => Ok(Box::new(HollowGraph(self.plan.token("graph")))),
            // SAFETY: the caller's rule.
            false => unsafe { inner.create_graph(nodes) },
        }
    }

    fn connect_peer(&self, peer: &dyn Device) -> Result<bool> {
        let peer = (peer as &dyn Any).downcast_ref::<Self>().map_or(peer, |peer| &*peer.inner);
        self.call("Device::connect_peer")?.connect_peer(peer)
    }

    unsafe fn borrow_stream(&self, stream: RawHandle) -> Result<Box<dyn Stream>> {
        // SAFETY: the caller's rule.
        Ok(self
            .stream(unsafe { self.call("Device::borrow_stream")?.borrow_stream(stream) }?.into()))
    }

    unsafe fn adopt_stream(&self, stream: RawHandle) -> Result<Box<dyn Stream>> {
        // SAFETY: the caller's rule.
        Ok(self.stream(unsafe { self.call("Device::adopt_stream")?.adopt_stream(stream) }?.into()))
    }
}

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
use crate::graph::WrappedGraph;
use crate::memory::{WrappedMemory, WrappedRange, check_granules, inner_attachment};
use crate::module::WrappedModule;
use crate::plan::Graphs;
use crate::pool::{Origin, WrappedPool};
use crate::stream::WrappedStream;
use crate::strict::{Id, require};
use crate::token::Token;
use crate::{Flaw, Plan};

/// The CPU backend, doing as a [`Plan`] says.
pub struct Wrapper {
    inner: CpuBackend,
    plan: Arc<Plan>,
}

impl Wrapper {
    /// A backend that follows `plan`.
    pub fn new(plan: Arc<Plan>) -> Self {
        let mut config = CpuConfig::default();
        if plan.is_strict() {
            config.devices = 2;
            // The wrapper cannot see the host touch managed memory, but the backend can make it fault.
            config.concurrent_managed_access =
                !plan.hidden.has(Capability::ConcurrentManagedAccess);
        }
        Self { inner: CpuBackend::with_config(config), plan }
    }

    fn amend(&self, mut info: DeviceInfo) -> DeviceInfo {
        self.plan.hidden.iter().for_each(|capability| info.capabilities.set(capability, false));
        info.capabilities
            .set(Capability::StreamPriorities, self.plan.has(Flaw::UndeclaredCapability));
        info.capabilities.set(Capability::NativeGraphs, self.plan.graphs != Graphs::None);
        info.capabilities.set(Capability::ForeignCapture, self.plan.graphs == Graphs::Hollow);
        info.limits.graph_transfer_bytes = 1 << 20;
        info.is_host &= !self.plan.is_discrete;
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
            only_stream: inner.create_stream(Priority::Normal)?.into(),
            loaded: Mutex::default(),
            plan: Token::of_device(&self.plan, self.amend(inner.info().clone())),
            inner,
        }))
    }

    fn compiler(&self, architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
        self.plan.call("Backend::compiler")?;
        self.inner.compiler(architecture)
    }
}

pub(crate) struct WrappedDevice {
    pub(crate) inner: Arc<dyn Device>,
    /// For [`Flaw::SharedQueue`].
    only_stream: Arc<dyn Stream>,
    /// For [`Flaw::SharedVariables`].
    loaded: Mutex<HashMap<Vec<u8>, Arc<dyn Module>>>,
    pub(crate) plan: Token,
}

impl WrappedDevice {
    fn call(&self, method: &'static str) -> Result<&dyn Device> {
        self.plan.call(method).map(|()| &*self.inner)
    }

    /// [`call`](Self::call), for a method that needs the capabilities `needs` and may take a size.
    fn checked_call(
        &self,
        method: &'static str,
        needs: &[Capability],
        bytes: Option<usize>,
    ) -> Result<&dyn Device> {
        let inner = self.call(method)?;
        self.plan.audit(method, |_| {
            require!(bytes != Some(0), NotZero, "0 bytes were asked for");
            needs.iter().try_for_each(|&need| self.plan.check_claims(need))
        })?;
        Ok(inner)
    }

    /// Borrows or adopts `raw` through `wrap`.
    fn wrap_stream(
        &self,
        method: &'static str,
        raw: RawHandle,
        adopts: bool,
        wrap: impl FnOnce(&dyn Device) -> Result<Box<dyn Stream>>,
    ) -> Result<Box<dyn Stream>> {
        let device = self.checked_call(method, &[Capability::ForeignStreams], None)?;
        let plan = self.plan.child("stream");
        plan.audit(method, |ledger| ledger.wrap_stream(&plan, raw, adopts))?;
        Ok(Box::new(WrappedStream {
            inner: wrap(device)?.into(),
            is_borrowed: !adopts,
            held: Mutex::default(),
            plan,
        }))
    }

    fn pool(&self, inner: Box<dyn MemPool>, origin: Origin) -> Result<Box<dyn MemPool>> {
        let idle_stream = self.inner.create_stream(Priority::Normal)?;
        Ok(Box::new(WrappedPool::new(&self.plan, inner, idle_stream, origin)))
    }
}

// SAFETY: it forwards to a sound backend. A flaw breaks the contract on purpose, in a process that
// exists to be caught.
unsafe impl Device for WrappedDevice {
    fn info(&self) -> &DeviceInfo {
        &self.plan.home.info
    }

    fn memory_info(&self) -> Result<MemoryInfo> {
        self.call("Device::memory_info")?.memory_info()
    }

    fn create_stream(&self, priority: Priority) -> Result<Box<dyn Stream>> {
        let own = self.call("Device::create_stream")?.create_stream(priority)?.into();
        let inner = if self.plan.has(Flaw::SharedQueue) { self.only_stream.clone() } else { own };
        let plan = self.plan.child("stream");
        plan.note(|ledger| ledger.make_stream(&plan, inner.raw()));
        Ok(Box::new(WrappedStream { inner, is_borrowed: false, held: Mutex::default(), plan }))
    }

    fn create_event(&self, kind: EventKind) -> Result<Box<dyn Event>> {
        let inner = self.call("Device::create_event")?.create_event(kind)?;
        Ok(Box::new(WrappedEvent::local(&self.plan, inner)))
    }

    fn allocate(&self, bytes: usize, sharing: Sharing) -> Result<Box<dyn Memory>> {
        let skew = if self.plan.has(Flaw::MisalignedMemory) { 16 } else { 0 };
        let needs = (sharing == Sharing::Exportable).then_some(Capability::IpcMemory);
        let inner = self.checked_call("Device::allocate", needs.as_slice(), Some(bytes))?;
        match inner.allocate(bytes.saturating_add(skew), sharing) {
            Ok(inner) => Ok(Box::new(
                WrappedMemory::on_device(&self.plan, inner, bytes, sharing).skewed(skew),
            )),
            Err(_) if self.plan.has(Flaw::VagueExhaustion) => {
                Err(Error::new(ErrorKind::Driver, "invalid value"))
            }
            Err(error) => Err(error),
        }
    }

    fn allocate_pinned(&self, bytes: usize) -> Result<Box<dyn Memory>> {
        let inner = self
            .checked_call("Device::allocate_pinned", &[], Some(bytes))?
            .allocate_pinned(bytes)?;
        Ok(Box::new(WrappedMemory::on_host(&self.plan, inner, bytes).pinned(bytes)))
    }

    unsafe fn load_module(&self, image: &[u8]) -> Result<Box<dyn Module>> {
        // SAFETY: the caller's rule.
        let mut inner = unsafe { self.call("Device::load_module")?.load_module(image) }?.into();
        if self.plan.has(Flaw::SharedVariables) {
            inner = self.loaded.lock().entry(image.into()).or_insert(inner).clone();
        }
        Ok(Box::new(WrappedModule { inner, plan: self.plan.child("module") }))
    }

    fn loading_stalls(&self) -> bool {
        self.plan.is_discrete
    }

    fn create_pool(&self, sharing: Sharing) -> Result<Box<dyn MemPool>> {
        let needs: &[_] = match sharing {
            Sharing::Exportable => &[Capability::MemoryPools, Capability::PoolExport],
            _ => &[Capability::MemoryPools],
        };
        let inner = self.checked_call("Device::create_pool", needs, None)?;
        match self.plan.has(Flaw::PrimaryIsDefault) {
            true => self.pool(inner.default_pool()?, Origin::Driver),
            false => self.pool(inner.create_pool(sharing)?, Origin::Made(sharing)),
        }
    }

    fn default_pool(&self) -> Result<Box<dyn MemPool>> {
        let inner = self.checked_call("Device::default_pool", &[Capability::MemoryPools], None)?;
        self.pool(inner.default_pool()?, Origin::Driver)
    }

    fn current_pool(&self) -> Result<Box<dyn MemPool>> {
        let inner = self.checked_call("Device::current_pool", &[Capability::MemoryPools], None)?;
        self.pool(inner.current_pool()?, Origin::Driver)
    }

    fn allocate_managed(
        &self,
        bytes: usize,
        attachment: Attachment<'_>,
    ) -> Result<Box<dyn ManagedBuffer>> {
        let method = "Device::allocate_managed";
        let inner = self.checked_call(method, &[Capability::ManagedMemory], Some(bytes))?;
        self.plan.audit(method, |_| {
            let is_free = !matches!(attachment, Attachment::Stream(_));
            require!(is_free, AttachingStream, "it was allocated attached to one");
            Ok(())
        })?;
        let inner = inner.allocate_managed(bytes, inner_attachment(attachment)?)?;
        Ok(Box::new(WrappedMemory::managed(&self.plan, inner, bytes, attachment)))
    }

    unsafe fn register_host(&self, start: NonNull<u8>, bytes: usize) -> Result<Box<dyn Memory>> {
        let inner = self.checked_call(
            "Device::register_host",
            &[Capability::HostRegistration],
            Some(bytes),
        )?;
        // SAFETY: the caller's rule.
        let inner = unsafe { inner.register_host(start, bytes) }?;
        Ok(Box::new(WrappedMemory::on_host(&self.plan, inner, bytes)))
    }

    fn mappings_are_seamless(&self) -> bool {
        self.inner.mappings_are_seamless()
    }

    fn reserve_addresses(&self, bytes: usize) -> Result<Box<dyn AddressRange>> {
        if self.plan.has(Flaw::FalseCapability) {
            return Err(Error::unsupported(Capability::VirtualMemory));
        }
        let method = "Device::reserve_addresses";
        let inner = self.checked_call(method, &[Capability::VirtualMemory], None)?;
        self.plan.audit(method, |_| check_granules(&self.plan, 0, bytes))?;
        Ok(Box::new(WrappedRange::new(&self.plan, inner.reserve_addresses(bytes)?, bytes)))
    }

    fn reserve_shared_addresses(&self, bytes: usize) -> Result<Box<dyn AddressRange>> {
        let method = "Device::reserve_shared_addresses";
        let inner = self.checked_call(method, &[Capability::VirtualMemory], None)?;
        self.plan.audit(method, |_| check_granules(&self.plan, 0, bytes))?;
        Ok(Box::new(WrappedRange::new(&self.plan, inner.reserve_shared_addresses(bytes)?, bytes)))
    }

    fn create_ipc_event(&self) -> Result<Box<dyn IpcEvent>> {
        let inner =
            self.checked_call("Device::create_ipc_event", &[Capability::IpcEvents], None)?;
        Ok(Box::new(WrappedEvent::shared(&self.plan, inner.create_ipc_event()?, false)))
    }

    unsafe fn import_event(&self, handle: &[u8]) -> Result<Box<dyn IpcEvent>> {
        let inner = self.checked_call("Device::import_event", &[Capability::IpcEvents], None)?;
        // SAFETY: the caller's rule.
        let inner = unsafe { inner.import_event(handle) }?;
        Ok(Box::new(WrappedEvent::shared(&self.plan, inner, true)))
    }

    unsafe fn import_memory(&self, handle: &[u8], bytes: usize) -> Result<Box<dyn Memory>> {
        let (method, scope) = ("Device::import_memory", self.plan.device() as Id);
        let inner = self.checked_call(method, &[Capability::IpcMemory], Some(bytes))?;
        self.plan.audit(method, |ledger| ledger.check_import(scope, handle))?;
        // SAFETY: the caller's rule.
        let mut memory = unsafe { inner.import_memory(handle, bytes) }?;
        if self.plan.has(Flaw::ImportByCopy) {
            let copy = inner.allocate(bytes, Sharing::Private)?;
            // SAFETY: both have `bytes`, and the host can address them.
            unsafe { copy.address().as_ptr::<u8>().copy_from(memory.address().as_ptr(), bytes) };
            memory = copy;
        }
        let memory = WrappedMemory::on_device(&self.plan, memory, bytes, Sharing::Private);
        self.plan.note(|ledger| ledger.note_import(&memory.plan, scope, handle));
        Ok(Box::new(memory))
    }

    unsafe fn import_pool(&self, descriptor: BorrowedFd<'_>) -> Result<Box<dyn MemPool>> {
        let inner = self.checked_call("Device::import_pool", &[Capability::PoolExport], None)?;
        // SAFETY: the caller's rule.
        self.pool(unsafe { inner.import_pool(descriptor) }?, Origin::Imported)
    }

    unsafe fn create_graph(&self, nodes: &[Node<'_>]) -> Result<Box<dyn Graph>> {
        let inner = self.checked_call("Device::create_graph", &[Capability::NativeGraphs], None)?;
        match self.plan.graphs {
            // SAFETY: the caller's rule.
            Graphs::None => unsafe { inner.create_graph(nodes) },
            _ => Ok(Box::new(WrappedGraph::new(&self.plan, nodes)?)),
        }
    }

    fn connect_peer(&self, peer: &dyn Device) -> Result<bool> {
        let inner = self.call("Device::connect_peer")?;
        let Some(peer) = (peer as &dyn Any).downcast_ref::<Self>() else {
            return inner.connect_peer(peer);
        };
        let is_connected = inner.connect_peer(&*peer.inner)?;
        if is_connected {
            self.plan.note(|ledger| ledger.connect(&self.plan, &peer.plan));
        }
        Ok(is_connected)
    }

    unsafe fn borrow_stream(&self, stream: RawHandle) -> Result<Box<dyn Stream>> {
        // SAFETY: the caller's rule.
        self.wrap_stream("Device::borrow_stream", stream, false, |it| unsafe {
            it.borrow_stream(stream)
        })
    }

    unsafe fn adopt_stream(&self, stream: RawHandle) -> Result<Box<dyn Stream>> {
        // SAFETY: the caller's rule.
        self.wrap_stream("Device::adopt_stream", stream, true, |it| unsafe {
            it.adopt_stream(stream)
        })
    }
}

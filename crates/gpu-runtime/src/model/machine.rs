//! A device that runs nothing, and checks the order of what it is given.
//!
//! It keeps a vector clock for each stream. It fails on two uses of the same memory, one a write,
//! that nothing orders, and on anything that is destroyed before its uses are known to have finished.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex as PlainMutex;
use std::sync::{Arc, LazyLock};

use gpu_core::{
    self as raw, Capability, DeviceInfo, DevicePtr, Error, RawHandle, Result, downcast,
};
use shuttle::rand::Rng;

use crate::progress::unique_id;

type Clock = BTreeMap<u64, u64>;

#[derive(Default)]
pub(super) struct Machine {
    /// What the host knows to have finished, which all later work is after.
    finished: Clock,
    /// Each stream's and each event's.
    clocks: HashMap<u64, Clock>,
    /// For each address, its uses: stream, time and whether a write.
    uses: HashMap<DevicePtr, Vec<(u64, u64, bool)>>,
    freed: Vec<(u64, DevicePtr)>,
    /// Blocks that a pool has given out.
    pub(super) blocks: usize,
    /// Modules, and allocations outside pools.
    pub(super) objects: usize,
}

impl Machine {
    /// Whether the host has been told that every use of `address` has finished.
    pub(super) fn has_finished_with(&self, address: DevicePtr) -> bool {
        let mut uses = self.uses.get(&address).into_iter().flatten();
        uses.all(|(stream, time, _)| self.finished.get(stream) >= Some(time))
    }
}

fn join(into: &mut Clock, other: &Clock) {
    other.iter().for_each(|(&id, &time)| {
        _ = into.entry(id).and_modify(|it| *it = time.max(*it)).or_insert(time)
    });
}

/// A backend, or any of its objects.
#[derive(Clone, Default)]
pub(super) struct Object(u64, Arc<PlainMutex<Machine>>);

impl Object {
    fn another(&self) -> Box<Self> {
        Box::new(Self(unique_id(), self.1.clone()))
    }

    pub(super) fn with<T>(&self, body: impl FnOnce(&mut Machine) -> T) -> Result<T> {
        // Another thread may run between any two driver calls.
        shuttle::thread::sleep(std::time::Duration::ZERO);
        Ok(body(&mut self.1.lock().unwrap()))
    }

    /// Where the object lies, if it is memory or code.
    fn address(&self) -> DevicePtr {
        DevicePtr(self.0 << 32)
    }

    fn resource(&self) -> Result<Box<Resource>> {
        self.with(|it| it.objects += 1).map(|()| Box::new(Resource(*self.another())))
    }

    fn touch(&self, accesses: &[(DevicePtr, bool)]) -> Result<()> {
        self.with(|Machine { finished, clocks, uses, .. }| {
            let clock = clocks.entry(self.0).or_default();
            join(clock, finished);
            *clock.entry(self.0).or_default() += 1;
            for &(address, write) in accesses {
                let uses = uses.entry(address).or_default();
                let ordered = |&(stream, time, wrote): &_| {
                    !(write || wrote) || clock.get(&stream) >= Some(&time)
                };
                assert!(uses.iter().all(ordered), "a race on {address:?}");
                uses.push((self.0, clock[&self.0], write));
            }
        })
    }

    fn finish(&self) -> Result<()> {
        self.with(|machine| join(&mut machine.finished, machine.clocks.entry(self.0).or_default()))
    }
}

fn absent<T>() -> Result<T> {
    Err(Error::new(raw::ErrorKind::Unsupported, "not in the model"))
}

impl raw::Backend for Object {
    fn name(&self) -> &str {
        "model"
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        absent()
    }

    fn open(&self, _: usize) -> Result<Arc<dyn raw::Device>> {
        Ok(Arc::new(self.clone()))
    }
}

// SAFETY: it has no memory to be unsound with.
unsafe impl raw::Device for Object {
    fn info(&self) -> &DeviceInfo {
        static INFO: LazyLock<DeviceInfo> = LazyLock::new(|| {
            let mut info = DeviceInfo::new("model", 0);
            info.total_memory = u64::MAX;
            info.capabilities.set(Capability::MemoryPools, true);
            info.capabilities.set(Capability::IpcMemory, true);
            info
        });
        &INFO
    }

    fn memory_info(&self) -> Result<raw::MemoryInfo> {
        absent()
    }

    fn create_stream(&self, _: raw::Priority) -> Result<Box<dyn raw::Stream>> {
        Ok(self.another())
    }

    fn create_event(&self, _: raw::EventKind) -> Result<Box<dyn raw::Event>> {
        Ok(self.another())
    }

    fn create_pool(&self, _: raw::Sharing) -> Result<Box<dyn raw::MemPool>> {
        Ok(self.another())
    }

    fn allocate(&self, _: usize, _: raw::Sharing) -> Result<Box<dyn raw::Memory>> {
        Ok(self.resource()?)
    }

    fn allocate_pinned(&self, _: usize) -> Result<Box<dyn raw::Memory>> {
        absent()
    }

    unsafe fn load_module(&self, _: &[u8]) -> Result<Box<dyn raw::Module>> {
        Ok(self.resource()?)
    }
}

// SAFETY: as for the device.
unsafe impl raw::Stream for Object {
    /// Every kernel reads its own code and its first argument, and writes its second.
    unsafe fn launch(&self, launch: &raw::Launch<'_>) -> Result<()> {
        let [from, to] =
            [0, 1].map(|at| DevicePtr(bytemuck::pod_read_unaligned(launch.arguments[at])));
        self.touch(&[
            (downcast::<Self>(launch.kernel)?.address(), false),
            (from, false),
            (to, true),
        ])
    }

    unsafe fn copy(&self, copy: raw::Transfer) -> Result<()> {
        self.touch(&[(copy.source, false), (copy.destination, true)])
    }

    unsafe fn fill(&self, fill: raw::Fill) -> Result<()> {
        self.touch(&[(fill.destination, true)])
    }

    fn record(&self, event: &dyn raw::Event) -> Result<()> {
        let event = downcast::<Self>(event)?.0;
        self.with(|it| {
            _ = it.clocks.insert(event, it.clocks.get(&self.0).cloned().unwrap_or_default())
        })
    }

    fn wait(&self, event: &dyn raw::Event) -> Result<()> {
        let event = downcast::<Self>(event)?.0;
        self.with(|it| {
            let recorded = it.clocks[&event].clone();
            join(it.clocks.entry(self.0).or_default(), &recorded);
        })
    }

    fn host_function(&self, _: raw::HostFunction) -> Result<()> {
        absent()
    }

    fn synchronize(&self) -> Result<()> {
        self.finish()
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self)
    }
}

// SAFETY: as for the device.
unsafe impl raw::Event for Object {
    fn is_complete(&self) -> Result<bool> {
        if shuttle::rand::thread_rng().gen_bool(0.2) {
            self.finish()?;
        }
        self.with(|it| {
            it.clocks[&self.0].iter().all(|(stream, time)| it.finished.get(stream) >= Some(time))
        })
    }

    fn synchronize(&self) -> Result<()> {
        self.finish()
    }

    fn elapsed_since(&self, _: &dyn raw::Event) -> Result<std::time::Duration> {
        absent()
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self)
    }
}

// SAFETY: as for the device.
unsafe impl raw::MemPool for Object {
    fn allocate(&self, stream: &dyn raw::Stream, _: usize) -> Result<DevicePtr> {
        let stream = downcast::<Self>(stream)?;
        let address = self.with(|it| {
            it.blocks += 1;
            let reused = it.freed.iter().position(|freed| freed.0 == stream.0);
            reused.map_or_else(|| DevicePtr(unique_id() << 32), |at| it.freed.remove(at).1)
        })?;
        stream.touch(&[(address, true)]).map(|()| address)
    }

    unsafe fn free(&self, stream: &dyn raw::Stream, address: DevicePtr) -> Result<()> {
        let stream = downcast::<Self>(stream)?;
        stream.touch(&[(address, true)])?;
        self.with(|it| {
            assert!(it.freed.iter().all(|freed| freed.1 != address), "a double free");
            it.blocks -= 1;
            it.freed.push((stream.0, address));
        })
    }

    fn release_threshold(&self) -> Result<u64> {
        Ok(u64::MAX)
    }

    fn set_release_threshold(&self, _: u64) -> Result<()> {
        absent()
    }

    fn trim(&self, _: u64) -> Result<()> {
        Ok(())
    }

    fn usage(&self) -> Result<raw::PoolUsage> {
        Ok(raw::PoolUsage::default())
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self)
    }
}

// SAFETY: as for the device.
unsafe impl raw::Kernel for Object {
    fn limits(&self) -> raw::KernelLimits {
        raw::KernelLimits::new(1, 0)
    }

    fn raw(&self) -> RawHandle {
        RawHandle::from_ptr(self)
    }
}

/// A module or an allocation, which must outlive its uses.
struct Resource(Object);

// SAFETY: as for the device.
unsafe impl raw::Memory for Resource {
    fn address(&self) -> DevicePtr {
        self.0.address()
    }
}

// SAFETY: as for the device.
unsafe impl raw::Module for Resource {
    fn kernel(&self, _: &str) -> Result<Box<dyn raw::Kernel>> {
        Ok(Box::new(self.0.clone()))
    }
}

impl Drop for Resource {
    fn drop(&mut self) {
        let Self(object) = self;
        // The janitor contains panics, so one that goes too early stays counted and fails the run.
        let _ = object.with(|it| it.objects -= usize::from(it.has_finished_with(object.address())));
    }
}

//! The ordering and cache logic under shuttle's random schedules. `cargo xtask model-check` runs it.
//!
//! The device here runs nothing. It keeps a vector clock for each stream, and fails on two uses of
//! the same memory, one a write, that nothing orders. Its work finishes only when waited for.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex as PlainMutex;
use std::sync::{Arc, LazyLock};

use gpu_core::{self as raw, DevicePtr, RawHandle, Result, downcast};
use shuttle::rand::Rng;
use shuttle::sync::{Mutex, RwLock};

use crate::order::unique_id;
use crate::{Buffer, Capability, Device, DeviceInfo, Error, Stream};

type Clock = BTreeMap<u64, u64>;

#[derive(Default)]
struct Machine {
    /// What the host knows to have finished, which all later work is after.
    finished: Clock,
    /// Each stream's and each event's.
    clocks: HashMap<u64, Clock>,
    /// For each address, its uses: stream, time and whether a write.
    uses: HashMap<DevicePtr, Vec<(u64, u64, bool)>>,
    freed: Vec<(u64, DevicePtr)>,
    live: usize,
}

fn join(into: &mut Clock, other: &Clock) {
    other.iter().for_each(|(&id, &time)| {
        _ = into.entry(id).and_modify(|it| *it = time.max(*it)).or_insert(time)
    });
}

#[derive(Clone)]
struct Object(u64, Arc<PlainMutex<Machine>>);

impl Object {
    fn another(&self) -> Box<Self> {
        Box::new(Self(unique_id(), self.1.clone()))
    }

    fn with<T>(&self, body: impl FnOnce(&mut Machine) -> T) -> Result<T> {
        // Another thread may run between any two driver calls.
        shuttle::thread::sleep(std::time::Duration::ZERO);
        Ok(body(&mut self.1.lock().unwrap()))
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
        absent()
    }

    fn allocate_pinned(&self, _: usize) -> Result<Box<dyn raw::Memory>> {
        absent()
    }

    unsafe fn load_module(&self, _: &[u8]) -> Result<Box<dyn raw::Module>> {
        absent()
    }
}

// SAFETY: as for the device.
unsafe impl raw::Stream for Object {
    unsafe fn launch(&self, _: &raw::Launch<'_>) -> Result<()> {
        absent()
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
            it.live += 1;
            let reused = it.freed.iter().position(|freed| freed.0 == stream.0);
            reused.map_or_else(|| DevicePtr(unique_id() << 12), |at| it.freed.remove(at).1)
        })?;
        stream.touch(&[(address, true)]).map(|()| address)
    }

    unsafe fn free(&self, stream: &dyn raw::Stream, address: DevicePtr) -> Result<()> {
        let stream = downcast::<Self>(stream)?;
        stream.touch(&[(address, true)])?;
        self.with(|it| {
            assert!(it.freed.iter().all(|freed| freed.1 != address), "a double free");
            it.live -= 1;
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

struct Shared {
    streams: [Stream; 3],
    mailbox: Mutex<Buffer<u32>>,
    common: RwLock<Buffer<u32>>,
    /// It writes `common` without borrowing it.
    graph: crate::Graph,
}

fn program(shared: &Shared) -> Result<()> {
    let pick = |count| shuttle::rand::thread_rng().gen_range(0..count);
    let mut own = shared.streams[pick(3)].alloc::<u32>(1)?;
    for _ in 0..10 {
        let stream = &shared.streams[pick(3)];
        match pick(10) {
            0 => stream.fill(&mut own, 0)?,
            1 | 2 => stream.copy(&*shared.common.read().unwrap(), &mut own)?,
            3 => stream.copy(&own, &mut *shared.common.write().unwrap())?,
            4 => std::mem::swap(&mut own, &mut shared.mailbox.lock().unwrap()),
            5 => own = stream.alloc_filled(1, 0)?,
            6 => stream.replay(&shared.graph)?,
            7 => stream.completion()?.wait()?,
            // Empties every cache, from whichever thread this is.
            8 => stream.cache().pool().shrink_caches(0),
            _ => stream.device().stream()?.copy(&own, &mut stream.alloc(1)?)?,
        }
    }
    Ok(())
}

fn one_schedule() -> Result<()> {
    let machine = Object(0, Arc::default());
    let device = Device::from_backend(Arc::new(machine.clone()), 0)?;
    let streams = [device.stream()?, device.stream()?, device.stream()?];
    let mut common = streams[0].alloc(1)?;
    let (graph, ()) = device.capture(|| streams[0].fill(&mut common, 0))?;
    let shared = Arc::new(Shared {
        mailbox: Mutex::new(streams[1].alloc(1)?),
        common: RwLock::new(common),
        graph,
        streams,
    });
    let threads = [(); 3]
        .map(|()| shared.clone())
        .map(|shared| shuttle::thread::spawn(move || program(&shared)));
    drop(shared);
    threads.into_iter().try_for_each(|thread| thread.join().unwrap())?;
    device.synchronize()?;
    device.synchronize()?;
    assert_eq!(machine.with(|it| it.live)?, 0, "blocks leaked");
    Ok(())
}

fn explore(scheduler: impl shuttle::scheduler::Scheduler + 'static, program: fn() -> Result<()>) {
    let mut config = shuttle::Config::new();
    config.stack_size = 1 << 20;
    shuttle::Runner::new(scheduler, config).run(move || program().unwrap());
}

#[test]
fn no_schedule_races_deadlocks_or_leaks() {
    explore(shuttle::scheduler::RandomScheduler::new_from_seed(1, 3000), one_schedule);
}

/// Two threads write the halves of a buffer, which a third stream is still writing.
fn halves() -> Result<()> {
    let device = Device::from_backend(Arc::new(Object(0, Arc::default())), 0)?;
    let [home, slow, other] = [device.stream()?, device.stream()?, device.stream()?];
    let mut buffer = home.alloc::<u32>(2)?;
    slow.fill(buffer.slice_mut(1..)?, 0)?;
    let (front, back) = buffer.view_mut().split_at(1)?;
    shuttle::thread::scope(|scope| {
        let thread = scope.spawn(|| home.fill(front, 0));
        other.fill(back, 0).and(thread.join().unwrap())
    })?;
    drop((buffer, home, slow, other));
    device.synchronize().and(device.synchronize())
}

#[test]
fn split_views_keep_their_order() {
    // The window is a few steps wide, which random schedules seldom hit.
    explore(shuttle::scheduler::PctScheduler::new_from_seed(1, 2, 2000), halves);
}

//! Breaks each promise through raw calls, to show that every check can fire.

use std::os::fd::AsFd;
use std::sync::{Arc, LazyLock, mpsc};

use gpu_core::{
    Advice, Attachment, Backend, Capability, Device, DevicePtr, Dim3, Event, EventKind, Fill,
    Graph, Kernel, Launch, Location, Memory, MemoryKind, Module, Node, Operation, Pattern,
    Priority, Result, Sharing, Stream, Transfer, Transfer2d,
};
use gpu_runtime::compiler::{Image, compile};

use crate::device::WrappedDevice;
use crate::event::WrappedEvent;
use crate::{Plan, Promise, Wrapper};

const BYTES: usize = 1024;
const GRANULE: usize = 64 << 10;

static IMAGE: LazyLock<Image> = LazyLock::new(|| {
    let compiler = gpu_cpu::CpuBackend::new().compiler("cpu").unwrap().unwrap();
    compile(&*compiler, &gpu_kernels::SUITE.into()).unwrap()
});

/// A strict device with two streams and one allocation, and its peer. Nothing here is `unsafe` to
/// call, since the wrapper refuses or leaks whatever would be unsound.
struct Rig {
    device: Arc<dyn Device>,
    peer: Arc<dyn Device>,
    first: Box<dyn Stream>,
    second: Box<dyn Stream>,
    memory: Box<dyn Memory>,
}

/// Makes raw calls that may break the contract.
macro_rules! raw {
    ($calls:expr) => {
        // SAFETY: the strict wrapper lets no breach reach the backend.
        unsafe { $calls }
    };
}

impl Rig {
    fn new(plan: &Arc<Plan>) -> Result<Self> {
        let backend = Wrapper::new(plan.clone());
        let (device, peer) = (backend.open(0)?, backend.open(1)?);
        let (first, second) = (stream(&*device)?, stream(&*device)?);
        Ok(Self { memory: memory(&*device)?, device, peer, first, second })
    }

    fn at(&self, offset: usize) -> DevicePtr {
        self.memory.address().offset(offset)
    }

    fn transfer(&self, from: usize, to: usize, bytes: usize) -> Transfer {
        Transfer::new(self.at(from), self.at(to), bytes)
    }

    fn kernel(&self) -> Result<(Box<dyn Kernel>, Box<dyn Module>)> {
        let module = raw!(self.device.load_module(IMAGE.code()))?;
        Ok((module.kernel("add_index")?, module))
    }

    /// Launches a kernel on `address` after `change`, and waits for it.
    fn launch(&self, address: DevicePtr, change: fn(&mut Launch<'_>)) -> Result<()> {
        let kernel = self.kernel()?;
        with_launch(&*kernel.0, address, |mut launch| {
            change(&mut launch);
            raw!(self.first.launch(&launch))
        })?;
        self.first.synchronize()
    }

    fn graph(&self, operation: Operation<'_>) -> Result<Box<dyn Graph>> {
        raw!(self.device.create_graph(&[Node::new(operation, &[])]))
    }

    fn clearing(&self) -> Operation<'static> {
        Operation::Fill(word_at(self.at(0)))
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.first.synchronize().and(self.second.synchronize()).unwrap();
    }
}

fn stream(device: &dyn Device) -> Result<Box<dyn Stream>> {
    device.create_stream(Priority::Normal)
}

fn memory(device: &dyn Device) -> Result<Box<dyn Memory>> {
    device.allocate(BYTES, Sharing::Private)
}

fn event(device: &dyn Device) -> Result<Box<dyn Event>> {
    device.create_event(EventKind::Timing)
}

fn word_at(address: DevicePtr) -> Fill {
    Fill::new(address, Pattern::U32(0), 1)
}

fn clear(stream: &dyn Stream, address: DevicePtr) -> Result<()> {
    raw!(stream.fill(word_at(address)))
}

fn with_launch<T>(
    kernel: &dyn Kernel,
    address: DevicePtr,
    body: impl FnOnce(Launch<'_>) -> T,
) -> T {
    body(Launch::new(kernel, 1.into(), 1.into(), &[&address.0.to_ne_bytes(), &1u32.to_ne_bytes()]))
}

/// Keeps an object to the end, where dropping it would break a second promise.
fn keep<T: ?Sized>(object: Box<T>) -> &'static T {
    Box::leak(object)
}

type Row = (Promise, fn(&Rig) -> Result<()>);

const OPERATIONS: &[Row] = &[
    (Promise::NotZero, |r| r.device.allocate(0, Sharing::Private).map(drop)),
    (Promise::NotZero, |r| {
        r.device.create_pool(Sharing::Private)?.allocate(&*r.first, 0).map(drop)
    }),
    (Promise::NotZero, |r| r.device.reserve_addresses(0).map(drop)),
    (Promise::NotZero, |r| raw!(r.first.copy(r.transfer(0, 8, 0)))),
    (Promise::NotZero, |r| raw!(r.first.copy_batch(&[]))),
    (Promise::NotZero, |r| r.launch(r.at(0), |it| it.grid.y = 0)),
    (Promise::NotZero, |r| raw!(r.device.create_graph(&[])).map(drop)),
    (Promise::NotZero, |r| {
        r.device.allocate_managed(8, Attachment::Global)?.advise(4..4, Advice::Reset)
    }),
    (Promise::Claimed, |r| raw!(r.first.capture_foreign(&mut || ())).map(drop)),
    (Promise::OwnObjects, |r| clear(&*r.first, memory(&*r.peer)?.address())),
    (Promise::OwnObjects, |r| r.launch(memory(&*r.peer)?.address(), |_| ())),
    (Promise::OwnObjects, |r| r.first.record(&*event(&*r.peer)?)),
    (Promise::OwnObjects, |r| raw!(r.peer.borrow_stream(r.first.raw())).map(drop)),
    (Promise::LiveMemory, |r| clear(&*r.first, DevicePtr::from_ptr(&0u32))),
    (Promise::LiveMemory, |r| {
        let (kernel, freed) = (r.kernel()?, memory(&*r.device).map(|it| it.address())?);
        with_launch(&*kernel.0, freed, |launch| raw!(r.first.launch(&launch)))
    }),
    (Promise::InBounds, |r| raw!(r.first.copy(r.transfer(0, BYTES - 4, 5)))),
    (Promise::InBounds, |r| raw!(r.device.reserve_addresses(GRANULE)?.map(GRANULE, GRANULE))),
    (Promise::InBounds, |r| {
        raw!(r.device.allocate_managed(8, Attachment::Global)?.prefetch(
            &*r.first,
            0..9,
            Location::Host
        ))
    }),
    (Promise::TrueKind, |r| {
        let mut fill = word_at(r.at(0));
        fill.kind = MemoryKind::Managed;
        raw!(r.first.fill(fill))
    }),
    (Promise::TrueKind, |r| {
        let pinned = r.device.allocate_pinned(8)?;
        let mut transfer = Transfer::new(pinned.address(), r.at(0), 8);
        transfer.source_kind = MemoryKind::Pinned { to_host: 256 };
        raw!(r.first.copy(transfer))
    }),
    (Promise::AlignedFill, |r| clear(&*r.first, r.at(2))),
    (Promise::NoOverlap, |r| raw!(r.first.copy(r.transfer(0, 7, 8)))),
    (Promise::NoOverlap, |r| {
        raw!(r.first.copy_batch(&[r.transfer(0, 8, 8), r.transfer(16, 4, 2)]))
    }),
    (Promise::WidePitch, |r| {
        raw!(r.first.copy_2d(Transfer2d::new(r.transfer(0, 512, 8), 2, 8, 7)))
    }),
    (Promise::SmallWrite, |r| {
        let too_much = vec![0; r.device.info().limits.inline_write_bytes + 1];
        raw!(
            r.first
                .write(r.device.allocate(too_much.len(), Sharing::Private)?.address(), &too_much)
        )
    }),
    (Promise::NoRace, |r| clear(&*r.first, r.at(0)).and_then(|()| clear(&*r.second, r.at(0)))),
    (Promise::LaunchLimits, |r| r.launch(r.at(0), |it| it.block = Dim3::new(1024, 2, 1))),
    (Promise::LaunchLimits, |r| r.launch(r.at(0), |it| it.grid.z = 1 << 16)),
    (Promise::LaunchLimits, |r| r.launch(r.at(0), |it| it.shared_memory = u32::MAX)),
    (Promise::ResidentGrid, |r| {
        r.launch(r.at(0), |it| (it.cooperative, it.grid.x) = (true, 1 << 20))
    }),
    (Promise::FittingArguments, |r| r.launch(r.at(0), |it| it.arguments = &it.arguments[..1])),
];

const STREAMS: &[Row] = &[
    (Promise::ConnectedPeer, |r| {
        r.peer.connect_peer(&*r.device)?;
        r.first.wait(&*event(&*r.peer)?)
    }),
    (Promise::ConnectedPeer, |r| {
        raw!(
            r.first
                .copy_from_peer(&*r.peer, Transfer::new(memory(&*r.peer)?.address(), r.at(0), 8))
        )
    }),
    (Promise::CompleteEvents, |r| {
        let event = event(&*r.device)?;
        r.first.record(&*event)?;
        event.elapsed_since(&*event).map(drop)
    }),
    (Promise::MakerRecords, |r| {
        // The backend refuses to import this process's own event, so one is dressed as an import.
        let device = gpu_core::downcast::<WrappedDevice>(&*r.device)?;
        r.first.record(&WrappedEvent::shared(&device.plan, device.inner.create_ipc_event()?, true))
    }),
    (Promise::LiveLender, |r| {
        let lender = stream(&*r.device)?;
        let _borrowed = raw!(r.device.borrow_stream(lender.raw()))?;
        drop(lender);
        Ok(())
    }),
    (Promise::LiveLender, |r| {
        let destroyed = stream(&*r.device).map(|it| it.raw())?;
        raw!(r.device.borrow_stream(destroyed)).map(drop)
    }),
    (Promise::OneOwner, |r| {
        let maker = stream(&*r.device)?;
        raw!(r.device.adopt_stream(maker.raw())).map(|adopted| _ = keep(adopted))
    }),
    (Promise::OneOwner, |r| {
        let raw = keep(stream(&*r.device)?).raw();
        let _adopted = raw!(r.device.adopt_stream(raw))?;
        raw!(r.device.adopt_stream(raw)).map(drop)
    }),
    (Promise::QuietHostFunction, |r| {
        let device = r.device.clone();
        r.first.host_function(Box::new(move || _ = device.memory_info()))
    }),
    (Promise::QuietHostFunction, |r| {
        let event = event(&*r.device)?;
        r.first.host_function(Box::new(move || drop(event)))
    }),
    (Promise::NoUnwinding, |r| r.first.host_function(Box::new(|| panic!("on purpose")))),
];

const LIFETIMES: &[Row] = &[
    (Promise::OutlivesWork, |r| clear(&*r.first, memory(&*r.device)?.address())),
    (Promise::OutlivesWork, |r| {
        let (kernel, memory) = (r.kernel()?, memory(&*r.device)?);
        with_launch(&*kernel.0, memory.address(), |launch| raw!(r.first.launch(&launch)))?;
        drop(memory);
        r.first.synchronize()
    }),
    (Promise::OutlivesWork, |r| {
        let kernel = r.kernel()?;
        with_launch(&*kernel.0, r.at(0), |launch| raw!(r.first.launch(&launch)))
    }),
    (Promise::OutlivesWork, |r| raw!(r.first.launch_graph(&*r.graph(r.clearing())?))),
    (Promise::OutlivesWork, |r| {
        raw!(
            r.device.allocate_managed(8, Attachment::Global)?.attach(&*r.first, Attachment::Global)
        )
    }),
    (Promise::OutlivesWork, |r| {
        let range = keep(r.device.reserve_addresses(GRANULE)?);
        raw!(range.map(0, GRANULE))?;
        clear(&*r.first, range.address())?;
        raw!(range.unmap(0, GRANULE))
    }),
    (Promise::OutlivesWork, |r| {
        let pool = r.device.create_pool(Sharing::Private)?;
        raw!(pool.free(&*r.first, pool.allocate(&*r.first, 8)?))
    }),
    (Promise::OutlivesDependents, |r| r.kernel().map(|(_kernel, module)| drop(module))),
    (Promise::OutlivesDependents, |r| {
        let (kernel, _module) = r.kernel()?;
        let _graph = with_launch(&*kernel, r.at(0), |launch| r.graph(Operation::Launch(launch)))?;
        drop(kernel);
        Ok(())
    }),
];

const MEMORY: &[Row] = &[
    (Promise::UseAfterAllocation, |r| {
        clear(&*r.second, r.device.default_pool()?.allocate(&*r.first, 8)?)
    }),
    (Promise::FreeAfterUse, |r| {
        let pool = r.device.default_pool()?;
        let block = pool.allocate(&*r.first, 8)?;
        r.first.synchronize()?;
        clear(&*r.second, block)?;
        raw!(pool.free(&*r.first, block))
    }),
    (Promise::FreeOnce, |r| {
        let pool = r.device.default_pool()?;
        let block = pool.allocate(&*r.first, 8)?;
        raw!(pool.free(&*r.first, block).and_then(|()| pool.free(&*r.first, block)))
    }),
    (Promise::EmptyPool, |r| {
        r.device.create_pool(Sharing::Private)?.allocate(&*r.first, 8).map(drop)
    }),
    (Promise::Exportable, |r| r.memory.export().map(drop)),
    (Promise::Exportable, |r| r.device.create_pool(Sharing::Private)?.export().map(drop)),
    (Promise::ExportAfterAllocation, |r| {
        let pool = keep(r.device.create_pool(Sharing::Exportable)?);
        raw!(pool.export_allocation(pool.allocate(&*r.first, 8)?)).map(drop)
    }),
    (Promise::ImportOnce, |r| {
        let memory = r.device.allocate(8, Sharing::Exportable)?;
        let handle = memory.export()?;
        // The backend refuses to import this process's own memory, so the first import is only noted.
        let peer = &gpu_core::downcast::<WrappedDevice>(&*r.peer)?.plan;
        peer.note(|ledger| ledger.note_import(peer, 1, &handle));
        raw!(r.peer.import_memory(&handle, 8)).map(drop)
    }),
    (Promise::ImportsOnly, |r| {
        let pool = r.device.create_pool(Sharing::Exportable)?;
        raw!(r.device.import_pool(pool.export()?.as_fd()))?.trim(0)
    }),
    (Promise::Granules, |r| r.device.reserve_addresses(GRANULE + 1).map(drop)),
    (Promise::Granules, |r| raw!(r.device.reserve_addresses(2 * GRANULE)?.map(1, GRANULE))),
    (Promise::MapOnce, |r| {
        let range = r.device.reserve_addresses(2 * GRANULE)?;
        raw!(range.map(0, 2 * GRANULE).and_then(|()| range.map(GRANULE, GRANULE)))
    }),
    (Promise::UnmapWhole, |r| {
        let range = r.device.reserve_addresses(2 * GRANULE)?;
        raw!(range.map(0, 2 * GRANULE).and_then(|()| range.unmap(0, GRANULE)))
    }),
    (Promise::AttachingStream, |r| {
        r.device.allocate_managed(8, Attachment::Stream(&*r.first)).map(drop)
    }),
    (Promise::AttachingStream, |r| {
        let managed = r.device.allocate_managed(8, Attachment::Global)?;
        raw!(managed.attach(&*r.first, Attachment::Stream(&*r.second)))
    }),
    (Promise::KeptAttachment, |r| {
        clear(&*r.first, r.device.allocate_managed(8, Attachment::Host)?.address())
    }),
];

const GRAPHS: &[Row] = &[
    (Promise::EarlierNodes, |r| {
        raw!(r.device.create_graph(&[Node::new(r.clearing(), &[0])])).map(drop)
    }),
    (Promise::EarlierNodes, |r| {
        let nodes = [Node::new(r.clearing(), &[]), Node::new(r.clearing(), &[0, 0])];
        raw!(r.device.create_graph(&nodes)).map(drop)
    }),
    (Promise::DeviceNodes, |r| {
        let pinned = r.device.allocate_pinned(8)?;
        r.graph(Operation::Copy(Transfer::new(pinned.address(), r.at(0), 8))).map(drop)
    }),
    (Promise::SameVariant, |r| {
        raw!(r.graph(r.clearing())?.update(0, &Operation::Copy(r.transfer(0, 8, 8))))
    }),
    (Promise::OrderedReplays, |r| {
        let graph = keep(r.graph(r.clearing())?);
        raw!(r.first.launch_graph(graph).and_then(|()| r.second.launch_graph(graph)))
    }),
    (Promise::OneGraphUser, |r| {
        // With more nodes than a stream queues, the launch stays inside the graph while it is held.
        let nodes = vec![Node::new(r.clearing(), &[]); 70_000];
        let (graph, (key, lock)) =
            (keep(raw!(r.device.create_graph(&nodes))?), mpsc::channel::<()>());
        r.first.host_function(Box::new(move || _ = lock.recv()))?;
        std::thread::scope(|scope| {
            let launcher = scope.spawn(|| raw!(r.first.launch_graph(graph)));
            while !launcher.is_finished() && raw!(graph.update(0, &r.clearing())).is_ok() {}
            drop(key);
        });
        Ok(())
    }),
];

/// These need a device that claims to capture foreign work.
const CAPTURES: &[Row] = &[
    (Promise::NoUnwinding, |r| {
        raw!(r.first.capture_foreign(&mut || panic!("on purpose"))).map(drop)
    }),
    (Promise::UndisturbedCapture, |r| {
        let mut meddle = || std::thread::scope(|scope| _ = scope.spawn(|| r.first.synchronize()));
        raw!(r.first.capture_foreign(&mut meddle)).map(drop)
    }),
];

fn discrete() -> Arc<Plan> {
    Plan::discrete().hiding(&[Capability::ConcurrentManagedAccess]).with_graphs().strict()
}

fn breaches(plan: Arc<Plan>, calls: fn(&Rig) -> Result<()>) -> (Vec<Promise>, Result<()>) {
    let result = Rig::new(&plan).and_then(|rig| calls(&rig));
    (plan.breaches().iter().map(|breach| breach.promise).collect(), result)
}

#[test]
fn each_breach_is_reported_as_its_own_promise() {
    let mut unproved = Promise::ALL.to_vec();
    let ordinary = [OPERATIONS, STREAMS, LIFETIMES, MEMORY, GRAPHS].concat();
    let rows = ordinary.iter().map(|row| (discrete(), row));
    let rows = rows.chain(CAPTURES.iter().map(|row| (Plan::hollow_graphs().strict(), row)));
    for (at, (plan, &(promise, calls))) in rows.enumerate() {
        let (found, result) = breaches(plan, calls);
        assert_eq!(found, [promise], "row {at} gave {result:?}");
        unproved.retain(|it| *it != promise);
    }
    assert_eq!(unproved, []);
}

#[test]
fn work_that_is_ordered_and_known_to_have_finished_breaks_nothing() {
    let (found, result) = breaches(discrete(), |r| {
        let (theirs, event, ours) = (memory(&*r.peer)?, event(&*r.device)?, memory(&*r.device)?);
        r.device.connect_peer(&*r.peer)?;
        raw!(r.first.copy_from_peer(&*r.peer, Transfer::new(theirs.address(), ours.address(), 8)))?;
        r.first.record(&*event)?;
        r.second.wait(&*event)?;
        clear(&*r.second, ours.address())?;
        let (sender, reached) = mpsc::channel();
        r.second.host_function(Box::new(move || _ = sender.send(())))?;
        reached.recv().unwrap();
        Ok(())
    });
    assert_eq!((found, result.is_ok()), (vec![], true));
}

#[test]
fn only_borrowed_streams_say_that_they_are_being_captured() -> Result<()> {
    let plan = discrete();
    let rig = Rig::new(&plan)?;
    let borrowed = raw!(rig.device.borrow_stream(rig.first.raw()))?;
    for is_capturing in [true, false] {
        plan.set_capturing(is_capturing);
        assert_eq!((borrowed.is_capturing()?, rig.first.is_capturing()?), (is_capturing, false));
    }
    assert!(!rig.device.info().is_host);
    Ok(())
}

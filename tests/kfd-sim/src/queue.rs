//! The command processor: one thread for each busy queue, which runs its packets in order.
//!
//! Ringing a doorbell is a plain store, which cannot be trapped. So one more thread watches all idle
//! queues, sleeping longer the longer they stay idle, and wakes a queue's thread when it has work.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU16, AtomicU64};
use std::sync::{Arc, OnceLock};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::io::{Errno, Result};

use crate::packet::{self, Packet};
use crate::page_table::Gpu;
use crate::{event, loader};

const SHORTEST_SLEEP: Duration = Duration::from_micros(20);
const LONGEST_SLEEP: Duration = Duration::from_millis(2);
/// How long a queue keeps its thread while it has no work.
const LINGER: Duration = Duration::from_millis(500);
/// The doorbells in the runtime's page.
const MOST_QUEUES: u32 = 1024;

/// The addresses of a queue's parts.
pub(crate) struct Layout {
    pub(crate) ring: u64,
    pub(crate) ring_bytes: u32,
    pub(crate) read_index: u64,
    pub(crate) write_index: u64,
    pub(crate) save_area: u64,
}

/// The start of the area in which the hardware saves a queue's waves.
#[repr(C)]
struct SaveArea {
    _extents: [u32; 6],
    errors: *const AtomicU64,
    error_event: u32,
}

struct Queue {
    gpu: Gpu,
    /// `None` once the queue is destroyed or has faulted. Its memory is used only under this lock.
    layout: Mutex<Option<Layout>>,
    /// Held while the queue is handed to its thread, and while that thread decides to end.
    server: Mutex<Option<Thread>>,
    is_idle: AtomicBool,
    is_cooperative: AtomicBool,
}

static QUEUES: Mutex<BTreeMap<u32, Arc<Queue>>> = Mutex::new(BTreeMap::new());
static WATCHER: OnceLock<Result<Thread>> = OnceLock::new();

fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> Result<Thread> {
    let handle = thread::Builder::new().name(name.into()).spawn(body).map_err(|_| Errno::AGAIN)?;
    Ok(handle.thread().clone())
}

/// # Safety
///
/// The addresses are a queue's, and stay valid until it is destroyed.
pub(crate) unsafe fn create(gpu: Gpu, layout: Layout) -> Result<u32> {
    WATCHER.get_or_init(|| spawn("kfd-sim-watch", watch)).as_ref().map_err(|&error| error)?;
    let mut queues = QUEUES.lock();
    let id = (0..MOST_QUEUES).find(|id| !queues.contains_key(id)).ok_or(Errno::NOMEM)?;
    let layout = Mutex::new(Some(layout));
    let queue = Arc::new(Queue {
        gpu,
        layout,
        server: Mutex::new(None),
        is_idle: true.into(),
        is_cooperative: false.into(),
    });
    queues.insert(id, queue);
    Ok(id)
}

pub(crate) fn destroy(id: u32) -> Result<()> {
    let queue = QUEUES.lock().remove(&id).ok_or(Errno::INVAL)?;
    *queue.layout.lock() = None;
    Ok(())
}

/// Makes the queue keep all blocks of a launch resident at once.
pub(crate) fn make_cooperative(id: u32) -> Result<()> {
    QUEUES
        .lock()
        .get(&id)
        .map(|queue| queue.is_cooperative.store(true, Release))
        .ok_or(Errno::INVAL)
}

/// Cuts the watcher's sleep short.
pub(crate) fn look_now() {
    if let Some(Ok(watcher)) = WATCHER.get() {
        watcher.unpark();
    }
}

fn watch() {
    let mut last_work = Instant::now();
    loop {
        for queue in QUEUES.lock().values() {
            if queue.is_idle.load(Acquire) && queue.next().is_some() {
                queue.wake();
                last_work = Instant::now();
            }
        }
        thread::park_timeout((last_work.elapsed() / 8).clamp(SHORTEST_SLEEP, LONGEST_SLEEP));
    }
}

impl Queue {
    /// The next packet, if it can run now.
    fn next(&self) -> Option<Packet> {
        self.layout.lock().as_ref()?.head().filter(Packet::is_unblocked)
    }

    /// Hands the queue to its thread. If none can be started, the watcher tries again.
    fn wake(self: &Arc<Self>) {
        let (mut server, queue) = (self.server.lock(), self.clone());
        if server.is_none() {
            *server = spawn("kfd-sim-queue", move || queue.serve()).ok();
        }
        if let Some(thread) = &*server {
            self.is_idle.store(false, Release);
            thread.unpark();
        }
    }

    fn serve(&self) {
        loop {
            if self.is_idle.load(Acquire) {
                let since = Instant::now();
                thread::park_timeout(LINGER);
                let mut server = self.server.lock();
                if self.is_idle.load(Acquire) && since.elapsed() >= LINGER {
                    return *server = None;
                }
            } else if let Some(packet) = self.next() {
                self.run(packet);
            } else {
                self.is_idle.store(true, Release);
                // What this queue completed may have unblocked another.
                look_now();
            }
        }
    }

    fn run(&self, packet: Packet) {
        let (started, is_cooperative) = (packet::clock(), self.is_cooperative.load(Acquire));
        let result = packet.dispatch().and_then(|dispatch| {
            // SAFETY: the runtime made the packet, and its user vouches for the kernel.
            dispatch.map_or(Ok(()), |dispatch| unsafe {
                loader::run(self.gpu, &dispatch, is_cooperative)
            })
        });
        let mut slot = self.layout.lock();
        let Some(layout) = &*slot else { return };
        match result {
            Ok(()) => {
                layout.advance();
                packet.complete(started);
            }
            Err(error) => {
                eprintln!("kfd-sim: a queue has faulted: {error:#}");
                layout.raise_trap();
                *slot = None;
            }
        }
    }
}

impl Layout {
    fn indices(&self) -> [&AtomicU64; 2] {
        // SAFETY: `create`'s caller vouched for both.
        [self.read_index, self.write_index].map(|index| unsafe { AtomicU64::from_ptr(index as _) })
    }

    /// The packet at the read index, and its header.
    fn slot(&self) -> (*const [u8; 64], &AtomicU16) {
        let address = self.ring + self.indices()[0].load(Acquire) * 64 % u64::from(self.ring_bytes);
        // SAFETY: the address is that of a packet in the ring.
        (address as _, unsafe { AtomicU16::from_ptr(address as _) })
    }

    fn head(&self) -> Option<Packet> {
        let ([read, write], (packet, header)) = (self.indices(), self.slot());
        let is_written = read.load(Acquire) < write.load(Acquire)
            && header.load(Acquire) as u8 != packet::INVALID;
        // SAFETY: the header is written last, and signals live until their packets complete.
        is_written.then(|| unsafe { Packet::new(packet.read()) })
    }

    fn advance(&self) {
        self.slot().1.store(packet::INVALID.into(), Release);
        self.indices()[0].fetch_add(1, Release);
    }

    /// Tells the runtime that a wave has trapped, as the driver does.
    fn raise_trap(&self) {
        const WAVE_TRAP: u64 = 1 << 1;
        // SAFETY: the runtime fills in the area's header before it creates the queue.
        let Some(area) = (unsafe { (self.save_area as *const SaveArea).as_ref() }) else { return };
        // SAFETY: it is null, or the value of the queue's error signal.
        if let Some(errors) = unsafe { area.errors.as_ref() } {
            errors.fetch_or(WAVE_TRAP, SeqCst);
            event::set(area.error_event);
        }
    }
}

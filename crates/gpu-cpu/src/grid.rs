//! Spreads a launch's blocks over the host's cores.
//!
//! The launching thread always works, and helpers join when they are free. So a launch makes
//! progress even while every helper is inside some other kernel, and a small one never leaves its
//! thread.

use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::{Duration, Instant};

use gpu_core::{DevicePtr, Dim3, Error, ErrorKind, Launch, Result};
use parking_lot::RwLock;
use smallvec::SmallVec;

use crate::abi::{DYNAMIC_SHARED_BYTES, Run};
use crate::block::Scheduler;
use crate::fiber;
use crate::module::{CpuKernel, Function, MAX_THREADS_PER_BLOCK};

/// The least work that repays waking a helper.
const WORK_PER_HELPER: Duration = Duration::from_micros(40);

pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));
    *CORES
}

/// Not rayon's global pool, whose threads may themselves be waiting for a stream.
fn helpers() -> Option<&'static rayon::ThreadPool> {
    static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
        let builder = rayon::ThreadPoolBuilder::new().thread_name(|_| "gpu-cpu-helper".into());
        let pool = builder.num_threads(cores() - 1).build();
        pool.inspect_err(|cause| tracing::warn!(%cause, "kernels will run on one core")).ok()
    });
    POOL.as_ref()
}

/// A launch that owns what it needs.
#[derive(Clone)]
pub(crate) struct Grid {
    function: Arc<Function>,
    blocks: Dim3,
    threads: Dim3,
    pub(crate) is_cooperative: bool,
    arguments: SmallVec<[u8; 128]>,
}

/// How far the threads that share a launch have come.
#[derive(Default)]
struct Progress {
    next_block: AtomicU64,
    barrier: AtomicU32,
    is_cancelled: AtomicBool,
    fault: OnceLock<Error>,
}

impl Grid {
    /// Checks what would otherwise corrupt this process's memory.
    pub(crate) fn new(kernel: &CpuKernel, launch: &Launch<'_>) -> Result<Self> {
        let function = &kernel.0;
        let sizes = launch.arguments.iter().map(|argument| argument.len());
        if !sizes.clone().eq(function.sizes.iter().copied()) {
            let Function { symbol, sizes: expected, .. } = &**function;
            let given: Vec<_> = sizes.collect();
            let message =
                format!("`{symbol}` takes arguments of {expected:?} bytes, not {given:?}");
            return Err(Error::new(ErrorKind::ArgumentMismatch, message));
        }
        let most_blocks = if launch.cooperative { cores() as u64 } else { u64::MAX / 2 };
        let extents = [
            ("threads in a block", launch.block.volume(), MAX_THREADS_PER_BLOCK.into()),
            ("bytes of shared memory", launch.shared_memory.into(), DYNAMIC_SHARED_BYTES.into()),
            ("blocks", launch.grid.volume(), most_blocks),
        ];
        if let Some((what, given, limit)) = extents.iter().find(|(_, given, limit)| given > limit) {
            return Err(Error::new(
                ErrorKind::LaunchLimit,
                format!("{given} {what} are over the limit of {limit}"),
            ));
        }
        let mut arguments = SmallVec::new();
        launch.arguments.iter().for_each(|argument| arguments.extend_from_slice(argument));
        let (blocks, threads, is_cooperative) = (launch.grid, launch.block, launch.cooperative);
        Ok(Self { function: function.clone(), blocks, threads, is_cooperative, arguments })
    }

    /// Passes every word of the arguments that could be a pointer through `translate`.
    pub(crate) fn translate_arguments(&mut self, translate: impl Fn(DevicePtr) -> DevicePtr) {
        let mut rest = &mut self.arguments[..];
        for &size in &self.function.sizes {
            for word in rest.split_off_mut(..size).unwrap_or_default().as_chunks_mut().0 {
                *word = translate(DevicePtr(u64::from_ne_bytes(*word))).0.to_ne_bytes();
            }
        }
    }

    /// Runs to the end, or to the first fault.
    ///
    /// # Safety
    ///
    /// The kernel is sound with these arguments and extents.
    pub(crate) unsafe fn run(self) -> Result<()> {
        let prints = self.function.library.prints;
        // SAFETY: the caller's rule.
        let outcome = unsafe {
            if self.is_cooperative { self.run_all_at_once() } else { self.run_in_turn() }
        };
        if prints {
            // SAFETY: a null stream means all of them.
            unsafe { libc::fflush(std::ptr::null_mut()) };
        }
        outcome
    }

    /// Blocks may wait for each other, so each has a thread.
    unsafe fn run_all_at_once(self) -> Result<()> {
        let (progress, latch) = (Progress::default(), RwLock::new(()));
        let run = |block| {
            drop(latch.read());
            // SAFETY: the caller's rule.
            unsafe { self.run_blocks(&progress, std::iter::once(block..block + 1)) };
        };
        std::thread::scope(|scope| {
            let closed = latch.write();
            for block in 1..self.blocks.volume() {
                let thread = std::thread::Builder::new().name("gpu-cpu-block".into());
                if let Err(cause) = thread.spawn_scoped(scope, move || run(block)) {
                    progress.fail(Error::io("start a thread for a cooperative launch", cause));
                }
            }
            drop(closed);
            run(0);
        });
        progress.outcome()
    }

    unsafe fn run_in_turn(self) -> Result<()> {
        let (progress, total) = (Progress::default(), self.blocks.volume());
        if total == 1 || cores() == 1 {
            // SAFETY: the caller's rule.
            unsafe { self.run_blocks(&progress, std::iter::once(0..total)) };
            return progress.outcome();
        }
        // Work alone, in growing steps, until the rest looks worth sharing. The first guess at a
        // block's time comes from the kernel's previous launch.
        let block_nanos = &self.function.block_nanos;
        let (start, mut done) = (Instant::now(), 0);
        let wanted = |done: u64| {
            let remaining = block_nanos.load(Relaxed).saturating_mul(total - done);
            (remaining / WORK_PER_HELPER.as_nanos() as u64).min((total - done).saturating_sub(1))
        };
        let steps = std::iter::from_fn(|| {
            if let Some(nanos) = (start.elapsed().as_nanos() as u64).checked_div(done) {
                block_nanos.store(nanos, Relaxed);
            }
            let step = done..total.min(4 * done + 1);
            (done < total && wanted(done) == 0).then_some(step).inspect(|step| done = step.end)
        });
        // SAFETY: the caller's rule.
        unsafe { self.run_blocks(&progress, steps) };
        if done == total || progress.is_cancelled.load(Relaxed) {
            return progress.outcome();
        }
        progress.next_block.store(done, Relaxed);
        let helpers = (wanted(done) as usize).min(cores() - 1);
        // SAFETY: the caller's rule.
        unsafe { self.run_with_helpers(progress, helpers) }
    }

    unsafe fn run_with_helpers(self, progress: Progress, count: usize) -> Result<()> {
        // Working holds the read lock. Taking the launch away waits for that, and leaves nothing
        // for a helper that comes late.
        let shared = Arc::new(RwLock::new(Some((self, progress))));
        let work = move |(grid, progress): &(Self, Progress)| {
            let (total, mut done) = (grid.blocks.volume(), 0);
            let claims = std::iter::from_fn(|| {
                let remaining = total.saturating_sub(progress.next_block.load(Relaxed));
                let size = (remaining / (4 * (count as u64 + 1))).max(1);
                let first = progress.next_block.fetch_add(size, Relaxed);
                done += total.min(first + size).saturating_sub(first);
                (first < total).then(|| first..total.min(first + size))
            });
            let start = Instant::now();
            // SAFETY: the caller's rule, which holds until the launch is taken away.
            unsafe { grid.run_blocks(progress, claims) };
            if let Some(nanos) = (start.elapsed().as_nanos() as u64).checked_div(done) {
                grid.function.block_nanos.store(nanos, Relaxed);
            }
        };
        for pool in std::iter::repeat_n(helpers(), count).flatten() {
            let shared = shared.clone();
            pool.spawn(move || {
                shared.try_read().iter().flat_map(|launch| launch.iter()).for_each(work)
            });
        }
        shared.read().iter().for_each(work);
        let launch = shared.write().take();
        launch.map_or(Ok(()), |(_, progress)| progress.outcome())
    }

    unsafe fn run_blocks(
        &self,
        progress: &Progress,
        ranges: impl Iterator<Item = std::ops::Range<u64>>,
    ) {
        let Function { entry_point, library, symbol, .. } = &*self.function;
        let (width, height) = (u64::from(self.blocks.x), u64::from(self.blocks.y));
        let mut run = Run {
            grid: self.blocks,
            block: self.threads,
            index: Dim3::new(0, 0, 0),
            first: 0,
            end: 0,
            last_block: 0,
            arguments: self.arguments.as_ptr(),
            grid_barrier: if self.is_cooperative { &progress.barrier } else { std::ptr::null() },
            suspend: fiber::suspend,
        };
        let outcome = Scheduler::with(|scheduler| {
            for std::ops::Range { start: mut block, end } in ranges {
                while block < end {
                    if progress.is_cancelled.load(Relaxed) {
                        return Ok(());
                    }
                    let (row, x) = (block / width, block % width);
                    run.index = Dim3::new(x as u32, (row % height) as u32, (row / height) as u32);
                    run.last_block = (width.min(x + end - block) - 1) as u32;
                    // SAFETY: the caller's rule, and the warp size is the library's own.
                    unsafe {
                        scheduler.run(
                            *entry_point,
                            &mut run,
                            library.warp_size,
                            &progress.is_cancelled,
                        )?
                    };
                    block += u64::from(run.index.x) - x + 1;
                }
            }
            Ok(())
        });
        if let Err(fault) = outcome {
            let Dim3 { x, y, z } = run.index;
            let message =
                format!("kernel `{symbol}` faulted in block ({x}, {y}, {z}), {}", fault.message());
            progress.fail(Error::new(ErrorKind::DeviceLost, message));
        }
    }
}

impl Progress {
    fn fail(&self, fault: Error) {
        let _ = self.fault.set(fault);
        self.is_cancelled.store(true, Relaxed);
    }

    fn outcome(self) -> Result<()> {
        self.fault.into_inner().map_or(Ok(()), Err)
    }
}

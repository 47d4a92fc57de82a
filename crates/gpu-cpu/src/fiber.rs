//! Stacks on which a kernel's threads can wait for each other.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use corosensei::stack::valgrind::ValgrindStackRegistration;
use corosensei::stack::{Stack, StackPointer};
use corosensei::{Coroutine, Yielder};
use gpu_core::Result;

use crate::abi::{EntryPoint, Run, Wait};
use crate::mapping::Mapping;

/// The most local memory that CUDA gives a thread.
pub(crate) const KERNEL_STACK_BYTES: usize = 512 << 10;
/// The rest is for the guard and the C library.
const STACK_BYTES: usize = KERNEL_STACK_BYTES + (128 << 10);
const GUARD_BYTES: usize = 64 << 10;
const STACKS_PER_SLAB: usize = 32;
/// A guard costs two of the 65,530 mappings that a process may have. Past this many, only a slab's
/// first stack gets one. Every block starts on such a stack, with the same code as the rest.
const MAX_GUARDS: usize = 8192;
static GUARDS: AtomicUsize = AtomicUsize::new(0);

/// Threads to run; `None` to go on with the one that is waiting.
type Task = Option<(EntryPoint, *mut Run)>;
/// What a thread waits for; `None` when the task is done.
pub(crate) type Stop = Option<NonNull<Wait>>;

pub(crate) struct Fiber(Coroutine<Task, Stop, (), SlabStack>);

impl Fiber {
    /// Makes several, which share one mapping.
    pub(crate) fn batch() -> Result<impl Iterator<Item = Self>> {
        let slab = Arc::new(Slab::new()?);
        Ok((0..STACKS_PER_SLAB).map(move |index| Self::on(SlabStack::new(&slab, index))))
    }

    fn on(stack: SlabStack) -> Self {
        Self(Coroutine::with_stack(stack, |yielder: &Yielder<Task, Stop>, mut task: Task| {
            while let Some((entry_point, run)) = task {
                // SAFETY: the caller of `start` vouches for both.
                unsafe { entry_point(run, std::ptr::from_ref(yielder).cast()) };
                task = yielder.suspend(None);
            }
        }))
    }

    /// # Safety
    ///
    /// The fiber is idle. `run` suits the kernel, and stays valid until the fiber is idle again or
    /// dropped. Until then the fiber stays on this thread.
    pub(crate) unsafe fn start(&mut self, entry_point: EntryPoint, run: *mut Run) -> Stop {
        self.0.resume(Some((entry_point, run))).as_yield().flatten()
    }

    /// Goes on with a thread whose wait has been answered.
    pub(crate) fn resume(&mut self) -> Stop {
        self.0.resume(None).as_yield().flatten()
    }
}

impl Drop for Fiber {
    fn drop(&mut self) {
        // SAFETY: no frame on the stack owns anything, and nothing points into it any more.
        unsafe { self.0.force_reset() };
    }
}

/// What kernels call to wait.
///
/// # Safety
///
/// `fiber` is what the running fiber gave to the kernel.
pub(crate) unsafe extern "C" fn suspend(fiber: *const c_void, wait: *mut Wait) {
    // SAFETY: the caller's rule.
    unsafe { &*fiber.cast::<Yielder<Task, Stop>>() }.suspend(NonNull::new(wait));
}

struct Slab {
    mapping: Mapping,
    guards: usize,
}

impl Slab {
    fn new() -> Result<Self> {
        let mapping = Mapping::reserved(STACKS_PER_SLAB * STACK_BYTES)?;
        let guards = if GUARDS.load(Relaxed) < MAX_GUARDS { STACKS_PER_SLAB } else { 1 };
        GUARDS.fetch_add(guards, Relaxed);
        let slab = Self { mapping, guards };
        let stride = STACKS_PER_SLAB * STACK_BYTES / guards;
        for start in (0..guards).map(|index| index * stride) {
            // SAFETY: the part is within the mapping.
            unsafe { slab.mapping.set_access(start + GUARD_BYTES, stride - GUARD_BYTES, true)? };
        }
        slab.mapping.avoid_huge_pages();
        Ok(slab)
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        GUARDS.fetch_sub(self.guards, Relaxed);
    }
}

struct SlabStack {
    limit: usize,
    base: usize,
    _registration: ValgrindStackRegistration,
    _slab: Arc<Slab>,
}

impl SlabStack {
    fn new(slab: &Arc<Slab>, index: usize) -> Self {
        let limit = slab.mapping.address().offset(index * STACK_BYTES);
        // Stacks that all ended on a page boundary would compete for the same few cache sets.
        let base = limit.0 as usize + STACK_BYTES - index * 1152;
        let _registration = ValgrindStackRegistration::new(limit.as_ptr(), STACK_BYTES);
        Self { limit: limit.0 as usize, base, _registration, _slab: slab.clone() }
    }
}

// SAFETY: the memory is this stack's own and is aligned. `MAX_GUARDS` explains the guard pages; a
// kernel that outgrows a stack without one breaks the rule that its launcher accepted.
unsafe impl Stack for SlabStack {
    fn base(&self) -> StackPointer {
        StackPointer::new(self.base).unwrap_or(StackPointer::MIN)
    }

    fn limit(&self) -> StackPointer {
        StackPointer::new(self.limit).unwrap_or(StackPointer::MIN)
    }
}

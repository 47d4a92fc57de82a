//! The hot path takes nothing from the heap.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use gpu_mutants::Plan;

use crate::rig::{mix, mix_kernel, open};

thread_local! {
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;

// SAFETY: it is the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises pass through.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises pass through.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn allocate_launch_drop_is_one_backend_call_and_no_heap_allocation() {
    let plan = Plan::lacking(&[]);
    let device = open(&plan);
    let (stream, kernel) = (device.stream().unwrap(), mix_kernel(&device).unwrap());
    let input = stream.alloc::<u32>(100).unwrap();
    // The CPU backend keeps its queue on the heap, as a driver may.
    plan.ignore("Stream::launch");
    let cost = |rounds: usize| {
        let before = (plan.calls(), ALLOCATIONS.get());
        for _ in 0..rounds {
            mix(&stream, &kernel, &input, &mut stream.alloc(100).unwrap()).unwrap();
        }
        (plan.calls() - before.0, ALLOCATIONS.get() - before.1)
    };
    assert!(cost(1).1 > 0, "the first round fills the cache");
    assert_eq!(cost(1000), (1000, 0));
}

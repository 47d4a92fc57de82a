//! The hot path takes nothing from the heap.

#[path = "../../../gpu-bench/src/heap.rs"]
mod counter;

use counter::allocations;
use gpu_mutants::Plan;

use crate::rig::{mix, mix_kernel, open};

#[test]
fn allocate_launch_drop_is_one_backend_call_and_no_heap_allocation() {
    let plan = Plan::lacking(&[]);
    let device = open(&plan);
    let (stream, kernel) = (device.stream().unwrap(), mix_kernel(&device).unwrap());
    let input = stream.alloc::<u32>(100).unwrap();
    // The CPU backend keeps its queue on the heap, as a driver may.
    plan.ignore("Stream::launch");
    let cost = |rounds: usize| {
        let before = (plan.calls(), allocations());
        for _ in 0..rounds {
            mix(&stream, &kernel, &input, &mut stream.alloc(100).unwrap()).unwrap();
        }
        (plan.calls() - before.0, allocations() - before.1)
    };
    assert!(cost(1).1 > 0, "the first round fills the cache");
    assert_eq!(cost(1000), (1000, 0));
}

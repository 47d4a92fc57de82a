//! HIP 7's pools have a heap of virtual memory, which a refusal damages and which forgets its
//! release threshold.

use super::*;

/// A pool of each kind that the backend allocates from.
fn pools(device: &dyn Device) -> [Box<dyn MemPool>; 3] {
    let [private, exportable] = [Sharing::Private, Sharing::Exportable].map(|it| device.create_pool(it));
    [private, exportable, device.default_pool()].map(Result::unwrap)
}

#[test]
fn a_refusal_takes_no_memory_and_leaves_every_pool_usable() {
    let (device, stream) = open(0);
    let (stream, free) = (&*stream, || device.memory_info().unwrap().free);
    for pool in pools(&*device) {
        let first = pool.allocate(stream, 80 * MIB).unwrap();
        let mut others = Vec::new();
        while free() >= 72 * MIB as u64 {
            others.push(device.allocate(8 * MIB, Sharing::Private).unwrap());
        }
        let before = (free(), pool.usage().unwrap().reserved);
        assert_eq!(pool.allocate(stream, 90 * MIB).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!((free(), pool.usage().unwrap().reserved), before);

        // SAFETY: nothing uses the first block, and the next outlives its fill.
        unsafe {
            pool.free(stream, first).and(stream.synchronize()).unwrap();
            let next = pool.allocate(stream, 60 * MIB).unwrap();
            stream.fill(Fill::new(next, Pattern::U32(5), 15 * MIB)).and(stream.synchronize()).unwrap();
            assert_eq!(peek(next.offset(60 * MIB - 4)), 5);
            pool.free(stream, next).and(stream.synchronize()).unwrap();
        }
        pool.trim(0).unwrap();
        assert_eq!(pool.usage().unwrap().reserved, 0);
    }
}

#[test]
fn a_threshold_that_is_set_before_the_first_allocation_holds() {
    // In a process of its own, so that the driver's pool has never allocated.
    if let Some(output) = run_alone() {
        return assert!(output.status.success(), "{output:?}");
    }
    let (device, stream) = open(0);
    for pool in pools(&*device) {
        pool.set_release_threshold(u64::MAX).unwrap();
        let block = pool.allocate(&*stream, 70 * MIB).unwrap();
        // SAFETY: nothing uses the block.
        unsafe { pool.free(&*stream, block) }.and(stream.synchronize()).unwrap();
        assert!(pool.usage().unwrap().reserved >= 70 * MIB as u64);
        pool.trim(0).unwrap();
        assert_eq!(pool.usage().unwrap().reserved, 0);
    }
}

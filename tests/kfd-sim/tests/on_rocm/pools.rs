//! HIP 7's pools have a heap of virtual memory, which a refusal damages and which forgets its
//! release threshold. On a GPU of 1 GiB.

use super::*;

/// A pool of each kind that the backend allocates from.
fn pools(device: &dyn Device) -> [Box<dyn MemPool>; 3] {
    let [private, exportable] =
        [Sharing::Private, Sharing::Exportable].map(|it| device.create_pool(it));
    [private, exportable, device.default_pool()].map(Result::unwrap)
}

#[test]
fn a_refusal_takes_no_memory_and_leaves_every_pool_usable() {
    if let Some(output) = run_alone() {
        // A damaged heap shows when the process exits.
        return assert!(output.status.success(), "{output:?}");
    }
    let (device, stream) = open(0);
    let (stream, free) = (&*stream, || device.memory_info().unwrap().free);
    for pool in pools(&*device) {
        let first = pool.allocate(stream, 400 * MIB).unwrap();
        let _other = device.allocate(free() as usize - 200 * MIB, Sharing::Private).unwrap();
        let before = (free(), pool.usage().unwrap().reserved);
        assert_eq!(pool.allocate(stream, 250 * MIB).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!((free(), pool.usage().unwrap().reserved), before);

        // SAFETY: nothing uses the first block, and the next outlives its fill.
        unsafe {
            pool.free(stream, first).and(stream.synchronize()).unwrap();
            let next = pool.allocate(stream, 400 * MIB).unwrap();
            let last = next.offset(400 * MIB - 4);
            stream.fill(Fill::new(last, Pattern::U32(5), 1)).and(stream.synchronize()).unwrap();
            assert_eq!(peek(last), 5);
            pool.free(stream, next).and(stream.synchronize()).unwrap();
        }
        pool.trim(0).unwrap();
    }
}

/// The bytes that `pool` holds after a block of `bytes` has come and gone, and after a trim.
fn kept(pool: &dyn MemPool, stream: &dyn Stream, bytes: usize) -> [usize; 2] {
    let block = pool.allocate(stream, bytes).unwrap();
    // SAFETY: nothing uses the block.
    unsafe { pool.free(stream, block) }.and(stream.synchronize()).unwrap();
    let before = pool.usage().unwrap().reserved;
    pool.trim(0).unwrap();
    [before, pool.usage().unwrap().reserved].map(|bytes| bytes as usize)
}

#[test]
fn a_threshold_that_is_set_before_the_first_allocation_holds() {
    if let Some(output) = run_alone() {
        return assert!(output.status.success(), "{output:?}");
    }
    let (device, stream) = open(0);
    // The driver's pool keeps its threshold only for small blocks.
    for (pool, bytes) in pools(&*device).into_iter().zip([700 * MIB, 700 * MIB, 40 * MIB]) {
        pool.set_release_threshold(u64::MAX).unwrap();
        let [before, after] = kept(&*pool, &*stream, bytes);
        assert!(before >= bytes && after == 0, "{before} and {after} of {bytes}");
    }
}

#[test]
fn a_large_block_of_the_drivers_pool_goes_back_whatever_its_threshold() {
    if let Some(output) = run_alone() {
        return assert!(output.status.success(), "{output:?}");
    }
    let (device, stream) = open(0);
    let pool = device.default_pool().unwrap();
    pool.set_release_threshold(u64::MAX).unwrap();
    for bytes in [700 * MIB, MIB, 700 * MIB] {
        // HIP 7 keeps the chunk at the block's end.
        assert!(kept(&*pool, &*stream, bytes)[1] <= 32 * MIB);
    }
}

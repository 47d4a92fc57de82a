//! A copy that bypasses the processor's caches.
//!
//! The C library does that for a large copy, but sees only our small pieces of one. Ordinary stores
//! read each line before writing it, which a transfer gains nothing from.

/// Copies `bytes`, which other threads see once they have synchronised with this one.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
pub(super) unsafe fn copy(source: *const u8, destination: *mut u8, bytes: usize) {
    let head = destination.align_offset(LINE).min(bytes);
    // SAFETY: the three parts are the caller's range, and the middle one starts on a line.
    unsafe {
        destination.copy_from_nonoverlapping(source, head);
        let done = head + copy_lines(source.add(head), destination.add(head), bytes - head);
        destination.add(done).copy_from_nonoverlapping(source.add(done), bytes - done);
    }
}

const LINE: usize = 64;

/// Copies as many of `bytes` as suit it, to a destination aligned to a line. Returns how many.
#[cfg(target_arch = "x86_64")]
unsafe fn copy_lines(source: *const u8, destination: *mut u8, bytes: usize) -> usize {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
    // Prefetchers stop at a page's end, so several pages at once keep more reads in flight.
    const PAGE: usize = 4096;
    const STRIPE: usize = 4 * PAGE;
    // What is copied of one page before the next. AMD's cores stall a load behind a recent store
    // at the same offset of any page, so single lines would take them up to four times as long.
    const RUN: usize = 512;
    let copy_run = |start: usize, bytes: usize| {
        for at in (0..bytes / LINE).map(|line| start + line * LINE) {
            // SAFETY: the line is within the caller's range and aligned.
            unsafe {
                let words = [0, 16, 32, 48]
                    .map(|word| (word, _mm_loadu_si128(source.add(at + word).cast())));
                words.into_iter().for_each(|(word, value)| {
                    _mm_stream_si128(destination.add(at + word).cast(), value)
                });
            }
        }
    };
    for stripe in 0..bytes / STRIPE {
        for run in 0..PAGE / RUN {
            for page in 0..STRIPE / PAGE {
                copy_run(stripe * STRIPE + page * PAGE + run * RUN, RUN);
            }
        }
    }
    copy_run(bytes - bytes % STRIPE, bytes % STRIPE);
    // SAFETY: every x86-64 processor has it. It orders these stores before any later one.
    unsafe { _mm_sfence() };
    bytes - bytes % LINE
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn copy_lines(_: *const u8, _: *mut u8, _: usize) -> usize {
    0
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 200, ..crate::seeded() })]

        #[test]
        fn it_copies_exactly_its_bytes(from in 0..70usize, to in 0..70usize, bytes in prop_oneof![0..200usize, 0..40_000usize]) {
            let source: Vec<_> = (0..from + bytes).map(|at| (at % 251) as u8 + 1).collect();
            let mut destination = vec![0; to + bytes + 70];
            // SAFETY: both hold the range.
            unsafe { super::copy(source[from..].as_ptr(), destination[to..].as_mut_ptr(), bytes) };
            prop_assert!(destination == [&vec![0; to], &source[from..], &[0; 70]].concat());
        }
    }
}

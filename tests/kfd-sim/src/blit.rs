//! The copy and fill kernels that are built into HIP and the HSA runtime. Their source is not ours
//! to compile, so what they do is written out here.

use anyhow::{Result, bail};

use crate::packet::Dispatch;
use crate::page_table::Gpu;

pub(crate) const HIP_PREFIX: &str = "__amd_rocclr_";

/// Runs HIP's kernel `name`, without its prefix.
///
/// # Safety
///
/// The arguments are that kernel's, and name valid memory.
pub(crate) unsafe fn run_hip(gpu: Gpu, name: &str, arguments: &[&[u8]]) -> Result<()> {
    // An element of a vector of 64-bit numbers, or a whole narrower number.
    let element = |index: usize, element: usize| {
        let bytes = arguments[index].iter().skip(element * 8).take(8);
        bytes.rev().fold(0, |sum, &byte| sum << 8 | u64::from(byte))
    };
    let number = |index| element(index, 0);
    // SAFETY: the caller vouches for the memory.
    unsafe {
        match (name, arguments.len()) {
            // HIP 7 adds the size of a block to both.
            ("copyBuffer", 7 | 8) => copy(gpu, number(0), number(1), number(2))?,
            ("fillBufferAligned", 6 | 7) => {
                let pattern =
                    std::slice::from_raw_parts(number(1) as _, (number(2) * number(3)) as usize);
                fill(gpu, number(0), number(4), pattern)?;
            }
            ("copyBufferRect" | "copyBufferRectAligned", 5) => {
                // Pitches, starts and the width all count units.
                let [width, rows, slices, unit] = [0, 1, 2, 3].map(|axis| element(4, axis));
                for (slice, row) in
                    (0..slices).flat_map(|slice| (0..rows).map(move |row| (slice, row)))
                {
                    let offset =
                        |side| element(side, 2) + row * element(side, 0) + slice * element(side, 1);
                    copy(
                        gpu,
                        number(0) + offset(2) * unit,
                        number(1) + offset(3) * unit,
                        width * unit,
                    )?;
                }
            }
            ("streamOpsWrite", 3) => write_value(gpu, number(0), number(1), number(2))?,
            // Twins use the host's heap and the host's barriers.
            ("initHeap" | "gwsInit", _) => {}
            (_, count) => {
                bail!("HIP's built-in kernel {name} with {count} arguments is not simulated")
            }
        }
    }
    Ok(())
}

/// Runs a kernel that came from no code object, which is one of the HSA runtime's three. Each ends
/// its arguments with the count of threads, and where that is tells them apart.
///
/// # Safety
///
/// The dispatch is the runtime's own.
pub(crate) unsafe fn run_hsa(gpu: Gpu, dispatch: &Dispatch) -> Result<()> {
    // SAFETY: the runtime gives all three the room of the largest, and names valid memory.
    unsafe {
        let words = dispatch.arguments.cast::<[u64; 11]>().read();
        let threads = dispatch.threads.x;
        match words {
            [to, _, end, last, ..] if (last >> 32) as u32 == threads => {
                fill(gpu, to, end, &(last as u32).to_le_bytes())
            }
            [from, to, _, _, end, _, last, ..] if last as u32 == threads => {
                copy(gpu, from, to, end - from)
            }
            [from, to, .., end, _, last] if last as u32 == threads => {
                copy(gpu, from, to, end - from)
            }
            _ => bail!("no loaded kernel is at {:#x}", dispatch.kernel),
        }
    }
}

unsafe fn copy(gpu: Gpu, from: u64, to: u64, bytes: u64) -> Result<()> {
    gpu.touch(from, bytes).and(gpu.touch(to, bytes))?;
    // SAFETY: the caller vouches for both ranges.
    unsafe { move_bytes(from, to, bytes) };
    Ok(())
}

unsafe fn move_bytes(from: u64, to: u64, bytes: u64) {
    // SAFETY: the caller vouches for both ranges.
    unsafe { std::ptr::copy(from as *const u8, to as *mut u8, bytes as usize) }
}

/// Repeats `pattern` from `start` to `end`, doubling what is done with each copy.
unsafe fn fill(gpu: Gpu, start: u64, end: u64, pattern: &[u8]) -> Result<()> {
    gpu.touch(start, end - start)?;
    let (bytes, mut done) = (end - start, (pattern.len() as u64).min(end - start));
    // SAFETY: the caller vouches for the range.
    unsafe {
        move_bytes(pattern.as_ptr() as u64, start, done);
        while done < bytes {
            move_bytes(start, start + done, done.min(bytes - done));
            done *= 2;
        }
    }
    Ok(())
}

/// Writes `value` at whichever of the two addresses is not null.
unsafe fn write_value(gpu: Gpu, narrow: u64, wide: u64, value: u64) -> Result<()> {
    use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst};
    gpu.touch(narrow | wide, 4)?;
    // SAFETY: the caller vouches for the address.
    unsafe {
        match narrow {
            0 => AtomicU64::from_ptr(wide as _).store(value, SeqCst),
            _ => AtomicU32::from_ptr(narrow as _).store(value as u32, SeqCst),
        }
    }
    Ok(())
}

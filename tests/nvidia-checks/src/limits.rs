//! Sizes that only a real GPU limits, or has room for.

use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Result, ensure};
use gpu_runtime::{ErrorKind, Grid, KernelMemory, Rows, Stream};

const LINES: usize = 200_000;

/// Runs `work`, and gives what it wrote to the C library's standard output.
fn printed_by(work: impl FnOnce() -> Result<()>) -> Result<String> {
    let (file, saved) =
        (tempfile::NamedTempFile::new()?, std::io::stdout().as_fd().try_clone_to_owned()?);
    // SAFETY: both descriptors are open, and a null stream means all of them.
    let redirect = |to: i32| unsafe {
        libc::fflush(std::ptr::null_mut());
        libc::dup2(to, libc::STDOUT_FILENO)
    };
    redirect(file.as_raw_fd());
    let result = work();
    redirect(saved.as_raw_fd());
    result?;
    Ok(std::fs::read_to_string(file.path())?)
}

/// No earlier check may print or allocate in a kernel.
pub fn heap_and_printf_buffer_grow(stream: &Stream) -> Result<()> {
    const SOURCE: &str = r#"__global__ void use_both(unsigned long long* block) {
        unsigned thread = blockIdx.x * blockDim.x + threadIdx.x;
        if (thread == 0) *block = (unsigned long long)malloc(24 << 20);
        printf("%u\n", thread);
    }"#;
    let (device, mut block) = (stream.device(), stream.alloc_filled(1, 0u64)?);
    for memory in [KernelMemory::Heap, KernelMemory::Printf] {
        device.reserve_kernel_memory(memory, 128 << 20)?;
    }
    let kernel = device.compile(SOURCE)?.kernel("use_both")?;
    let printed = printed_by(|| {
        // SAFETY: the kernel writes one pointer.
        unsafe { stream.launch(&kernel, Grid::cover(LINES, 100), (&mut block,))? };
        Ok(stream.synchronize()?)
    })?;
    ensure!(printed.lines().count() == LINES, "{} lines arrived", printed.lines().count());
    ensure!(stream.download(&block)?.wait()? != [0], "`malloc` failed");
    let late = device.reserve_kernel_memory(KernelMemory::Heap, 256 << 20);
    ensure!(late.as_ref().is_err_and(|it| it.kind() == ErrorKind::InvalidOperation), "{late:?}");
    Ok(())
}

pub fn extents_past_32_bits_replay(stream: &Stream) -> Result<()> {
    const HALF: usize = (1 << 31) + 5;
    let zeros = || stream.alloc_filled(2 * HALF, 0u8);
    let (mut filled, mut copied, mut by_rows) = (zeros()?, zeros()?, zeros()?);
    let rows = Rows { count: 2, width: HALF - 1, source_stride: HALF, destination_stride: HALF };
    let (graph, ()) = stream.device().capture(|| {
        stream.fill(filled.slice_mut(1..)?, 9)?;
        stream.copy(&filled, &mut copied)?;
        stream.copy_2d(&copied, &mut by_rows, rows)
    })?;
    stream.replay(&graph)?;
    for (at, expected) in [
        (0, [0, 9]),
        ((1 << 30) - 1, [9, 9]),
        (HALF - 1, [0, 9]),
        ((1 << 32) - 1, [9, 9]),
        (2 * HALF - 2, [9, 0]),
    ] {
        ensure!(stream.download(by_rows.slice(at..at + 2)?)?.wait()? == expected, "wrong at {at}");
    }
    Ok(())
}

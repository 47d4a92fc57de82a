//! What a capture makes of work that another library gives the driver itself.

use anyhow::{Result, ensure};
use cudarc::driver::sys::{self, CUlaunchAttributeID::*};
use gpu_runtime::{Grid, Kernel, RawHandle, Stream};

/// `first` waits up to 20 ms for the flag that `second` sets before its own wait.
const SOURCE: &str = r#"
__global__ void first(unsigned* flags) {
    cudaTriggerProgrammaticLaunchCompletion();
    for (long long start = clock64(); !atomicAdd(flags, 0) && clock64() - start < 40000000;);
    flags[1] = atomicAdd(flags, 0);
}
__global__ void second(unsigned* flags) {
    atomicExch(flags, 1);
    cudaGridDependencySynchronize();
    asm volatile("mov.u32 %0, %%cluster_nctarank;" : "=r"(flags[2]));
}"#;

/// A dependent launch of one cluster of `blocks`.
///
/// # Safety
///
/// `kernel` takes `address`, and the context is current.
unsafe fn launch(
    stream: RawHandle,
    kernel: &Kernel,
    blocks: u32,
    mut address: *mut u32,
) -> Result<()> {
    // SAFETY: zeroes are a value of both structs, and the caller vouches for the rest.
    unsafe {
        let mut attributes: [sys::CUlaunchAttribute; 2] = std::mem::zeroed();
        attributes[0].id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
        attributes[0].value.programmaticStreamSerializationAllowed = 1;
        attributes[1].id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
        let cluster = &mut attributes[1].value.clusterDim;
        (cluster.x, cluster.y, cluster.z) = (blocks, 1, 1);
        let mut config: sys::CUlaunchConfig = std::mem::zeroed();
        (config.gridDimX, config.gridDimY, config.gridDimZ) = (blocks, 1, 1);
        (config.blockDimX, config.blockDimY, config.blockDimZ) = (1, 1, 1);
        (config.hStream, config.attrs, config.numAttrs) =
            (stream.as_ptr().cast(), attributes.as_mut_ptr(), 2);
        let (function, mut arguments) = (kernel.raw().as_ptr().cast(), [(&raw mut address).cast()]);
        Ok(sys::cuLaunchKernelEx(&config, function, arguments.as_mut_ptr(), std::ptr::null_mut())
            .result()?)
    }
}

pub fn attributes_survive(stream: &Stream) -> Result<()> {
    let module = stream.device().compile(SOURCE)?;
    let (first, second) = (module.kernel("first")?, module.kernel("second")?);
    let (mut graph, ()) = stream.device().capture(|| anyhow::Ok(()))?;
    for blocks in [2, 2, 4] {
        let mut flags = stream.alloc_filled(3, 0u32)?;
        // SAFETY: the kernels share the flag atomically, and the work goes to the scope's stream.
        graph.update(|| unsafe {
            stream.launch(&first, Grid::new(1, 1), (&mut flags,))?;
            stream.with_foreign("second", (&mut flags,), |scope, (flags,)| {
                launch(scope.stream(), &second, blocks, flags)
            })?
        })?;
        stream.replay(&graph)?;
        let found = stream.download(&flags)?.wait()?;
        ensure!(found == [1, 1, blocks], "a cluster of {blocks} gave {found:?}");
    }
    Ok(())
}

pub fn other_work_is_captured(stream: &Stream) -> Result<()> {
    let mut values = stream.upload(&[1u32, 2, 3, 4])?;
    // SAFETY: each call stays within the buffer, and goes to the scope's stream.
    let (graph, ()) = stream.device().capture(|| unsafe {
        stream.with_foreign("nothing", (), |_, ()| ())?;
        stream.with_foreign("fill", (&mut values,), |scope, (at,)| {
            sys::cuMemsetD16Async(at as u64, 7, 1, scope.stream().as_ptr().cast()).result()
        })??;
        let copy = |stream: RawHandle, at: u64| {
            sys::cuMemcpyAsync(at + 8, at, 8, stream.as_ptr().cast()).result()
        };
        anyhow::Ok(stream.with_foreign("copy", (&mut values,), |scope, (at,)| {
            copy(scope.stream(), at as u64)
        })??)
    })?;
    stream.replay(&graph)?;
    ensure!(stream.download(&values)?.wait()? == [7, 2, 7, 2]);
    Ok(())
}

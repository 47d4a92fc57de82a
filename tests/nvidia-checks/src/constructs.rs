//! Kernels outside the portable dialect.

use anyhow::{Result, ensure};
use cudarc::driver::{CudaContext, sys};
use gpu_runtime::{
    Bundle, ErrorKind, Grid, Indirect, Kernel, Source, Stream, TargetFeatures, compiler,
    compiler_for, f16,
};

fn kernel(stream: &Stream, name: &str) -> Result<Kernel> {
    Ok(stream.device().compile(include_str!("constructs.cu"))?.kernel(name)?)
}

pub fn tensor_cores_multiply(stream: &Stream) -> Result<()> {
    // Small whole numbers, so that every sum is exact.
    let (a, b) = (|at: usize| (at * 7 % 11) as f32 - 5.0, |at: usize| (at * 5 % 13) as f32 - 6.0);
    let upload = |element: &dyn Fn(usize) -> f32| {
        stream.upload(&(0..256).map(element).map(f16::from_f32).collect::<Vec<_>>())
    };
    let (kernel, mut out) = (kernel(stream, "tensor_cores")?, stream.alloc::<f32>(256)?);
    // SAFETY: all three are 16 by 16.
    unsafe { stream.launch(&kernel, Grid::new(1, 32), (&upload(&a)?, &upload(&b)?, &mut out))? };
    let product = |at: usize| (0..16).map(|k| a(at / 16 * 16 + k) * b(k * 16 + at % 16)).sum();
    ensure!(stream.download(&out)?.wait()? == (0..256).map(product).collect::<Vec<f32>>());
    Ok(())
}

/// Only `sm_90` has `wgmma`.
pub fn wgmma_multiplies(stream: &Stream) -> Result<()> {
    let (device, plain) = (stream.device(), Source::new(include_str!("wgmma.cu")));
    ensure!(device.info().architecture == "sm_90", "this check needs an H100 or an H200");
    ensure!(device.compile(&plain).is_err_and(|it| it.kind() == ErrorKind::Compile));
    let source = plain.features(TargetFeatures::Architecture);
    let ptx = Bundle::new(vec![compiler::compile(&*compiler_for("compute_90")?, &source)?]);
    let (a, b) = (|at: usize| (at * 7 % 11) as f32 - 5.0, |at: usize| (at * 5 % 13) as f32 - 6.0);
    let upload = |len, element: &dyn Fn(usize) -> f32| {
        stream.upload(&(0..len).map(element).map(f16::from_f32).collect::<Vec<_>>())
    };
    let product = |at: usize| (0..16).map(|k| a(at / 8 * 16 + k) * b(at % 8 * 16 + k)).sum();
    // SAFETY: NVRTC has just made it.
    for module in [device.compile(&source)?, unsafe { device.load_bundle(&ptx)? }] {
        let mut out = stream.alloc_filled(512, f32::NAN)?;
        let arguments = (&upload(1024, &a)?, &upload(128, &b)?, &mut out);
        // SAFETY: the three have the kernel's shapes.
        unsafe { stream.launch(&module.kernel("multiply")?, Grid::new(1, 128), arguments)? };
        ensure!(stream.download(&out)?.wait()? == (0..512).map(product).collect::<Vec<f32>>());
    }
    Ok(())
}

pub fn texture_reads_a_buffer(stream: &Stream) -> Result<()> {
    let _context = CudaContext::new(0)?;
    // Large enough to be aligned as a texture must be.
    let texels = stream.upload(&(0..1 << 18).map(|at| at as f32).collect::<Vec<_>>())?;
    let (kernel, mut out) = (kernel(stream, "reversed_texels")?, stream.alloc::<f32>(64)?);
    let mut texture = 0;
    // SAFETY: zeros are valid in both descriptions, and the texture covers the buffer's first 64
    // elements. It is destroyed after the download, which follows its one use.
    unsafe {
        let (mut resource, sampling): (sys::CUDA_RESOURCE_DESC, sys::CUDA_TEXTURE_DESC) =
            std::mem::zeroed();
        resource.resType = sys::CUresourcetype::CU_RESOURCE_TYPE_LINEAR;
        resource.res.linear.devPtr = texels.address().0;
        resource.res.linear.format = sys::CUarray_format::CU_AD_FORMAT_FLOAT;
        resource.res.linear.numChannels = 1;
        resource.res.linear.sizeInBytes = 64 * size_of::<f32>();
        sys::cuTexObjectCreate(&mut texture, &resource, &sampling, std::ptr::null()).result()?;
        stream.launch(&kernel, Grid::new(1, 64), (texture, &mut out, Indirect(&texels)))?;
        let found = stream.download(&out)?.wait()?;
        sys::cuTexObjectDestroy(texture).result()?;
        ensure!(found == (0..64).rev().map(|at| at as f32).collect::<Vec<_>>());
    }
    Ok(())
}

pub fn tiles_nest(stream: &Stream) -> Result<()> {
    let (kernel, mut out) = (kernel(stream, "nested_tiles")?, stream.alloc::<u32>(64)?);
    // SAFETY: there is an element for each thread.
    unsafe { stream.launch(&kernel, Grid::new(1, 64), (&mut out,))? };
    let expected: Vec<u32> = (0..64).map(|at| 800 + at % 32 / 4).collect();
    ensure!(stream.download(&out)?.wait()? == expected);
    Ok(())
}

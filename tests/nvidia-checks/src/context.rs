//! Living beside another user of the driver.

use anyhow::{Result, ensure};
use cudarc::driver::{CudaContext, DevicePtr as _, sys};
use gpu_runtime::{DevicePtr, Grid, ManagedOptions, RawHandle, Stream};

fn current() -> Result<sys::CUcontext> {
    let mut context = std::ptr::null_mut();
    // SAFETY: it is writable.
    unsafe { sys::cuCtxGetCurrent(&mut context) }.result()?;
    Ok(context)
}

/// Makes and drops one of most things.
fn work(stream: &Stream) -> Result<()> {
    let device = stream.device();
    let (other, kernel) =
        (device.stream()?, device.compile(gpu_kernels::SUITE)?.kernel("add_index")?);
    let mut values = other.upload(&[5u32; 3])?;
    // SAFETY: it has three elements.
    unsafe { stream.launch(&kernel, Grid::new(1, 3), (&mut values, 3u32))? };
    ensure!(other.download(&values)?.wait()? == [5, 6, 7]);
    // SAFETY: it enqueues nothing.
    let inside = unsafe { stream.with_foreign("nothing", (), |_, ()| current())?? };
    ensure!(inside == device.raw().as_ptr().cast() && !inside.is_null(), "ours was not current");
    drop((values, kernel, other));
    Ok(device.synchronize()?)
}

pub fn is_left_as_found(stream: &Stream) -> Result<()> {
    let on_a_new_thread = || {
        work(stream)?;
        ensure!(current()?.is_null(), "a context was left current");
        let mut theirs = std::ptr::null_mut();
        // SAFETY: it is writable.
        unsafe { sys::cuCtxCreate_v2(&mut theirs, 0, 0) }.result()?;
        work(stream)?;
        ensure!(current()? == theirs, "another library's context was replaced");
        // SAFETY: it is ours, and unused.
        Ok(unsafe { sys::cuCtxDestroy_v2(theirs) }.result()?)
    };
    std::thread::scope(|scope| scope.spawn(on_a_new_thread).join().expect("the thread panicked"))
}

pub fn cudarc_objects_are_borrowed(stream: &Stream) -> Result<()> {
    let context = CudaContext::new(0)?;
    for theirs in [context.new_stream()?, context.default_stream()] {
        let slice = theirs.clone_htod(&[1u32, 2, 3])?;
        let address = DevicePtr(slice.device_ptr(&theirs).0);
        // SAFETY: cudarc's stream and slice outlive our use of them.
        let (borrowed, mut buffer) = unsafe {
            let borrowed =
                stream.device().borrow_stream(RawHandle::from_ptr(theirs.cu_stream()))?;
            (borrowed.clone(), borrowed.adopt::<u32, _>(address, 3, ())?)
        };
        ensure!(stream.download(&buffer)?.wait()? == [1, 2, 3]);
        borrowed.fill(buffer.slice_mut(1..)?, 9)?;
        drop((buffer, borrowed));
        ensure!(theirs.clone_dtoh(&slice)? == [1, 9, 9]);
    }
    Ok(())
}

pub fn cudarc_objects_are_converted(stream: &Stream) -> Result<()> {
    let context = stream.device().cudarc_context()?;
    let theirs = context.new_stream()?;
    let mut buffer =
        stream.adopt_cudarc(theirs.clone_htod(&[1u32, 2, 3])?).map_err(|it| it.error)?;
    // SAFETY: the work goes to the stream that is lent, and their own stream outlives the borrowed one.
    let borrowed = unsafe {
        stream.with_cudarc(&context, buffer.slice_mut(1..2)?, |lent, mut view| {
            lent.memset_zeros(&mut view)
        })??;
        stream.device().borrow_cudarc_stream(&theirs)?
    };
    ensure!(borrowed.download(&buffer)?.wait()? == [1, 0, 3]);
    Ok(())
}

pub fn managed_memory_attaches(stream: &Stream) -> Result<()> {
    let device = stream.device();
    for handle in [0, 1] {
        let handle = RawHandle::from_ptr(std::ptr::without_provenance_mut::<u8>(handle));
        // SAFETY: both handles name the legacy stream, which is always there.
        let legacy = unsafe { device.borrow_stream(handle)? };
        let mut managed = device.alloc_managed::<u32>(4, ManagedOptions::host())?;
        legacy.attach(&mut managed)?;
        legacy.fill(&mut managed, 7)?;
        ensure!(managed.read()? == [7; 4]);
    }
    Ok(())
}

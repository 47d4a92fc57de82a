use std::process::Command;
use std::sync::Arc;

use anyhow::Result;
use cudarc::driver::sys::{CUevent_flags, CUgraphInstantiate_flags, CUresult, CUstreamCaptureMode};
use cudarc::driver::{
    CudaContext, CudaFunction, DevicePtr, DevicePtrMut, LaunchConfig, PushKernelArg,
};

const ONE: LaunchConfig =
    LaunchConfig { grid_dim: (1, 1, 1), block_dim: (1, 1, 1), shared_mem_bytes: 0 };
/// Enough rounds that a stream which did not wait for the kernel would overtake it.
const SLOW: u32 = 300_000;

const SOURCE: &str = r#"
extern "C" __global__ void add(const unsigned* from, unsigned* to, unsigned rounds) {
    volatile unsigned sum = 0;
    for (unsigned i = 0; i < rounds; i++) sum = sum + 1;
    *to = *from + sum;
}
struct Pair { const unsigned* from; unsigned* to; };
extern "C" __global__ void add_packed(Pair pair, unsigned rounds) {
    volatile unsigned sum = 0;
    for (unsigned i = 0; i < rounds; i++) sum = sum + 1;
    *pair.to = *pair.from + sum;
}"#;

fn open(kernel: &str) -> Result<(Arc<CudaContext>, CudaFunction)> {
    let context = CudaContext::new(0)?;
    let function =
        context.load_module(cudarc::nvrtc::compile_ptx(SOURCE)?)?.load_function(kernel)?;
    Ok((context, function))
}

#[test]
fn a_write_through_a_shared_reference_orders_other_streams() -> Result<()> {
    let (context, add) = open("add")?;
    let streams = [context.new_stream()?, context.new_stream()?];
    let cells = [streams[0].alloc_zeros::<u32>(1)?, streams[1].alloc_zeros::<u32>(1)?];
    for turn in 0..8 {
        let (from, to) = (&cells[turn % 2], &cells[1 - turn % 2]);
        unsafe { streams[turn % 2].launch_builder(&add).arg(from).arg(to).arg(&SLOW).launch(ONE)? };
    }
    assert_eq!(streams[0].clone_dtoh(&cells[0])?, [8 * SLOW]);
    Ok(())
}

#[test]
fn a_bare_address_is_ordered_and_kept_after_its_guard_has_gone() -> Result<()> {
    let (context, add) = open("add")?;
    let (owner, worker) = (context.new_stream()?, context.new_stream()?);
    let (from, mut to) = (owner.clone_htod(&[5u32])?, owner.alloc_zeros::<u32>(2)?);
    let (source, target) = (from.device_ptr(&owner).0, to.device_ptr_mut(&owner).0 + 4);
    unsafe { worker.launch_builder(&add).arg(&source).arg(&target).arg(&SLOW).launch(ONE)? };
    drop(from);
    let _reused = owner.clone_htod(&[99u32])?;
    assert_eq!(owner.clone_dtoh(&to)?, [0, 5 + SLOW]);
    Ok(())
}

#[test]
fn addresses_in_a_struct_are_ordered_across_threads() -> Result<()> {
    #[repr(C)]
    struct Pair(u64, u64);
    unsafe impl cudarc::driver::DeviceRepr for Pair {}

    let (context, add) = open("add_packed")?;
    let stream = context.default_stream();
    let cell = stream.alloc_zeros::<u32>(1)?;
    let address = cell.device_ptr(&stream).0;
    for _ in 0..4 {
        let launch = || unsafe {
            context
                .new_stream()?
                .launch_builder(&add)
                .arg(&Pair(address, address))
                .arg(&SLOW)
                .launch(ONE)
        };
        std::thread::scope(|scope| scope.spawn(launch).join().unwrap())?;
    }
    assert_eq!(stream.clone_dtoh(&cell)?, [4 * SLOW]);
    Ok(())
}

#[test]
fn pinned_memory_waits_for_its_copy_and_events_time_the_work() -> Result<()> {
    let (context, add) = open("add")?;
    let (stream, mut pinned) = (context.new_stream()?, unsafe { context.alloc_pinned::<u32>(1)? });
    pinned.as_mut_slice()?[0] = 7;
    let (from, mut to) = (stream.clone_htod(&pinned)?, stream.alloc_zeros::<u32>(1)?);
    let mut launch = stream.launch_builder(&add);
    launch.arg(&from).arg(&mut to).arg(&SLOW).record_kernel_launch(CUevent_flags::CU_EVENT_DEFAULT);
    let (start, end) = unsafe { launch.launch(ONE)? }.unwrap();
    stream.memcpy_dtoh(&to, &mut pinned)?;
    assert_eq!(pinned.as_slice()?, [7 + SLOW]);
    assert!(end.is_complete() && start.elapsed_ms(&end)? >= 0.0);
    Ok(())
}

#[test]
fn a_graph_runs_at_each_launch_and_keeps_its_slices() -> Result<()> {
    let (context, add) = open("add")?;
    let stream = context.new_stream()?;
    let (cell, step) = (stream.alloc_zeros::<u32>(1)?, stream.alloc_zeros::<u32>(1)?);
    stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)?;
    unsafe {
        stream.launch_builder(&add).arg(&cell).arg(&step).arg(&2u32).launch(ONE)?;
        stream.launch_builder(&add).arg(&step).arg(&cell).arg(&3u32).launch(ONE)?;
    }
    let flags = CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
    let graph = stream.end_capture(flags)?.unwrap();
    drop(step);
    let bystander = stream.clone_htod(&[99u32])?;
    assert_eq!(stream.clone_dtoh(&cell)?, [0]);
    (0..3).try_for_each(|_| graph.launch())?;
    assert_eq!([stream.clone_dtoh(&cell)?, stream.clone_dtoh(&bystander)?], [[15], [99]]);
    Ok(())
}

#[test]
fn a_leaked_slice_comes_back_whole() -> Result<()> {
    let stream = CudaContext::new(0)?.new_stream()?;
    let address = stream.clone_htod(&[1u32, 2, 3])?.leak();
    let _other = stream.clone_htod(&[9u32; 3])?;
    assert_eq!(
        stream.clone_dtoh(&unsafe { stream.upgrade_device_ptr::<u32>(address, 3) })?,
        [1, 2, 3]
    );
    Ok(())
}

#[test]
fn mistakes_are_errors_that_name_their_cause() -> Result<()> {
    let (context, add) = open("add")?;
    let stream = context.new_stream()?;
    let mut cell = stream.alloc_zeros::<u32>(1)?;
    let error = unsafe { stream.launch_builder(&add).arg(&cell).launch(ONE) }.unwrap_err();
    assert_eq!(error.0, CUresult::CUDA_ERROR_INVALID_VALUE);
    assert!(error.to_string().contains("add"), "{error}");
    assert_eq!(error.error_name()?, c"CUDA_ERROR_INVALID_VALUE");
    let float = cudarc::nvrtc::compile_ptx("__global__ void take(float) {}")?;
    let take = context.load_module(float)?.load_function("take")?;
    let error = unsafe { stream.launch_builder(&take).arg(&1f64).launch(ONE) }.unwrap_err();
    assert!(error.to_string().contains("f32"), "{error}");
    let error = stream.memcpy_htod(&[1u32, 2], &mut cell).unwrap_err().to_string();
    assert!(error.contains("the source has 2 elements"), "{error}");
    let error = CudaContext::new(99).unwrap_err().to_string();
    assert!(error.contains("there is no device 99"), "{error}");
    Ok(())
}

#[test]
fn with_no_gpu_the_error_names_the_way_to_the_cpu() -> Result<()> {
    if std::env::var_os("GPU_DEVICE").is_none() {
        cudarc::nvrtc::compile_ptx(SOURCE)?;
        let error = candle::Device::new_cuda(0).unwrap_err().to_string();
        assert!(
            error.contains("CUDA_ERROR_NO_DEVICE") && error.contains("GPU_DEVICE=cpu"),
            "{error}"
        );
        return Ok(());
    }
    let mut again = Command::new(std::env::current_exe()?);
    again
        .arg("with_no_gpu")
        .env_remove("GPU_DEVICE")
        .env("CUDA_VISIBLE_DEVICES", "-1")
        .env("HIP_VISIBLE_DEVICES", "-1");
    let output = String::from_utf8(again.output()?.stdout)?;
    assert!(output.contains("ok. 1 passed"), "{output}");
    Ok(())
}

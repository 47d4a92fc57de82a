//! Checks that only an NVIDIA machine can make. They need a GPU, nvcc, cuBLAS, NCCL, and a `python3`
//! with PyTorch. An argument runs only the checks whose names contain it, and a second does the same
//! for the scenarios of PyTorch's capture.

mod capture;
mod constructs;
mod context;
mod foreign;
mod images;
mod libraries;
mod limits;
mod pytorch;

use std::process::ExitCode;

use anyhow::Result;
use gpu_runtime::{Device, Stream};

type Check = (&'static str, fn(&Stream) -> Result<()>);

const CHECKS: &[Check] = &[
    ("current_context_is_left_as_found", context::is_left_as_found),
    ("cudarc_stream_and_memory_are_borrowed", context::cudarc_objects_are_borrowed),
    ("cudarc_slices_are_adopted_and_buffers_lent", context::cudarc_objects_are_converted),
    ("foreign_launches_keep_their_attributes_in_a_graph", foreign::attributes_survive),
    ("foreign_work_that_is_no_chain_is_captured", foreign::other_work_is_captured),
    ("ptx_cubin_and_fatbin_load", images::prebuilt_formats_load),
    ("unsuitable_images_say_why", images::unsuitable_images_say_why),
    ("tensor_cores_multiply", constructs::tensor_cores_multiply),
    ("wgmma_multiplies_with_the_devices_own_features", constructs::wgmma_multiplies),
    ("kernel_heap_and_printf_buffer_grow", limits::heap_and_printf_buffer_grow),
    ("extents_past_32_bits_replay", limits::extents_past_32_bits_replay),
    ("managed_memory_attaches_to_the_null_stream", context::managed_memory_attaches),
    ("texture_reads_a_buffer", constructs::texture_reads_a_buffer),
    ("tiles_nest", constructs::tiles_nest),
    ("cublas_gemm_runs_eagerly_and_in_a_graph", libraries::gemm),
    ("nccl_all_reduce_with_one_rank", libraries::all_reduce),
    ("pytorch_exchanges_events_both_ways", pytorch::exchange_events),
    ("pytorch_lends_tensors_and_its_libraries", capture::tensors_are_imported),
    ("pytorch_capture_is_undisturbed", capture::is_undisturbed),
];

fn main() -> Result<ExitCode> {
    let (device, filter) = (Device::open("cuda")?, std::env::args().nth(1).unwrap_or_default());
    let (mut passed, mut failed) = (0, 0);
    for (name, check) in CHECKS.iter().filter(|(name, _)| name.contains(&filter)) {
        let result = check(&device.stream()?);
        *if result.is_ok() { &mut passed } else { &mut failed } += 1;
        result.map_or_else(
            |error| println!("FAILED  {name}: {error:#}"),
            |()| println!("ok      {name}"),
        );
    }
    println!("{passed} passed, {failed} failed");
    Ok(if failed == 0 && passed > 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

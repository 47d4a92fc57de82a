//! Modules, kernels and their arguments.

use gpu_runtime::{ArgumentList, ByValue, Grid, Indirect, KernelMemory};

use crate::case::{Case, Outcome, assert_fails, assert_same, case, words};
use crate::latch::Latch;
use crate::subject::{GLOBALS, Mixer, SUITE, Subject, contents, mixed};

pub(super) const CASES: &[Case] = &[
    case!(every_thread_of_a_3d_grid_runs),
    case!(dynamic_shared_memory_works_up_to_the_limit),
    case!(struct_arguments_are_packed),
    case!(argument_lists_are_built_at_run_time),
    case!(module_outlives_its_handles_while_running),
    case!(prebuilt_image_loads_by_symbol),
    case!(occupancy_falls_as_blocks_grow, Occupancy),
    case!(cooperative_blocks_are_all_resident, CooperativeLaunch, Occupancy),
    case!(globals_are_shared_with_kernels, ModuleGlobals),
    case!(dropping_a_global_frees_nothing, ModuleGlobals),
    case!(recursion_fits_a_reserved_stack).compiling().built_in_only().alone(),
];

fn every_thread_of_a_3d_grid_runs(t: &Subject) -> Outcome {
    let (stream, len) = (t.device.stream()?, 3 * 4 * 5 * 7 * 3 * 2);
    let mut out = stream.alloc_filled(len + 1, u32::MAX)?;
    // SAFETY: there is an element for each thread.
    unsafe {
        stream.launch(&t.kernel("number_threads")?, Grid::new((3, 4, 5), (7, 3, 2)), (&mut out,))?
    };
    assert_same(&contents(&stream, &out)?, &(0..len as u32).chain([u32::MAX]).collect::<Vec<_>>());
    Ok(())
}

fn dynamic_shared_memory_works_up_to_the_limit(t: &Subject) -> Outcome {
    let (stream, reverse) = (t.device.stream()?, t.kernel("reverse")?);
    let most = reverse.limits().dynamic_shared_memory as usize;
    assert_eq!(most, t.device.info().limits.shared_memory_per_block as usize);
    for len in [100, most / 4] {
        let mut input = words(1, len);
        let mut buffer = stream.upload(&input)?;
        // SAFETY: the buffer and the shared memory both hold `len` words.
        unsafe {
            stream.launch(
                &reverse,
                Grid::new(1, 64).shared_memory(len * 4),
                (&mut buffer, len as u32),
            )?
        };
        input.reverse();
        assert_same(&contents(&stream, &buffer)?, &input);
    }
    Ok(())
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Affine {
    scale: f64,
    input: u64,
    offset: i32,
    n: u32,
}

fn struct_arguments_are_packed(t: &Subject) -> Outcome {
    let ([stream, other], affine) = (t.streams()?, t.kernel("affine")?);
    let (mut input, mut out) = (other.alloc_filled(3, 0.0f32)?, stream.alloc::<f32>(3)?);
    Latch::shut(&other)?.open_soon();
    other.write(&[1.0, 2.0, 3.0], &mut input)?;
    let by = Affine { scale: 0.5, input: input.address().0, offset: -1000, n: 3 };
    // SAFETY: both buffers have `n` elements, and the one in the struct is declared.
    unsafe {
        stream.launch(
            &affine,
            Grid::new(1, 3),
            (200u8, ByValue(by), Indirect(&input), -30i16, &mut out),
        )?
    };
    assert_eq!(contents(&stream, &out)?, [-829.5, -829.0, -828.5]);
    Ok(())
}

fn argument_lists_are_built_at_run_time(t: &Subject) -> Outcome {
    let (stream, mix) = (t.device.stream()?, t.kernel("mix")?);
    let (input, mut output) = (stream.upload(&[1u32, 2])?, stream.upload(&[3u32, 4])?);
    let mut arguments = ArgumentList::new();
    arguments.push(&input).push(&mut output).push(5u32);
    // SAFETY: the first launch is refused, and for the second both buffers have two elements.
    unsafe {
        assert_fails!(stream.launch(&mix, Grid::new(1, 2), &mut arguments), ArgumentMismatch);
        arguments.push(2u32);
        stream.launch(&mix, Grid::new(1, 2), arguments)?;
    }
    assert_eq!(contents(&stream, &output)?, [mixed(3, 1, 5), mixed(4, 2, 5)]);
    Ok(())
}

fn module_outlives_its_handles_while_running(t: &Subject) -> Outcome {
    let (stream, mixer) = (t.device.stream()?, Mixer(t.load(&t.device, SUITE)?.kernel("mix")?));
    let mut buffer = stream.upload(&[1u32])?;
    let latch = Latch::shut(&stream)?;
    mixer.stir(&stream, &mut buffer, 2)?;
    drop(mixer);
    latch.open_soon();
    assert_eq!(contents(&stream, &buffer)?, [mixed(1, 0, 2)]);
    Ok(())
}

fn prebuilt_image_loads_by_symbol(t: &Subject) -> Outcome {
    let (stream, image) = (t.device.stream()?, t.image(SUITE)?);
    // SAFETY: the backend's own compiler made it.
    let module = unsafe { t.device.load_image(image.code())? };
    let mixer = Mixer(module.kernel(&image.kernel("mix")?.symbol)?);
    if let Some(parameters) = mixer.0.parameters() {
        assert_eq!(parameters.iter().map(|it| it.size).collect::<Vec<_>>(), [8, 8, 4, 4]);
    }
    let mut buffer = stream.upload(&[1u32])?;
    mixer.stir(&stream, &mut buffer, 2)?;
    assert_eq!(contents(&stream, &buffer)?, [mixed(1, 0, 2)]);
    assert_fails!(module.kernel("absent"), UnknownSymbol, "absent");
    assert_fails!(module.kernel("mix\0"), UnknownSymbol);
    Ok(())
}

fn occupancy_falls_as_blocks_grow(t: &Subject) -> Outcome {
    let kernel = t.kernel("reverse")?;
    let limits = kernel.limits();
    let largest =
        kernel.resident_blocks(limits.threads_per_block, limits.dynamic_shared_memory as usize)?;
    assert!((1..=kernel.resident_blocks(64, 0)?).contains(&largest), "{largest}");
    assert_fails!(kernel.resident_blocks(limits.threads_per_block + 1, 0), LaunchLimit);
    Ok(())
}

fn cooperative_blocks_are_all_resident(t: &Subject) -> Outcome {
    let (stream, kernel) = (t.device.stream()?, t.kernel("rendezvous")?);
    let most = kernel.resident_blocks(64, 0)? * t.device.info().multiprocessors;
    let (mut arrived, mut seen) =
        (stream.alloc_filled(1, 0u32)?, stream.alloc::<u32>(most as usize + 1)?);
    // SAFETY: there is an element for each block.
    let mut launch = |blocks: u32| unsafe {
        stream.launch(&kernel, Grid::new(blocks, 64).cooperative(), (&mut arrived, &mut seen))
    };
    assert_fails!(launch(most + 1), LaunchLimit, "cooperative");
    launch(most)?;
    assert_same(&contents(&stream, &seen)?[..most as usize], &vec![most; most as usize]);
    Ok(())
}

fn globals_are_shared_with_kernels(t: &Subject) -> Outcome {
    let ([stream, other], module, twin) =
        (t.streams()?, t.load(&t.device, GLOBALS)?, t.load(&t.device, GLOBALS)?);
    let (mut step, mut total) = (module.global::<u32>("step")?, module.global::<u32>("total")?);
    assert_eq!(contents(&stream, &step)?, [1, 2]);
    other.write(&[6, 7], &mut step)?;
    // SAFETY: it uses only these two variables.
    unsafe {
        stream.launch(
            &module.kernel("accumulate")?,
            Grid::new(1, 1),
            (Indirect(&step), Indirect(&mut total)),
        )?
    };
    assert_eq!(contents(&other, &module.global::<u32>("total")?)?, [142]);
    assert_eq!(
        contents(&other, &twin.global::<u32>("total")?)?,
        [100],
        "two loads share a variable"
    );
    assert_fails!(module.global::<u32>("absent"), UnknownSymbol, "absent");
    assert_fails!(module.global::<u64>("total"), LengthMismatch);
    Ok(())
}

fn dropping_a_global_frees_nothing(t: &Subject) -> Outcome {
    let (stream, module) = (t.device.stream()?, t.load(&t.device, GLOBALS)?);
    stream.write(&[5], &mut module.global::<u32>("total")?)?;
    t.device.synchronize()?;
    let total = module.global::<u32>("total")?;
    drop(module);
    t.device.synchronize()?;
    assert_eq!(contents(&stream, &total)?, [5]);
    Ok(())
}

fn recursion_fits_a_reserved_stack(t: &Subject) -> Outcome {
    const SOURCE: &str = "
        __device__ __noinline__ unsigned sum_to(unsigned n) {
            volatile unsigned frame[4];
            frame[n % 4] = n;
            unsigned rest = n == 0 ? 0 : sum_to(n - 1);
            return rest + frame[n % 4];
        }
        __global__ void descend(unsigned* n) { *n = sum_to(*n); }";
    let (device, stream) = (&t.device, t.device.stream()?);
    for (memory, bytes) in [
        (KernelMemory::Stack, 16 << 10),
        (KernelMemory::Heap, 32 << 20),
        (KernelMemory::Printf, 32 << 20),
    ] {
        device.reserve_kernel_memory(memory, bytes)?;
        device.reserve_kernel_memory(memory, 1)?;
        assert!(device.kernel_memory(memory)?.is_none_or(|size| size >= bytes), "the {memory}");
        for too_much in [device.info().total_memory as usize + 1, usize::MAX] {
            let refused = device.reserve_kernel_memory(memory, too_much);
            assert_fails!(refused, InvalidArgument, &memory.to_string());
        }
    }
    let mut depth = stream.upload(&[120u32])?;
    // SAFETY: the kernel touches one word, and each frame has over 128 bytes of the stack.
    unsafe {
        stream.launch(
            &device.compile(SOURCE)?.kernel("descend")?,
            Grid::new(1, 1),
            (&mut depth,),
        )?
    };
    assert_eq!(contents(&stream, &depth)?, [120 * 121 / 2]);
    Ok(())
}

//! The memory that a graph holds, and the calls that its updates make.

use gpu_mutants::Plan;
use gpu_runtime::{Buffer, ByValue, ErrorKind, Grid, Result};

use crate::rig::{DEADLINE, hold, mix, mix_kernel, open};

#[test]
fn a_dlpack_round_trip_stays_ordered_with_a_graph() -> Result<()> {
    let device = open(&Plan::lacking(&[]));
    let (reader, replayer) = (device.stream()?, device.stream()?);
    let mut buffer = reader.upload(&[0u32; 4])?;
    let (graph, ()) = device.capture(|| reader.fill(&mut buffer, 1))?;
    let (buffer, _) = reader.import_dlpack::<u32>(reader.export_dlpack(buffer, &[4])?)?;
    let _held = hold(&replayer, DEADLINE / 200);
    replayer.replay(&graph)?;
    assert_eq!(reader.download(&buffer)?.wait()?, [1; 4]);
    Ok(())
}

#[test]
fn an_input_cannot_be_allocated_in_its_capture() -> Result<()> {
    let device = open(&Plan::lacking(&[]));
    let stream = device.stream()?;
    let mut output = stream.alloc::<u32>(4)?;
    let refused = device.capture(|| {
        // Its block goes to the input, which each replay would then overwrite.
        drop(stream.alloc_filled(4, 7u32)?);
        let input = stream.alloc::<u32>(4)?;
        stream.copy(&input, &mut output).map(|()| input)
    });
    let error = refused.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NotCapturable);
    assert!(error.message().contains("before the capture"), "{error}");
    Ok(())
}

#[test]
fn an_update_patches_only_what_changed_and_rebuilds_only_for_a_new_shape() -> Result<()> {
    let plan = Plan::hollow_graphs();
    let device = open(&plan);
    let (stream, kernel) = (device.stream()?, mix_kernel(&device)?);
    let (a, b, mut output) =
        (stream.upload(&[1; 4])?, stream.upload(&[2; 4])?, stream.upload(&[3; 4])?);
    let mut mix_in = |inputs: &[&_]| {
        inputs
            .iter()
            .try_for_each(|&input: &&Buffer<u32>| mix(&stream, &kernel, input, &mut output))
    };
    let builds_and_patches =
        || ["Device::create_graph", "Graph::update"].map(|it| plan.calls_of(it));

    let (mut graph, ()) = device.capture(|| mix_in(&[&a, &a, &a]))?;
    graph.update(|| mix_in(&[&a, &b, &a]))?;
    assert_eq!(builds_and_patches(), [1, 1]);
    let first = graph.launches(&kernel).next().unwrap();
    // SAFETY: the kernel takes any number there.
    unsafe { graph.set_argument(first, 2, 9u32)? };
    assert_eq!(builds_and_patches(), [1, 2]);
    graph.update(|| mix_in(&[&a, &b]))?;
    assert_eq!(builds_and_patches(), [2, 2]);
    Ok(())
}

#[test]
fn a_graph_with_foreign_work_that_the_driver_lost_comes_back_with_the_next_update() -> Result<()> {
    let plan = Plan::hollow_graphs();
    let device = open(&plan);
    let stream = device.stream()?;
    let mut buffer = stream.upload(&[0u32; 4])?;
    let mut body = |value| {
        stream.fill(&mut buffer, value)?;
        // SAFETY: the scope enqueues nothing.
        unsafe { stream.foreign((&mut buffer,), |_| ()) }
    };
    let (mut graph, ()) = device.capture(|| body(1))?;

    plan.refuse(&["Graph::update", "Device::create_graph"]);
    assert_eq!(graph.update(|| body(2)).unwrap_err().kind(), ErrorKind::Driver);
    let error = stream.replay(&graph).unwrap_err();
    assert!(
        error.kind() == ErrorKind::InvalidOperation && error.message().contains("update it"),
        "{error}"
    );
    assert_eq!(plan.calls_of("Stream::fill"), 0, "half of the graph ran");

    plan.refuse(&[]);
    graph.update(|| body(2))?;
    stream.replay(&graph)?;
    assert_eq!(plan.calls_of("Stream::launch_graph"), 1);
    Ok(())
}

#[test]
fn a_launch_id_never_names_another_launch() -> Result<()> {
    let device = open(&Plan::lacking(&[]));
    let module = device.compile(
        "__global__ void add(int* x, int v) { *x += v; } __global__ void mul(int* x, int v) { *x *= v; }",
    )?;
    let (stream, add, mul) = (device.stream()?, module.kernel("add")?, module.kernel("mul")?);
    let mut x = stream.upload(&[1])?;
    // SAFETY: both kernels touch one element, whatever `v` is.
    unsafe {
        let mut run = |kernel, v: i32| stream.launch(kernel, Grid::new(1, 1), (&mut x, v));
        let (mut graph, ()) = device.capture(|| run(&add, 1).and(run(&mul, 1)))?;
        let (mut twin, ()) = device.capture(|| run(&add, 1).and(run(&mul, 1)))?;
        let id = graph.launches(&add).next().unwrap();
        assert_eq!(twin.set_argument(id, 1, 9).unwrap_err().kind(), ErrorKind::InvalidArgument);

        graph.update(|| run(&add, 2).and(run(&mul, 3)))?;
        graph.set_argument(id, 1, 4)?;
        stream.replay(&graph)?;
        graph.update(|| run(&mul, 2).and(run(&add, 7)))?;
        assert_eq!(graph.set_argument(id, 1, 9).unwrap_err().kind(), ErrorKind::InvalidArgument);
        stream.replay(&graph)?;
    }
    assert_eq!(stream.download(&x)?.wait()?, [(1 + 4) * 3 * 2 + 7]);
    Ok(())
}

#[test]
fn every_value_that_a_launch_takes_can_be_changed() -> Result<()> {
    let device = open(&Plan::lacking(&[]));
    let source = "__global__ void pick(int* out, bool second, int2 pair, const int* more) {
                      *out = (second ? pair.y : pair.x) + *more;
                  }";
    let (stream, pick) = (device.stream()?, device.compile(source)?.kernel("pick")?);
    let (mut out, more) = (stream.upload(&[0])?, stream.upload(&[100, 200])?);
    // SAFETY: both addresses are in `more`, which the graph holds and nothing writes again.
    unsafe {
        let arguments = (&mut out, false, ByValue([1, 2]), &more);
        let (mut graph, ()) =
            device.capture(|| stream.launch(&pick, Grid::new(1, 1), arguments))?;
        let id = graph.launches(&pick).next().unwrap();
        graph.set_argument(id, 1, true)?;
        graph.set_argument(id, 2, ByValue([3, 4]))?;
        graph.set_argument(id, 3, more.slice(1..)?.address())?;
        let error = graph.set_argument(id, 1, 1u8).unwrap_err();
        assert!(error.message().contains("at index 1 of `pick`: expected bool"), "{error}");
        stream.replay(&graph)?;
    }
    assert_eq!(stream.download(&out)?.wait()?, [204]);
    Ok(())
}

#[test]
fn the_drivers_graph_is_built_again_once_after_its_memory_was_mapped_again() -> Result<()> {
    let plan = Plan::hollow_graphs();
    let device = open(&plan);
    let (stream, mut cache) = (device.stream()?, device.alloc_growable::<u8>(1 << 20)?);
    cache.resize(8)?;
    let (graph, ()) = device.capture(|| stream.fill(&mut cache, 1))?;
    for (lens, builds) in [([16, 32], 1), ([0, 8], 2), ([8, 8], 2)] {
        lens.into_iter().try_for_each(|len| cache.resize(len))?;
        stream.replay(&graph)?;
        assert_eq!(plan.calls_of("Device::create_graph"), builds);
    }
    Ok(())
}

#[test]
fn scratch_is_cut_from_blocks_on_a_device_without_virtual_memory() -> Result<()> {
    let device = open(&Plan::lacking(&[gpu_runtime::Capability::VirtualMemory]));
    let stream = device.stream()?;
    let temporaries = |mibs: &[usize]| {
        mibs.iter().try_for_each(|mibs| stream.alloc_filled(mibs << 20, 1u8).map(drop))
    };
    let (mut graph, ()) = device.capture(|| temporaries(&[4, 3, 2]))?;
    assert_eq!(device.primary_pool()?.stats()?.live, 4 << 20);
    graph.update(|| temporaries(&[8, 5]))?;
    assert_eq!(device.primary_pool()?.stats()?.live, 8 << 20);
    stream.replay(&graph)
}

//! The memory that a graph holds, and the calls that its updates make.

use gpu_mutants::Plan;
use gpu_runtime::{ErrorKind, Result};

use crate::rig::{DEADLINE, hold, mix, mix_kernel, open};

#[test]
fn a_dlpack_round_trip_stays_ordered_with_a_graph() -> Result<()> {
    let device = open(&Plan::lacking(&[]));
    let (reader, replayer) = (device.stream()?, device.stream()?);
    let mut buffer = reader.upload(&[0u32; 4])?;
    let (graph, ()) = device.capture(|| reader.fill(&mut buffer, 1))?;
    let (buffer, _) = reader.import_dlpack::<u32>(reader.export_dlpack(buffer, &[4])?)?;
    let _gate = hold(&replayer, DEADLINE / 200);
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
        inputs.iter().try_for_each(|&input: &&gpu_runtime::Buffer<u32>| {
            mix(&stream, &kernel, input, &mut output)
        })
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

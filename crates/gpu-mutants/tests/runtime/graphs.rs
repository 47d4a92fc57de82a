//! Memory that a graph holds, seen through other handles.

use gpu_mutants::Plan;
use gpu_runtime::{ErrorKind, Result};

use crate::rig::{DEADLINE, hold, open};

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

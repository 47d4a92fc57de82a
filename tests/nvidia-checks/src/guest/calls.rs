//! The calls that make no new kind of [object](crate::objects).

use anyhow::{Result, ensure};
use gpu_runtime::Device;

use crate::rig::{Kept, LEN, Tools, stir};

/// Gives back what it has made, so that no drop is mixed up with the call.
pub type Call = fn(&Tools) -> Result<Kept>;

/// Enough words that a transfer is staged through pinned chunks.
const STAGED: usize = 4 << 20;

pub const CALLS: &[(&str, Call)] = &[
    ("open_the_device", |_| keep(Device::open("cuda")?)),
    ("ask_for_free_memory", |t| keep(t.device.memory_info()?)),
    ("allocate", |t| keep(t.stream.alloc::<u32>(LEN)?)),
    ("upload", |t| keep(t.stream.upload(&[1u32; 16])?)),
    ("upload_in_chunks", |t| keep(t.stream.upload(&vec![1u32; STAGED])?)),
    ("launch", |t| {
        let mut words = t.stream.alloc(LEN)?;
        stir(&t.stream, &t.mix, &mut words)?;
        keep(words)
    }),
    ("download", |t| {
        ensure!(t.stream.download(&t.ones)?.wait()? == [1; LEN], "the download is wrong");
        keep(())
    }),
    ("read_in_chunks", |t| {
        let (words, mut found) = (t.stream.alloc_filled(STAGED, 2u32)?, vec![0; STAGED]);
        t.stream.read(&words, &mut found)?;
        ensure!(found == vec![2; STAGED], "what was read is wrong");
        keep(words)
    }),
    ("await_a_host_function", |t| {
        ensure!(pollster::block_on(t.stream.host_function(|| 5)?)? == 5, "its result is wrong");
        keep(())
    }),
    ("synchronize_the_stream", |t| after_work(t, || t.stream.synchronize())),
    ("synchronize_an_event", |t| after_work(t, || t.stream.record()?.synchronize())),
    ("synchronize_the_device", |t| after_work(t, || t.device.synchronize())),
    ("trim_a_pool", |t| {
        drop(t.stream.alloc::<u32>(STAGED)?);
        t.device.primary_pool()?.trim(0)?;
        keep(())
    }),
];

fn keep(made: impl Send + 'static) -> Result<Kept> {
    Ok(Box::new(made))
}

/// The work makes sure that the runtime has something to ask the driver about.
fn after_work(t: &Tools, wait: impl FnOnce() -> gpu_runtime::Result<()>) -> Result<Kept> {
    let words = t.stream.alloc_filled(LEN, 1u32)?;
    wait()?;
    keep(words)
}

//! One of each kind of object whose making or release needs the driver.

use anyhow::Result;
use gpu_runtime::{Buffer, ManagedOptions, PoolOptions};

use crate::rig::{Kept, LEN, Tools, stir};

/// Makes an object, calls its second argument, and then gives the tools' stream work that needs it.
pub type Make = fn(&Tools, &dyn Fn() -> Result<()>) -> Result<Kept>;

/// Enough words that no cache or pool has them ready, and that the runtime does not keep them.
const LARGE: usize = 80 << 20;

pub const OBJECTS: &[(&str, Make)] = &[
    ("buffer", |t, hold| filled(t, hold, t.stream.alloc(LARGE)?)),
    ("buffer_of_a_dropped_stream", |t, hold| filled(t, hold, t.device.stream()?.alloc(LEN)?)),
    ("pinned_memory", |t, hold| filled(t, hold, t.device.alloc_pinned(LARGE)?)),
    ("registered_memory", |t, hold| {
        filled(t, hold, t.device.register_host(vec![0u32; 1 << 20]).map_err(|it| it.error)?)
    }),
    ("managed_memory", |t, hold| {
        filled(t, hold, t.device.alloc_managed(LEN, ManagedOptions::global())?)
    }),
    ("exportable_memory", |t, hold| filled(t, hold, t.device.alloc_exportable(LEN)?)),
    ("growable_memory", |t, hold| {
        let mut buffer = t.device.alloc_growable(LARGE)?;
        buffer.resize(LEN)?;
        filled(t, hold, buffer)
    }),
    ("stream", |t, hold| {
        let stream = t.device.stream()?;
        hold()?;
        stream.wait_event(&t.stream.record()?)?;
        Ok(Box::new(stream))
    }),
    ("event", |t, hold| {
        hold()?;
        Ok(Box::new([t.stream.record()?, t.stream.record_timed()?]))
    }),
    ("ipc_event", |t, hold| {
        let event = t.device.create_ipc_event()?;
        hold()?;
        t.stream.record_ipc(&event)?;
        Ok(Box::new(event))
    }),
    ("pool", |t, hold| {
        let pool = t.device.create_pool(PoolOptions::new())?;
        let buffer = filled(t, hold, t.stream.with_pool(&pool)?.alloc(LEN)?)?;
        Ok(Box::new((buffer, pool)))
    }),
    ("graph", |t, hold| {
        let mut words = t.stream.alloc_filled(LEN, 1)?;
        let (graph, ()) = t.device.capture(|| stir(&t.stream, &t.mix, &mut words))?;
        hold()?;
        t.stream.replay(&graph)?;
        Ok(Box::new((graph, words)))
    }),
    ("module", |t, hold| {
        let mix = t.device.compile(gpu_kernels::SUITE)?.kernel("mix")?;
        let mut words = t.stream.alloc_filled(LEN, 1)?;
        hold()?;
        stir(&t.stream, &mix, &mut words)?;
        Ok(Box::new((mix, words)))
    }),
];

fn filled<K: Send + 'static>(
    t: &Tools,
    hold: &dyn Fn() -> Result<()>,
    mut buffer: Buffer<u32, K>,
) -> Result<Kept> {
    hold()?;
    stir(&t.stream, &t.mix, buffer.slice_mut(..LEN)?)?;
    Ok(Box::new(buffer))
}

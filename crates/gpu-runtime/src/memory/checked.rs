//! Checked mode, which `GPU_CHECK=1` turns on: guard zones, poison, and a check after each launch.

use std::sync::Arc;

use gpu_core::{Error, ErrorKind, Fill, Pattern, Result};

use super::{Access, Allocation, Backing, Region};
use crate::Stream;
use crate::order::{Pace, Timeline, Work};

const GUARD_BYTES: usize = 4096;
const GUARD: u8 = 0xA5;
/// Reads as NaN, or as -1.
const FRESH: u8 = 0xFF;
const FREED: u8 = 0xDD;

/// Sets each `(offset, bytes, value)` of `whole`, ordered as a write of `owner`.
fn paint(
    timeline: &Arc<Timeline>,
    owner: &Arc<Allocation>,
    whole: &Allocation,
    strokes: &[(usize, usize, u8)],
) -> Result<()> {
    let access = [Region::whole(owner).write()];
    timeline
        .submit(Work::unnamed(Pace::Plain, &access), |raw| {
            strokes.iter().filter(|stroke| stroke.1 > 0).try_for_each(|&(offset, bytes, value)| {
                // SAFETY: the strokes lie within `whole`, which `owner` keeps alive.
                unsafe {
                    raw.fill(Fill::new(whole.address.offset(offset), Pattern::U8(value), bytes))
                }
            })
        })
        .map(drop)
}

fn guards(bytes: usize) -> [(usize, usize, u8); 2] {
    [0, GUARD_BYTES + bytes].map(|offset| (offset, GUARD_BYTES, GUARD))
}

pub(super) fn allocate(stream: &Stream, bytes: usize) -> Result<Arc<Allocation>> {
    let whole = stream.cache().allocate(stream.device(), bytes + 2 * GUARD_BYTES)?;
    let [before, after] = guards(bytes);
    paint(stream.timeline(), &whole, &whole, &[before, (GUARD_BYTES, bytes, FRESH), after])?;
    Ok(whole.part(GUARD_BYTES, bytes, Backing::Guarded(whole.clone())))
}

pub(super) fn release(whole: Arc<Allocation>) {
    if let Backing::Pooled { cache, .. } = &whole.backing
        && whole.device.context().check().is_ok()
        && !cache.timeline().is_closed()
        && let Err(error) = paint(cache.timeline(), &whole, &whole, &[(0, whole.bytes, FREED)])
    {
        tracing::warn!(%error, "cannot poison a freed buffer");
    }
    Allocation::release(whole);
}

/// Waits for the launch of `kernel` that used `accesses`, and inspects their guard zones.
pub(crate) fn inspect(stream: &Stream, kernel: &str, accesses: &[Access<'_>]) -> Result<()> {
    let context = stream.context();
    // Outside the frame, which would repeat the device's first cause, without the name.
    context.run("launch", || stream.timeline().synchronize()).map_err(|error| {
        let message = format!("the kernel `{kernel}` failed: {}", error.message());
        error.restate(error.kind(), message).during("launch").on(&context.info)
    })?;
    context.run("launch", || inspect_guards(stream, kernel, accesses))
}

fn inspect_guards(stream: &Stream, kernel: &str, accesses: &[Access<'_>]) -> Result<()> {
    for (position, access) in accesses.iter().enumerate() {
        let guarded = match &access.allocation.backing {
            Backing::Part(arena) => arena,
            _ => access.allocation,
        };
        let Backing::Guarded(whole) = &guarded.backing else { continue };
        let zones = guards(guarded.bytes);
        let mut contents = [[0; GUARD_BYTES]; 2];
        for ((offset, bytes, _), zone) in zones.into_iter().zip(&mut contents) {
            let address = whole.address.offset(offset);
            stream.read_bytes(Region { allocation: access.allocation, address, bytes }, zone)?;
        }
        let before = contents[0].iter().rev().position(|&byte| byte != GUARD);
        let after = contents[1].iter().position(|&byte| byte != GUARD);
        let place = match (after, before) {
            (Some(gap), _) => format!("past the end, at byte {}", guarded.bytes + gap),
            (None, Some(gap)) => format!("before the start, at byte -{}", gap + 1),
            (None, None) => continue,
        };
        // Mended, so that the next kernel is not blamed.
        paint(stream.timeline(), access.allocation, whole, &zones)?;
        let (number, bytes, address) = (position + 1, guarded.bytes, guarded.address);
        let message = format!(
            "the kernel `{kernel}` wrote outside its buffer {number} ({bytes} bytes at {address:?}): {place}"
        );
        return Err(Error::new(ErrorKind::Overrun, message));
    }
    Ok(())
}

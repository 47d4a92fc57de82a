//! Foreign work on several streams at once.
//!
//! A thread holds only one gate at a time, so such work cannot be one operation. Each stream gets two
//! instead. The first makes it wait for what conflicts. The library then enqueues with no gate locked,
//! and the second stamps the memory behind that work. In between, the caller's borrows and the locks
//! that stand in for them keep other uses of the memory away.

use gpu_core::{Result, Stream};

use super::arena::with_arenas;
use super::ordering::borrow_aliases;
use super::{Command, Gate, Operation};
use crate::memory::Access;
use crate::sync::rank::{self, Held};

/// Calls `enqueue`, which does not unwind, with the backend's stream of each of `members`.
pub(crate) fn lend_together(
    members: &[(&Gate, &[Access<'_>])],
    enqueue: &mut dyn FnMut(&[&dyn Stream]),
) -> Result<()> {
    for (gate, accesses) in members {
        gate.context().check()?;
        gate.check_owns(accesses)?;
    }
    let uses: Vec<_> = members.iter().map(|(_, accesses)| with_arenas(accesses)).collect();
    let all: Vec<_> = uses.iter().flat_map(|it| it.iter().copied()).collect();
    let _borrows = borrow_aliases(&all);
    // A capture on another thread would take the work into its graph.
    let mut gates: Vec<_> = members.iter().map(|it| it.0).collect();
    gates.sort_by_key(|gate| gate.timeline.id);
    let _held = Held::in_order::<rank::ForeignCapture>();
    let _not_capturing: Vec<_> = gates.iter().map(|gate| gate.foreign_capture.read()).collect();

    let each = || members.iter().zip(&uses).map(|((gate, _), accesses)| (gate, &**accesses));
    let mut streams = Vec::new();
    for (gate, accesses) in each() {
        // SAFETY: it enqueues nothing. As foreign work, it has the earlier work marked.
        unsafe {
            gate.run_borrowed(Operation::new(Command::Foreign(&mut |_| ()), accesses), accesses)?
        };
        gate.expose();
        streams.push(gate.inner.lock().shared_stream()?);
    }
    enqueue(&streams.iter().map(|it| &****it).collect::<Vec<_>>());
    let stamp = |(gate, accesses): (&&Gate, _)| {
        // SAFETY: it touches no memory.
        unsafe { gate.run_borrowed(Operation::new(Command::Order, accesses), accesses) }.map(drop)
    };
    // Every stream may have work now, so one's failure must not keep the others from their stamps.
    each().map(stamp).fold(Ok(()), Result::and)
}

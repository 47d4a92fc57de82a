//! Collectives as data, which wait here while this thread has a group open.

use std::cell::RefCell;
use std::sync::Arc;

use gpu_collective::{Calls, Communicator, Element, Group, Reduction};
use gpu_runtime::{Error, ErrorKind, Result};

use super::result::{NcclError, NcclStatus};
use crate::driver::CudaStream;
use crate::error::Coded;
use crate::memory::{Span, writable};

pub(super) enum Action {
    AllReduce(Reduction, Span, Span),
    AllReduceInPlace(Reduction, Span),
    ReduceScatter(Reduction, Span, Span),
    AllGather(Span, Span),
    Broadcast(usize, Span),
    Send(usize, Span),
    Receive(usize, Span),
}

struct Call {
    communicator: Arc<Communicator>,
    stream: Arc<CudaStream>,
    action: Action,
    add: for<'a> fn(&'a Action, Calls<'_, 'a>) -> Result<()>,
}

thread_local! {
    /// How many groups are open, and their calls.
    static OPEN: RefCell<(usize, Vec<Call>)> = const { RefCell::new((0, Vec::new())) };
}

fn add<'a, T: Element>(action: &'a Action, calls: Calls<'_, 'a>) -> Result<()> {
    let output = |span: &'a Span| span.view::<T>().map(writable);
    match action {
        Action::AllReduce(how, from, to) => calls.all_reduce(*how, from.view()?, output(to)?),
        Action::AllReduceInPlace(how, both) => calls.all_reduce_in_place(*how, output(both)?),
        Action::ReduceScatter(how, from, to) => {
            calls.reduce_scatter(*how, from.view()?, output(to)?)
        }
        Action::AllGather(from, to) => calls.all_gather(from.view()?, output(to)?),
        Action::Broadcast(root, both) => calls.broadcast(*root, output(both)?),
        Action::Send(to, from) => calls.send(*to, from.view::<T>()?),
        Action::Receive(from, to) => calls.receive(*from, output(to)?),
    }
}

/// Enqueues `action` on elements of `T`, or adds it to the open group.
pub(super) fn make<T: Element>(
    communicator: &Arc<Communicator>,
    stream: &Arc<CudaStream>,
    action: Action,
) -> Result<NcclStatus, NcclError> {
    let call =
        Call { communicator: communicator.clone(), stream: stream.clone(), action, add: add::<T> };
    group_start()?;
    OPEN.with_borrow_mut(|(_, calls)| calls.push(call));
    group_end()
}

/// Holds this thread's collectives back until the matching [`group_end`], which starts them together.
pub fn group_start() -> Result<NcclStatus, NcclError> {
    OPEN.with_borrow_mut(|(depth, _)| *depth += 1);
    Ok(NcclStatus::Success)
}

/// Closes a group. The outermost enqueues the calls, and gives their errors.
pub fn group_end() -> Result<NcclStatus, NcclError> {
    let calls = OPEN.with_borrow_mut(|(depth, calls)| {
        *depth = depth.checked_sub(1)?;
        Some(if *depth == 0 { std::mem::take(calls) } else { Vec::new() })
    });
    let calls =
        calls.ok_or_else(|| Error::new(ErrorKind::InvalidOperation, "no group is open")).coded()?;
    let mut group = Group::new();
    for call in &calls {
        (call.add)(&call.action, group.on(&call.communicator, call.stream.ready().coded()?))
            .coded()?;
    }
    group.submit().coded()?;
    Ok(NcclStatus::Success)
}

//! Collectives between CPU devices of one process.
//!
//! A stream does its share of a group in three phases. It posts a copy of all that it sends, collects
//! what it receives, and then waits until its own letters have been collected. The last phase makes
//! programs that would hang on NCCL time out here too.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use gpu_runtime::{DevicePtr, Error, ErrorKind, ForeignGroup, ForeignScope, Result};

use crate::group::Entry;
use crate::roster::{Member, Ticket};
use crate::step::{Action, Step};

struct Part {
    member: Arc<Member>,
    ticket: Ticket,
    step: Step,
    /// When the stream came to it.
    start: OnceLock<Instant>,
}

/// # Safety
///
/// Each step has been checked against its buffers, which `work` declares.
pub(crate) unsafe fn enqueue(work: ForeignGroup<'_>, entries: &[Entry<'_>]) -> Result<()> {
    let enqueue = |scopes: &[ForeignScope<'_>]| {
        let mut shares: Vec<_> = scopes.iter().map(|_| Vec::new()).collect();
        for &Entry { communicator, scope, step, .. } in entries {
            let member = communicator.member.clone();
            shares[scope].push(Arc::new(Part {
                ticket: member.ticket(step.shape)?,
                member,
                step,
                start: OnceLock::new(),
            }));
        }
        // SAFETY: the caller says so.
        scopes
            .iter()
            .zip(shares)
            .try_for_each(|(scope, parts)| unsafe { enqueue_share(scope, parts) })
    };
    // SAFETY: the tasks go to the scopes' streams, and touch only the steps' buffers.
    let result = unsafe { work.run("a collective", enqueue)? };
    // Some ranks may have taken a ticket, and will never use it.
    result.inspect_err(|error| {
        entries.iter().for_each(|it| drop(it.communicator.member.fail(error.clone())))
    })
}

/// # Safety
///
/// As for [`enqueue`].
unsafe fn enqueue_share(scope: &ForeignScope<'_>, parts: Vec<Arc<Part>>) -> Result<()> {
    type Phase = unsafe fn(&Part, [DevicePtr; 2]) -> Result<()>;
    for phase in [Part::post, Part::collect, Part::await_delivery] as [Phase; 3] {
        for part in parts.iter().cloned() {
            // SAFETY: the caller says so.
            unsafe {
                scope
                    .run_on_host([part.step.input, part.step.output], move |it| phase(&part, it))?
            };
        }
    }
    Ok(())
}

impl Part {
    fn start(&self) -> Instant {
        *self.start.get_or_init(Instant::now)
    }

    /// The ranks that it sends to, and those that it receives from.
    fn peers(&self) -> [Range<usize>; 2] {
        let all = 0..self.member.ranks;
        match self.step.shape.action {
            Action::Send { to, .. } => [to..to + 1, 0..0],
            Action::Receive { from, .. } => [0..0, from..from + 1],
            Action::Broadcast { root } if root == self.member.rank => [all, root..root + 1],
            Action::Broadcast { root } => [0..0, root..root + 1],
            _ => [all.clone(), all],
        }
    }

    /// Share number `at` of the buffer at `start`.
    fn share(&self, start: DevicePtr, at: usize) -> *mut [u8] {
        let bytes = self.step.shape.bytes;
        // An empty buffer's address may be null, which a slice's may not.
        let start =
            if bytes == 0 { std::ptr::dangling_mut() } else { start.offset(at * bytes).as_ptr() };
        std::ptr::slice_from_raw_parts_mut(start, bytes)
    }

    unsafe fn post(&self, [input, _]: [DevicePtr; 2]) -> Result<()> {
        let copy = |at| {
            let mut letter = Vec::new();
            letter.try_reserve_exact(self.step.shape.bytes).map_err(|cause| {
                self.member.fail(Error::new(
                    ErrorKind::OutOfMemory,
                    format!("cannot copy a buffer: {cause}"),
                ))
            })?;
            // SAFETY: the input has this share, and the stream has been ordered for reading it.
            letter.extend_from_slice(unsafe { &*self.share(input, at) });
            Ok::<_, Error>(Arc::new(letter))
        };
        let ([receivers, _], whole) = (self.peers(), OnceLock::new());
        for to in receivers {
            let letter = match self.step.shape.action {
                Action::ReduceScatter(_) => copy(to),
                _ => whole.get_or_init(|| copy(0)).clone(),
            };
            self.member.post(self.ticket, to, letter?);
        }
        Ok(())
    }

    unsafe fn collect(&self, [_, output]: [DevicePtr; 2]) -> Result<()> {
        let ([_, senders], action) = (self.peers(), self.step.shape.action);
        for from in senders {
            let letter = self.member.collect(self.start(), self.ticket, from)?;
            // SAFETY: the output has this share, and the stream has been ordered for writing it.
            let share = unsafe {
                &mut *self.share(output, if action == Action::AllGather { from } else { 0 })
            };
            match action {
                Action::AllReduce(how) | Action::ReduceScatter(how) if from > 0 => {
                    (self.step.combine)(share, &letter, how)
                }
                // The tickets have shown that the lengths agree.
                _ => share.copy_from_slice(&letter),
            }
        }
        Ok(())
    }

    unsafe fn await_delivery(&self, _: [DevicePtr; 2]) -> Result<()> {
        let [mut receivers, _] = self.peers();
        receivers.try_for_each(|to| self.member.await_delivery(self.start(), self.ticket, to))
    }
}

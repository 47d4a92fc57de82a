//! Calls that are enqueued together.

use std::fmt;

use gpu_runtime::{Error, ErrorKind, ForeignGroup, Result, Stream};

use crate::calls::Calls;
use crate::communicator::Communicator;
use crate::step::Step;
use crate::{host, link};

/// Calls that start together, so that none waits for a later one. They may be of several ranks,
/// streams and devices of one backend. Nothing is enqueued until [`submit`](Self::submit).
#[derive(Default)]
#[must_use = "a group does nothing until it is submitted"]
pub struct Group<'a> {
    pub(crate) work: ForeignGroup<'a>,
    entries: Vec<Entry<'a>>,
}

pub(crate) struct Entry<'a> {
    pub(crate) communicator: &'a Communicator,
    pub(crate) stream: &'a Stream,
    /// The stream's place among the group's scopes.
    pub(crate) scope: usize,
    pub(crate) step: Step,
}

impl<'a> Group<'a> {
    /// A group with no call.
    pub fn new() -> Self {
        Self::default()
    }

    /// The group's next call, which `communicator` makes on `stream`.
    pub fn on(&mut self, communicator: &'a Communicator, stream: &'a Stream) -> Calls<'_, 'a> {
        Calls { group: Some(self), communicator, stream }
    }

    pub(crate) fn push(&mut self, communicator: &'a Communicator, stream: &'a Stream, step: Step) {
        self.entries.push(Entry { communicator, stream, scope: self.work.stream(stream), step });
    }

    /// Enqueues its calls.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::NotCapturable`] in a capture, and [`ErrorKind::WrongDevice`] for another device's
    ///   buffer. Nothing is enqueued, and the communicators stay usable.
    /// - [`ErrorKind::InvalidArgument`] if a call differs from that of another rank in this process.
    ///   Ranks in different processes cannot be compared, and give a time-out or wrong results.
    /// - [`ErrorKind::Timeout`] and [`ErrorKind::PeerLost`], as [`Communicator`] describes.
    pub fn submit(self) -> Result<()> {
        let Self { work, entries } = self;
        let Some(first) = entries.first().map(|it| it.communicator) else { return Ok(()) };
        let mut ranks: Vec<_> = entries.iter().map(|it| it.communicator).collect();
        ranks.sort_by_key(|&it| std::ptr::from_ref(it));
        ranks.dedup_by_key(|it| std::ptr::from_ref(*it));
        let backend = |it: &'a Communicator| &it.device().info().backend;
        if let Some(other) = ranks.iter().find(|it| backend(it) != backend(first)) {
            let message = format!("one group cannot hold both {first:?} and {other:?}");
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        }
        let _turns: Vec<_> = ranks.iter().map(|it| it.turn.lock()).collect();
        let enqueue = || {
            ranks.iter().try_for_each(|it| it.member.check())?;
            // SAFETY: each step has been checked against its buffers, which `work` declares.
            unsafe {
                match first.link {
                    Some(_) => link::enqueue(work, &entries),
                    None => host::enqueue(work, &entries),
                }
            }
        };
        enqueue().map_err(|error| error.during("a collective").on(first.device()))
    }
}

impl fmt::Debug for Group<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.entries.iter().map(|it| it.step.shape)).finish()
    }
}

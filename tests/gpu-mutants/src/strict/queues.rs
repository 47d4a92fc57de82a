//! The order of work: streams, events and peers.

use std::thread::ThreadId;

use gpu_core::RawHandle;

use super::clock::{Clock, Moment};
use super::{Checked, Id, Ledger, require};
use crate::token::Token;

/// The work behind one vendor's stream, which several stream objects may share.
#[derive(Default)]
pub(super) struct Queue {
    device: usize,
    /// The operations that the next one will come after.
    clock: Clock,
    borrowers: usize,
    is_adopted: bool,
    is_destroyed: bool,
    /// The thread that is capturing foreign work on it.
    capturer: Option<ThreadId>,
}

/// How a stream object came by its queue.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tenure {
    Made,
    Borrowed,
    Adopted,
}

impl Ledger {
    pub(crate) fn make_stream(&mut self, stream: &Token, raw: RawHandle) {
        self.handles.insert(raw, stream.id);
        self.queues.insert(stream.id, Queue { device: stream.device(), ..Queue::default() });
        self.streams.insert(stream.id, (stream.id, Tenure::Made));
    }

    /// Borrows or adopts `raw`. A handle that was never seen is taken to be another library's.
    pub(crate) fn wrap_stream(&mut self, stream: &Token, raw: RawHandle, adopts: bool) -> Checked {
        if !self.handles.contains_key(&raw) {
            self.make_stream(stream, raw);
        }
        let id = self.handles[&raw];
        let queue = self.queue(id);
        require!(!queue.is_destroyed, LiveLender, "{raw:?} has been destroyed");
        require!(queue.device == stream.device(), OwnObjects, "{raw:?} is another device's");
        require!(!(adopts && queue.is_adopted), OneOwner, "{raw:?} is adopted twice");
        queue.is_adopted |= adopts;
        queue.borrowers += usize::from(!adopts);
        self.streams
            .insert(stream.id, (id, if adopts { Tenure::Adopted } else { Tenure::Borrowed }));
        Ok(())
    }

    pub(super) fn release_stream(&mut self, stream: Id) -> Checked {
        let Some((id, tenure)) = self.streams.remove(&stream) else { return Ok(()) };
        let queue = self.queue(id);
        if tenure == Tenure::Borrowed {
            queue.borrowers -= 1;
            return Ok(());
        }
        require!(tenure == Tenure::Adopted || !queue.is_adopted, OneOwner, "its maker dropped it");
        (queue.is_destroyed, queue.clock) = (true, Clock::default());
        require!(
            queue.borrowers == 0,
            LiveLender,
            "it is still borrowed {} times",
            queue.borrowers
        );
        Ok(())
    }

    fn queue(&mut self, id: Id) -> &mut Queue {
        self.queues.get_mut(&id).expect("a queue is never forgotten")
    }

    pub(super) fn queue_of(&self, stream: &Token) -> Id {
        self.streams[&stream.id].0
    }

    /// Counts a call on `stream` as its next operation.
    pub(crate) fn tick(&mut self, stream: &Token) -> Checked<Moment> {
        let id = self.queue_of(stream);
        let finished = self.finished.count(id);
        let queue = self.queue(id);
        require!(!queue.is_destroyed, LiveLender, "it is used after its owner destroyed it");
        let is_alone = queue.capturer.is_none_or(|it| it == std::thread::current().id());
        require!(is_alone, UndisturbedCapture, "another thread is capturing it");
        let moment = (id, queue.clock.count(id).max(finished) + 1);
        queue.clock.add(moment);
        Ok(moment)
    }

    /// [`tick`](Self::tick), giving all that will have finished once that operation has.
    pub(crate) fn mark(&mut self, stream: &Token) -> Checked<Clock> {
        let (id, _) = self.tick(stream)?;
        let clock = &mut self.queues.get_mut(&id).expect("a queue is never forgotten").clock;
        clock.forget(&self.finished);
        Ok(clock.clone())
    }

    /// Whether `earlier` will have finished when the operation `now`, its queue's last, starts.
    pub(super) fn is_before(&self, earlier: Moment, now: Moment) -> bool {
        self.finished.has(earlier) || self.queues[&now.0].clock.has(earlier)
    }

    /// Notes that the caller has been told that `work` has finished.
    pub(crate) fn finish(&mut self, work: &Clock) {
        self.finished.merge(work);
    }

    pub(crate) fn set_capturer(&mut self, stream: &Token, thread: Option<ThreadId>) {
        self.queue(self.queue_of(stream)).capturer = thread;
    }

    pub(crate) fn record(&mut self, stream: &Token, event: &Token) -> Checked {
        stream.check_owns(event)?;
        let clock = self.mark(stream)?;
        self.recordings.insert(event.id, clock);
        Ok(())
    }

    pub(crate) fn recording(&self, event: &Token) -> Clock {
        self.recordings.get(&event.id).cloned().unwrap_or_default()
    }

    pub(crate) fn check_complete(&self, event: &Token) -> Checked {
        let is_complete = self.recording(event).is_within(&self.finished);
        require!(is_complete, CompleteEvents, "nothing has shown that one of them is");
        Ok(())
    }

    pub(crate) fn wait(&mut self, stream: &Token, event: &Token) -> Checked {
        if event.device() != stream.device() {
            self.check_connected(stream, event)?;
        }
        let ((id, _), recording) = (self.tick(stream)?, self.recording(event));
        self.queue(id).clock.merge(&recording);
        Ok(())
    }

    pub(crate) fn connect(&mut self, device: &Token, peer: &Token) {
        self.peers.insert((device.home.id, peer.device()));
    }

    pub(super) fn check_connected(&self, stream: &Token, peer: &Token) -> Checked {
        let (here, there) = (stream.device(), peer.device());
        let is_connected = self.peers.contains(&(stream.home.id, there));
        require!(is_connected, ConnectedPeer, "device {here} has not connected device {there}");
        Ok(())
    }
}

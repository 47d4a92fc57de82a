//! What the ranks in this process know of each other.
//!
//! NCCL lets such ranks write straight into each other's buffers, so it is only safe once their calls
//! are known to agree. Each call therefore gets a *ticket*, which the matching calls of the other ranks
//! get too, and the first to hold a ticket leaves its shape for the rest to compare. CPU ranks also
//! leave their data here.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use gpu_runtime::{Error, ErrorKind, Result};
use parking_lot::{Condvar, Mutex};

use crate::communicator::Id;
use crate::step::{Action, Shape};

/// Far more than NCCL has been run with.
const MOST_RANKS: usize = 1 << 20;

static ROSTERS: Mutex<Vec<(Id, Weak<Roster>)>> = Mutex::new(Vec::new());

/// A sender and a receiver, or `None` for the collectives of all ranks. Calls on one lane match in order.
type Lane = Option<(usize, usize)>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Ticket(Lane, u64);

struct Roster {
    ranks: usize,
    state: Mutex<State>,
    has_changed: Condvar,
}

#[derive(Default)]
struct State {
    /// For each rank that has joined here, why it has left, if it has.
    members: HashMap<usize, Option<String>>,
    /// A rank that gave up before all had joined.
    quitter: Option<usize>,
    /// How many calls a rank has made on a lane. A rank that sends to itself counts its receives apart.
    counts: HashMap<(usize, Lane, bool), u64>,
    /// The first rank to make a call, its shape, and how many others here have still to make it.
    calls: HashMap<Ticket, (usize, Shape, usize)>,
    /// By ticket, sender and receiver.
    letters: HashMap<(Ticket, usize, usize), Arc<Vec<u8>>>,
}

impl State {
    /// The rank whose leaving makes a wait for `peer` hopeless, and how it left.
    fn absence(&self, peer: usize) -> Option<(usize, &str)> {
        let gone = self.quitter.unwrap_or(peer);
        Some((gone, self.members.get(&gone)?.as_deref()?))
    }
}

/// One rank. It is present until it fails, or until it and its work are gone.
pub(crate) struct Member {
    roster: Arc<Roster>,
    pub(crate) rank: usize,
    pub(crate) ranks: usize,
    pub(crate) timeout: Duration,
    failure: OnceLock<Error>,
}

pub(crate) fn check_rank(rank: usize, ranks: usize) -> Result<()> {
    let missing = || invalid(format!("there is no rank {rank} among {ranks}"));
    if rank < ranks { Ok(()) } else { Err(missing()) }
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

impl Member {
    pub(crate) fn enrol(id: &Id, rank: usize, ranks: usize, timeout: Duration) -> Result<Self> {
        check_rank(rank, ranks)?;
        if ranks > MOST_RANKS {
            return Err(invalid(format!("{ranks} ranks are more than the limit, {MOST_RANKS}")));
        }
        let mut rosters = ROSTERS.lock();
        rosters.retain(|(_, roster)| roster.strong_count() > 0);
        let known = rosters.iter().filter(|it| it.0 == *id).find_map(|it| it.1.upgrade());
        let roster = known.unwrap_or_else(|| {
            let new =
                Arc::new(Roster { ranks, state: Mutex::default(), has_changed: Condvar::new() });
            rosters.push((*id, Arc::downgrade(&new)));
            new
        });
        if roster.ranks != ranks {
            return Err(invalid(format!("this id is for {} ranks, and not {ranks}", roster.ranks)));
        }
        match roster.state.lock().members.entry(rank) {
            Entry::Occupied(_) => {
                return Err(invalid(format!("rank {rank} has already used this id")));
            }
            Entry::Vacant(place) => place.insert(None),
        };
        roster.has_changed.notify_all();
        Ok(Self { roster, rank, ranks, timeout, failure: OnceLock::new() })
    }

    /// Fails if it has ever failed.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// Leaves for good. Gives the first cause.
    pub(crate) fn fail(&self, cause: Error) -> Error {
        self.leave(format!("failed ({})", cause.message()));
        self.failure.get_or_init(|| cause).clone()
    }

    fn leave(&self, how: String) {
        self.roster.state.lock().members.entry(self.rank).or_default().get_or_insert(how);
        self.roster.has_changed.notify_all();
    }

    pub(crate) fn timed_out(&self, what: &str) -> Error {
        let message = format!("rank {} waited {:?} for {what}", self.rank, self.timeout);
        Error::new(ErrorKind::Timeout, message)
    }

    /// Numbers its next call, and compares that with the other ranks'.
    pub(crate) fn ticket(&self, shape: Shape) -> Result<Ticket> {
        let mut state = self.roster.state.lock();
        let (lane, others) = match shape.action {
            Action::Send { from, to } | Action::Receive { from, to } => (
                Some((from, to)),
                usize::from([from, to].iter().all(|it| state.members.contains_key(it))),
            ),
            _ => (None, state.members.len() - 1),
        };
        let is_receive = matches!(shape.action, Action::Receive { .. });
        let count = state.counts.entry((self.rank, lane, is_receive)).or_default();
        let ticket = Ticket(lane, std::mem::replace(count, *count + 1));
        let (first, theirs, left) =
            state.calls.remove(&ticket).unwrap_or((self.rank, shape, others + 1));
        if left > 1 {
            state.calls.insert(ticket, (first, theirs, left - 1));
        }
        drop(state);
        if theirs == shape || lane.is_some() && theirs.bytes == shape.bytes {
            return Ok(ticket);
        }
        Err(self.fail(invalid(format!(
            "rank {} makes {shape}, where rank {first} made {theirs}",
            self.rank
        ))))
    }

    /// Waits until `find` gives something, as long as `peer` is present. The time-out counts from `start`.
    fn wait_for<T>(
        &self,
        start: Instant,
        peer: usize,
        what: &str,
        mut find: impl FnMut(&mut State) -> Option<T>,
    ) -> Result<T> {
        let mut state = self.roster.state.lock();
        let error = loop {
            if let Some(found) = find(&mut state) {
                return Ok(found);
            } else if let Some((gone, how)) = state.absence(peer) {
                let message = format!("rank {} needs rank {gone}, which {how}", self.rank);
                break Error::new(ErrorKind::PeerLost, message);
            } else if start.elapsed() >= self.timeout {
                break self.timed_out(&format!("rank {peer} {what}"));
            }
            self.roster
                .has_changed
                .wait_for(&mut state, self.timeout.saturating_sub(start.elapsed()));
        };
        drop(state);
        Err(self.fail(error))
    }

    /// Waits until every rank has joined in this process.
    pub(crate) fn await_all(&self) -> Result<()> {
        let (start, what) = (Instant::now(), "to join. CPU ranks must all be in one process");
        let has_joined = |peer| {
            move |it: &mut State| {
                (it.quitter.is_none() && it.members.contains_key(&peer)).then_some(())
            }
        };
        let joined =
            (0..self.ranks).try_for_each(|peer| self.wait_for(start, peer, what, has_joined(peer)));
        if joined.is_err() {
            self.roster.state.lock().quitter.get_or_insert(self.rank);
            self.roster.has_changed.notify_all();
        }
        joined
    }

    pub(crate) fn post(&self, ticket: Ticket, to: usize, letter: Arc<Vec<u8>>) {
        self.roster.state.lock().letters.insert((ticket, self.rank, to), letter);
        self.roster.has_changed.notify_all();
    }

    pub(crate) fn collect(
        &self,
        start: Instant,
        ticket: Ticket,
        from: usize,
    ) -> Result<Arc<Vec<u8>>> {
        let letter = self
            .wait_for(start, from, "to send", |it| it.letters.remove(&(ticket, from, self.rank)));
        self.roster.has_changed.notify_all();
        letter
    }

    /// Waits until rank `to` has collected what was posted to it.
    pub(crate) fn await_delivery(&self, start: Instant, ticket: Ticket, to: usize) -> Result<()> {
        self.wait_for(start, to, "to receive", |it| {
            (!it.letters.contains_key(&(ticket, self.rank, to))).then_some(())
        })
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.leave("was dropped".into());
    }
}

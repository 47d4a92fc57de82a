use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpu_core::Result;

use super::Context;
use crate::sync::{Mutex, rank};

/// A number that this process never gives out again. It is never 0, and later ones are larger.
pub(crate) fn unique_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// Something on a device that finishes counts in order: a timeline, or another process's event.
pub(crate) trait Progress: Send + Sync {
    fn id(&self) -> u64;
    fn context(&self) -> &Arc<Context>;
    /// Whether `count` has finished, asking the driver if that is not known. Never blocks.
    fn poll(&self, count: u64) -> Result<bool>;
    fn block(&self, count: u64) -> Result<()>;
    /// Whether some of its work will never be sent, so that an error in polling is for good.
    fn has_failed(&self) -> bool {
        false
    }

    /// Lets go of what it can, once it is known that some of its work will never finish.
    fn give_up(&self) {}
}

/// One entry's place in a [`Waitlist`]. Tickets sort by source, then by when they come due.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Ticket {
    source: u64,
    count: u64,
    serial: u64,
}

impl Ticket {
    pub(super) fn new(source: &dyn Progress, count: u64) -> Self {
        Self { source: source.id(), count, serial: unique_id() }
    }
}

type Entry<T> = (Arc<dyn Progress>, T);

/// Things that each wait for a count.
///
/// Only the oldest entry of each source needs asking about, so a look costs one question for each
/// source, however many entries there are. Entries are handed back to be dropped, since dropping one
/// may come back here.
pub(super) struct Waitlist<T>(Mutex<rank::Leaf, BTreeMap<Ticket, Entry<T>>>);

impl<T> Default for Waitlist<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Waitlist<T> {
    pub(super) fn insert(&self, ticket: Ticket, entry: Entry<T>) -> Option<Entry<T>> {
        self.0.lock().insert(ticket, entry)
    }

    pub(super) fn remove(&self, ticket: Ticket) -> Option<Entry<T>> {
        self.0.lock().remove(&ticket)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub(super) fn take_all(&self) -> impl Iterator<Item = Entry<T>> + use<T> {
        std::mem::take(&mut *self.0.lock()).into_values()
    }

    /// Removes, one at a time, the entries for which `judge` has a verdict. After one for which it
    /// has none, the rest of that source are passed over.
    pub(super) fn take_due<V>(
        &self,
        mut judge: impl FnMut(&dyn Progress, u64) -> Option<V>,
    ) -> impl Iterator<Item = (T, V)> {
        let mut from = Ticket { source: 0, count: 0, serial: 0 };
        std::iter::from_fn(move || {
            loop {
                let (ticket, source) =
                    self.0.lock().range(from..).next().map(|(at, entry)| (*at, entry.0.clone()))?;
                match judge(&*source, ticket.count).map(|verdict| (self.remove(ticket), verdict)) {
                    Some((Some((_, item)), verdict)) => return Some((item, verdict)),
                    Some((None, _)) => {}
                    None => from.source = ticket.source + 1,
                }
            }
        })
    }
}

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::{Stamps, Timeline};
use crate::sync::{AtomicU8, AtomicU64, Mutex, RwLock};

/// `visits` is not empty.
const VISITED: u8 = 1;
/// A graph or a second handle reaches it too, which the borrow checker does not see.
const ALIASED: u8 = 2;

/// The last use and the last write of one allocation, on every stream that has touched it.
///
/// The stream that allocated it is its home. While no other has visited, a use costs two stores.
pub(crate) struct Usage {
    home: Option<Arc<Timeline>>,
    home_use: AtomicU64,
    home_write: AtomicU64,
    flags: AtomicU8,
    visits: Mutex<SmallVec<[Visit; 1]>>,
    /// Stands in for a borrow of aliased memory, from finding its conflicts until it is stamped.
    pub(super) turn: RwLock<()>,
}

#[derive(Clone)]
struct Visit {
    /// A timeline lasts until its work has finished. After that a buffer must not keep it.
    timeline: Weak<Timeline>,
    last_use: u64,
    last_write: u64,
}

impl Visit {
    fn unfinished(&self) -> Option<Arc<Timeline>> {
        self.timeline.upgrade().filter(|timeline| !timeline.has_passed(self.last_use))
    }
}

impl Usage {
    /// For memory that is ready for any stream.
    pub(crate) fn unused() -> Self {
        Self::born(None, 0)
    }

    /// For memory that `home` allocated as its operation `count`.
    pub(crate) fn born(home: Option<Arc<Timeline>>, count: u64) -> Self {
        Self {
            home,
            home_use: AtomicU64::new(count),
            home_write: AtomicU64::new(count),
            flags: AtomicU8::new(0),
            visits: Mutex::default(),
            turn: RwLock::new(()),
        }
    }

    #[inline]
    pub(super) fn is_home(&self, timeline: &Arc<Timeline>) -> bool {
        self.home.as_ref().is_some_and(|home| Arc::ptr_eq(home, timeline))
    }

    /// Whether only its home knows of it.
    #[inline]
    pub(crate) fn is_private(&self) -> bool {
        self.flags.load(Acquire) == 0
    }

    pub(crate) fn is_aliased(&self) -> bool {
        self.flags.load(Acquire) & ALIASED != 0
    }

    pub(crate) fn add_alias(&self) {
        self.flags.fetch_or(ALIASED, AcqRel);
    }

    /// For the sole owner, once every alias is gone.
    pub(crate) fn forget_aliases(&self) {
        self.flags.fetch_and(VISITED, AcqRel);
    }

    /// Adds to `stamps` what a read or a `write` must come after, on all streams but `except`.
    pub(crate) fn conflicts(
        &self,
        write: bool,
        except: Option<&Arc<Timeline>>,
        stamps: &mut Stamps,
    ) {
        let mut add = |timeline: &Arc<Timeline>, last_use: u64, last_write: u64| {
            if except.is_none_or(|except| !Arc::ptr_eq(except, timeline)) {
                stamps.add(timeline, if write { last_use } else { last_write });
            }
        };
        if self.flags.load(Acquire) & VISITED != 0 {
            // One visiting reader passes over the others without touching their timelines.
            let visiting_reader = !write && except.is_some_and(|it| !self.is_home(it));
            self.edit_visits(|visits| {
                visits.retain(|visit| match visiting_reader && visit.last_write == 0 {
                    true => visit.timeline.strong_count() > 0,
                    false => visit
                        .unfinished()
                        .inspect(|it| add(it, visit.last_use, visit.last_write))
                        .is_some(),
                });
            });
        }
        // After the visits: a write to another part of it stamps the home, then drops those it covers.
        if let Some(home) = &self.home {
            add(home, self.home_use.load(Acquire), self.home_write.load(Acquire));
        }
    }

    /// What the host must wait for before it reads, or writes.
    pub(crate) fn pending(&self, write: bool) -> Stamps {
        let mut stamps = Stamps::default();
        self.conflicts(write, None, &mut stamps);
        stamps
    }

    /// The uses that its home stream is not ordered after.
    pub(crate) fn visitors(&self) -> Stamps {
        let mut stamps = Stamps::default();
        self.conflicts(true, self.home.as_ref(), &mut stamps);
        stamps
    }

    /// Notes a use by the home stream, which holds its own lock.
    #[inline]
    pub(super) fn note_at_home(&self, count: u64, write: bool) {
        self.home_use.store(count, Release);
        if write {
            self.home_write.store(count, Release);
        }
    }

    /// Notes a use as `timeline`'s operation `count`, which is ordered after `waited`.
    pub(super) fn note(&self, timeline: &Arc<Timeline>, count: u64, write: bool, waited: &Stamps) {
        let at_home = self.is_home(timeline);
        if at_home {
            self.note_at_home(count, write);
            if !write || self.flags.load(Acquire) & VISITED == 0 {
                return;
            }
        }
        self.edit_visits(|visits| {
            if write {
                // Every later use waits for this write, and so for all that it waited for.
                visits.retain(|visit| !waited.covers(visit.timeline.as_ptr(), visit.last_use));
            }
            if !at_home {
                let last_write = if write { count } else { 0 };
                merge(
                    visits,
                    &Visit { timeline: Arc::downgrade(timeline), last_use: count, last_write },
                );
            }
        });
    }

    /// Treats all of `work` as writes, for memory whose real history is lost.
    pub(crate) fn assume_written_by(&self, work: &Stamps) {
        work.iter()
            .for_each(|stamp| self.note(&stamp.timeline, stamp.count, true, &Stamps::default()));
    }

    /// The same history, for a part of this allocation that will be tracked alone.
    pub(crate) fn fork(&self) -> Self {
        let part = Self::born(self.home.clone(), 0);
        part.absorb(self);
        part
    }

    /// Takes over the history of `other`, which has the same home. Nothing is using `self`.
    pub(crate) fn absorb(&self, other: &Self) {
        self.home_use.fetch_max(other.home_use.load(Acquire), AcqRel);
        self.home_write.fetch_max(other.home_write.load(Acquire), AcqRel);
        let theirs = other.visits.lock().clone();
        self.edit_visits(|visits| {
            visits.retain(|visit| visit.unfinished().is_some());
            theirs.iter().for_each(|visit| merge(visits, visit));
        });
    }

    fn edit_visits(&self, edit: impl FnOnce(&mut SmallVec<[Visit; 1]>)) {
        let mut visits = self.visits.lock();
        edit(&mut visits);
        if visits.is_empty() == (self.flags.load(Relaxed) & VISITED != 0) {
            self.flags.fetch_xor(VISITED, AcqRel);
        }
    }
}

fn merge(visits: &mut SmallVec<[Visit; 1]>, new: &Visit) {
    match visits.iter_mut().find(|visit| visit.timeline.ptr_eq(&new.timeline)) {
        Some(visit) => {
            visit.last_use = visit.last_use.max(new.last_use);
            visit.last_write = visit.last_write.max(new.last_write);
        }
        None => visits.push(new.clone()),
    }
}

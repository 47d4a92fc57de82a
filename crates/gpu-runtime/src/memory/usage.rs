use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::{Arc, Weak};

use crate::progress::{Stamps, Timeline, unique_id};
use crate::sync::{AtomicU8, AtomicU64, Mutex, RwLock, rank};

/// `visits` is not empty.
const VISITED: u8 = 1;
/// A graph or a second handle reaches it too, which the borrow checker does not see.
const ALIASED: u8 = 2;
/// Such an alias may write it.
const ALIAS_WRITES: u8 = 4;

/// The last use and the last write of one allocation, on every stream that has touched it.
///
/// While only its home stream has, a use costs two stores. Another stream's first read takes a lock
/// and registers a [`Reader`], and its later reads only update that. So any number of threads can
/// read the same weights without writing to the same memory.
///
/// Borrows normally keep a write away from all other uses while it is being enqueued. The halves of a
/// split view are the exception. They cannot conflict with each other, but each may edit this record
/// at the same time, and neither may lose the other's stamps.
pub(crate) struct Usage {
    home: Option<Arc<Timeline>>,
    home_use: AtomicU64,
    home_write: AtomicU64,
    /// Names what visitors have written, or is 0 until a reader needs a name for it.
    version: AtomicU64,
    flags: AtomicU8,
    visits: Mutex<rank::Visits, Visits>,
    /// Stands in for a borrow of aliased memory, from finding its conflicts until it is stamped.
    pub(crate) borrow: RwLock<()>,
}

/// Stands for all the writes that an allocation has had. It differs after any further write.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Contents {
    /// No other allocation ever has the same.
    pub(crate) version: u64,
    home_write: u64,
}

/// A timeline lasts until its work has finished, and a buffer must not keep another device open
/// after that. So visits hold timelines weakly.
#[derive(Default)]
struct Visits {
    writes: Vec<(Weak<Timeline>, u64)>,
    readers: Vec<Arc<Reader>>,
}

/// One stream's latest read of one allocation.
pub(crate) struct Reader {
    timeline: Weak<Timeline>,
    /// [`UNLISTED`] while the allocation's visits do not include this reader.
    last_read: AtomicU64,
}

const UNLISTED: u64 = 0;

impl Reader {
    pub(crate) fn new(timeline: &Arc<Timeline>) -> Arc<Self> {
        Arc::new(Self { timeline: Arc::downgrade(timeline), last_read: AtomicU64::new(UNLISTED) })
    }

    /// Whether it must stay in the list, given whether its unfinished read `is_needed`.
    fn stays(&self, is_needed: impl FnOnce(&Arc<Timeline>, u64) -> bool) -> bool {
        let count = self.last_read.load(Acquire);
        // A read that comes at this very moment either defeats the exchange, or sees it.
        unfinished(&self.timeline, count).is_some_and(|timeline| is_needed(&timeline, count))
            || self.last_read.compare_exchange(count, UNLISTED, AcqRel, Acquire).is_err()
    }
}

fn unfinished(timeline: &Weak<Timeline>, count: u64) -> Option<Arc<Timeline>> {
    timeline.upgrade().filter(|timeline| !timeline.is_known_finished(count))
}

impl Visits {
    /// Shows `is_needed` each unfinished write, and forgets all but those that it needs.
    fn keep_writes(&mut self, mut is_needed: impl FnMut(&Arc<Timeline>, u64) -> bool) {
        self.writes.retain(|(timeline, count)| {
            unfinished(timeline, *count).is_some_and(|timeline| is_needed(&timeline, *count))
        });
    }

    /// The same for reads.
    fn keep_reads(&mut self, mut is_needed: impl FnMut(&Arc<Timeline>, u64) -> bool) {
        self.readers.retain(|reader| reader.stays(&mut is_needed));
    }

    fn add_write(&mut self, timeline: Weak<Timeline>, count: u64) {
        if let Some(last) = self.writes.last_mut().filter(|last| last.0.ptr_eq(&timeline)) {
            return last.1 = last.1.max(count);
        }
        // Clearing out only when the list would grow, and then making room, keeps the cost level.
        if self.writes.len() == self.writes.capacity() {
            self.keep_writes(|_, _| true);
            self.writes.reserve(self.writes.len());
        }
        self.writes.push((timeline, count));
    }

    fn add_reader(&mut self, reader: Arc<Reader>) {
        if self.readers.len() == self.readers.capacity() {
            self.keep_reads(|_, _| true);
            self.readers.reserve(self.readers.len());
        }
        self.readers.push(reader);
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
            version: AtomicU64::new(0),
            flags: AtomicU8::new(0),
            visits: Mutex::default(),
            borrow: RwLock::new(()),
        }
    }

    #[inline]
    pub(crate) fn is_home(&self, timeline: &Arc<Timeline>) -> bool {
        self.home.as_ref().is_some_and(|home| Arc::ptr_eq(home, timeline))
    }

    /// Whether only its home knows of it.
    #[inline]
    pub(crate) fn is_private(&self) -> bool {
        self.flags.load(Acquire) == 0
    }

    /// Whether `timeline` can read or `write` it with no lock and no wait, and then
    /// [note that at home](Self::note_at_home).
    #[inline(always)]
    pub(crate) fn is_free_at_home(&self, timeline: &Arc<Timeline>, write: bool) -> bool {
        let obstacles = if write { VISITED | ALIASED } else { VISITED | ALIAS_WRITES };
        self.is_home(timeline) && self.flags.load(Acquire) & obstacles == 0
    }

    /// Whether `timeline` is its home, and wrote it with operation `count`.
    #[inline(always)]
    pub(crate) fn was_written_at_home(&self, timeline: &Arc<Timeline>, count: u64) -> bool {
        self.is_home(timeline) && self.home_write.load(Relaxed) == count
    }

    pub(crate) fn is_aliased(&self) -> bool {
        self.flags.load(Acquire) & ALIASED != 0
    }

    pub(crate) fn add_alias(&self, writes: bool) {
        self.flags.fetch_or(if writes { ALIASED | ALIAS_WRITES } else { ALIASED }, AcqRel);
    }

    /// For the sole owner, once every alias is gone.
    pub(crate) fn forget_aliases(&self) {
        self.flags.fetch_and(VISITED, AcqRel);
    }

    /// Its contents now, unless an alias could change them at any moment.
    #[inline(always)]
    pub(crate) fn steady_contents(&self) -> Option<Contents> {
        (self.flags.load(Acquire) & ALIAS_WRITES == 0).then(|| self.contents())
    }

    #[inline(always)]
    fn contents(&self) -> Contents {
        Contents { version: self.version.load(Acquire), home_write: self.home_write.load(Acquire) }
    }

    /// The contents that a read by `timeline` finds, if that read needs a [`Reader`].
    pub(crate) fn contents_for_reader(&self, timeline: &Arc<Timeline>) -> Option<Contents> {
        if self.is_home(timeline) && self.flags.load(Acquire) & VISITED == 0 {
            return None;
        }
        if self.version.load(Acquire) == 0 {
            let _ = self.version.compare_exchange(0, unique_id(), AcqRel, Acquire);
        }
        Some(self.contents()).filter(|contents| contents.version != 0)
    }

    /// Adds to `stamps` what a read or a `write` must come after, on all streams but `except`.
    pub(crate) fn conflicts(
        &self,
        write: bool,
        except: Option<&Arc<Timeline>>,
        stamps: &mut Stamps,
    ) {
        let mut add = |timeline: &Arc<Timeline>, count: u64| {
            if except.is_none_or(|except| !Arc::ptr_eq(except, timeline)) {
                stamps.add(timeline, count);
            }
            true
        };
        if self.flags.load(Acquire) & VISITED != 0 {
            self.edit_visits(|visits| {
                visits.keep_writes(&mut add);
                if write {
                    visits.keep_reads(&mut add);
                }
            });
        }
        // After the visits: a write to another part of it stamps the home, then drops those it covers.
        if let Some(home) = &self.home {
            add(home, if write { &self.home_use } else { &self.home_write }.load(Acquire));
        }
    }

    /// What the host must wait for before it reads, or writes.
    pub(crate) fn pending(&self, write: bool) -> Stamps {
        let mut stamps = Stamps::default();
        self.conflicts(write, None, &mut stamps);
        stamps
    }

    /// For the sole owner: the uses that its home stream is not ordered after. If there are none, it
    /// has no visits afterwards.
    pub(crate) fn visitors(&self) -> Stamps {
        let mut stamps = Stamps::default();
        if self.flags.load(Acquire) & VISITED != 0 {
            let mut keep = |timeline: &Arc<Timeline>, count: u64, write: bool| {
                if !self.is_home(timeline) {
                    stamps.add(timeline, count);
                    return true;
                }
                self.home_use.fetch_max(count, AcqRel);
                if write {
                    self.home_write.fetch_max(count, AcqRel);
                }
                false
            };
            self.edit_visits(|visits| {
                visits.keep_writes(|timeline, count| keep(timeline, count, true));
                visits.keep_reads(|timeline, count| keep(timeline, count, false));
            });
        }
        stamps
    }

    /// Notes a use by the home stream, whose gate is locked.
    #[inline(always)]
    pub(crate) fn note_at_home(&self, count: u64, write: bool) {
        self.home_use.store(count, Release);
        if write {
            self.home_write.store(count, Release);
        }
    }

    /// Notes a read as operation `count` of `reader`'s stream, whose gate is locked.
    #[inline(always)]
    pub(crate) fn note_read(&self, reader: &Arc<Reader>, count: u64) {
        if reader.last_read.swap(count, AcqRel) == UNLISTED {
            self.list(reader);
        }
    }

    #[inline(never)]
    fn list(&self, reader: &Arc<Reader>) {
        self.edit_visits(|visits| visits.add_reader(reader.clone()));
    }

    /// Notes a write as operation `count` of `timeline`, which is ordered after `waited`.
    pub(crate) fn note_write(&self, timeline: &Arc<Timeline>, count: u64, waited: &Stamps) {
        let at_home = self.is_home(timeline);
        if at_home {
            self.note_at_home(count, true);
            if self.flags.load(Acquire) & VISITED == 0 {
                return;
            }
        }
        self.edit_visits(|visits| {
            // Every later use waits for this write, and so for all that comes before it.
            let is_apart = |other: &Arc<Timeline>, at: u64| {
                !(Arc::ptr_eq(other, timeline) && at <= count || waited.covers(other, at))
            };
            visits.keep_writes(is_apart);
            visits.keep_reads(is_apart);
            if !at_home {
                visits.add_write(Arc::downgrade(timeline), count);
            }
        });
        // After the flag is set, or a reader of the other half could name contents that it has not seen.
        if !at_home {
            self.version.store(0, Release);
        }
    }

    /// Treats all of `work` as writes, for memory with no home whose real history is lost.
    pub(crate) fn assume_written_by(&self, work: &Stamps) {
        self.edit_visits(|visits| {
            work.iter().for_each(|it| visits.add_write(Arc::downgrade(&it.timeline), it.count));
        });
    }

    /// The same history, for a part of this allocation that will be tracked alone.
    pub(crate) fn fork(&self) -> Self {
        let part = Self::born(self.home.clone(), 0);
        part.absorb(self);
        part
    }

    /// Takes over the history of `other`, which has the same home. Nothing is using `other`.
    pub(crate) fn absorb(&self, other: &Self) {
        self.home_use.fetch_max(other.home_use.load(Acquire), AcqRel);
        self.home_write.fetch_max(other.home_write.load(Acquire), AcqRel);
        self.version.store(0, Release);
        if other.flags.load(Acquire) & VISITED == 0 {
            return;
        }
        // One stamp for each stream, however many pieces have brought theirs.
        let (mut writes, mut reads) = (Stamps::default(), Stamps::default());
        other.edit_visits(|visits| {
            visits.keep_writes(|timeline, count| (writes.add(timeline, count), true).1);
            visits.keep_reads(|timeline, count| (reads.add(timeline, count), true).1);
        });
        self.assume_written_by(&writes);
        reads.iter().for_each(|read| self.note_read(&Reader::new(&read.timeline), read.count));
        // Again, since a reader may have named the contents without seeing those writes.
        self.version.store(0, Release);
    }

    fn edit_visits(&self, edit: impl FnOnce(&mut Visits)) {
        let mut visits = self.visits.lock();
        edit(&mut visits);
        let is_empty = visits.writes.is_empty() && visits.readers.is_empty();
        if is_empty == (self.flags.load(Relaxed) & VISITED != 0) {
            self.flags.fetch_xor(VISITED, AcqRel);
        }
    }
}

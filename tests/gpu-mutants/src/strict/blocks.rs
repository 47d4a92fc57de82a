//! The memory that devices and pools have given out, and the work that uses it.

use std::collections::VecDeque;
use std::ops::Range;

use gpu_core::{Attachment, Capability, DevicePtr, MemoryKind, downcast};

use super::clock::{Clock, Moment};
use super::{Checked, Id, Ledger, require};
use crate::stream::WrappedStream;
use crate::token::Token;

/// How many unfinished accesses a block remembers. Forgetting one can only hide a race.
const REMEMBERED: usize = 32;

/// A device's index, and an address.
pub(super) type Place = (usize, u64);

/// What a block truly is. It is never [`MemoryKind::Unknown`].
pub(crate) type Kind = MemoryKind;

/// One allocation, mapping or variable.
pub(super) struct Block {
    end: u64,
    kind: Kind,
    owner: Id,
    /// For a pool's block, the operation that allocated it.
    pub(super) allocated: Option<Moment>,
    pub(super) uses: Clock,
    accesses: VecDeque<Access>,
    reach: Reach,
}

/// Which streams managed memory's attachment lets in.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    All,
    None,
    Only(Id),
}

struct Access {
    bytes: Range<u64>,
    writes: bool,
    moment: Moment,
}

/// The bytes at one end of a copy or a fill, as the caller describes them.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: DevicePtr,
    pub(super) bytes: usize,
    pub(super) kind: MemoryKind,
    pub(super) writes: bool,
}

impl Span {
    pub(super) fn range(self) -> Range<u64> {
        self.start.0..self.start.0.saturating_add(self.bytes as u64)
    }
}

impl Ledger {
    /// Notes memory that lives as long as `owner`.
    pub(crate) fn add_block(&mut self, owner: &Token, start: DevicePtr, bytes: usize, kind: Kind) {
        self.insert(owner.id, (owner.device(), start.0), bytes, kind);
    }

    fn insert(&mut self, owner: Id, place: Place, bytes: usize, kind: Kind) -> &mut Block {
        self.object(owner).blocks.insert(place);
        self.blocks.entry(place).or_insert_with(|| Block {
            end: place.1 + bytes as u64,
            kind,
            owner,
            allocated: None,
            uses: Clock::default(),
            accesses: VecDeque::new(),
            reach: Reach::All,
        })
    }

    pub(super) fn remove_block(&mut self, place: Place) -> Option<Block> {
        let block = self.blocks.remove(&place)?;
        self.objects.entry(block.owner).and_modify(|owner| _ = owner.blocks.remove(&place));
        // An empty view may point at a part of a range that is no longer mapped.
        if block.kind != Kind::Mapped {
            self.freed.insert(place.1, block.end);
        }
        Some(block)
    }

    fn find(&self, device: usize, address: u64) -> Option<(Place, &Block)> {
        let (&place, block) = self.blocks.range((device, 0)..=(device, address)).next_back()?;
        (address < block.end).then_some((place, block))
    }

    fn find_anywhere(&self, address: u64) -> Option<(Place, &Block)> {
        let last = self.blocks.last_key_value()?.0.0;
        (0..=last).find_map(|device| self.find(device, address))
    }

    pub(super) fn is_device_memory(&self, device: usize, address: DevicePtr) -> bool {
        self.find(device, address.0)
            .is_some_and(|it| matches!(it.1.kind, Kind::Device | Kind::Mapped))
    }

    /// The blocks of `holder`'s device that `span` lies in. Ordinary host memory is in none.
    fn resolve(&self, holder: &Token, span: Span) -> Checked<Vec<Place>> {
        let (Span { start, bytes, kind, .. }, device) = (span, holder.device());
        require!(bytes > 0, NotZero, "0 bytes at {start:?}");
        let may_be_ordinary = holder.has_capability(Capability::HostAddressable);
        let Some((place, first)) = self.find(device, start.0) else {
            if let Some(((other, _), block)) = self.find_anywhere(start.0) {
                let is_host = may_be_ordinary && matches!(block.kind, Kind::Pinned { .. });
                require!(is_host, OwnObjects, "{start:?} is device {other}'s, not {device}'s");
            }
            require!(may_be_ordinary, LiveMemory, "{start:?} is in no allocation");
            require!(kind == MemoryKind::Unknown, TrueKind, "{start:?} is ordinary, not {kind:?}");
            return Ok(Vec::new());
        };
        let is_true = kind == MemoryKind::Unknown || kind == first.kind;
        require!(is_true, TrueKind, "{start:?} is {:?}, not {kind:?}", first.kind);
        let (mut places, mut end) = (vec![place], first.end);
        while end < span.range().end {
            let next = self.blocks.get(&(device, end));
            let next = next.filter(|it| it.kind == Kind::Mapped && it.owner == first.owner);
            require!(next.is_some(), InBounds, "{bytes} bytes at {start:?} run past {end:#x}");
            places.push((device, end));
            end = next.map_or(end, |it| it.end);
        }
        Ok(places)
    }

    /// Notes that the operation `now` needs the block at `place`.
    fn use_block(&mut self, holder: &Token, place: Place, now: Moment) -> Checked {
        let (block, at) = (&self.blocks[&place], DevicePtr(place.1));
        let exists = block.allocated.is_none_or(|allocated| self.is_before(allocated, now));
        require!(exists, UseAfterAllocation, "another stream allocated {at:?}");
        let is_let_in = [Reach::All, Reach::Only(now.0)].contains(&block.reach)
            || holder.has_capability(Capability::ConcurrentManagedAccess);
        require!(is_let_in, KeptAttachment, "{at:?} is attached elsewhere");
        let uses = &mut self.blocks.get_mut(&place).expect("it was just found").uses;
        uses.forget(&self.finished);
        uses.add(now);
        Ok(())
    }

    /// Checks and notes that the operation `now` reads or writes `span`, on `holder`'s device.
    pub(super) fn access(&mut self, holder: &Token, span: Span, now: Moment) -> Checked {
        let (bytes, writes) = (span.range(), span.writes);
        for place in self.resolve(holder, span)? {
            let races = |it: &Access| {
                (writes || it.writes)
                    && it.bytes.start < bytes.end
                    && bytes.start < it.bytes.end
                    && !self.is_before(it.moment, now)
            };
            let is_alone = !self.blocks[&place].accesses.iter().any(races);
            require!(is_alone, NoRace, "it is not ordered after another use of {:?}", span.start);
            self.use_block(holder, place, now)?;
            let accesses = &mut self.blocks.get_mut(&place).expect("it was just found").accesses;
            if accesses.len() == REMEMBERED {
                accesses.pop_front();
            }
            accesses.push_back(Access { bytes: bytes.clone(), writes, moment: now });
        }
        Ok(())
    }

    /// Checks and notes a word of a kernel's arguments, which may or may not be an address.
    pub(super) fn pass_word(&mut self, stream: &Token, word: u64, now: Moment) -> Checked {
        if let Some((place, _)) = self.find(stream.device(), word) {
            return self.use_block(stream, place, now);
        }
        // With one address space, the host may have been given the addresses since.
        if !stream.has_capability(Capability::HostAddressable) {
            require!(
                self.find_anywhere(word).is_none(),
                OwnObjects,
                "{word:#x} is another device's"
            );
            let was_freed = self.freed.range(..=word).next_back().is_some_and(|it| word < *it.1);
            require!(!was_freed, LiveMemory, "the argument {word:#x} has been freed");
        }
        Ok(())
    }

    pub(crate) fn allocate(&mut self, pool: Id, place: Place, bytes: usize, now: Moment) {
        self.insert(pool, place, bytes, Kind::Device).allocated = Some(now);
    }

    fn allocation(&self, pool: Id, place: Place) -> Checked<&Block> {
        let is_live = self.blocks.get(&place).is_some_and(|block| block.owner == pool);
        require!(is_live, FreeOnce, "{:#x} is not", place.1);
        Ok(&self.blocks[&place])
    }

    pub(crate) fn free(&mut self, pool: Id, stream: &Token, address: DevicePtr) -> Checked {
        let (now, place) = (self.tick(stream)?, (stream.device(), address.0));
        let block = self.allocation(pool, place)?;
        let is_last = block.uses.latest().chain(block.allocated).all(|it| self.is_before(it, now));
        require!(is_last, FreeAfterUse, "another stream may still use {address:?}");
        self.remove_block(place);
        self.note_use(pool, now);
        Ok(())
    }

    pub(crate) fn check_export(&self, pool: Id, place: Place) -> Checked {
        let is_reached =
            self.allocation(pool, place)?.allocated.is_none_or(|it| self.finished.has(it));
        require!(is_reached, ExportAfterAllocation, "nothing has shown that it has");
        Ok(())
    }

    pub(crate) fn check_unmapped(&self, range: &Token, start: DevicePtr, bytes: usize) -> Checked {
        let (device, end) = (range.device(), start.offset(bytes).0);
        let below = self.blocks.range((device, 0)..(device, end)).next_back();
        require!(below.is_none_or(|it| it.1.end <= start.0), MapOnce, "{bytes} bytes at {start:?}");
        Ok(())
    }

    pub(crate) fn unmap(&mut self, range: &Token, start: DevicePtr, bytes: usize) -> Checked {
        let (place, end) = ((range.device(), start.0), start.offset(bytes).0);
        let is_whole =
            self.blocks.get(&place).is_some_and(|it| (it.owner, it.end) == (range.id, end));
        require!(is_whole, UnmapWhole, "{bytes} bytes at {start:?} are not");
        let is_idle = self.blocks[&place].uses.is_within(&self.finished);
        require!(is_idle, OutlivesWork, "work may still use the mapping at {start:?}");
        self.remove_block(place);
        Ok(())
    }

    /// Notes an operation on `stream` that needs `object` but touches none of its bytes.
    pub(crate) fn involve(&mut self, stream: &Token, object: &Token) -> Checked {
        stream.check_owns(object)?;
        self.tick(stream).map(|now| self.note_use(object.id, now))
    }

    pub(crate) fn attach(&mut self, buffer: &Token, start: DevicePtr, attachment: Attachment<'_>) {
        let reach = match attachment {
            Attachment::Global => Reach::All,
            Attachment::Host => Reach::None,
            Attachment::Stream(stream) => downcast::<WrappedStream>(stream)
                .map_or(Reach::None, |stream| Reach::Only(self.queue_of(&stream.plan))),
        };
        self.blocks.entry((buffer.device(), start.0)).and_modify(|block| block.reach = reach);
    }
}

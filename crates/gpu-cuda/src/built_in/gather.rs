//! Many copies in one launch. The driver's own batch takes as long, and as much of its queue, as a
//! call for each.

use std::ffi::c_void;

use crate::sys::CUstream;
use gpu_core::{DevicePtr, MemoryKind, Result, Transfer};

use super::slates::SLATE_BYTES;
use super::{BLOCK_BYTES, BuiltIn, BuiltIns, THREADS};

/// How many entries, with their count, fit in 4 KiB of parameters.
const SHORT_TABLE: usize = 255;
/// How many fit on a slate.
const LONG_TABLE: usize = SLATE_BYTES / size_of::<Entry>();

const ADDRESS_BITS: u32 = 49;
/// Half of a length fits above each address.
const HALF_BITS: u32 = u64::BITS - ADDRESS_BITS;

/// So many threads fill the bus. More would only wait for it, in the place of other streams' kernels.
const FROM_THE_HOST: Crew = Crew { blocks: 16, threads: THREADS };
/// Writes wait for no answer, so these few nearly fill it. With more in flight they queue up ahead of
/// other streams' traffic, and those streams slow by a third or more.
const TO_THE_HOST: Crew = Crew { blocks: 8, threads: 32 };
/// A copy across the bus of this size takes longer than the driver's call for it.
const LARGE_BYTES: usize = 256 << 10;
/// So many of the driver's copies leave room in its queue.
const FEW: usize = 32;

/// The most blocks that a launch may have, and the threads of each.
#[derive(Clone, Copy)]
struct Crew {
    blocks: u32,
    threads: u32,
}

/// One copy, as `gather.ptx` describes it.
type Entry = [u64; 2];

/// The kernel for a short table in its parameters, and the kernel for a table in memory.
pub(super) fn sources() -> [String; 2] {
    let bodies = [(16, "v4.u32"), (4, "u32"), (1, "u8")].map(|(unit, kind)| {
        let body = include_str!("gather_body.ptx");
        let body = body.replace("UNIT", &unit.to_string()).replace("TYPE", kind);
        (0..4).fold(body, |body, at| {
            let registers = match unit {
                16 => format!("{{%v{at}, %v{}, %v{}, %v{}}}", at + 4, at + 8, at + 12),
                _ => format!("%v{at}"),
            };
            body.replace(&format!("VALUE{at}"), &registers)
        })
    });
    let source = |table: &str, find_it, space| {
        let kernel = include_str!("gather.ptx").replace("BODIES", &bodies.concat());
        kernel.replace("TABLE", table).replace("FIND_IT", find_it).replace("SPACE", space)
    };
    let short = format!(".align 8 .b8 table[{}]", SHORT_TABLE * size_of::<Entry>());
    [
        source(&short, "mov.u64 %x, table", "param"),
        source(".u64 table", "ld.param.u64 %x, [table]", "global"),
    ]
}

/// `None` if the copy has 1 GiB or more, or an address that no device yet has.
#[inline]
fn entry(copy: &Transfer) -> Option<Entry> {
    let (from, to, bytes) = (copy.source.0, copy.destination.0, copy.bytes as u64);
    ((from | to) >> ADDRESS_BITS == 0 && bytes >> (2 * HALF_BITS) == 0)
        .then_some([from | bytes << ADDRESS_BITS, to | (bytes >> HALF_BITS) << ADDRESS_BITS])
}

/// What to launch for copies like this one, if it crosses the bus.
fn crew_on_the_bus(copy: &Transfer) -> Option<Crew> {
    match (copy.source_kind, copy.destination_kind) {
        (MemoryKind::Pinned { .. }, _) => Some(FROM_THE_HOST),
        (_, MemoryKind::Pinned { .. }) => Some(TO_THE_HOST),
        _ => None,
    }
}

/// Copies of about one size. A launch gives each as many blocks as the longest needs, so a long
/// copy must not share one with many short ones.
#[derive(Default)]
struct Table {
    entries: Vec<Entry>,
    longest: usize,
}

impl Table {
    /// Enough for every length that an entry can have.
    const CLASSES: usize = 9;

    /// Class `n` has the copies that need up to 4 to the power of `n` blocks.
    #[inline]
    fn class(bytes: usize) -> usize {
        let more_blocks = bytes.saturating_sub(1) / BLOCK_BYTES;
        (usize::BITS - more_blocks.leading_zeros()).div_ceil(2) as usize
    }

    /// The columns and rows of blocks to launch for `rows` of its entries.
    fn grid(&self, rows: usize, crew: Option<Crew>) -> (u32, u32) {
        let (columns, rows) = (self.longest.div_ceil(BLOCK_BYTES) as u32, rows as u32);
        let Some(Crew { blocks: most, .. }) = crew else { return (columns, rows) };
        let rows = rows.min(most);
        (columns.min(most / rows), rows)
    }
}

/// Sorts `copies` into tables of up to `capacity`. Each goes to `launch` as soon as it is full, so
/// that the device works while the next is made. A copy that no entry can hold goes to `alone`.
fn tabulate(
    mut copies: impl ExactSizeIterator<Item = Transfer>,
    capacity: usize,
    mut launch: impl FnMut(&Table) -> Result<()>,
    mut alone: impl FnMut(Transfer) -> Result<()>,
) -> Result<()> {
    let mut tables: [Table; Table::CLASSES] = Default::default();
    let most = capacity.min(copies.len());
    // A long batch starts with a shorter table. The device takes about as long for that as the host
    // takes for the rest.
    let mut full = if most >= LONG_TABLE / 2 { most * 3 / 8 } else { capacity };
    let mut next = copies.next();
    while let Some(copy) = next {
        let Some(first) = entry(&copy) else {
            alone(copy)?;
            next = copies.next();
            continue;
        };
        let table = &mut tables[Table::class(copy.bytes)];
        table.longest = table.longest.max(copy.bytes);
        table.entries.reserve(most - table.entries.len());
        table.entries.push(first);
        // The device waits while this runs, and pages have one size, so such a run has a tight loop.
        let (mut entries, mut other) = (std::mem::take(&mut table.entries), None);
        for it in copies.by_ref().take(full - entries.len()) {
            let Some(entry) = entry(&it).filter(|_| it.bytes == copy.bytes) else {
                other = Some(it);
                break;
            };
            entries.push(entry);
        }
        (table.entries, next) = (entries, other.or_else(|| copies.next()));
        if table.entries.len() == full {
            launch(table)?;
            table.entries.clear();
            (table.longest, full) = (0, capacity);
        }
    }
    tables.iter().filter(|table| !table.entries.is_empty()).try_for_each(launch)
}

impl BuiltIns {
    /// Enqueues `copies` as a few launches, unless the kernel is absent or the driver does better.
    /// Those that the kernel cannot take go to `alone`.
    ///
    /// # Safety
    ///
    /// As for [`gpu_core::Stream::copy_batch`], and `stream` is live.
    pub(crate) unsafe fn gather(
        &self,
        stream: CUstream,
        copies: impl ExactSizeIterator<Item = Transfer> + Clone,
        is_capturing: impl FnOnce() -> bool,
        alone: impl FnMut(Transfer) -> Result<()>,
    ) -> Option<Result<()>> {
        // This decides only the speed, so the first copy may speak for all.
        let crew = crew_on_the_bus(&copies.clone().next()?);
        // The copy engines leave the multiprocessors to other streams.
        if crew.is_some() && copies.len() <= FEW && copies.clone().all(|it| it.bytes >= LARGE_BYTES)
        {
            return None;
        }
        let short = self.short_gather.as_ref()?;
        // A few blocks that each take many entries would wait for the bus at every one.
        let is_long = copies.len() > SHORT_TABLE && crew.is_none() && !is_capturing();
        let long = self.long_gather.as_ref().filter(|_| is_long);
        let threads = crew.map_or(THREADS, |crew| crew.threads);
        let launch = |table: &Table| {
            let run = |kernel: &BuiltIn, entries: *const c_void, count: usize| {
                let (grid, count) = (table.grid(count, crew), count as u32);
                // SAFETY: these are the kernel's parameters, and the caller vouches for each copy.
                unsafe {
                    kernel.launch(stream, grid, threads, &mut [entries, (&raw const count).cast()])
                }
            };
            let entries = &table.entries[..];
            if let Some((kernel, slates)) = long.filter(|_| entries.len() > SHORT_TABLE) {
                let run =
                    |slate: DevicePtr| run(kernel, (&raw const slate.0).cast(), entries.len());
                // SAFETY: the stream is live, and is not being captured.
                if let Some(result) = unsafe { slates.lend(stream, entries, run) } {
                    return result;
                }
            }
            // The driver reads the whole parameter.
            let mut parameter = [[0; 2]; SHORT_TABLE];
            entries.chunks(SHORT_TABLE).try_for_each(|entries| {
                parameter[..entries.len()].copy_from_slice(entries);
                run(short, parameter.as_ptr().cast(), entries.len())
            })
        };
        Some(tabulate(copies, if long.is_some() { LONG_TABLE } else { SHORT_TABLE }, launch, alone))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn copy(at: usize, bytes: usize) -> Transfer {
        Transfer::new(DevicePtr(at as u64), DevicePtr((1 << 49) - 1 - at as u64), bytes)
    }

    /// The copies of each launch as the kernel reads them, and those that were left out.
    fn launches(copies: &[Transfer], capacity: usize) -> (Vec<Vec<Transfer>>, Vec<Transfer>) {
        let read = |&[from, to]: &Entry| {
            let address = |word| DevicePtr(word & 0x1_ffff_ffff_ffff);
            Transfer::new(address(from), address(to), ((to >> 49) << 15 | from >> 49) as usize)
        };
        let (mut launched, mut left) = (Vec::new(), Vec::new());
        let launch = |table: &Table| {
            let (columns, rows) = table.grid(table.entries.len(), Some(FROM_THE_HOST));
            assert!((1..=FROM_THE_HOST.blocks).contains(&(columns * rows)));
            launched.push(table.entries.iter().map(read).collect());
            Ok(())
        };
        let alone = |copy| {
            left.push(copy);
            Ok(())
        };
        tabulate(copies.iter().copied(), capacity, launch, alone).unwrap();
        (launched, left)
    }

    #[test]
    fn every_copy_is_made_once_beside_others_of_its_size() {
        let sizes = (0..32).flat_map(|power| [1 << power, (2 << power) - 1]).cycle();
        let copies: Vec<_> = sizes.take(999).enumerate().map(|(at, it)| copy(at, it)).collect();
        let (launched, left) = launches(&copies, 50);
        for launch in &launched {
            let blocks = || launch.iter().map(|it| it.bytes.div_ceil(BLOCK_BYTES));
            assert!(launch.len() <= 50 && blocks().max() <= blocks().min().map(|it| 4 * it));
        }
        assert!(left.iter().all(|it| it.bytes >= 1 << 30));
        let mut made = [launched.concat(), left].concat();
        made.sort_by_key(|it| it.source);
        assert_eq!(made, copies);
    }

    #[test]
    fn a_long_batch_starts_with_a_shorter_table() {
        let copies: Vec<_> = (0..10_000).map(|at| copy(at, 16 << 10)).collect();
        let (launched, _) = launches(&copies, LONG_TABLE);
        assert_eq!(Vec::from_iter(launched.iter().map(Vec::len)), [1536, 4096, 4096, 272]);
        assert_eq!(launched.concat(), copies);
    }

    #[test]
    fn a_huge_batch_takes_under_half_of_the_drivers_queue() {
        let copies: Vec<_> = (0..100_000).map(|at| copy(at, 1 + at % 70_000)).collect();
        assert!(launches(&copies, SHORT_TABLE).0.len() < 500);
    }
}

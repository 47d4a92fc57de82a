//! Many copies in one launch. The driver's own batch takes as long, and as much of its queue, as a
//! call for each.

use cudarc::driver::sys::CUstream;
use gpu_core::{MemoryKind, Result, Transfer};

use super::{BLOCK_BYTES, BuiltIn, BuiltIns};

/// How many entries, with their count, fit in 4 KiB of parameters.
pub(super) const SHORT_TABLE: usize = 255;
/// How many fit in 32,764 bytes.
pub(super) const LONG_TABLE: usize = 2047;

const ADDRESS_BITS: u32 = 49;
/// Half of a length fits above each address.
const HALF_BITS: u32 = u64::BITS - ADDRESS_BITS;

/// So many blocks fill the bus. More would only wait for it, in the place of other streams' kernels.
const BLOCKS_FROM_THE_HOST: u32 = 16;
/// Writes wait for no answer, so far fewer fill it. More queue up ahead of other streams' traffic.
const BLOCKS_TO_THE_HOST: u32 = 2;
/// A copy across the bus of this size takes longer than the driver's call for it.
const LARGE_BYTES: usize = 256 << 10;
/// So many of the driver's copies leave room in its queue.
const FEW: usize = 32;

/// One copy, as `gather.ptx` describes it.
type Entry = [u64; 2];

/// The kernel for a table of `entries`.
pub(super) fn source(entries: usize) -> String {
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
    include_str!("gather.ptx")
        .replace("TABLE_BYTES", &(entries * size_of::<Entry>()).to_string())
        .replace("BODIES", &bodies.concat())
}

/// `None` if the copy has 1 GiB or more, or an address that no device yet has.
#[inline]
fn entry(copy: &Transfer) -> Option<Entry> {
    let (from, to, bytes) = (copy.source.0, copy.destination.0, copy.bytes as u64);
    ((from | to) >> ADDRESS_BITS == 0 && bytes >> (2 * HALF_BITS) == 0)
        .then_some([from | bytes << ADDRESS_BITS, to | (bytes >> HALF_BITS) << ADDRESS_BITS])
}

/// The most blocks to launch for copies like this one, if it crosses the bus.
fn blocks_on_the_bus(copy: &Transfer) -> Option<u32> {
    match (copy.source_kind, copy.destination_kind) {
        (MemoryKind::Pinned { .. }, _) => Some(BLOCKS_FROM_THE_HOST),
        (_, MemoryKind::Pinned { .. }) => Some(BLOCKS_TO_THE_HOST),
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

    /// The columns and rows of blocks to launch.
    fn grid(&self, most_blocks: Option<u32>) -> (u32, u32) {
        let (columns, rows) =
            (self.longest.div_ceil(BLOCK_BYTES) as u32, self.entries.len() as u32);
        let Some(most) = most_blocks else { return (columns, rows) };
        let rows = rows.min(most);
        (columns.min(most / rows), rows)
    }
}

/// Sorts `copies` into tables of up to `capacity`. Each goes to `launch` as soon as it is full, so
/// that the device works while the next is made. A copy that no entry can hold goes to `alone`.
fn tabulate(
    copies: &[Transfer],
    capacity: usize,
    mut launch: impl FnMut(&mut Table) -> Result<()>,
    mut alone: impl FnMut(Transfer) -> Result<()>,
) -> Result<()> {
    let mut tables: [Table; Table::CLASSES] = Default::default();
    // A long batch starts with a short table, so that the device starts sooner.
    let mut full = if copies.len() > capacity { capacity.min(SHORT_TABLE) } else { capacity };
    for copy in copies {
        let Some(entry) = entry(copy) else {
            alone(*copy)?;
            continue;
        };
        let table = &mut tables[Table::class(copy.bytes)];
        if table.entries.is_empty() {
            table.entries.reserve(capacity);
        }
        table.entries.push(entry);
        table.longest = table.longest.max(copy.bytes);
        if table.entries.len() == full {
            launch(table)?;
            table.entries.clear();
            (table.longest, full) = (0, capacity);
        }
    }
    tables.iter_mut().filter(|table| !table.entries.is_empty()).try_for_each(launch)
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
        copies: &[Transfer],
        alone: impl FnMut(Transfer) -> Result<()>,
    ) -> Option<Result<()>> {
        // This decides only the speed, so the first copy may speak for all.
        let most_blocks = blocks_on_the_bus(copies.first()?);
        // The copy engines leave the multiprocessors to other streams.
        if most_blocks.is_some()
            && copies.len() <= FEW
            && copies.iter().all(|it| it.bytes >= LARGE_BYTES)
        {
            return None;
        }
        let short: (&BuiltIn, _) = (self.short_gather.as_ref()?, SHORT_TABLE);
        let long = self.long_gather.as_ref().map_or(short, |kernel| (kernel, LONG_TABLE));
        let launch = |table: &mut Table| {
            let (grid, count) = (table.grid(most_blocks), table.entries.len() as u32);
            let (kernel, entries) = if table.entries.len() <= SHORT_TABLE { short } else { long };
            // The driver reads the whole parameter.
            table.entries.resize(entries, [0; 2]);
            let arguments = &mut [table.entries.as_ptr().cast(), (&raw const count).cast()];
            // SAFETY: these are the kernel's parameters, and the caller vouches for each copy.
            unsafe { kernel.launch(stream, grid, arguments) }
        };
        Some(tabulate(copies, long.1, launch, alone))
    }
}

#[cfg(test)]
mod tests {
    use gpu_core::DevicePtr;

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
        let launch = |table: &mut Table| {
            let (columns, rows) = table.grid(Some(BLOCKS_FROM_THE_HOST));
            assert!((1..=BLOCKS_FROM_THE_HOST).contains(&(columns * rows)));
            launched.push(table.entries.iter().map(read).collect());
            Ok(())
        };
        let alone = |copy| {
            left.push(copy);
            Ok(())
        };
        tabulate(copies, capacity, launch, alone).unwrap();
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
    fn a_long_batch_starts_with_a_short_launch() {
        let copies: Vec<_> = (0..4096).map(|at| copy(at, 16 << 10)).collect();
        let sizes: Vec<_> = launches(&copies, LONG_TABLE).0.iter().map(Vec::len).collect();
        assert_eq!(sizes, [SHORT_TABLE, LONG_TABLE, 4096 - SHORT_TABLE - LONG_TABLE]);
    }

    #[test]
    fn a_huge_batch_takes_under_half_of_the_drivers_queue() {
        let copies: Vec<_> = (0..100_000).map(|at| copy(at, 1 + at % 70_000)).collect();
        assert!(launches(&copies, SHORT_TABLE).0.len() < 500);
    }
}

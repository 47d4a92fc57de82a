//! Which addresses each GPU has been given.
//!
//! All simulated GPUs run in the process's own address space, where they could reach anything. A
//! real one faults on memory that the driver has not mapped for it, so copies, fills and launches
//! ask here first.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Result, ensure};
use parking_lot::RwLock;
use rangemap::RangeSet;

#[derive(Default)]
struct Table {
    buffers: RangeSet<u64>,
    /// The host's own pages. The driver forgets these when the process unmaps them, which we do not
    /// see, so we forget them when a buffer takes their addresses.
    host_pages: RangeSet<u64>,
}

/// By the GPU's id.
static TABLES: RwLock<BTreeMap<u32, Table>> = RwLock::new(BTreeMap::new());

impl Table {
    fn first_gap(&self, range: &Range<u64>) -> Option<u64> {
        self.buffers.gaps(range).find_map(|rest| Some(self.host_pages.gaps(&rest).next()?.start))
    }
}

/// A simulated GPU, by the id that the driver's calls name it by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Gpu(pub(crate) u32);

impl Gpu {
    pub(crate) fn map(self, range: Range<u64>) {
        if !range.is_empty() {
            let mut tables = TABLES.write();
            tables.values_mut().for_each(|table| table.host_pages.remove(range.clone()));
            tables.entry(self.0).or_default().buffers.insert(range);
        }
    }

    pub(crate) fn unmap(self, range: Range<u64>) {
        if !range.is_empty() {
            TABLES.write().entry(self.0).or_default().buffers.remove(range);
        }
    }

    /// Gives or takes away access to the host's own pages.
    pub(crate) fn share_host_pages(self, range: Range<u64>, is_shared: bool) {
        let mut tables = TABLES.write();
        let pages = &mut tables.entry(self.0).or_default().host_pages;
        match is_shared {
            _ if range.is_empty() => {}
            true => pages.insert(range),
            false => pages.remove(range),
        }
    }

    fn first_gap(self, address: u64, bytes: u64) -> Option<u64> {
        let range = address..address.saturating_add(bytes);
        TABLES.read().get(&self.0).map_or(Some(address), |table| table.first_gap(&range))
    }

    /// Faults unless the GPU has all `bytes` at `address`.
    pub(crate) fn touch(self, address: u64, bytes: u64) -> Result<()> {
        self.first_gap(address, bytes)
            .filter(|_| bytes > 0)
            .map_or(Ok(()), |gap| Err(self.fault(gap)))
    }

    /// Faults if a kernel's argument points to memory that the GPU does not have. A pointer with no
    /// memory behind it is fine, as those of empty buffers are, and so is one to a buffer's end.
    pub(crate) fn check_pointer(self, address: u64) -> Result<()> {
        let has = |address| self.first_gap(address, 1).is_none();
        let is_harmless = || {
            !is_in_any_buffer(address) && (has(address.wrapping_sub(1)) || !is_resident(address))
        };
        ensure!(has(address) || is_harmless(), self.fault(address));
        Ok(())
    }

    fn fault(self, address: u64) -> anyhow::Error {
        anyhow::anyhow!("{address:#x} is not mapped for GPU {}", crate::topology::index_of(self))
    }
}

/// Whether some GPU has a buffer mapped at `address`.
pub(crate) fn is_in_any_buffer(address: u64) -> bool {
    TABLES.read().values().any(|table| table.buffers.contains(&address))
}

/// Whether the host has a page there. Reserved addresses have none, though ROCm 6 leaves them
/// readable.
fn is_resident(address: u64) -> bool {
    let (page, mut state) = (address & !(rustix::param::page_size() as u64 - 1), 0);
    // SAFETY: Linux checks the address, and writes one byte for the one page.
    unsafe { libc::mincore(page as _, 1, &mut state) == 0 && state & 1 != 0 }
}

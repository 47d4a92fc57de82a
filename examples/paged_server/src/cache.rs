//! The KV cache: pages on the device, and pages in pinned memory to swap them out to.

use gpu_runtime::{BlockCopy, Buffer, Completion, Device, PinnedBuffer, Result, Stream, Unordered};

use crate::weights::{LAYERS, LONGEST, WIDTH};

pub const PAGE_TOKENS: usize = 8;
/// The pages of the longest sequence.
pub const MOST_PAGES: usize = LONGEST / PAGE_TOKENS;
/// A page has a key and a value for each of its tokens in each layer, which makes 16 KiB.
pub const PAGE_LEN: usize = PAGE_TOKENS * LAYERS * 2 * WIDTH;

/// The numbers of the pages that nothing is using.
pub struct FreePages(Vec<u32>);

impl FreePages {
    fn new(count: usize) -> Self {
        Self((0..count as u32).collect())
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn take(&mut self, count: usize) -> Option<Vec<u32>> {
        self.0.len().checked_sub(count).map(|rest| self.0.split_off(rest))
    }

    /// All work on `pages` must have finished.
    pub fn give_back(&mut self, pages: Vec<u32>) {
        self.0.extend(pages);
    }
}

pub struct Cache {
    /// What kernels are given. With `&mut on_device`, each would wait for all the others.
    pub pages: Unordered<f32>,
    pub free: FreePages,
    pub free_on_host: FreePages,
    on_device: Buffer<f32>,
    on_host: PinnedBuffer<f32>,
    swapper: Stream,
}

fn blocks(from: &[u32], to: &[u32]) -> Vec<BlockCopy> {
    let block = |(&from, &to): (&u32, &u32)| BlockCopy {
        source: from as usize * PAGE_LEN,
        destination: to as usize * PAGE_LEN,
        len: PAGE_LEN,
    };
    from.iter().zip(to).map(block).collect()
}

impl Cache {
    /// # Safety
    ///
    /// Each page is given to one kernel's stream or one swap at a time, and to the next only when that
    /// work has finished.
    pub unsafe fn new(device: &Device, pages: usize, host_pages: usize) -> Result<Self> {
        let swapper = device.stream()?;
        let on_device = swapper.alloc_filled(pages * PAGE_LEN, 0.0)?;
        Ok(Self {
            // SAFETY: the caller keeps the work on each page apart.
            pages: unsafe { on_device.unordered()? },
            free: FreePages::new(pages),
            free_on_host: FreePages::new(host_pages),
            on_device,
            on_host: device.alloc_pinned(host_pages * PAGE_LEN)?,
            swapper,
        })
    }

    pub fn swap_out(&mut self, pages: &[u32], host_pages: &[u32]) -> Result<Completion> {
        self.swapper.copy_batch(&self.on_device, &mut self.on_host, &blocks(pages, host_pages))?;
        self.swapper.completion()
    }

    pub fn swap_in(&mut self, host_pages: &[u32], pages: &[u32]) -> Result<Completion> {
        self.swapper.copy_batch(&self.on_host, &mut self.on_device, &blocks(host_pages, pages))?;
        self.swapper.completion()
    }
}

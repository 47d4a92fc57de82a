//! Words of pinned memory, by which a stream tells the host that it has reached a point.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use gpu_core::Result;
use parking_lot::Mutex;

use crate::context::call_in;
use crate::memory::pin;
use crate::stream::RocmStream;

/// How many words are pinned at a time.
const BATCH: usize = 512;

/// The words that no flag holds. They serve every device, and are never freed, because freeing
/// pinned memory waits for the whole device.
static SPARE: Mutex<Spare> = Mutex::new(Spare { free: Vec::new(), awaiting_write: Vec::new() });

struct Spare {
    free: Vec<&'static AtomicU64>,
    /// Those of flags that were dropped before their stream had raised them.
    awaiting_write: Vec<&'static AtomicU64>,
}

/// A point in a stream's work. Asking about it, or dropping it, makes no call into HIP.
pub(crate) struct Flag(&'static AtomicU64);

impl Flag {
    /// A flag that `stream` raises when it has finished the work enqueued so far.
    pub(crate) fn enqueue(stream: &RocmStream) -> Result<Self> {
        let word = SPARE.lock().take(stream)?;
        word.store(0, SeqCst);
        let address = word.as_ptr().cast();
        // SAFETY: the word is pinned for good, and has no other use until it has been written.
        unsafe { call_in!(&stream.context, hipStreamWriteValue64(stream.raw, address, 1, 0)) }
            .inspect_err(|_| SPARE.lock().free.push(word))?;
        Ok(Self(word))
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.0.load(SeqCst) != 0
    }
}

impl Drop for Flag {
    fn drop(&mut self) {
        let spare = &mut *SPARE.lock();
        if self.is_raised() { &mut spare.free } else { &mut spare.awaiting_write }.push(self.0);
    }
}

impl Spare {
    fn take(&mut self, stream: &RocmStream) -> Result<&'static AtomicU64> {
        loop {
            if let Some(word) = self.free.pop() {
                return Ok(word);
            }
            self.free.extend(self.awaiting_write.extract_if(.., |word| word.load(SeqCst) != 0));
            // With only a few words back, the whole list would soon be searched again.
            if self.free.len() < BATCH / 2 {
                let start = pin(&stream.context, BATCH * size_of::<u64>())?;
                // SAFETY: the memory is aligned, initialised and never freed, and the host and the
                // device have the same address for it.
                self.free.extend(unsafe { &*start.as_ptr::<[AtomicU64; BATCH]>() });
            }
        }
    }
}

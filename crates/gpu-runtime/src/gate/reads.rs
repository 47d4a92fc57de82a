use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::memory::{Allocation, Contents, Reader, Usage};
use crate::progress::Timeline;

/// The shared memory that one stream has read, such as weights that another stream uploaded.
///
/// An entry proves that the stream is already ordered after every write of those contents. So until
/// the next write it can read them again with no lock and no wait.
#[derive(Default)]
pub(super) struct Reads(FxHashMap<u64, Read>);

struct Read {
    contents: Contents,
    reader: Arc<Reader>,
    /// Another device's memory may only be copied from, so finding it here proves too little.
    is_local: bool,
}

impl Reads {
    /// The stream's reader of `usage`, if nothing has written it since the stream last read it.
    #[inline(never)]
    pub(super) fn find(&self, usage: &Usage) -> Option<&Arc<Reader>> {
        let now = usage.steady_contents()?;
        self.0.get(&now.version).filter(|it| it.contents == now && it.is_local).map(|it| &it.reader)
    }

    /// Notes that the stream of `timeline` is ordered after the writes of `allocation`'s `contents`.
    pub(super) fn add(
        &mut self,
        timeline: &Arc<Timeline>,
        allocation: &Allocation,
        contents: Contents,
    ) -> &Arc<Reader> {
        if self.0.len() == self.0.capacity() {
            // An allocation lets go of a reader when it is written or freed.
            self.0.retain(|_, read| Arc::strong_count(&read.reader) > 1);
            self.0.reserve(self.0.len().max(1));
        }
        let read = self.0.entry(contents.version).or_insert_with(|| Read {
            contents,
            reader: Reader::new(timeline),
            is_local: Arc::ptr_eq(allocation.device.context(), &timeline.context),
        });
        read.contents = contents;
        &read.reader
    }
}

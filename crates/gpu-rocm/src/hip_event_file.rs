//! The named files behind HIP's own events between processes.
//!
//! An importer opens the event by its file's name, so the file must last as long as the producer's
//! event does, and should last no longer.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use gpu_core::Result;
use gpu_core::support::{Peer, invalid_handle};
use parking_lot::Mutex;

const NAME_FILE: &str = "/tmp/";
const SHARED_FILE: &str = "/dev/shm/hip_";

/// The handles of this process's live events.
static OWN: Mutex<BTreeSet<[u8; 64]>> = Mutex::new(BTreeSet::new());

/// What follows `/hip_` in the name of an event's shared file, if it has one. On HIP 6 that is
/// `event` and six letters, and on HIP 7 the producer's process id, `_` and a count. Releases after
/// 7.2 put other fields before it.
fn name(handle: &[u8; 64]) -> Option<&str> {
    const START: &[u8] = b"/hip_";
    let rest =
        &handle[handle.windows(START.len()).position(|bytes| bytes == START)? + START.len()..];
    let name = str::from_utf8(rest.split(|&byte| byte == 0).next()?).ok()?;
    (name.starts_with("event") && !name.contains('/') || process_in(name).is_some()).then_some(name)
}

/// The process id in a name of HIP 7's.
fn process_in(name: &str) -> Option<u32> {
    let (process, count) = name.split_once('_')?;
    count.parse::<u32>().and(process.parse()).ok()
}

fn unlink(path: &str) {
    if let Err(cause) = std::fs::remove_file(path) {
        tracing::debug!(%cause, "cannot remove {path}");
    }
}

/// Takes charge of the files of an event that this process has made.
pub(crate) fn own(handle: &[u8; 64]) {
    static PROCESS: OnceLock<u32> = OnceLock::new();
    extern "C" fn remove_all() {
        // A forked child inherits the list, but the events are not its own.
        if PROCESS.get() == Some(&std::process::id()) {
            let handles = std::mem::take(&mut *OWN.lock());
            handles.iter().for_each(remove);
        }
    }
    PROCESS.get_or_init(|| {
        // SAFETY: the handler does not unwind.
        unsafe { libc::atexit(remove_all) };
        std::process::id()
    });
    OWN.lock().insert(*handle);
    // HIP 6 makes this file only to get a unique name.
    if let Some(name) = name(handle).filter(|name| process_in(name).is_none()) {
        unlink(&format!("{NAME_FILE}{name}"));
    }
}

/// Call once the producer has dropped the event or exited. HIP 6 never removes the file, and HIP 7
/// does so only when the event is destroyed.
pub(crate) fn remove(handle: &[u8; 64]) {
    OWN.lock().remove(handle);
    if let Some(name) = name(handle) {
        unlink(&format!("{SHARED_FILE}{name}"));
    }
}

/// The event's producer. On HIP 6 its process id is the third word of the shared file.
pub(crate) fn producer(handle: &[u8; 64]) -> Result<Option<Peer>> {
    let Some(name) = name(handle) else { return Ok(None) };
    let path = format!("{SHARED_FILE}{name}");
    // HIP would make a missing file anew, and read the event as complete.
    let page = std::fs::read(&path)
        .map_err(|cause| invalid_handle(format!("the event is gone: {path}: {cause}")))?;
    let in_page = || page.as_chunks().0.get(2).map(|&word| u32::from_ne_bytes(word));
    let id = process_in(name).or_else(in_page).filter(|&id| id > 0);
    id.map(|id| Peer::watch(id, None)).transpose()
}

/// Calls `destroy`, and puts the event's file back if others still have the event. HIP 7.2 removes
/// it with any import, after which the handle would open for no one.
pub(crate) fn keep_during(handle: &[u8; 64], destroy: impl FnOnce() -> Result<()>) -> Result<()> {
    let Some(name) = name(handle).filter(|name| process_in(name).is_some()) else {
        return destroy();
    };
    let path = format!("{SHARED_FILE}{name}");
    let spare =
        format!("{path}.{}.{}", std::process::id(), rustix::thread::gettid().as_raw_nonzero());
    if std::fs::hard_link(&path, &spare).is_err() {
        return destroy();
    }
    let destroyed = destroy();
    // The file's first word counts those that have the event. The last lowers it and then removes
    // the file, and we do the opposite, so one of us sees the other.
    let is_unused = || std::fs::read(&spare).is_ok_and(|page| page.starts_with(&[0; 4]));
    if std::fs::hard_link(&spare, &path).is_ok() && is_unused() {
        unlink(&path);
    }
    unlink(&spare);
    destroyed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_names_that_hip_makes_lead_to_a_file() {
        let of = |text: &str| {
            let mut handle = [0; 64];
            handle[..text.len()].copy_from_slice(text.as_bytes());
            name(&handle).map(String::from)
        };
        assert_eq!(of("/hip_eventAb3xYz").unwrap(), "eventAb3xYz");
        assert_eq!(of("/hip_4711_0").unwrap(), "4711_0");
        assert_eq!(of("\x01\0\0\0\x67\x12\0\0/hip_4711_12").unwrap(), "4711_12");
        for other in ["", "/hip_", "/hip_event/../x", "/hip_1_2/../x", "/hip_4711", "/other_1_2"] {
            assert_eq!(of(other), None, "{other}");
        }
    }
}

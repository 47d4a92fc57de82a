//! The driver's events, on which the runtime sleeps until a signal changes.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use rustix::io::{Errno, Result};

/// The slots in the runtime's page of event mailboxes.
const SLOTS: u32 = 4096;

struct Event {
    /// One more than the times that it has been set.
    age: u64,
    /// Set since a wait last took it.
    is_set: bool,
}

/// `kfd_event_data`.
#[repr(C)]
pub(crate) struct Awaited {
    /// The age that the waiter last saw, or 0 if it does not keep count.
    last_age: u64,
    _exception: [u64; 4],
    id: u32,
}

static EVENTS: Mutex<BTreeMap<u32, Event>> = Mutex::new(BTreeMap::new());
static CHANGED: Condvar = Condvar::new();

/// Makes an event. Its id is also its mailbox's slot.
pub(crate) fn create() -> Result<u32> {
    let mut events = EVENTS.lock();
    let after_last = events.last_key_value().map_or(1, |(id, _)| id + 1);
    let id = (after_last..SLOTS).chain(1..SLOTS).find(|id| !events.contains_key(id));
    let id = id.ok_or(Errno::NOSPC)?;
    events.insert(id, Event { age: 1, is_set: false });
    Ok(id)
}

pub(crate) fn destroy(id: u32) {
    EVENTS.lock().remove(&id);
    CHANGED.notify_all();
}

pub(crate) fn set(id: u32) {
    if let Some(event) = EVENTS.lock().get_mut(&id) {
        (event.age, event.is_set) = (event.age + 1, true);
    }
    CHANGED.notify_all();
}

pub(crate) fn reset(id: u32) {
    if let Some(event) = EVENTS.lock().get_mut(&id) {
        event.is_set = false;
    }
}

/// Sleeps until any of the events is set, and says whether that happened in time.
pub(crate) fn wait_for_any(awaited: &mut [Awaited], timeout: Duration) -> Result<bool> {
    let deadline = Instant::now() + timeout;
    let mut events = EVENTS.lock();
    let age_seen = |one: &Awaited| match one.last_age {
        0 => events.get(&one.id).map(|event| event.age).ok_or(Errno::INVAL),
        age => Ok(age),
    };
    let seen = awaited.iter().map(age_seen).collect::<Result<Vec<_>>>()?;
    loop {
        let mut any = false;
        for (one, &seen) in awaited.iter_mut().zip(&seen) {
            let event = events.get_mut(&one.id).ok_or(Errno::IO)?;
            if std::mem::take(&mut event.is_set) || event.age != seen {
                any = true;
                if one.last_age != 0 {
                    one.last_age = event.age;
                }
            }
        }
        if any || CHANGED.wait_until(&mut events, deadline).timed_out() {
            return Ok(any);
        }
    }
}

//! Libraries' calls that depend only on their arguments, and what the driver has recorded of them.
//!
//! Recording a call takes several times as long as making it. So a device remembers its recordings,
//! and a graph or a batch that meets the same call again pays one lookup.

use std::hash::{Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use gpu_core::{Error, ErrorKind, Priority, Recording, Result, Stream};
use rustc_hash::FxHashMap;

use super::packed::Packed;
use crate::process::{Mode, Raw};
use crate::progress::{Context, Cost};
use crate::sync::{Mutex, rank};
use crate::unwind;

/// With this many, a device forgets them all. Each takes a few KiB of the host's memory.
const MOST: usize = 4096;

pub(crate) type Recorded = Arc<Raw<Box<dyn Recording>>>;

/// Gives a function its type back, and calls it.
type Invoke = unsafe fn(fn(), &dyn Stream, &[&[u8]]) -> Result<()>;

/// A user's function that enqueues a library's work, with its type forgotten.
#[derive(Clone, Copy)]
pub(crate) struct Routine {
    pub(crate) name: &'static str,
    pub(crate) function: fn(),
    pub(crate) invoke: Invoke,
}

impl Routine {
    pub(super) fn identity(&self) -> [usize; 2] {
        [self.function as usize, self.invoke as usize]
    }

    /// # Safety
    ///
    /// `arguments` are those that it was made for, and their memory is ordered on `stream`.
    pub(super) unsafe fn run(
        &self,
        context: &Context,
        stream: &dyn Stream,
        arguments: &[&[u8]],
    ) -> Result<()> {
        // SAFETY: the caller says so.
        let call = || Mode::callback(|| unsafe { (self.invoke)(self.function, stream, arguments) });
        let mut outcome = None;
        stream
            .lend(&**context.raw, &mut || outcome = Some(catch_unwind(AssertUnwindSafe(call))))?;
        let skipped = || Error::new(ErrorKind::Driver, "the backend did not run the function");
        outcome.ok_or_else(skipped)?.unwrap_or_else(|panic| {
            let message = format!("it panicked: {}", unwind::message(&*panic));
            Mode::callback(|| unwind::contain(|| drop(panic)));
            Err(Error::new(ErrorKind::HostFunctionPanicked, message))
        })
    }
}

impl PartialEq for Routine {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Routine {}

impl Hash for Routine {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct OwnedCall {
    pub(super) routine: Routine,
    pub(super) arguments: Packed,
}

impl OwnedCall {
    pub(super) fn new(routine: Routine, arguments: &[&[u8]]) -> Self {
        Self { routine, arguments: Packed::new(arguments) }
    }
}

/// One device's recordings.
#[derive(Default)]
pub(crate) struct Recordings(Mutex<rank::Recordings, Known>);

#[derive(Default)]
struct Known {
    /// Only those with a shape. Any other may hold on to the memory that was behind its addresses.
    by_call: FxHashMap<OwnedCall, Recorded>,
    /// Where they are made. It never runs anything.
    stream: Option<Raw<Box<dyn Stream>>>,
}

impl Recordings {
    pub(super) fn find(&self, call: &OwnedCall) -> Option<Recorded> {
        self.0.lock().by_call.get(call).cloned()
    }

    /// # Safety
    ///
    /// The call's arguments are those that its routine was made for.
    pub(super) unsafe fn find_or_make(
        &self,
        context: &Arc<Context>,
        call: &OwnedCall,
    ) -> Result<Recorded> {
        let mut known = self.0.lock();
        if let Some(recording) = known.by_call.get(call) {
            return Ok(recording.clone());
        }
        let stream = match &mut known.stream {
            Some(stream) => &***stream,
            none => &***none.insert(Raw::new(context.raw.create_stream(Priority::Normal)?)),
        };
        let mut outcome = Ok(());
        // SAFETY: the lock keeps the stream to us, nothing runs on it, and a routine does not unwind.
        let recording = unsafe {
            stream.capture_foreign(&mut || {
                outcome = call.routine.run(context, stream, &call.arguments.unpack())
            })
        };
        let recording = Arc::new(Raw::new(outcome.and(recording)?));
        if known.by_call.len() >= MOST {
            context.retire(context.all_work(), Cost::Free, std::mem::take(&mut known.by_call));
        }
        if recording.shape().is_some() {
            known.by_call.insert(call.clone(), recording.clone());
        }
        Ok(recording)
    }
}

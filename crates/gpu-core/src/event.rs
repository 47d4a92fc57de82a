use std::any::Any;
use std::time::Duration;

use crate::{RawHandle, Result};

/// What an event is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EventKind {
    /// Ordering alone: the cheapest.
    #[default]
    Ordering,
    /// Ordering, and the device's time when it completes.
    Timing,
}

/// A point in a stream's work, set by [`Stream::record`](crate::Stream::record).
///
/// It may be dropped while pending, and may outlive its stream.
///
/// # Safety
///
/// It is reported complete only once all work before the point has finished and the host can see
/// that work's writes.
pub unsafe trait Event: Any + Send + Sync {
    /// Whether the point has been reached. Never blocks, and in time answers `true` with no other
    /// call being made.
    fn is_complete(&self) -> Result<bool>;

    /// Blocks until the point is reached.
    fn synchronize(&self) -> Result<()>;

    /// The device's time from `start` to this event, both complete; zero if this one came first.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](crate::ErrorKind::InvalidArgument) unless both are
    /// [`EventKind::Timing`].
    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration>;

    /// The vendor's handle, or null for an imported event that the vendor has no object for.
    fn raw(&self) -> RawHandle;
}

/// An event that several processes share. It keeps no time.
///
/// The process that made it records it, any number of times. In every process, queries and waits
/// refer to the latest recording that had returned when they were called. Whichever process is
/// killed, it leaves no file behind and [`Event::is_complete`] still returns.
///
/// # Safety
///
/// [`Event`]'s rule holds across processes.
pub unsafe trait IpcEvent: Event {
    /// The vendor's handle for [`Device::import_event`](crate::Device::import_event), at most 256
    /// bytes, good for any number of imports while this event lives.
    fn export(&self) -> Result<Vec<u8>>;
}

//! Events and memory shared between processes on one machine.

mod channel;
mod envelope;
mod event;
mod handle;
mod memory;
mod peer;

pub use channel::{Channel, Message};
pub use event::IpcEvent;
pub use handle::{EventHandle, MemoryHandle, PoolHandle};
pub(crate) use memory::Imports;
pub use memory::{Export, ImportedPool};
pub(crate) use peer::PeerWaits;

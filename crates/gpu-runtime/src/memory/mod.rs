//! Buffers, the views into them, and the allocations behind them.

mod allocation;
mod buffer;
pub(crate) mod checked;
mod growable;
mod managed;
mod pinned;
mod view;

pub(crate) use allocation::{Access, Allocation, Backing};
pub(crate) use buffer::bytes_of;
pub use buffer::{Buffer, kind};
pub use growable::GrowableBuffer;
pub use managed::{ManagedBuffer, ManagedOptions};
pub use pinned::PinnedBuffer;
pub(crate) use view::Region;
pub use view::{View, ViewMut};

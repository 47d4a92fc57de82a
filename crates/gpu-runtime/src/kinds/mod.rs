//! The buffers that do not come from a pool: pinned, managed and growable ones.
//!
//! Each is a [`Buffer`](crate::Buffer) with another [`kind`](crate::kind), and is ordered on streams
//! like any other. What a kind adds is the host's part. The host can borrow pinned and managed memory
//! as a slice, after waiting for the stamps that conflict with that, and it can map or unmap the end
//! of a growable buffer.
//!
//! A graph reaches its buffers with no borrow, from any thread, and nothing tells us when the host has
//! finished with a plain slice. So while a graph holds a buffer, the host gets a slice only inside a
//! closure, during which it has the lock that a replay takes in place of a borrow.

mod growable;
mod managed;
mod pinned;

pub use growable::GrowableBuffer;
pub use managed::{ManagedBuffer, ManagedOptions};
pub use pinned::PinnedBuffer;

//! Buffers, the views into them, and the record of who has used them.
//!
//! A [`Buffer`] is a typed handle to an [`Allocation`], which is a range of memory that is ordered as
//! one thing. A view, or inside this crate a [`Region`], borrows some of its bytes, and an [`Access`]
//! says that one operation reads or writes it.
//!
//! Each allocation has a [`Usage`], which holds the stamps of its latest reads and writes on every
//! stream. From those the gate learns what an operation must wait for, and `Drop` learns when the
//! memory can go back. The stream that allocated the memory is its *home*, and a use by any other
//! stream is a *visit*.
//!
//! Since an allocation is ordered as one thing, finer ordering takes more of them. [`Parts`] has one
//! for each range, and [`Unordered`] has a second over the same bytes. Each keeps the buffer's own
//! allocation alive, and hands it its history when it is dropped.
//!
//! This layer does not know where memory comes from. Whoever makes an allocation gives it a
//! [`Backing`], which is told when the allocation is dropped.

mod allocation;
mod attachable;
mod buffer;
mod hold;
mod parts;
mod read_only;
mod shared;
mod unordered;
mod usage;
mod view;

pub(crate) use allocation::{Access, Allocation, Backing, Owner, Piece, Split};
pub(crate) use attachable::Attachable;
pub(crate) use buffer::bytes_of;
pub use buffer::{Buffer, kind};
pub(crate) use hold::{Hold, Resizable, StillMapped};
pub use parts::Parts;
pub use read_only::ReadOnlyBuffer;
pub use shared::SharedBuffer;
pub use unordered::Unordered;
pub(crate) use usage::{Contents, Reader, Usage};
pub(crate) use view::Region;
pub use view::{View, ViewMut};

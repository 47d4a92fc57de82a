//! The one way that work gets onto a stream.
//!
//! Whatever a stream is asked to do becomes an [`Operation`]: a [`Command`], which is plain data,
//! and the list of allocations that it reads and writes. Each stream has one [`Gate`], which alone
//! holds the backend's stream. [`Gate::submit`] takes an operation down one of three branches:
//!
//! 1. If it has nothing to wait for, the gate stamps its allocations and calls the backend. Most
//!    launches go this way. It covers memory that only this stream has used, and reads of memory
//!    that the stream has read before and that nobody has written since (`reads.rs`).
//! 2. If this thread is capturing a graph, the operation is recorded as a step of that graph, and
//!    nothing runs (`recorder.rs`). What the capture allocates is cut from an [`Arena`].
//! 3. Otherwise the gate finds the work on other streams that conflicts with the operation, connects
//!    any other device that is involved, and makes the stream wait for marks that cover that work.
//!    Then it goes on as in the first branch (`ordering.rs`).
//!
//! A mark that is recorded on demand lands behind everything that was enqueued in the meantime. So
//! the gate also records marks ahead of need: around operations that are likely to be waited for or
//! that may hold the stream up (`operation.rs`), and between others as often as it can afford
//! (`budget.rs`).
//!
//! On a stream that batches, the call to the backend may be put off, and become part of a graph
//! (`batch/`). A batch or a capture can run independent operations side by side (`branches.rs`).
//!
//! A device's [`Gates`] open and close them, and keep a few idle ones for new streams to take over.

mod arena;
mod batch;
mod branches;
mod budget;
mod extents;
mod gates;
mod lane;
mod operation;
mod ordering;
mod packed;
mod reads;
mod recorder;
mod recordings;
mod step;
mod stream_gate;
mod together;

pub(crate) use arena::Arena;
pub(crate) use gates::Gates;
pub(crate) use lane::{Receipt, Supplier};
pub(crate) use operation::{Call, Command, Holder, Operation, Point};
pub(crate) use recorder::{Capture, Session, is_capturing};
pub(crate) use recordings::{Recordings, Routine};
pub(crate) use step::{Action, Step};
pub(crate) use stream_gate::{Gate, Origin};
pub(crate) use together::lend_together;

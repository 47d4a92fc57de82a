//! What the runtime asks of a backend, seen from below.

mod failing_calls;
mod heap;
mod pinned_memory;
mod process;
mod rig;

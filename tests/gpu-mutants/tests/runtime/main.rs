//! What the runtime asks of a backend, seen from below.

mod failing_calls;
mod gate;
mod graphs;
mod heap;
mod peers;
mod pinned_memory;
mod process;
mod releases;
mod rig;
mod users_code;

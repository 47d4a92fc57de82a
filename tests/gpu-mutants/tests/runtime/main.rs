//! What the runtime asks of a backend, seen from below.

mod batches;
mod failing_calls;
mod gate;
mod graphs;
mod heap;
mod peers;
mod pinned_memory;
mod process;
mod rig;
mod stalls;
mod users_code;

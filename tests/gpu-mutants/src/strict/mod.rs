//! The checks behind [`Plan::strict`](crate::Plan::strict).
//!
//! `gpu-core` promises a backend many things, such as that memory stays alive until the work that
//! names it has finished. A backend relies on them without looking, so on the CPU a broken promise
//! often does no visible harm. A strict wrapper looks. It keeps a [`Ledger`] of every object that it
//! has given out, and compares each call with the ledger before it forwards the call.
//!
//! Whether work has finished is never decided by looking at the stream, since a caller that frees
//! too early would then pass whenever it was lucky. Work counts as finished only once the caller
//! could know that it has: a wait has returned, a query has said so, or a later host function has
//! started. So a breach shows on every run, however the threads are scheduled.
//!
//! A call that breaks a [`Promise`] is refused, and an object that is dropped too early is leaked.
//! Either way the backend underneath never sees the breach.
//!
//! Three things are out of sight: which bytes a kernel touches, what the host does to memory, and
//! what other processes do. A launch counts as a use of each allocation that its arguments point
//! into, so it is checked for lifetimes but not for races.

mod blocks;
mod clock;
mod graphs;
mod ledger;
mod operations;
mod promise;
#[cfg(test)]
mod proof;
mod queues;

pub(crate) use blocks::Kind;
pub(crate) use graphs::check_nodes;
pub(crate) use ledger::{Id, Ledger};
pub use promise::{Breach, Promise};
pub(crate) use promise::{Checked, require};

//! A wrapper over the CPU backend that misbehaves to order.
//!
//! With a [`Flaw`] it is a broken backend, which the conformance suite must catch. With a failing
//! call it is an unlucky one, which the runtime must survive. When [strict](Plan::strict) it
//! is a suspicious one, which checks every [`Promise`] that its caller makes. It always counts what is
//! alive.

mod device;
mod event;
mod flaw;
mod graph;
mod memory;
mod module;
mod plan;
mod pool;
mod stream;
mod strict;
mod token;

pub use device::Wrapper;
pub use flaw::Flaw;
pub use plan::{Call, Plan};
pub use strict::{Breach, Promise};

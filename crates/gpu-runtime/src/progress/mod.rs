//! How far a device has got, and what happens when it gets further.
//!
//! A stream runs its work in order, so one number says how far it is. Each stream has a
//! [`Timeline`], which counts its operations from 1. A [`Stamp`] is a timeline and a count, and
//! stands for all of that stream's work up to there. Every wait in this crate is a wait for stamps.
//!
//! A driver cannot be asked about a count. It can only be asked about an event, so a timeline keeps
//! *marks*: events that were recorded at known counts. To learn whether a count has finished, we ask
//! the earliest mark at or after it, and record one if there is none. The answer is remembered, and
//! from then on the count is *known* to have finished, which costs one load to check.
//!
//! Three kinds of waiter build on that, so that no caller has to block:
//!
//! - The monitor wakes a [`Completion`] when its count has finished.
//! - The janitor releases memory and other objects when the work that used them has finished.
//! - The reclaimer takes over those releases that stall the whole device, and picks a quiet moment.
//!
//! A [`Context`] holds these for one device, together with the backend's device and its health.

mod completion;
mod context;
mod helper;
mod janitor;
mod monitor;
mod peer_waits;
mod profiler;
mod reclaimer;
mod stamp;
mod timeline;
mod timeout;
mod users_value;
mod waiting;
mod waitlist;

pub use completion::Completion;
pub(crate) use context::{Context, get_or_try_init};
pub(crate) use helper::{Helper, Urgency};
pub(crate) use janitor::Cost;
pub(crate) use peer_waits::Liveness;
pub(crate) use profiler::Profiler;
pub(crate) use stamp::{Stamp, Stamps};
pub(crate) use timeline::{HOST_TASK, Mark, SharedEvent, Source, Timeline};
pub(crate) use timeout::poll_until;
pub(crate) use users_value::UsersValue;
pub use waiting::Waiting;
pub(crate) use waitlist::{Progress, unique_id};

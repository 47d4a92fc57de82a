//! Who waits for whom. Each stream counts its operations on a [`Timeline`], each allocation keeps
//! the counts of its last uses in a [`Usage`], and every wait in the crate is for such a count.

mod janitor;
mod monitor;
mod profiler;
mod stamp;
mod submit;
mod timeline;
mod timeout;
mod usage;

pub(crate) use janitor::{Cost, Janitor, UsersValue};
pub(crate) use monitor::{Monitor, Progress, Ticket, unique_id};
pub(crate) use profiler::Profiler;
pub(crate) use stamp::{Stamp, Stamps};
pub(crate) use submit::{Pace, Work};
pub(crate) use timeline::{SharedEvent, Timeline};
pub(crate) use timeout::poll_until;
pub(crate) use usage::Usage;

//! Work that is captured once and replayed many times.
//!
//! The runtime records operations itself, and hands a backend the finished graph. So no tracking
//! event is ever captured, and a failed capture leaves every stream as it was.

mod capture;
mod executable;
mod step;

pub(crate) use capture::{
    CapturedPoint, allocate, record_foreign, record_operation, record_point, recycle,
    wait_for_point,
};
pub use executable::{Graph, LaunchId};

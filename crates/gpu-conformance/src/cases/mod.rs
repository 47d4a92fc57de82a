//! The cases. A case's name is its module's and its function's, and says what it proves.

mod bad_input;
mod copy;
mod device;
mod launch;
mod order;
mod pool;

use crate::case::Case;

pub(crate) fn all() -> impl Iterator<Item = &'static Case> + Send {
    [device::CASES, pool::CASES, copy::CASES, launch::CASES, order::CASES, bad_input::CASES]
        .into_iter()
        .flatten()
}

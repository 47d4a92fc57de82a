//! Moving data: between buffers, and to and from ordinary host memory.
//!
//! A copy or a fill between buffers is checked here and becomes one operation, or a few. An upload or
//! a download takes the cheapest way that the device allows. A small upload travels inside the
//! command itself. On a device whose memory the host can address, the host does the copy once the
//! stream has got there. Anything else is [staged](crate::staging) through pinned chunks.

mod copy;
mod download;
mod fill;
mod upload;
mod within;

pub use copy::Rows;
pub(crate) use download::read_bytes;

use gpu_core::{Error, ErrorKind, Result};

fn check_lengths(source: usize, destination: usize) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    let message =
        format!("the source has {source} elements, but the destination has {destination}");
    Err(Error::new(ErrorKind::LengthMismatch, message))
}

//! Moving data: between buffers, and through pinned chunks to and from ordinary host memory.

mod copy;
mod crew;
mod download;
mod engine;
mod fill;
mod host_pool;
mod staging;
mod streaming;
mod upload;

pub use copy::{BlockCopy, Rows};
pub(crate) use engine::Engine;
pub use engine::TransferLimits;
pub(crate) use host_pool::HostBlock;
pub(crate) use staging::Staging;

use gpu_core::{Error, ErrorKind, Result};

fn check_lengths(source: usize, destination: usize) -> Result<()> {
    if source == destination {
        return Ok(());
    }
    let message =
        format!("the source has {source} elements, but the destination has {destination}");
    Err(Error::new(ErrorKind::LengthMismatch, message))
}

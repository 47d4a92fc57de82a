//! The bytes that a backend exports to other processes.

use crate::{Error, ErrorKind, Result};

/// A handle of a fixed length, from bytes that another process sent.
pub fn handle_bytes<const N: usize>(handle: &[u8]) -> Result<[u8; N]> {
    handle.try_into().map_err(|_| wrong_length(handle, N))
}

/// The numbers that a handle consists of.
pub fn handle_words<const N: usize>(handle: &[u8]) -> Result<[u64; N]> {
    let (words, rest) = handle.as_chunks();
    match <[[u8; 8]; N]>::try_from(words) {
        Ok(words) if rest.is_empty() => Ok(words.map(u64::from_le_bytes)),
        _ => Err(wrong_length(handle, 8 * N)),
    }
}

/// The error for a handle that cannot be imported.
pub fn invalid_handle(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidHandle, message)
}

fn wrong_length(handle: &[u8], expected: usize) -> Error {
    invalid_handle(format!("the handle has {} bytes, not {expected}", handle.len()))
}

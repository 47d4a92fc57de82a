//! What this project's own crates share. It is no part of the contract, and may change.

mod arguments;
mod c_strings;
mod handle_bytes;
pub mod poll;
pub mod setting;
mod shared_file;
mod symbol;

pub use arguments::with_argument_pointers;
pub use c_strings::CStrings;
pub use handle_bytes::{handle_bytes, handle_words, invalid_handle};
pub use shared_file::SharedFile;
pub use symbol::look_up;

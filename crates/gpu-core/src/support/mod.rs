//! Parts that most backends would otherwise write for themselves. A backend need use none of them.

mod arguments;
mod c_strings;
mod handle_bytes;
pub mod poll;
mod setting;
mod shared_file;
mod symbol;

pub use arguments::with_argument_pointers;
pub use c_strings::CStrings;
pub use handle_bytes::{handle_bytes, handle_words, invalid_handle};
pub use setting::Setting;
pub use shared_file::SharedFile;
pub use symbol::look_up;

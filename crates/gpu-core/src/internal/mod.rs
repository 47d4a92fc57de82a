//! What this project's own crates share. It is no part of the contract, and may change.

mod c_strings;
pub mod poll;
pub mod setting;

pub use c_strings::CStrings;

//! The contract between GPU backends and the runtime above them.

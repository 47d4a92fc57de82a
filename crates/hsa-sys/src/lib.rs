//! The HSA runtime, loaded at run time.

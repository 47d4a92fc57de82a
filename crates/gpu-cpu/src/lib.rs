//! The GPU contract on the host's cores.

//! One test suite for any GPU backend.

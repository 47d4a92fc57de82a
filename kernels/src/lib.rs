//! The kernel sources that the conformance suite and the benchmarks share.

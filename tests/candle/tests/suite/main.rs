//! One program for `cargo xtask test-candle`. Every test opens the device that `GPU_DEVICE` names.

extern crate candle_core as candle;

// One of candle's files names these from the root of its crate.
#[allow(unused_imports)]
use candle::quantized::{self, k_quants};

/// The tests of candle-core and candle-nn, unedited.
#[allow(warnings, clippy::all)]
mod published {
    include!(concat!(env!("OUT_DIR"), "/published.rs"));
}

mod ours {
    mod cudarc {
        mod driver;
        mod libraries;

        /// cudarc's own examples, unedited.
        #[allow(warnings, clippy::all)]
        mod published {
            include!(concat!(env!("OUT_DIR"), "/examples.rs"));
        }
    }
    mod graphs;
    #[cfg(feature = "models")]
    mod models;
    mod quantised;
    mod rig;
    mod tensors;
    mod training;
}

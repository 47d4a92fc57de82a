//! Headers that real kernel files include, for compilers that lack them.

use gpu_core::{Compiler, Header};

/// The names that each text goes by.
const STAND_INS: &[(&[&str], &str)] = &[(&["cuda_runtime.h", "hip/hip_runtime.h"], "")];

pub(crate) fn lacked_by(compiler: &dyn Compiler) -> impl Iterator<Item = Header> {
    let all = STAND_INS.iter().flat_map(|(names, text)| names.iter().map(move |name| (name, text)));
    all.filter(|(name, _)| !compiler.has_header(name)).map(|(name, text)| Header::new(*name, *text))
}

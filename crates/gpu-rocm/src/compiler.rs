use gpu_core::{Compiler, Result};

/// The compiler for `architecture`, or `None` when there is none for it.
pub(crate) fn compiler(architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
    let _ = architecture;
    Ok(None)
}

use gpu_core::{Compiler, Result};

pub(crate) fn compiler(_architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
    Ok(None)
}

/// Turns CUDA-dialect source into images that [`Device::load_module`](crate::Device::load_module)
/// takes.
pub trait Compiler: Send + Sync {
    /// The architecture that it compiles for.
    fn architecture(&self) -> &str;
}

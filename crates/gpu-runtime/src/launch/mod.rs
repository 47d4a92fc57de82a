//! Compiling, loading and launching kernels.

mod argument;
mod argument_list;
mod argument_type;
mod grid;
mod kernel;
mod module;

pub(crate) use argument::Bound;
pub use argument::{Argument, Arguments, ByValue, Indirect, ValueArgument};
pub use argument_list::ArgumentList;
pub(crate) use argument_type::ArgumentType;
#[cfg(feature = "dlpack")]
pub(crate) use argument_type::scalar_type;
pub use grid::Grid;
pub use kernel::Kernel;
pub use module::Module;

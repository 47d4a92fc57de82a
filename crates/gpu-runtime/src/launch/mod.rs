//! What a launch is made of: a kernel from a module, a grid and a list of arguments.
//!
//! A [`Module`] is compiled code on a device, and a [`Kernel`] is one of its functions, with the
//! signature that the compiler found. Users give arguments as a tuple or as an [`ArgumentList`].
//! Either is first *bound*, which turns it into a [`Bound`]: the bytes of each value, its
//! [type](ArgumentType), and the buffers that the launch reads (`&`) and writes (`&mut`).
//! [`Kernel::prepare`] checks those and the [`Grid`], and gives the backend's description of the
//! launch. Nothing here enqueues work.

mod argument;
mod argument_list;
mod argument_type;
mod grid;
mod kernel;
mod kernel_memory;
mod module;
mod tensor_map;

pub(crate) use argument::Bound;
pub(crate) use argument::access_of;
pub use argument::{Argument, Arguments, ByValue, Indirect, ValueArgument};
pub use argument_list::ArgumentList;
pub(crate) use argument_type::ArgumentType;
#[cfg(feature = "dlpack")]
pub(crate) use argument_type::scalar_type;
pub use grid::Grid;
pub use kernel::Kernel;
pub use module::Module;
pub use tensor_map::TensorMap;

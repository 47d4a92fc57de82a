//! The conformance suite's kernels in Rust. `KernelFile::source` says what each must do.

use gpu_core::ScalarType::{F32, I16, I64, U8, U32};
use gpu_core::{Parameter, ParameterKind, ScalarType};
use gpu_runtime::compiler::{Image, KernelInfo};
use toy_backend::{Call, IMAGE, RustKernel};

/// The device's one image, with the signatures that a compiler would have found.
pub fn image() -> Image {
    let describe = |it: &RustKernel| KernelInfo::new(it.name, it.name, it.parameters.into());
    Image::new("toy", IMAGE.into(), KERNELS.iter().map(describe).collect())
}

const fn input(element: ScalarType) -> Parameter {
    Parameter::pointer(Some(element), false)
}

const fn output(element: ScalarType) -> Parameter {
    Parameter::pointer(Some(element), true)
}

const WORD: Parameter = Parameter::scalar(U32);

#[repr(C)]
struct Affine {
    scale: f64,
    input: *const f32,
    offset: i32,
    n: u32,
}

/// The indices below `n` that the grid has threads for.
fn indices(call: &Call, n: u32) -> std::ops::Range<usize> {
    0..(call.grid.x as usize * call.block.x as usize).min(n as usize)
}

/// A kernel whose body has its parameters by name.
macro_rules! kernel {
    ($name:ident($call:ident $(, $argument:ident: $type:ty = $parameter:expr)*) $body:block) => {
        RustKernel {
            name: stringify!($name),
            parameters: &[$($parameter),*],
            // SAFETY: the runtime checks the arguments' types, and the launcher their extents.
            run: |$call| unsafe {
                let mut next = 0..;
                $(let $argument: $type = $call.argument(next.next().unwrap());)*
                $body
                Ok(())
            },
        }
    };
}

pub static KERNELS: &[RustKernel] = &[
    kernel!(vector_add(call, a: *const f32 = input(F32), b: *const f32 = input(F32),
                       sum: *mut f32 = output(F32), n: u32 = WORD) {
        indices(call, n).for_each(|i| *sum.add(i) = *a.add(i) + *b.add(i));
    }),
    kernel!(add_index(call, values: *mut u32 = output(U32), n: u32 = WORD) {
        indices(call, n).for_each(|i| *values.add(i) = (*values.add(i)).wrapping_add(i as u32));
    }),
    kernel!(mix(call, from: *const u32 = input(U32), out: *mut u32 = output(U32),
                salt: u32 = WORD, n: u32 = WORD) {
        for i in indices(call, n) {
            let added = if from.is_null() { 0 } else { *from.add(i) };
            *out.add(i) = (*out.add(i)).wrapping_mul(31).wrapping_add(added).wrapping_add(salt);
        }
    }),
    kernel!(number_threads(call, out: *mut u32 = output(U32)) {
        (0..call.grid.volume() * call.block.volume()).for_each(|i| *out.add(i as usize) = i as u32);
    }),
    kernel!(reverse(call, values: *mut u32 = output(U32), n: u32 = WORD) {
        (0..n as usize / 2).for_each(|i| values.add(i).swap(values.add(n as usize - 1 - i)));
    }),
    kernel!(affine(call, flag: u8 = Parameter::scalar(U8),
                   by: Affine = Parameter::new(ParameterKind::Aggregate, size_of::<Affine>()),
                   bias: i16 = Parameter::scalar(I16), out: *mut f32 = output(F32)) {
        for i in indices(call, by.n) {
            let scaled = (f64::from(*by.input.add(i)) * by.scale) as f32;
            *out.add(i) = scaled + by.offset as f32 + f32::from(bias) + f32::from(flag);
        }
    }),
    kernel!(write_at(call, values: *mut u32 = output(U32), index: i64 = Parameter::scalar(I64)) {
        *values.offset(index as isize) = 1;
    }),
    RustKernel { name: "trap", parameters: &[], run: |_| Err("it trapped") },
];

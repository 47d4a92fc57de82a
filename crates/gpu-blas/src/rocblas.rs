//! AMD's library. The declarations are public only for `cargo xtask check-libraries`, which compares
//! them with its headers.
#![allow(non_camel_case_types, non_upper_case_globals, missing_docs)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};

use gpu_core::{Error, ErrorKind, RawHandle, Result};

use crate::element::Kind;
use crate::vendor::{Call, Library, OR_PORTABLE, Setup};

type hipStream_t = *mut c_void;
type rocblas_handle = *mut c_void;
type rocblas_status = c_uint;
type rocblas_operation = c_uint;
type rocblas_datatype = c_uint;
type rocblas_gemm_algo = c_uint;
type rocblas_math_mode = c_uint;

macro_rules! constants {
    ($($name:ident = $value:literal,)*) => {
        $(const $name: c_uint = $value;)*
        pub const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $value)),*];
    };
}

constants! {
    rocblas_status_success = 0,
    rocblas_status_not_implemented = 2,
    rocblas_status_memory_error = 5,
    rocblas_operation_none = 111,
    rocblas_operation_transpose = 112,
    rocblas_datatype_f16_r = 150,
    rocblas_datatype_f32_r = 151,
    rocblas_datatype_f64_r = 152,
    rocblas_datatype_bf16_r = 168,
    rocblas_gemm_algo_standard = 0,
    rocblas_default_math = 0,
    rocblas_xf32_xdl_math_op = 1,
}

gpu_core::function_table! {
    pub struct Rocblas {
        required {
            fn rocblas_create_handle(handle: *mut rocblas_handle) -> rocblas_status;
            fn rocblas_status_to_string(status: rocblas_status) -> *const c_char;
            fn rocblas_set_stream(handle: rocblas_handle, stream: hipStream_t) -> rocblas_status;
            fn rocblas_set_workspace(handle: rocblas_handle, workspace: *mut c_void, bytes: usize) -> rocblas_status;
            fn rocblas_set_math_mode(handle: rocblas_handle, mode: rocblas_math_mode) -> rocblas_status;
            fn rocblas_gemm_strided_batched_ex(
                handle: rocblas_handle, transa: rocblas_operation, transb: rocblas_operation,
                m: c_int, n: c_int, k: c_int, alpha: *const c_void,
                a: *const c_void, a_type: rocblas_datatype, lda: c_int, stride_a: i64,
                b: *const c_void, b_type: rocblas_datatype, ldb: c_int, stride_b: i64,
                beta: *const c_void,
                c: *const c_void, c_type: rocblas_datatype, ldc: c_int, stride_c: i64,
                d: *mut c_void, d_type: rocblas_datatype, ldd: c_int, stride_d: i64,
                batch: c_int, compute_type: rocblas_datatype, algorithm: rocblas_gemm_algo,
                solution: c_int, flags: u32,
            ) -> rocblas_status;
        }
        optional {}
    }
}

pub(crate) fn load() -> Result<Box<dyn Library>> {
    let candidates = hsa_sys::candidates(&["librocblas.so.5", "librocblas.so.4"]);
    let advice = format!("Install ROCm's rocBLAS, or set ROCM_PATH to where it is. {OR_PORTABLE}");
    // SAFETY: the file is AMD's library, whose header the signatures are checked against.
    unsafe {
        let missing = ErrorKind::BackendUnavailable;
        let library = gpu_core::Library::open("rocBLAS", candidates, missing, &advice)?;
        Ok(Box::new(Rocblas::load(&library)?))
    }
}

fn data_type(kind: Kind) -> rocblas_datatype {
    match kind {
        Kind::F16 => rocblas_datatype_f16_r,
        Kind::Bf16 => rocblas_datatype_bf16_r,
        Kind::F32 => rocblas_datatype_f32_r,
        Kind::F64 => rocblas_datatype_f64_r,
    }
}

impl Rocblas {
    fn check(&self, function: &str, status: rocblas_status) -> Result<()> {
        let kind = match status {
            rocblas_status_success => return Ok(()),
            rocblas_status_memory_error => ErrorKind::OutOfMemory,
            rocblas_status_not_implemented => ErrorKind::Unsupported,
            _ => ErrorKind::Driver,
        };
        // SAFETY: it gives a static string for any status.
        let name = unsafe { CStr::from_ptr((self.rocblas_status_to_string)(status)) };
        let error = Error::new(kind, format!("{function} failed"));
        Err(error.with_vendor_code(status.into(), name.to_string_lossy()))
    }
}

impl Library for Rocblas {
    fn create_handle(&self) -> Result<RawHandle> {
        let mut handle = std::ptr::null_mut();
        // SAFETY: the first call makes the handle that the second uses.
        unsafe {
            self.check("rocblas_create_handle", (self.rocblas_create_handle)(&mut handle))?;
            // This frees the handle's own workspace now, which a capture would not allow later.
            let status = (self.rocblas_set_workspace)(handle, std::ptr::null_mut(), 0);
            self.check("rocblas_set_workspace", status)?;
        }
        Ok(RawHandle::from_ptr(handle))
    }

    unsafe fn configure(&self, handle: RawHandle, setup: &Setup) -> Result<()> {
        let (handle, workspace) = (handle.as_ptr(), setup.workspace.as_ptr());
        let mode = if setup.is_lax { rocblas_xf32_xdl_math_op } else { rocblas_default_math };
        // SAFETY: the caller says so.
        unsafe {
            self.check(
                "rocblas_set_stream",
                (self.rocblas_set_stream)(handle, setup.stream.as_ptr()),
            )?;
            let status = (self.rocblas_set_workspace)(handle, workspace, setup.workspace_bytes);
            self.check("rocblas_set_workspace", status)?;
            self.check("rocblas_set_math_mode", (self.rocblas_set_math_mode)(handle, mode))
        }
    }

    #[rustfmt::skip]
    unsafe fn multiply(&self, handle: RawHandle, call: &Call) -> Result<()> {
        let (it, kind, scales) = (&call.product, data_type(call.kind), call.scales());
        let [alpha, beta] = scales.each_ref().map(|scale| std::ptr::from_ref(scale).cast());
        let [of_a, of_b] = [it.a, it.b].map(|matrix| match matrix.is_transposed {
            0 => rocblas_operation_none,
            _ => rocblas_operation_transpose,
        });
        // SAFETY: the caller says so, and the scales are read before the call returns.
        let status = unsafe {
            (self.rocblas_gemm_strided_batched_ex)(
                handle.as_ptr(), of_b, of_a, it.n, it.m, it.k,
                alpha, call.b, kind, it.b.leading, it.b.stride,
                call.a, kind, it.a.leading, it.a.stride,
                beta, call.c, kind, it.c.leading, it.c.stride,
                call.c, kind, it.c.leading, it.c.stride,
                it.batch, data_type(call.sum_kind()), rocblas_gemm_algo_standard, 0, 0,
            )
        };
        self.check("rocBLAS's product", status)
    }
}

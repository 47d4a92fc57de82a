//! hiprtc, the compiler that turns source text into code objects.

use std::ffi::{c_char, c_int};
use std::path::PathBuf;

use gpu_core::{ErrorKind, Library, Result};

hsa_sys::declare! {
    enums {
        hiprtcResult: u32 {
            HIPRTC_SUCCESS = 0,
            HIPRTC_ERROR_OUT_OF_MEMORY = 1,
            HIPRTC_ERROR_INVALID_INPUT = 3,
            HIPRTC_ERROR_INVALID_OPTION = 5,
            HIPRTC_ERROR_COMPILATION = 6,
            HIPRTC_ERROR_NAME_EXPRESSION_NOT_VALID = 10,
        }
    }
    handles { hiprtcProgram, }
    structs {}
    constants {}
}

gpu_core::function_table! {
    /// hiprtc's functions.
    #[non_exhaustive]
    pub struct Hiprtc {
        required {
            fn hiprtcVersion(major: *mut c_int, minor: *mut c_int) -> hiprtcResult;
            fn hiprtcGetErrorString(result: hiprtcResult) -> *const c_char;
            fn hiprtcCreateProgram(
                program: *mut hiprtcProgram, source: *const c_char, name: *const c_char,
                header_count: c_int, headers: *mut *const c_char, header_names: *mut *const c_char,
            ) -> hiprtcResult;
            fn hiprtcDestroyProgram(program: *mut hiprtcProgram) -> hiprtcResult;
            fn hiprtcAddNameExpression(program: hiprtcProgram, expression: *const c_char) -> hiprtcResult;
            fn hiprtcCompileProgram(
                program: hiprtcProgram, option_count: c_int, options: *mut *const c_char,
            ) -> hiprtcResult;
            fn hiprtcGetLoweredName(
                program: hiprtcProgram, expression: *const c_char, symbol: *mut *const c_char,
            ) -> hiprtcResult;
            fn hiprtcGetProgramLogSize(program: hiprtcProgram, bytes: *mut usize) -> hiprtcResult;
            fn hiprtcGetProgramLog(program: hiprtcProgram, log: *mut c_char) -> hiprtcResult;
            fn hiprtcGetCodeSize(program: hiprtcProgram, bytes: *mut usize) -> hiprtcResult;
            fn hiprtcGetCode(program: hiprtcProgram, code: *mut c_char) -> hiprtcResult;
        }
        optional {}
    }
}

impl Hiprtc {
    /// Where [`open`](Self::open) looks, in order. A bare name is for the loader's path. A cache can
    /// identify the compiler by these files without loading it.
    pub fn candidates() -> Vec<PathBuf> {
        hsa_sys::candidates(&["libhiprtc.so.7", "libhiprtc.so.6"])
    }

    /// Loads hiprtc, and tells which candidate it was.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::CompilerUnavailable`], with every path that was tried.
    pub fn open() -> Result<(Self, PathBuf)> {
        let advice = "Install ROCm 6 or 7, or set ROCM_PATH to where it is.";
        // SAFETY: the file is AMD's compiler, whose header the signatures are checked against.
        unsafe {
            let missing = ErrorKind::CompilerUnavailable;
            let library = Library::open("hiprtc", Self::candidates(), missing, advice)?;
            Ok((Self::load(&library)?, library.path().to_owned()))
        }
    }
}

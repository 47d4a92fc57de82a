//! NVRTC, loaded at run time. cudarc's own bindings panic when a library or symbol is missing.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use gpu_core::support::CStrings;
use gpu_core::{CompileRequest, Compiled, CompilerFile, Error, ErrorKind, Library, Result};

const NAMES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
const MISSING: ErrorKind = ErrorKind::CompilerUnavailable;
const ADVICE: &str = "Install the CUDA toolkit or just its NVRTC, version 12 or newer, \
                      or set CUDA_HOME to where it is.";

const SUCCESS: c_int = 0;
const OUT_OF_MEMORY: c_int = 1;
const BUILTIN_OPERATION_FAILURE: c_int = 7;

type Handle = *mut c_void;
type GetSize = unsafe extern "C" fn(Handle, *mut usize) -> c_int;
type GetBytes = unsafe extern "C" fn(Handle, *mut c_char) -> c_int;

gpu_core::function_table! {
    struct Functions {
        required {
            fn nvrtcVersion(major: *mut c_int, minor: *mut c_int) -> c_int;
            fn nvrtcGetErrorString(result: c_int) -> *const c_char;
            fn nvrtcGetNumSupportedArchs(count: *mut c_int) -> c_int;
            fn nvrtcGetSupportedArchs(architectures: *mut c_int) -> c_int;
            fn nvrtcCreateProgram(
                program: *mut Handle, source: *const c_char, name: *const c_char,
                header_count: c_int, headers: *const *const c_char, names: *const *const c_char,
            ) -> c_int;
            fn nvrtcDestroyProgram(program: *mut Handle) -> c_int;
            fn nvrtcAddNameExpression(program: Handle, expression: *const c_char) -> c_int;
            fn nvrtcCompileProgram(program: Handle, count: c_int, options: *const *const c_char) -> c_int;
            fn nvrtcGetLoweredName(program: Handle, expression: *const c_char, symbol: *mut *const c_char) -> c_int;
            fn nvrtcGetProgramLogSize(program: Handle, bytes: *mut usize) -> c_int;
            fn nvrtcGetProgramLog(program: Handle, log: *mut c_char) -> c_int;
            fn nvrtcGetCUBINSize(program: Handle, bytes: *mut usize) -> c_int;
            fn nvrtcGetCUBIN(program: Handle, cubin: *mut c_char) -> c_int;
            fn nvrtcGetPTXSize(program: Handle, bytes: *mut usize) -> c_int;
            fn nvrtcGetPTX(program: Handle, ptx: *mut c_char) -> c_int;
        }
        optional {}
    }
}

/// Where NVRTC may be, best first. A bare name is for the loader's path.
pub(crate) fn candidates() -> Vec<PathBuf> {
    let chosen = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    let chosen = chosen.filter(|root| !root.is_empty()).map(PathBuf::from);
    let mut folders: Vec<_> =
        chosen.flat_map(|root| [root.join("lib64"), root.join("lib")]).collect();
    folders.extend(["", "/usr/local/cuda/lib64"].map(PathBuf::from));
    folders.iter().flat_map(|folder| NAMES.map(|name| folder.join(name))).collect()
}

pub(crate) struct Nvrtc {
    functions: Functions,
    /// Such as `13.0`.
    pub(crate) version: String,
    /// What it compiles for, such as 90 for `sm_90`, in rising order.
    pub(crate) architectures: Vec<u32>,
}

impl Nvrtc {
    /// The process's one copy, loaded on first use.
    pub(crate) fn get() -> Result<&'static Self> {
        static LOADED: OnceLock<Result<Nvrtc>> = OnceLock::new();
        LOADED.get_or_init(|| Self::load(candidates())).as_ref().map_err(Clone::clone)
    }

    fn load(candidates: Vec<PathBuf>) -> Result<Self> {
        // SAFETY: the file is NVIDIA's compiler, and the table follows its header.
        let (library, functions) = unsafe {
            let library = Library::open("NVRTC", candidates, MISSING, ADVICE)?;
            let functions = Functions::load(&library)?;
            (library, functions)
        };
        let mut nvrtc = Self { functions, version: String::new(), architectures: Vec::new() };
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each pointer is to as many integers as the function writes.
        unsafe {
            nvrtc.check((functions.nvrtcVersion)(&mut major, &mut minor))?;
            nvrtc.check((functions.nvrtcGetNumSupportedArchs)(&mut count))?;
            nvrtc.architectures.resize(count.max(0) as usize, 0);
            let architectures = nvrtc.architectures.as_mut_ptr().cast();
            nvrtc.check((functions.nvrtcGetSupportedArchs)(architectures))?;
        }
        nvrtc.architectures.sort_unstable();
        nvrtc.version = format!("{major}.{minor}");
        load_builtins(library.path(), &nvrtc.version);
        Ok(nvrtc)
    }

    /// Gives a cubin, or PTX if `options` name a virtual architecture.
    pub(crate) fn compile(&self, request: &CompileRequest, options: &[String]) -> Result<Compiled> {
        let Functions { nvrtcAddNameExpression, nvrtcCompileProgram, nvrtcGetLoweredName, .. } =
            self.functions;
        let program = Program::new(self, request)?;
        let (options, expressions) =
            (CStrings::new(options)?, CStrings::new(&request.instantiations)?);
        for &expression in expressions.pointers() {
            // SAFETY: the program is live, and the string ends with a NUL.
            self.check(unsafe { nvrtcAddNameExpression(program.handle, expression) })?;
        }
        // SAFETY: the program is live, and the count is the array's.
        let result = unsafe {
            nvrtcCompileProgram(program.handle, options.count(), options.pointers().as_ptr())
        };
        let log = program
            .read(self.functions.nvrtcGetProgramLogSize, self.functions.nvrtcGetProgramLog)?;
        let log = String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned();
        if result != SUCCESS {
            return Err(self.error(result, &log));
        }
        let mut code =
            program.read(self.functions.nvrtcGetCUBINSize, self.functions.nvrtcGetCUBIN)?;
        if code.is_empty() {
            code = program.read(self.functions.nvrtcGetPTXSize, self.functions.nvrtcGetPTX)?;
            code.pop_if(|last| *last == 0);
        }
        let mut compiled = Compiled::new(code);
        compiled.log = log;
        for &expression in expressions.pointers() {
            let mut symbol = std::ptr::null();
            // SAFETY: the program is live, and owns the string that it answers with.
            unsafe {
                self.check(nvrtcGetLoweredName(program.handle, expression, &mut symbol))?;
                compiled.instantiated.push(text(symbol));
            }
        }
        Ok(compiled)
    }

    fn check(&self, result: c_int) -> Result<()> {
        if result == SUCCESS { Ok(()) } else { Err(self.error(result, "NVRTC failed")) }
    }

    fn error(&self, result: c_int, log: &str) -> Error {
        let error = match result {
            OUT_OF_MEMORY => Error::new(ErrorKind::OutOfMemory, log),
            BUILTIN_OPERATION_FAILURE => Error::new(MISSING, format!("{log}\n{ADVICE}")),
            _ => Error::new(ErrorKind::Compile, log),
        };
        // SAFETY: it takes any code, and answers with a static string.
        error.with_vendor_code(result.into(), unsafe {
            text((self.functions.nvrtcGetErrorString)(result))
        })
    }
}

/// NVRTC asks the loader for this library by name, which fails in a folder off the loader's path
/// unless it is loaded already. If it cannot be found here either, NVRTC says so when compiling.
fn load_builtins(nvrtc: &Path, version: &str) {
    let file =
        CompilerFile::library([nvrtc.to_owned()]).and_then(|file| file.path().canonicalize().ok());
    let beside = file.map(|file| file.with_file_name(format!("libnvrtc-builtins.so.{version}")));
    // SAFETY: the file is part of NVIDIA's compiler.
    if let Err(error) = unsafe { Library::open("NVRTC's built-ins", beside, MISSING, "") } {
        tracing::debug!(%error);
    }
}

/// # Safety
///
/// `string` is null or ends with a NUL.
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's rule.
    let string = (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) });
    string.unwrap_or_default().to_string_lossy().into_owned()
}

struct Program<'a> {
    nvrtc: &'a Nvrtc,
    handle: Handle,
}

impl<'a> Program<'a> {
    fn new(nvrtc: &'a Nvrtc, request: &CompileRequest) -> Result<Self> {
        let source = CStrings::new([&request.text])?;
        let texts = CStrings::new(request.headers.iter().map(|header| &header.text))?;
        let names = CStrings::new(request.headers.iter().map(|header| &header.name))?;
        let mut handle = std::ptr::null_mut();
        // SAFETY: the strings end with NULs, both arrays have the count, and NVRTC copies them.
        nvrtc.check(unsafe {
            let (source, count) = (source.pointers()[0], names.count());
            let (texts, names) = (texts.pointers().as_ptr(), names.pointers().as_ptr());
            (nvrtc.functions.nvrtcCreateProgram)(
                &mut handle,
                source,
                c"unit.cu".as_ptr(),
                count,
                texts,
                names,
            )
        })?;
        Ok(Self { nvrtc, handle })
    }

    fn read(&self, get_size: GetSize, get_bytes: GetBytes) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is live.
        self.nvrtc.check(unsafe { get_size(self.handle, &mut size) })?;
        let mut bytes = vec![0; size];
        if size > 0 {
            // SAFETY: the buffer has the size that NVRTC asked for.
            self.nvrtc.check(unsafe { get_bytes(self.handle, bytes.as_mut_ptr().cast()) })?;
        }
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.nvrtc.functions.nvrtcDestroyProgram)(&mut self.handle) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_wrong_library_is_an_error_that_names_it() {
        for (library, expected) in
            [("/absent/libnvrtc.so", "CUDA_HOME"), ("libm.so.6", "nvrtcVersion")]
        {
            let error = Nvrtc::load(vec![library.into()]).err().unwrap();
            assert_eq!(error.kind(), ErrorKind::CompilerUnavailable);
            assert!(
                error.message().contains(library) && error.message().contains(expected),
                "{error}"
            );
        }
    }
}

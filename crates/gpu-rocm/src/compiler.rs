use std::ffi::{CStr, c_char};
use std::path::PathBuf;
use std::sync::OnceLock;

use gpu_core::support::CStrings;
use gpu_core::{CompileRequest, Compiled, Compiler, CompilerFile, Error, ErrorKind, Result};
use hip_runtime_sys::hiprtc::{
    HIPRTC_ERROR_OUT_OF_MEMORY, HIPRTC_SUCCESS, Hiprtc, hiprtcProgram, hiprtcResult,
};

use crate::comgr;

const OPTIONS: [&str; 4] = ["-std=c++17", "-O3", "-fno-strict-aliasing", "-Wno-c++11-narrowing"];

type GetSize = unsafe extern "C" fn(hiprtcProgram, *mut usize) -> hiprtcResult;
type GetBytes = unsafe extern "C" fn(hiprtcProgram, *mut c_char) -> hiprtcResult;

/// The compiler for an `architecture` such as `gfx942` or `gfx942:sramecc+:xnack-`.
pub(crate) fn compiler(architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || ":+-".contains(letter);
    let is_ours = architecture
        .strip_prefix("gfx")
        .is_some_and(|rest| !rest.is_empty() && rest.chars().all(is_allowed));
    Ok(is_ours.then(|| {
        let library = CompilerFile::library(Hiprtc::candidates());
        let beside =
            library.as_ref().and_then(|file| Some(file.path().parent()?.parent()?.join("include")));
        let include_dir = beside.filter(|dir| dir.join("hip").is_dir());
        Box::new(RocmCompiler { architecture: architecture.into(), library, include_dir }) as _
    }))
}

struct RocmCompiler {
    architecture: String,
    library: Option<CompilerFile>,
    /// For headers that have no stand-in. HIP's own are built into hiprtc, and the installed files
    /// would declare everything again.
    include_dir: Option<PathBuf>,
}

// SAFETY: the code is hiprtc's, whole.
unsafe impl Compiler for RocmCompiler {
    fn architecture(&self) -> &str {
        &self.architecture
    }

    fn identity(&self) -> Option<String> {
        // hiprtc is a front for comgr, which holds the compiler, and takes options from these.
        // The libraries load once, so an upgrade under this process must not change the answer.
        static LIBRARIES: OnceLock<String> = OnceLock::new();
        let library = self.library.as_ref()?;
        let libraries = LIBRARIES.get_or_init(|| {
            let comgr = CompilerFile::library(comgr::candidates());
            format!("{} {:?}", library.identity(), comgr.as_ref().map(CompilerFile::identity))
        });
        let extra =
            ["HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND"].map(std::env::var_os);
        Some(format!("{libraries} {extra:?} {OPTIONS:?}"))
    }

    fn prelude(&self) -> &str {
        include_str!("../include/prelude.h")
    }

    fn compile(&self, request: &CompileRequest) -> Result<Compiled> {
        let mut options = vec![format!("--offload-arch={}", self.architecture)];
        options.extend(OPTIONS.map(String::from));
        options.extend(request.options.iter().filter_map(|option| match option.as_str() {
            "--use_fast_math" | "-use_fast_math" => Some("-fgpu-approx-transcendentals".into()),
            "--expt-relaxed-constexpr" => None,
            _ => Some(option.clone()),
        }));
        options.extend(self.include_dir.iter().map(|dir| format!("-I{}", dir.display())));
        let program = Program::new(request)?;
        comgr::check_architecture(&self.architecture)?;
        program.compile(&CStrings::new(&options)?, &CStrings::new(&request.instantiations)?)
    }
}

struct Program {
    hiprtc: &'static Hiprtc,
    handle: hiprtcProgram,
}

impl Program {
    fn new(request: &CompileRequest) -> Result<Self> {
        static LOADED: OnceLock<Result<Hiprtc>> = OnceLock::new();
        let hiprtc = LOADED.get_or_init(|| Ok(Hiprtc::open()?.0)).as_ref().map_err(Clone::clone)?;
        // hiprtc refuses an empty header.
        let texts: Vec<_> =
            request.headers.iter().map(|header| format!("{}\n", header.text)).collect();
        let (source, texts) = (CStrings::new([&request.text])?, CStrings::new(&texts)?);
        let names = CStrings::new(request.headers.iter().map(|header| &header.name))?;
        let mut handle = hiprtcProgram::default();
        // SAFETY: the strings end with NULs, both arrays have the count, and hiprtc copies them.
        check(hiprtc, unsafe {
            let (source, count) = (source.pointers()[0], names.count());
            let [texts, names] = [&texts, &names].map(|array| array.pointers().as_ptr().cast_mut());
            (hiprtc.hiprtcCreateProgram)(
                &mut handle,
                source,
                c"unit.hip".as_ptr(),
                count,
                texts,
                names,
            )
        })?;
        Ok(Self { hiprtc, handle })
    }

    fn compile(&self, options: &CStrings, expressions: &CStrings) -> Result<Compiled> {
        let Self { hiprtc, handle } = *self;
        for &expression in expressions.pointers() {
            // SAFETY: the program is live, and the string ends with a NUL.
            check(hiprtc, unsafe { (hiprtc.hiprtcAddNameExpression)(handle, expression) })?;
        }
        let (count, options) = (options.count(), options.pointers().as_ptr().cast_mut());
        // SAFETY: the program is live, the count is the array's, and hiprtc only reads it.
        let result = unsafe { (hiprtc.hiprtcCompileProgram)(handle, count, options) };
        let log = self.read(hiprtc.hiprtcGetProgramLogSize, hiprtc.hiprtcGetProgramLog)?;
        let log = String::from_utf8_lossy(&log).trim_end_matches('\0').to_owned();
        if result != HIPRTC_SUCCESS {
            let cause =
                if log.trim().is_empty() { "hiprtc failed with an empty log" } else { &log };
            return Err(failure(hiprtc, result, cause));
        }
        let mut compiled =
            Compiled::new(self.read(hiprtc.hiprtcGetCodeSize, hiprtc.hiprtcGetCode)?);
        compiled.log = log;
        for &expression in expressions.pointers() {
            let mut symbol = std::ptr::null();
            // SAFETY: the program is live, and owns the string that it answers with.
            unsafe {
                check(hiprtc, (hiprtc.hiprtcGetLoweredName)(handle, expression, &mut symbol))?;
                compiled.instantiated.push(text(symbol));
            }
        }
        Ok(compiled)
    }

    fn read(&self, get_size: GetSize, get_bytes: GetBytes) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is live.
        check(self.hiprtc, unsafe { get_size(self.handle, &mut size) })?;
        let mut bytes = vec![0; size];
        if size > 0 {
            // SAFETY: the buffer has the size that hiprtc asked for.
            check(self.hiprtc, unsafe { get_bytes(self.handle, bytes.as_mut_ptr().cast()) })?;
        }
        Ok(bytes)
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        let _ = unsafe { (self.hiprtc.hiprtcDestroyProgram)(&mut self.handle) };
    }
}

fn check(hiprtc: &Hiprtc, result: hiprtcResult) -> Result<()> {
    match result {
        HIPRTC_SUCCESS => Ok(()),
        _ => Err(failure(hiprtc, result, "hiprtc failed")),
    }
}

fn failure(hiprtc: &Hiprtc, result: hiprtcResult, message: &str) -> Error {
    let kind = match result {
        HIPRTC_ERROR_OUT_OF_MEMORY => ErrorKind::OutOfMemory,
        _ => ErrorKind::Compile,
    };
    // SAFETY: it takes any code, and answers with a static string.
    let name = unsafe { text((hiprtc.hiprtcGetErrorString)(result)) };
    Error::new(kind, message).with_vendor_code(result.0.into(), name)
}

/// # Safety
///
/// `string` is null or ends with a NUL.
unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's rule.
    let string = (!string.is_null()).then(|| unsafe { CStr::from_ptr(string) });
    string.unwrap_or_default().to_string_lossy().into_owned()
}

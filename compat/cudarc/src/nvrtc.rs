//! Compiling CUDA C++ at run time, for any device.

use std::ffi::CString;
use std::fmt;
use std::path::PathBuf;

use cudaforge::package::Package;
use gpu_runtime::compiler::{DiskCache, Program};
use gpu_runtime::{Device, Error, ErrorKind, Module};

use crate::error::HasCode;
use crate::{devices, source, warm_up};

/// The same items as the module above, as in cudarc.
pub mod safe {
    pub use super::{CompileError, CompileOptions, Ptx, compile_ptx, compile_ptx_with_opts};
}

/// NVRTC's codes.
#[allow(non_camel_case_types, missing_docs)]
pub mod sys {
    crate::error::enums! {
        nvrtc;
        nvrtcResult {
            NVRTC_SUCCESS = 0,
            NVRTC_ERROR_PROGRAM_CREATION_FAILURE = 2,
            NVRTC_ERROR_COMPILATION = 6,
        }
    }
}

/// NVRTC's error.
pub mod result {
    crate::error::error! {
        NvrtcError(super::sys::nvrtcResult) {
            Compile => NVRTC_ERROR_COMPILATION,
            _ => NVRTC_ERROR_PROGRAM_CREATION_FAILURE,
        }
    }
}

/// A module that is not loaded yet.
///
/// What [`compile_ptx`] gives holds the source and its options, so it loads on any device. Real PTX
/// and cubins load only on NVIDIA.
#[derive(Clone, Debug)]
pub struct Ptx(Contents);

#[derive(Clone, Debug)]
enum Contents {
    Bytes(Vec<u8>),
    File(PathBuf),
}

impl Ptx {
    /// A file, which is read when it is loaded.
    pub fn from_file<P: Into<PathBuf>>(path: P) -> Self {
        Self(Contents::File(path.into()))
    }

    /// PTX, or text from [`to_src`](Self::to_src) or our `cudaforge`.
    pub fn from_src<S: Into<String>>(src: S) -> Self {
        Self::from_binary(src.into().into_bytes())
    }

    /// A cubin or a fatbin.
    pub fn from_binary(data: Vec<u8>) -> Self {
        Self(Contents::Bytes(data))
    }

    /// Text that [`from_src`](Self::from_src) takes. It is empty for a file that cannot be read.
    pub fn to_src(&self) -> String {
        String::from_utf8_lossy(&self.clone().into_bytes().unwrap_or_default()).into_owned()
    }

    /// Its bytes, unless it is a file.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        match &self.0 {
            Contents::Bytes(bytes) => Some(bytes),
            Contents::File(_) => None,
        }
    }

    fn into_bytes(self) -> gpu_runtime::Result<Vec<u8>> {
        match self.0 {
            Contents::Bytes(bytes) => Ok(bytes),
            Contents::File(path) => std::fs::read(&path)
                .map_err(|cause| Error::io(format_args!("read {}", path.display()), cause)),
        }
    }

    pub(crate) fn load(self, device: &Device) -> gpu_runtime::Result<Module> {
        let bytes = self.into_bytes()?;
        if let Some((name, package)) = source::unpack(str::from_utf8(&bytes).unwrap_or_default())? {
            let source = source::file(&package, &name, device.info())?;
            return warm_up::beside(&package, &name, device.info(), || device.compile(source));
        }
        if !devices::is_nvidia(device.info()) {
            let message = format!(
                "PTX and cubins run only on NVIDIA, and this is {device}. Give the kernel's CUDA C++ \
                 to `compile_ptx`, or build it with the patched cudaforge"
            );
            return Err(Error::new(ErrorKind::InvalidImage, message));
        }
        // SAFETY: cudarc's callers trust the modules that they load.
        unsafe { device.load_image(&bytes) }
    }
}

impl<S: Into<String>> From<S> for Ptx {
    fn from(src: S) -> Self {
        Self::from_src(src)
    }
}

/// Options for [`compile_ptx_with_opts`]. Defines and include paths apply to every device, and the
/// others only to NVIDIA. `arch` changes nothing, since code is made for the device that loads it.
#[derive(Clone, Debug, Default, Hash, PartialEq, Eq)]
#[allow(missing_docs, reason = "each is NVRTC's option of that name")]
pub struct CompileOptions {
    pub ftz: Option<bool>,
    pub prec_sqrt: Option<bool>,
    pub prec_div: Option<bool>,
    pub fmad: Option<bool>,
    pub options: Vec<String>,
    pub use_fast_math: Option<bool>,
    pub maxrregcount: Option<usize>,
    pub include_paths: Vec<String>,
    pub arch: Option<&'static str>,
    pub name: Option<String>,
}

/// Why a source does not compile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CompileError {
    /// There is no device, or no compiler for it.
    CreationError(result::NvrtcError),
    /// The source is wrong.
    CompileError {
        /// The code, and the log again.
        nvrtc: result::NvrtcError,
        /// What the compiler was given.
        options: Vec<String>,
        /// What it said.
        log: CString,
    },
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::CreationError(cause) | Self::CompileError { nvrtc: cause, .. }) = self;
        cause.fmt(f)
    }
}

impl std::error::Error for CompileError {}

/// [`compile_ptx_with_opts`] with no options.
pub fn compile_ptx<S: AsRef<str>>(src: S) -> Result<Ptx, CompileError> {
    compile_ptx_with_opts(src, CompileOptions::default())
}

/// Compiles `src` for device 0 into the disk cache, where loading it finds the code.
pub fn compile_ptx_with_opts<S: AsRef<str>>(
    src: S,
    opts: CompileOptions,
) -> Result<Ptx, CompileError> {
    // As in cudarc, `use_fast_math` only allows fused products.
    let fmad = opts.use_fast_math.filter(|&it| it).or(opts.fmad);
    let switches = [
        ("ftz", opts.ftz),
        ("prec-sqrt", opts.prec_sqrt),
        ("prec-div", opts.prec_div),
        ("fmad", fmad),
    ];
    let options = switches.into_iter().filter_map(|(name, it)| Some(format!("--{name}={}", it?)));
    let options = options
        .chain(opts.maxrregcount.map(|it| format!("--maxrregcount={it}")))
        .chain(opts.include_paths.iter().map(|it| format!("-I{it}")))
        .chain(opts.options);
    let name = opts.name.unwrap_or("kernel.cu".into());
    let files = [(name.clone(), src.as_ref().to_owned())].into();
    let package = Package {
        files,
        modules: vec![name.clone()],
        options: options.collect(),
        ..Package::default()
    };
    match check(&package, &name) {
        Ok(()) => Ok(Ptx::from_src(package.to_text().0)),
        Err(error) if error.kind() != ErrorKind::Compile => {
            Err(CompileError::CreationError(HasCode::of(error)))
        }
        Err(error) => {
            let log = CString::new(error.message().replace('\0', "")).unwrap_or_default();
            Err(CompileError::CompileError {
                nvrtc: HasCode::of(error),
                options: package.options,
                log,
            })
        }
    }
}

/// Opens no device, since a process that uses another would then hold memory on this one too.
fn check(package: &Package, name: &str) -> gpu_runtime::Result<()> {
    // With no device there is no compiler to ask, and loading the module checks it instead.
    let device = match devices::info(0) {
        Err(error) if error.kind() == ErrorKind::BackendUnavailable => return Ok(()),
        device => device?,
    };
    let source = source::file(package, name, &device)?;
    Program::new(DiskCache::from_env()?, &*devices::compiler(&device)?, &source).map(drop)
}

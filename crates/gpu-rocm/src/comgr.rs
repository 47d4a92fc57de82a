//! Asks comgr, the compiler behind hiprtc, which architectures it knows. hiprtc itself crashes on
//! any other.

use std::ffi::{CStr, CString, c_char, c_int};
use std::path::PathBuf;
use std::sync::OnceLock;

use gpu_core::support::loaded_libraries;
use gpu_core::{Error, ErrorKind, Library, Result};

const TRIPLE: &str = "amdgcn-amd-amdhsa--";
const SUCCESS: c_int = 0;

gpu_core::function_table! {
    struct Comgr {
        required {
            fn amd_comgr_get_isa_count(count: *mut usize) -> c_int;
            fn amd_comgr_get_isa_name(index: usize, name: *mut *const c_char) -> c_int;
            fn amd_comgr_get_isa_metadata(name: *const c_char, metadata: *mut u64) -> c_int;
            fn amd_comgr_destroy_metadata(metadata: u64) -> c_int;
        }
        optional {}
    }
}

pub(crate) fn candidates() -> Vec<PathBuf> {
    hsa_sys::candidates(&["libamd_comgr.so.3", "libamd_comgr.so.2"])
}

/// Fails unless the processor and each of its features, as in `gfx942:xnack-`, are known.
pub(crate) fn check_architecture(architecture: &str) -> Result<()> {
    static LOADED: OnceLock<Result<Comgr>> = OnceLock::new();
    let comgr = LOADED.get_or_init(Comgr::open).as_ref().map_err(Clone::clone)?;
    let processors = comgr.processors();
    let is_listed = processors.iter().any(|known| architecture.split(':').next() == Some(known));
    if is_listed && !architecture.split(':').any(str::is_empty) && comgr.accepts(architecture) {
        return Ok(());
    }
    let message = format!(
        "this ROCm does not compile for {architecture}. It knows {}, some with `:xnack` or \
         `:sramecc` and then `+` or `-`",
        processors.join(", ")
    );
    Err(Error::new(ErrorKind::CompilerUnavailable, message))
}

/// Why comgr is not in the process, if it is not. Ask only after HIP has tried to load it.
pub(crate) fn why_not_loaded() -> Option<String> {
    loaded_libraries("libamd_comgr").is_empty().then(|| match Comgr::open() {
        Ok(_) => {
            "It is installed where HIP does not look: add its folder to LD_LIBRARY_PATH".into()
        }
        Err(error) => error.message().into(),
    })
}

impl Comgr {
    fn open() -> Result<Self> {
        let advice = "Install ROCm 6 or 7, or set ROCM_PATH to where it is.";
        // SAFETY: the file is AMD's compiler, and the table follows its header.
        unsafe {
            Self::load(&Library::open(
                "comgr",
                candidates(),
                ErrorKind::CompilerUnavailable,
                advice,
            )?)
        }
    }

    /// Without the generic ones, for which hiprtc 6 exits the process.
    fn processors(&self) -> Vec<String> {
        let mut count = 0;
        // SAFETY: it writes one number.
        unsafe { (self.amd_comgr_get_isa_count)(&mut count) };
        let name = |index| {
            let mut name = std::ptr::null();
            // SAFETY: it answers with a static string, or leaves the pointer null.
            let name = unsafe {
                (self.amd_comgr_get_isa_name)(index, &mut name);
                (!name.is_null()).then(|| CStr::from_ptr(name))?
            };
            name.to_str().ok()?.strip_prefix(TRIPLE).map(String::from)
        };
        (0..count).filter_map(name).filter(|name| !name.ends_with("generic")).collect()
    }

    fn accepts(&self, architecture: &str) -> bool {
        let Ok(name) = CString::new(format!("{TRIPLE}{architecture}")) else { return false };
        let mut metadata = 0;
        // SAFETY: the name ends with a NUL, and only metadata that was made is destroyed.
        unsafe {
            (self.amd_comgr_get_isa_metadata)(name.as_ptr(), &mut metadata) == SUCCESS
                && (self.amd_comgr_destroy_metadata)(metadata) == SUCCESS
        }
    }
}

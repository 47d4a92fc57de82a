use std::ffi::{CString, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::{Error, ErrorKind, Result};

/// Turns CUDA-dialect source into code that [`Device::load_module`](crate::Device::load_module)
/// takes.
///
/// It is a thin wrapper over a vendor's compiler. `gpu-compiler` does the rest: it gathers headers,
/// finds kernels and their signatures, and caches. Only [`compile`](Self::compile) may load or run
/// the vendor's compiler, so that a cache hit stays cheap.
pub trait Compiler: Send + Sync {
    /// The architecture that it compiles for.
    fn architecture(&self) -> &str;

    /// Text that changes whenever the same request could give other code, such as after an
    /// upgrade. `None` when that cannot be told, which turns caching off.
    fn identity(&self) -> Option<String>;

    /// C++ that goes ahead of every source, to supply what the vendor's compiler lacks of the
    /// dialect.
    ///
    /// If it defines the macro `__GPU_ENTRY_POINT(index, address)`, that is invoked after the
    /// source for each kernel. The first indexes are those of
    /// [`CompileRequest::instantiations`]. An `address` that is not a function's is to be ignored.
    fn prelude(&self) -> &str {
        ""
    }

    /// Whether the compiler finds a header such as `cuda_fp16.h` by itself. If not, a stand-in
    /// comes with the request.
    fn has_header(&self, name: &str) -> bool {
        let _ = name;
        false
    }

    /// Compiles as C++17, unless an option says otherwise.
    ///
    /// # Errors
    ///
    /// [`Compile`](crate::ErrorKind::Compile) with the log as its message, or
    /// [`CompilerUnavailable`](crate::ErrorKind::CompilerUnavailable) with what was tried and what
    /// to install.
    fn compile(&self, request: &CompileRequest) -> Result<Compiled>;
}

/// One translation unit. No string in it holds a NUL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompileRequest {
    /// The source, prelude included. Its `#line` directives name the user's files.
    pub text: String,
    /// Headers in memory, found before any others.
    pub headers: Vec<Header>,
    /// Arguments for the compiler, one each.
    pub options: Vec<String>,
    /// Template kernels to instantiate, such as `scale<float>`.
    pub instantiations: Vec<String>,
}

/// A header in memory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Header {
    /// What `#include` calls it: a relative path with no `..`.
    pub name: String,
    /// Its contents.
    pub text: String,
}

impl Header {
    /// A header called `name`.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into() }
    }
}

/// What a [`Compiler`] made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Compiled {
    /// An ELF file with its symbol table, or PTX.
    pub code: Vec<u8>,
    /// The symbol of each of [`CompileRequest::instantiations`].
    pub instantiated: Vec<String>,
    /// The symbols of the kernels, unless the format marks them, as NVIDIA's and AMD's do.
    pub kernels: Vec<String>,
    /// Warnings.
    pub log: String,
}

impl Compiled {
    /// `code`, for the compiler to add the rest to.
    pub fn new(code: Vec<u8>) -> Self {
        Self { code, ..Self::default() }
    }
}

/// Parts of a [`CompileRequest`] as an array of C strings, for a vendor's compiler.
#[derive(Debug)]
pub struct CStrings {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl CStrings {
    /// Copies `texts`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) when one holds a NUL.
    pub fn new<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let owners: Result<Vec<_>, _> =
            texts.into_iter().map(|text| CString::new(&**text)).collect();
        let owners =
            owners.map_err(|_| Error::new(ErrorKind::InvalidArgument, "a request holds a NUL"))?;
        Ok(Self { pointers: owners.iter().map(|text| text.as_ptr()).collect(), _owners: owners })
    }

    /// The strings, which live as long as this does.
    pub fn pointers(&self) -> &[*const c_char] {
        &self.pointers
    }

    /// How many there are.
    pub fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }
}

/// A compiler's program or library on disk, found without running or loading it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CompilerFile {
    path: PathBuf,
    identity: String,
}

impl CompilerFile {
    /// The first of `candidates` that exists. A bare name is looked for on `PATH`.
    pub fn program(candidates: impl IntoIterator<Item = PathBuf>) -> Option<Self> {
        Self::first(candidates, |name| on_search_path("PATH", name))
    }

    /// The first of `candidates` that exists. A bare name is looked for where the loader looks:
    /// on `LD_LIBRARY_PATH`, in its cache, and in the system's folders.
    pub fn library(candidates: impl IntoIterator<Item = PathBuf>) -> Option<Self> {
        Self::first(candidates, |name| {
            let mut paths = on_search_path("LD_LIBRARY_PATH", name);
            let cache = std::fs::read("/etc/ld.so.cache").unwrap_or_default();
            let cached = cache.split(|&byte| byte == 0).map(|s| Path::new(OsStr::from_bytes(s)));
            let cached = cached.filter(|path| path.is_absolute() && path.ends_with(name));
            paths.extend(cached.map(Path::to_owned));
            paths.extend(["/usr/lib64", "/usr/lib"].map(|folder| Path::new(folder).join(name)));
            paths
        })
    }

    fn first(
        candidates: impl IntoIterator<Item = PathBuf>,
        search: impl Fn(&Path) -> Vec<PathBuf>,
    ) -> Option<Self> {
        let is_bare = |name: &Path| name.parent() == Some(Path::new(""));
        let places = |name: PathBuf| if is_bare(&name) { search(&name) } else { vec![name] };
        candidates.into_iter().flat_map(places).find_map(|path| {
            let file = path.metadata().ok().filter(|file| file.is_file())?;
            let real = path.canonicalize().ok()?;
            let identity = format!("{} {} {}", real.display(), file.len(), file.mtime());
            Some(Self { path, identity })
        })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Its real path, size and modification time, for [`Compiler::identity`].
    pub fn identity(&self) -> &str {
        &self.identity
    }
}

fn on_search_path(variable: &str, name: &Path) -> Vec<PathBuf> {
    let folders = std::env::var_os(variable).unwrap_or_default();
    let folders = std::env::split_paths(&folders).filter(|folder| !folder.as_os_str().is_empty());
    folders.map(|folder| folder.join(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_candidate_that_exists_is_found() {
        let shell = CompilerFile::program(["absent-program".into(), "sh".into()]).unwrap();
        assert!(shell.path().is_absolute() && shell.path().ends_with("sh"));
        let maths = CompilerFile::library(["/absent/libm.so.6".into(), "libm.so.6".into()]);
        assert_ne!(maths.unwrap().identity(), shell.identity());
        assert_eq!(CompilerFile::library(["libabsent.so".into()]), None);
    }
}

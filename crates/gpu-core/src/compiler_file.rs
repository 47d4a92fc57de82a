use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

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

    /// Its real path, size and modification time, for [`Compiler::identity`](crate::Compiler::identity).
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

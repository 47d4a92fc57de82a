use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use glob::Pattern;

use crate::package::Package;
use crate::{Error, Result, launchers};

const HEADER_ENDINGS: [&str; 4] = ["h", "cuh", "hpp", "inl"];

/// Chooses a crate's kernel files.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct KernelBuilder {
    patterns: Vec<String>,
    files: Vec<PathBuf>,
    excluded: Vec<String>,
    include_dirs: Vec<PathBuf>,
    options: Vec<String>,
}

/// Embedded sources, from [`KernelBuilder::build_ptx`].
#[derive(Debug)]
pub struct PtxOutput {
    package: Package,
}

impl KernelBuilder {
    /// With no files chosen, it takes those under `src`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds every `.cu` file under `dir`.
    pub fn source_dir<P: AsRef<Path>>(self, dir: P) -> Self {
        self.source_glob(&under(dir.as_ref(), "cu"))
    }

    /// Adds these files.
    pub fn source_files<I: IntoIterator<Item = P>, P: AsRef<Path>>(mut self, files: I) -> Self {
        self.files.extend(files.into_iter().map(|file| file.as_ref().to_owned()));
        self
    }

    /// Adds the files whose paths match `pattern`.
    pub fn source_glob(mut self, pattern: &str) -> Self {
        self.patterns.push(pattern.to_owned());
        self
    }

    /// Leaves out the files whose names or paths match one of `patterns`.
    pub fn exclude(mut self, patterns: &[&str]) -> Self {
        self.excluded.extend(patterns.iter().map(|&pattern| pattern.to_owned()));
        self
    }

    /// Adds a folder of headers, which are embedded too.
    pub fn include_path<P: Into<PathBuf>>(mut self, path: P) -> Self {
        self.include_dirs.push(path.into());
        self
    }

    /// Adds an argument for nvcc. Defines and `--use_fast_math` have an effect, and `-I` is
    /// [`include_path`](Self::include_path).
    pub fn arg(mut self, arg: &str) -> Self {
        if let Some(dir) = arg.strip_prefix("-I").filter(|dir| !dir.is_empty()) {
            return self.include_path(dir);
        }
        if arg.starts_with("-D") || arg.ends_with("-use_fast_math") {
            self.options.push(arg.to_owned());
        }
        self
    }

    /// Adds each as [`arg`](Self::arg) does.
    pub fn args<I: IntoIterator<Item = S>, S: AsRef<str>>(self, args: I) -> Self {
        args.into_iter().fold(self, |builder, arg| builder.arg(arg.as_ref()))
    }

    /// Reads the chosen files, and the headers under their folders.
    pub fn build_ptx(&self) -> Result<PtxOutput> {
        let mut sources = BTreeSet::from_iter(self.files.iter().cloned());
        let usual =
            (sources.is_empty() && self.patterns.is_empty()).then(|| under("src".as_ref(), "cu"));
        for pattern in self.patterns.iter().chain(&usual) {
            sources.extend(matching(pattern)?);
        }
        for pattern in &self.excluded {
            let pattern = Pattern::new(pattern)?;
            let name = |file: &PathBuf| PathBuf::from(file.file_name().unwrap_or_default());
            sources
                .retain(|file| !pattern.matches_path(file) && !pattern.matches_path(&name(file)));
        }
        let mut files = sources.clone();
        let folders = sources.iter().filter_map(|file| file.parent());
        for folder in BTreeSet::from_iter(folders.chain(self.include_dirs.iter().map(|it| &**it))) {
            for ending in HEADER_ENDINGS {
                files.extend(matching(&under(folder, ending))?);
            }
        }
        let package = Package {
            modules: sources.iter().map(|file| key(file)).collect(),
            files: files.iter().map(|file| Ok((key(file), read(file)?))).collect::<Result<_>>()?,
            include_dirs: self.include_dirs.iter().map(|dir| key(dir)).collect(),
            options: self.options.clone(),
            cuda_arch: launchers::is_for_candle().then_some(launchers::CUDA_ARCH),
        };
        Ok(PtxOutput { package })
    }

    /// For candle-kernels, provides the host functions that its library would have.
    ///
    /// # Errors
    ///
    /// [`Error::NeedsNvcc`] for any other crate.
    pub fn build_lib<P: Into<PathBuf>>(&self, out_file: P) -> Result<()> {
        if !launchers::is_for_candle() {
            return Err(Error::NeedsNvcc(std::env::var("CARGO_PKG_NAME").unwrap_or_default()));
        }
        let PtxOutput { mut package } = self.build_ptx()?;
        package.cuda_arch = Some(launchers::PRODUCTS_CUDA_ARCH);
        launchers::provide(&out_file.into(), &package.to_text().0)
    }
}

impl PtxOutput {
    /// Writes Rust that has a `&str` constant for each source, named for its file in capitals.
    pub fn write<P: AsRef<Path>>(&self, out: P) -> Result<()> {
        let out = std::path::absolute(out)?;
        let (embedded, (text, starts)) = (out.with_extension("sources"), self.package.to_text());
        let mut rust = format!("const GPU_RUNTIME_SOURCES: &str = include_str!({embedded:?});\n");
        for (module, start) in self.package.modules.iter().zip(starts) {
            let stem = Path::new(module).file_stem().unwrap_or_default().to_string_lossy();
            let name = stem.to_uppercase().replace(|it: char| !it.is_alphanumeric(), "_");
            rust += &format!("pub const {name}: &str = GPU_RUNTIME_SOURCES.split_at({start}).1;\n");
        }
        if launchers::is_for_candle() {
            rust += launchers::RUST;
        }
        write(&embedded, &text)?;
        write(&out, &rust)
    }
}

/// The pattern for the files under `folder` that have this ending.
fn under(folder: &Path, ending: &str) -> String {
    let folder = PathBuf::from(Pattern::escape(&folder.to_string_lossy()));
    folder.join(format!("**/*.{ending}")).to_string_lossy().into_owned()
}

fn matching(pattern: &str) -> Result<Vec<PathBuf>> {
    let unreadable = |it: glob::GlobError| Error::File(it.path().to_owned(), it.into());
    glob::glob(pattern)?.map(|found| found.map_err(unreadable)).collect()
}

/// What the package calls `path`.
fn key(path: &Path) -> String {
    let parts = path.iter().map(|part| part.to_string_lossy()).filter(|part| part != ".");
    parts.collect::<Vec<_>>().join("/")
}

fn read(file: &Path) -> Result<String> {
    println!("cargo::rerun-if-changed={}", file.display());
    let bytes = fs::read(file).map_err(|cause| Error::File(file.to_owned(), cause))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(crate) fn write(file: &Path, text: &str) -> Result<()> {
    fs::write(file, text).map_err(|cause| Error::File(file.to_owned(), cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_embeds_the_chosen_sources_with_their_headers_and_defines() -> Result<()> {
        let root = tempfile::Builder::new().prefix("odd [name]").tempdir()?;
        fs::create_dir(root.path().join("inner"))?;
        for file in ["a-b.cu", "skip_me.cu", "inner/c.cu", "inner/d.cuh", "notes.txt"] {
            write(&root.path().join(file), file)?;
        }
        let builder = KernelBuilder::new().source_dir(&root).exclude(&["skip_*.cu"]);
        let output = builder.args(["-O3", "-DX=1"]).build_ptx()?;
        assert!(output.package.files.values().eq(["a-b.cu", "inner/c.cu", "inner/d.cuh"]));
        assert_eq!(output.package.options, ["-DX=1"]);
        output.write(root.path().join("ptx.rs"))?;
        let rust = fs::read_to_string(root.path().join("ptx.rs"))?;
        assert!(rust.contains("const A_B: ") && rust.contains("const C: "), "{rust}");
        Ok(())
    }

    #[test]
    fn what_cannot_be_built_says_why() {
        let missing = KernelBuilder::new().source_files(["gone.cu"]).build_ptx().unwrap_err();
        assert!(format!("{missing:?}").starts_with("cannot use gone.cu"), "{missing}");
        assert!(matches!(KernelBuilder::new().build_lib("libx.a"), Err(Error::NeedsNvcc(_))));
    }
}

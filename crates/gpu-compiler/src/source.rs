use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs::UTF_8;
use gpu_core::{Error, ErrorKind, Result, TargetFeatures};

use crate::WarpWidth;

/// Kernel source in the CUDA dialect, with all that is needed to compile it.
///
/// ```
/// use gpu_compiler::Source;
///
/// let source = Source::new(
///     r#"#include "factor.h"
///        template <class T> __global__ void scale(T* x) { x[threadIdx.x] *= FACTOR; }"#,
/// )
/// .named("scale.cu")
/// .header("factor.h", "#define FACTOR (2 * BASE)")
/// .define("BASE", 3)
/// .instantiate("scale<float>");
/// assert_eq!(source.name(), "scale.cu");
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub(crate) text: String,
    pub(crate) name: String,
    pub(crate) folder: Option<PathBuf>,
    pub(crate) include_dirs: Vec<PathBuf>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) defines: Vec<(String, String)>,
    pub(crate) options: Vec<String>,
    pub(crate) instantiations: Vec<String>,
    pub(crate) features: TargetFeatures,
    pub(crate) warp_width: WarpWidth,
}

impl Source {
    /// The size of the largest source file or header that is read: 64 MiB.
    const MAX_FILE_BYTES: usize = 64 << 20;

    /// Source from memory, called `kernel.cu` in messages.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            text: normalise(text.into()),
            name: "kernel.cu".into(),
            folder: None,
            include_dirs: Vec::new(),
            headers: Vec::new(),
            defines: Vec::new(),
            options: Vec::new(),
            instantiations: Vec::new(),
            features: TargetFeatures::Baseline,
            warp_width: WarpWidth::Native,
        }
    }

    /// Reads a file in UTF-8, or in UTF-16 if it starts with that mark. Any other byte is taken as
    /// Latin-1. Its `#include "..."` lines look beside it first.
    ///
    /// # Errors
    ///
    /// [`Io`](ErrorKind::Io) when it cannot be read, and
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) when it is too large.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let source = Self::new(read_text(path)?).named(path.to_string_lossy());
        Ok(Self { folder: path.parent().map(Path::to_owned), ..source })
    }

    /// What messages and `__FILE__` call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Sets what messages and `__FILE__` call it.
    #[must_use]
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.name = name.into();
        self
    }

    /// Adds a folder to search for headers, after those added before.
    #[must_use]
    pub fn include_dir(mut self, dir: impl AsRef<Path>) -> Self {
        self.include_dirs.push(dir.as_ref().to_owned());
        self
    }

    /// Adds a header from memory, in place of any file or earlier header of that name.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        let name = name.into();
        self.headers.retain(|(earlier, _)| *earlier != name);
        self.headers.push((name, normalise(text.into())));
        self
    }

    /// Defines a macro, as `-Dname=value` does.
    #[must_use]
    pub fn define(mut self, name: impl Into<String>, value: impl ToString) -> Self {
        self.defines.push((name.into(), value.to_string()));
        self
    }

    /// Adds one argument for the vendor's compiler. `-Dname=value` and `-Idir` mean the same as
    /// [`define`](Self::define) and [`include_dir`](Self::include_dir).
    #[must_use]
    pub fn option(mut self, argument: impl Into<String>) -> Self {
        let argument = argument.into();
        match argument.split_at_checked(2).filter(|(_, value)| !value.is_empty()) {
            Some(("-I", dir)) => self.include_dir(dir),
            Some(("-D", definition)) => {
                let (name, value) = definition.split_once('=').unwrap_or((definition, "1"));
                self.define(name, value)
            }
            _ => {
                self.options.push(argument);
                self
            }
        }
    }

    /// Lets the kernels use instructions that only the target's family, or only its very
    /// architecture, has. So an `sm_90` device compiles for `sm_90a`, as `wgmma` needs.
    ///
    /// ```
    /// use gpu_compiler::{Source, TargetFeatures};
    ///
    /// let source = Source::new(
    ///     r#"__global__ void fence() {
    ///        #ifdef __CUDA_ARCH_FEAT_SM90_ALL
    ///            asm volatile("wgmma.fence.sync.aligned;");
    ///        #endif
    ///        }"#,
    /// )
    /// .features(TargetFeatures::Architecture);
    /// ```
    #[must_use]
    pub fn features(mut self, features: TargetFeatures) -> Self {
        self.features = features;
        self
    }

    /// Chooses how many lanes the kernels' warps have. Code that was written for NVIDIA needs
    /// [`Lanes32`](WarpWidth::Lanes32) on a target whose own warps have 64.
    ///
    /// ```
    /// use gpu_compiler::{Source, WarpWidth};
    ///
    /// let source = Source::new(
    ///     r#"__global__ void first_of_32(int* x) {
    ///            x[threadIdx.x] = __shfl_sync(0xffffffff, x[threadIdx.x], 0);
    ///        }"#,
    /// )
    /// .warp_width(WarpWidth::Lanes32);
    /// ```
    #[must_use]
    pub fn warp_width(mut self, width: WarpWidth) -> Self {
        self.warp_width = width;
        self
    }

    /// Instantiates a template kernel, such as `scale<float>`, which is then found by that name.
    #[must_use]
    pub fn instantiate(mut self, kernel: impl Into<String>) -> Self {
        let kernel = kernel.into().trim().to_owned();
        if !self.instantiations.contains(&kernel) {
            self.instantiations.push(kernel);
        }
        self
    }
}

impl From<&str> for Source {
    fn from(text: &str) -> Self {
        Self::new(text)
    }
}

impl From<String> for Source {
    fn from(text: String) -> Self {
        Self::new(text)
    }
}

impl From<&String> for Source {
    fn from(text: &String) -> Self {
        Self::new(text)
    }
}

impl From<&Source> for Source {
    fn from(source: &Source) -> Self {
        source.clone()
    }
}

/// Reads a file as an editor may have saved it.
pub(crate) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(Source::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::io(format_args!("read {}", path.display()), cause))?;
    if bytes.len() > Source::MAX_FILE_BYTES {
        let message = format!("{} is over the limit of 64 MiB for a source file", path.display());
        return Err(Error::new(ErrorKind::InvalidArgument, message));
    }
    Ok(normalise(decode(&bytes)))
}

/// UTF-8, or UTF-16 by its mark.
fn decode(bytes: &[u8]) -> String {
    match UTF_8.decode(bytes) {
        (_, encoding, true) if encoding == UTF_8 => with_stray_bytes(bytes),
        (text, ..) => text.into_owned(),
    }
}

/// Takes each byte that is not UTF-8 as Latin-1, so that such names and strings stay distinct.
fn with_stray_bytes(bytes: &[u8]) -> String {
    let mut text = String::new();
    for line in bytes.split_inclusive(|byte| b"\r\n".contains(byte)) {
        let start = text.len();
        for part in line.utf8_chunks() {
            // In Shift JIS and GBK a letter can end with a backslash's byte, which at the end of a
            // comment would make the next line a part of it.
            let valid = match part.valid() {
                "\\\n" | "\\\r" if text[start..].contains("//") => &part.valid()[1..],
                valid => valid,
            };
            text.extend(valid.chars().chain(part.invalid().iter().map(|&byte| char::from(byte))));
        }
    }
    text
}

/// Leaves no byte-order mark or end-of-file mark, whole or broken, and a plain newline after every line.
fn normalise(text: String) -> String {
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\0', '\x1a', '\u{fffd}']);
    let mut text = text.replace("\r\n", "\n").replace('\r', "\n");
    if !text.ends_with('\n') {
        text.push('\n');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_a_file_gives_the_same_text() {
        let text = "// caf\u{e9}\nint x;\n";
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            format!("\u{feff}{text}").encode_utf16().flat_map(unit).collect::<Vec<_>>()
        };
        for saved in [
            "\u{feff}// caf\u{e9}\r\nint x;".as_bytes(),
            b"// caf\xe9\rint x;\r\x1a",
            &utf16(u16::to_le_bytes),
            &utf16(u16::to_be_bytes),
            &[&utf16(u16::to_le_bytes)[..], b"\x1a"].concat(),
        ] {
            assert_eq!(normalise(decode(saved)), text);
        }
    }

    #[test]
    fn stray_bytes_in_a_comment_leave_the_code_alone() {
        let saved =
            [b"// \x95\\\r\n", "f(\"\u{8868}\"); // \u{e9}\\\n".as_bytes(), b"/*\xe2*/"].concat();
        let expected = "// \u{95}\nf(\"\u{8868}\"); // \u{e9}\\\n/*\u{e2}*/\n";
        assert_eq!(normalise(decode(&saved)), expected);
    }

    #[test]
    fn define_and_include_options_mean_the_same_as_their_methods() {
        let by_option = Source::new("").option("-DA=b=c").option("-DB").option("-Imy dir");
        assert_eq!(
            by_option,
            Source::new("").define("A", "b=c").define("B", 1).include_dir("my dir")
        );
    }
}

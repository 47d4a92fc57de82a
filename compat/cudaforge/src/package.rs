//! The text that stands where a program expects PTX.
//!
//! It is one or more lines that each name a source file, and then a [`Package`] as JSON. The first
//! line chooses the module. So all of a crate's modules can be suffixes of one string, and the binary
//! holds each file once.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

const MARK: &str = "//gpu-runtime source: ";

/// Kernel sources and their headers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Package {
    /// The text of each file, by its path with `/` between folders.
    pub files: BTreeMap<String, String>,
    /// The files that are modules.
    pub modules: Vec<String>,
    /// The folders among `files` that are searched for headers, after the source's own.
    pub include_dirs: Vec<String>,
    /// Arguments for the compiler, as nvcc takes them.
    pub options: Vec<String>,
    /// What `__CUDA_ARCH__` is on AMD and the CPU, if not the usual.
    pub cuda_arch: Option<u32>,
}

impl Package {
    /// The text for its first module, and where the text for each of them starts in it.
    pub fn to_text(&self) -> (String, Vec<usize>) {
        let (mut text, mut starts) = (String::new(), Vec::new());
        for module in &self.modules {
            starts.push(text.len());
            text += &format!("{MARK}{}\n", serde_json::json!(module));
        }
        (text + &serde_json::json!(self).to_string(), starts)
    }

    /// The module and the package in `text`. It gives `None` for other text, such as real PTX.
    pub fn from_text(text: &str) -> Option<serde_json::Result<(String, Self)>> {
        let module = text.strip_prefix(MARK)?.lines().next()?;
        let package = text.lines().find(|line| !line.starts_with(MARK)).unwrap_or_default();
        Some(serde_json::from_str(module).and_then(|it| Ok((it, serde_json::from_str(package)?))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_suffix_names_its_module_whatever_the_files_hold() {
        let names = ["a.cu".to_owned(), "odd\n\"name.cu".to_owned()];
        let files = names.clone().map(|name| (name, format!("{MARK}x\r\n\0"))).into();
        let package = Package { files, modules: names.to_vec(), ..Package::default() };
        let (text, starts) = package.to_text();
        for (name, start) in names.into_iter().zip(starts) {
            let read = Package::from_text(&text[start..]).unwrap().unwrap();
            assert_eq!(read, (name, package.clone()));
        }
        assert!(Package::from_text(".version 8.0").is_none());
        assert!(Package::from_text(&text[..text.len() - 1]).unwrap().is_err());
    }
}

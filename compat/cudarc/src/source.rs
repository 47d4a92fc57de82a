//! Turns an embedded package into a source for one device.

use cudaforge::package::Package;
use gpu_runtime::{DeviceInfo, Error, ErrorKind, Result, Source, WarpWidth};

use crate::devices::is_nvidia;

/// The module and the package in `text`, unless that is something else, such as PTX.
pub(crate) fn unpack(text: &str) -> Result<Option<(String, Package)>> {
    Package::from_text(text).transpose().map_err(|cause| {
        Error::new(ErrorKind::InvalidImage, format!("the embedded source is damaged: {cause}"))
    })
}

/// The file `name` of `package`.
pub(crate) fn file(package: &Package, name: &str, device: &DeviceInfo) -> Result<Source> {
    let text = package.files.get(name).ok_or_else(|| {
        Error::new(ErrorKind::InvalidImage, format!("the embedded sources have no file {name}"))
    })?;
    Ok(beside(package, name, text, device))
}

/// `text`, as if it were the file `name` of `package`.
pub(crate) fn beside(package: &Package, name: &str, text: &str, device: &DeviceInfo) -> Source {
    // Code for cudarc was written for NVIDIA's warps.
    let mut source = Source::new(text).named(name).warp_width(WarpWidth::Lanes32);
    let own_folder = name.rsplit_once('/').map_or("", |(folder, _)| folder);
    // A later header replaces an earlier one of the same name.
    for folder in package.include_dirs.iter().rev().map(String::as_str).chain([own_folder]) {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        for (path, text) in package.files.iter().filter(|(path, _)| *path != name) {
            if let Some(name) = path.strip_prefix(&prefix) {
                source = source.header(name, text);
            }
        }
    }
    if let Some(number) = package.cuda_arch.filter(|_| !is_nvidia(device)) {
        source = source.define("__CUDA_ARCH__", number);
    }
    for option in &package.options {
        let long = |prefix, short| option.strip_prefix(prefix).map(|it| format!("{short}{it}"));
        let option = long("--define-macro=", "-D")
            .or(long("--include-path=", "-I"))
            .unwrap_or(option.clone());
        let is_portable = option.starts_with("-D") || option.starts_with("-I");
        let names_a_target =
            option.starts_with("-arch") || option.starts_with("--gpu-architecture");
        if is_portable || is_nvidia(device) && !names_a_target {
            source = source.option(option);
        }
    }
    source
}

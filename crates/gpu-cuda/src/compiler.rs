use std::path::{Path, PathBuf};

use gpu_core::{CompileRequest, Compiled, Compiler, CompilerFile, Error, ErrorKind, Result};

use crate::nvrtc::{self, Nvrtc};

/// Lets a file have functions with no annotation. It also turns every constant into a variable on
/// the device, so it is given only when NVRTC asks for it.
const DEFAULT_DEVICE: &str = "-default-device";
/// These need the toolkit's `crt` folder, which installs without nvcc lack.
const RUNTIME_HEADERS: [&str; 7] = [
    "builtin_types.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_functions.h",
    "device_launch_parameters.h",
    "vector_types.h",
    "vector_functions.h",
];

/// The compiler for an `architecture` such as `sm_90`, `sm_90a` or, for PTX, `compute_90`.
pub(crate) fn compiler(architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
    let digits = architecture.strip_prefix("sm_").or_else(|| architecture.strip_prefix("compute_"));
    let number =
        digits.and_then(|digits| digits.strip_suffix(['a', 'f']).unwrap_or(digits).parse().ok());
    Ok(number.map(|number| {
        let library = CompilerFile::library(nvrtc::candidates());
        let include_dirs =
            library.as_ref().map_or(Vec::new(), |library| headers_near(library.path()));
        Box::new(CudaCompiler { architecture: architecture.into(), number, library, include_dirs })
            as _
    }))
}

struct CudaCompiler {
    architecture: String,
    number: u32,
    library: Option<CompilerFile>,
    include_dirs: Vec<PathBuf>,
}

// SAFETY: the code is NVRTC's, whole.
unsafe impl Compiler for CudaCompiler {
    fn architecture(&self) -> &str {
        &self.architecture
    }

    fn identity(&self) -> Option<String> {
        let marker =
            CompilerFile::library(self.include_dirs.iter().map(|dir| dir.join("cuda_fp16.h")));
        let headers = marker.as_ref().map(CompilerFile::identity);
        Some(format!("{} {headers:?}", self.library.as_ref()?.identity()))
    }

    fn has_header(&self, name: &str) -> bool {
        let has = |name| self.include_dirs.iter().any(|dir| dir.join(name).is_file());
        // The driver's header has nothing for kernels, and names that users' macros often take.
        name != "cuda.h"
            && has(name)
            && (!RUNTIME_HEADERS.contains(&name) || has("crt/host_config.h"))
    }

    fn compile(&self, request: &CompileRequest) -> Result<Compiled> {
        let nvrtc = Nvrtc::get()?;
        let target = target(&self.architecture, self.number, &nvrtc.architectures, &nvrtc.version)?;
        let sets_standard =
            request.options.iter().any(|o| o.trim_start_matches('-').starts_with("std"));
        let mut options = vec![format!("--gpu-architecture={target}")];
        options.extend((!sets_standard).then(|| "--std=c++17".into()));
        options.extend_from_slice(&request.options);
        options.extend(self.include_dirs.iter().map(|dir| format!("-I{}", dir.display())));
        match nvrtc.compile(request, &options) {
            Err(error) if error.message().contains(DEFAULT_DEVICE) => {
                options.push(DEFAULT_DEVICE.into());
                nvrtc.compile(request, &options)
            }
            outcome => outcome,
        }
    }
}

/// A cubin needs nothing of the driver's compiler, which refuses PTX newer than itself. So PTX is
/// only for a card that this NVRTC does not know.
fn target(architecture: &str, number: u32, known: &[u32], version: &str) -> Result<String> {
    match known.iter().rfind(|&&known| known <= number) {
        Some(&nearest) if nearest == number => Ok(architecture.into()),
        Some(nearest) => Ok(format!("compute_{nearest}")),
        None => {
            let oldest = known.first().copied().unwrap_or_default();
            let message = format!(
                "NVRTC {version} compiles for sm_{oldest} and later, not {architecture}. \
                 Set CUDA_HOME to an older toolkit"
            );
            Err(Error::new(ErrorKind::CompilerUnavailable, message))
        }
    }
}

/// The header folders of the toolkit that `library` is part of. Another's might not suit it.
fn headers_near(library: &Path) -> Vec<PathBuf> {
    let real = library.canonicalize().unwrap_or_else(|_| library.into());
    let mut folders = [&real, library]
        .into_iter()
        .filter_map(|file| Some(file.parent()?.parent()?.join("include")));
    // A system-wide folder would also offer the host's C library, which NVRTC cannot compile.
    let is_toolkit =
        |dir: &PathBuf| dir.join("cuda_fp16.h").is_file() && !dir.join("stdint.h").exists();
    folders.find(is_toolkit).map_or(Vec::new(), |dir| vec![dir.join("cccl"), dir])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_card_that_nvrtc_does_not_know_gets_ptx_for_the_nearest_older_one() {
        let target = |name, number| target(name, number, &[75, 80, 90], "12.1");
        assert_eq!(target("sm_90a", 90).unwrap(), "sm_90a");
        assert_eq!(target("sm_120", 120).unwrap(), "compute_90");
        let error = target("sm_61", 61).unwrap_err();
        assert!(error.message().contains("12.1") && error.message().contains("sm_75"), "{error}");
    }

    #[test]
    fn only_nvidia_architectures_get_a_compiler() {
        for (name, is_ours) in
            [("sm_90", true), ("compute_100f", true), ("sm_", false), ("gfx942", false)]
        {
            assert_eq!(compiler(name).unwrap().is_some(), is_ours, "{name}");
        }
    }
}

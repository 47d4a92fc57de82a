//! Where NVIDIA's toolkit libraries are installed.

use std::path::PathBuf;

/// The first is the loader's path. NVIDIA's packages link the others to the toolkits that they install.
const FOLDERS: [&str; 4] =
    ["", "/usr/local/cuda/lib64", "/usr/local/cuda-13/lib64", "/usr/local/cuda-12/lib64"];

/// Where a library that goes by any of `names` may be, best first. A bare name is for the loader's path.
pub fn installed_cuda_libraries(names: &[&str]) -> Vec<PathBuf> {
    let roots = ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(std::env::var_os);
    let roots = roots.filter(|root| !root.is_empty()).map(PathBuf::from);
    let folders = roots.flat_map(|root| [root.join("lib64"), root.join("lib")]);
    let folders = folders.chain(FOLDERS.map(PathBuf::from));
    folders.flat_map(|folder| names.iter().map(move |name| folder.join(name))).collect()
}

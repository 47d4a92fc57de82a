//! Makes a module of each of candle's test files and cudarc's examples, where cargo has unpacked the published crates.

use std::path::{Path, PathBuf};
use std::{env, fs};

/// `cargo xtask test-candle` sets it to the crates' folders.
const FOLDERS: &str = "CANDLE_CRATES";
/// Likewise, for the real cudarc's.
const CUDARC: &str = "CUDARC_CRATE";
/// Those of cudarc's examples that need neither PTX nor a second GPU, nor a part that is not covered.
const EXAMPLES: [&str; 6] = [
    "01-allocate",
    "02-copy",
    "05-device-repr",
    "06-threading",
    "09-constant-memory",
    "matmul-kernel",
];

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-env-changed={FOLDERS}");
    println!("cargo::rerun-if-env-changed={CUDARC}");
    // candle's tests are on a GPU where their own crate has this feature.
    println!("cargo::rustc-cfg=feature=\"cuda\"");
    let mut modules = String::new();
    for folder in env::var_os(FOLDERS).iter().flat_map(env::split_paths) {
        let files = fs::read_dir(folder.join("tests"))?.map(|it| Ok(it?.path()));
        let mut files = files.collect::<std::io::Result<Vec<PathBuf>>>()?;
        files.sort();
        for file in files.iter().filter(|it| it.extension().is_some_and(|it| it == "rs")) {
            if fs::read_to_string(file)?.contains("test_device!") {
                let name = file.file_stem().unwrap_or_default().to_string_lossy();
                modules += &format!("#[path = {file:?}]\nmod {name};\n");
            }
        }
    }
    let mut examples = String::new();
    for folder in env::var_os(CUDARC).iter().map(Path::new) {
        for name in EXAMPLES {
            let (file, name) = (folder.join(format!("examples/{name}.rs")), name.replace('-', "_"));
            examples += &format!("#[test]\nfn example_{name}() {{ it_{name}::run() }}\n");
            examples += &format!(
                "mod it_{name} {{ include!({file:?}); pub fn run() {{ main().unwrap() }} }}\n"
            );
        }
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(out.join("examples.rs"), examples)?;
    fs::write(out.join("published.rs"), modules)
}

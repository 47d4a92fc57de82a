use std::path::{Path, PathBuf};

use gpu_core::support::{library_version, loaded_libraries};

/// Where ROCm is installed unless `ROCM_PATH` says otherwise.
const USUAL_ROOT: &str = "/opt/rocm";

/// Where to look for a ROCm library that goes by any of `names`, best first: a copy that the process
/// has already loaded, under `ROCM_PATH`, beside a loaded HIP, on the loader's path (as bare names),
/// and under `/opt/rocm`. Each root's `core-VERSION` folders follow its own, newest first.
pub fn candidates(names: &[&str]) -> Vec<PathBuf> {
    let root = std::env::var_os("ROCM_PATH").filter(|root| !root.is_empty());
    search(names, root.as_deref().map(Path::new), Path::new(USUAL_ROOT), loaded_libraries)
}

fn search(
    names: &[&str],
    root: Option<&Path>,
    usual_root: &Path,
    loaded: impl Fn(&str) -> Vec<PathBuf>,
) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Some(root) = root {
        folders.extend([root.join("lib"), root.join("lib64")]);
        folders.extend(core_folders(root));
    }
    folders.extend(loaded("libamdhip64").first().and_then(|hip| Some(hip.parent()?.into())));
    folders.extend([PathBuf::new(), usual_root.join("lib")]);
    folders.extend(core_folders(usual_root));

    // PyTorch's copies have no version in their names.
    let versions: Vec<_> = names.iter().map(|name| library_version(Path::new(name))).collect();
    let suits =
        |path: &PathBuf| library_version(path).is_none_or(|it| versions.contains(&Some(it)));
    let stems = names.iter().filter_map(|name| Some(name.split_once(".so")?.0));
    let installed = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    let mut seen = std::collections::HashSet::new();
    let all = stems.flat_map(&loaded).filter(suits).chain(installed);
    all.filter(|path| seen.insert(path.clone())).collect()
}

/// The libraries' folders of releases that are installed as ROCm 10 is, in `core-10.0`. Newest first.
fn core_folders(root: &Path) -> impl Iterator<Item = PathBuf> {
    let release = |entry: std::fs::DirEntry| {
        let name = entry.file_name();
        let parts = name.to_str()?.strip_prefix("core-")?.split(|it: char| !it.is_ascii_digit());
        let version: Vec<u32> = parts.map_while(|part| part.parse().ok()).collect();
        Some((version, entry.path().join("lib")))
    };
    let mut releases: Vec<_> =
        root.read_dir().into_iter().flatten().flatten().filter_map(release).collect();
    releases.sort();
    releases.into_iter().rev().map(|(_, folder)| folder)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(list: &str) -> Vec<PathBuf> {
        list.split_whitespace().map(PathBuf::from).collect()
    }

    #[test]
    fn the_chosen_root_comes_first_whatever_its_version() {
        let found = search(&["a.7", "a.6"], Some(Path::new("/r")), Path::new("/u"), |_| Vec::new());
        let expected =
            "/r/lib/a.7 /r/lib/a.6 /r/lib64/a.7 /r/lib64/a.6 a.7 a.6 /u/lib/a.7 /u/lib/a.6";
        assert_eq!(found, paths(expected));
    }

    #[test]
    fn a_loaded_copy_comes_before_the_chosen_root_unless_it_is_of_another_version() {
        let loaded = |stem: &str| match stem {
            "liba" => paths("/old/liba.so.5 /torch/liba.so"),
            _ => paths("/hip/libamdhip64.so.6"),
        };
        let found = search(&["liba.so.6"], Some(Path::new("/r")), Path::new("/r"), loaded);
        let expected =
            "/torch/liba.so /r/lib/liba.so.6 /r/lib64/liba.so.6 /hip/liba.so.6 liba.so.6";
        assert_eq!(found, paths(expected));
    }

    #[test]
    fn core_releases_are_searched_newest_first() {
        let root = tempfile::tempdir().unwrap();
        let newest_first = ["core-10.10", "core-10.2", "core-10.0", "core-7.11"];
        for folder in newest_first.iter().chain(&["share"]) {
            std::fs::create_dir(root.path().join(folder)).unwrap();
        }
        let expected = newest_first.map(|folder| root.path().join(folder).join("lib/a"));
        assert_eq!(search(&["a"], None, root.path(), |_| Vec::new())[2..], expected);
        assert_eq!(
            search(&["a"], Some(root.path()), Path::new("/u"), |_| Vec::new())[2..6],
            expected
        );
    }
}

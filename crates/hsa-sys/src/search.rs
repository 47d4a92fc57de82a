use std::path::{Path, PathBuf};

/// Where ROCm is installed unless `ROCM_PATH` says otherwise.
const USUAL_ROOT: &str = "/opt/rocm";

/// Where to look for a ROCm library that goes by any of `names`, best first: under `ROCM_PATH`, on
/// the loader's path (as bare names), and under `/opt/rocm`.
pub fn candidates(names: &[&str]) -> Vec<PathBuf> {
    let root = std::env::var_os("ROCM_PATH").filter(|root| !root.is_empty());
    candidates_under(root.as_deref().map(Path::new), names)
}

fn candidates_under(root: Option<&Path>, names: &[&str]) -> Vec<PathBuf> {
    let mut folders: Vec<_> = root.iter().flat_map(|r| [r.join("lib"), r.join("lib64")]).collect();
    folders.push(PathBuf::new());
    if root != Some(Path::new(USUAL_ROOT)) {
        folders.push(Path::new(USUAL_ROOT).join("lib"));
    }
    folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_chosen_root_comes_first_whatever_its_version() {
        let found = candidates_under(Some(Path::new("/r")), &["a.7", "a.6"]);
        let expected = "/r/lib/a.7 /r/lib/a.6 /r/lib64/a.7 /r/lib64/a.6 a.7 a.6 \
                        /opt/rocm/lib/a.7 /opt/rocm/lib/a.6";
        assert_eq!(found, expected.split(' ').map(PathBuf::from).collect::<Vec<_>>());
    }
}

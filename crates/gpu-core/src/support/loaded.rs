//! The shared libraries that are already in this process.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The copies of the library `stem`, such as `libamdhip64`, that this process has loaded, oldest
/// first. Put them ahead of the other candidates for [`Library::open`](crate::Library::open): a
/// second copy of a driver knows nothing of the first one's streams and memory.
///
/// A copy may have any version or none, and the hash that Python's wheels add to a name, as in
/// `libnvrtc-b51b459d.so.12`.
///
/// ```
/// assert_eq!(gpu_core::support::loaded_libraries("libc").len(), 1);
/// ```
pub fn loaded_libraries(stem: &str) -> Vec<PathBuf> {
    unsafe extern "C" fn note(info: *mut libc::dl_phdr_info, _: usize, all: *mut c_void) -> c_int {
        // SAFETY: the loader describes one object, and `all` is the list below.
        unsafe {
            let name = (*info).dlpi_name;
            if !name.is_null() {
                let path = OsStr::from_bytes(CStr::from_ptr(name).to_bytes());
                (*all.cast::<Vec<PathBuf>>()).push(path.into());
            }
        }
        0
    }
    let mut all = Vec::<PathBuf>::new();
    // SAFETY: the data is the list that `note` expects.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut all).cast()) };
    all.retain(|path| is_copy_of(stem, path));
    all
}

/// The major version in a library's file name, such as 12 for `libnvrtc.so.12.9.86`.
pub fn library_version(path: &Path) -> Option<u32> {
    path.file_name()?.to_str()?.split_once(".so.")?.1.split('.').next()?.parse().ok()
}

fn is_copy_of(stem: &str, path: &Path) -> bool {
    let rest = path.file_name().and_then(|name| name.to_str()?.strip_prefix(stem));
    let Some((tag, version)) = rest.and_then(|rest| rest.split_once(".so")) else { return false };
    let is_hash = |part: &str| part.len() >= 8 && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    (tag.is_empty() || tag.strip_prefix('-').is_some_and(|tag| tag.split('-').all(is_hash)))
        && (version.is_empty() || library_version(path).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_is_known_under_a_wheels_name_and_its_neighbours_are_not() {
        for (stem, path, expected) in [
            ("libamdhip64", "/site/torch/lib/libamdhip64.so", true),
            ("libamdhip64", "/opt/rocm/lib/libamdhip64.so.6.3.42134-9a63ab0", true),
            ("libnvrtc", "/site/torch/lib/libnvrtc-b51b459d.so.12", true),
            ("libnvrtc", "/cuda/libnvrtc-builtins.so.12.9", false),
            ("libnvrtc", "/site/torch/lib/libcaffe2_nvrtc.so", false),
            ("libcuda", "/cuda/libcudart.so.12", false),
            ("libcuda", "/libcuda.so.1/libother.so", false),
            ("libcuda", "", false),
        ] {
            assert_eq!(is_copy_of(stem, Path::new(path)), expected, "{path}");
        }
    }
}

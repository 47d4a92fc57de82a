//! The memory that the host and its control groups leave to this process.
//!
//! Linux counts a page only once it is touched. So what is free for a device is what Linux says is
//! available, less what devices have been *promised* and have not touched yet.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use gpu_core::MemoryInfo;
use parking_lot::Mutex;

use crate::cgroup::{Group, field};
use crate::residency;

/// How much may be promised between two looks at the host, each of which reads several files.
const ALLOWANCE: u64 = 64 << 20;

static GROUPS: LazyLock<Vec<Group>> = LazyLock::new(|| {
    // Another mount's name may not be UTF-8.
    let read =
        |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into_owned();
    Group::enclosing(&read("/proc/self/cgroup"), &read("/proc/self/mountinfo"))
});

/// What all devices have been promised, touched or not.
static PROMISED: AtomicU64 = AtomicU64::new(0);
/// What may still be promised without a look. Its lock keeps two threads from having the same bytes.
static UNCHECKED: Mutex<u64> = Mutex::new(0);

/// `host` within the limit of each of `groups`.
fn within(groups: &[Group], host: MemoryInfo) -> MemoryInfo {
    groups.iter().fold(host, |so_far, group| {
        let Some(limit) = group.limit().filter(|&limit| limit < host.total) else { return so_far };
        let room = limit.saturating_sub(group.used().unwrap_or(0));
        MemoryInfo::new(so_far.free.min(room), so_far.total.min(limit))
    })
}

/// What Linux says now. A file that cannot be read sets no bound.
fn available() -> MemoryInfo {
    let system = rustix::system::sysinfo();
    let total = system.totalram * u64::from(system.mem_unit);
    let text = std::fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let free = field(&text, "MemAvailable:").map_or(total, |kib| kib.saturating_mul(1024));
    within(&GROUPS, MemoryInfo::new(free.min(total), total))
}

/// The host's memory, or the tightest control group's limit, when it was first asked for.
pub(crate) fn total() -> u64 {
    static BYTES: LazyLock<u64> = LazyLock::new(|| available().total);
    *BYTES
}

/// What can still be promised, and the total now.
pub(crate) fn info() -> MemoryInfo {
    let untouched = PROMISED.load(Relaxed).saturating_sub(residency::touched_bytes());
    let host = available();
    MemoryInfo::new(host.free.saturating_sub(untouched), host.total)
}

/// Sets `bytes` aside, or says how many are free.
pub(crate) fn promise(bytes: u64) -> Result<(), u64> {
    let mut unchecked = UNCHECKED.lock();
    *unchecked = match unchecked.checked_sub(bytes) {
        Some(left) => left,
        None => {
            let free = info().free;
            free.checked_sub(bytes).ok_or(free)?.min(ALLOWANCE)
        }
    };
    PROMISED.fetch_add(bytes, Relaxed);
    Ok(())
}

/// Undoes a [`promise`].
pub(crate) fn release(bytes: u64) {
    PROMISED.fetch_sub(bytes, Relaxed);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The free and total memory of a process on a host with 900 of 1,000 bytes free. `mount` is the
    /// root, the file system and the options of the tree that holds `files`.
    fn seen(memberships: &str, mount: [&str; 3], files: &[(&str, &str)]) -> (u64, u64) {
        let folder = tempfile::Builder::new().prefix("control groups").tempdir().unwrap();
        for (name, text) in files {
            let path = folder.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let [root, system, options] = mount;
        let point = folder.path().to_str().unwrap().replace(' ', "\\040");
        let mounts = format!(
            "1 0 0:1 / /nowhere rw - cgroup cgroup rw,cpu\n\
             2 0 0:2 {root} {point} rw shared:9 - {system} none {options}\n"
        );
        let info = within(&Group::enclosing(memberships, &mounts), MemoryInfo::new(900, 1000));
        (info.free, info.total)
    }

    #[test]
    fn each_enclosing_group_bounds_memory_and_cached_files_count_as_free() {
        let files = [
            ("pod/memory.max", "800\n"),
            ("pod/memory.current", "790\n"),
            ("pod/memory.stat", "anon 700\ninactive_file 60\nactive_file 30\n"),
            ("pod/job/memory.max", "500\n"),
            ("pod/job/memory.current", "100\n"),
            ("pod/job/task/memory.max", "max\n"),
            ("other/memory.max", "1\n"),
        ];
        assert_eq!(seen("0::/pod/job/task\n", ["/", "cgroup2", "rw"], &files), (100, 500));
        assert_eq!(seen("0::/\n", ["/", "cgroup2", "rw"], &files), (900, 1000));
    }

    #[test]
    fn a_version_1_container_finds_its_group_at_the_root_of_its_mount() {
        let files = [
            ("memory.limit_in_bytes", "600\n"),
            ("memory.usage_in_bytes", "300\n"),
            ("memory.stat", "inactive_file 1\ntotal_inactive_file 50\n"),
            ("job/memory.limit_in_bytes", "9223372036854771712\n"),
        ];
        let (memberships, mount) = ("4:memory:/box/job\n0::/\n", ["/box", "cgroup", "rw,memory"]);
        assert_eq!(seen(memberships, mount, &files), (350, 600));
    }

    #[test]
    fn a_group_over_its_limit_has_nothing_free() {
        let files = [("memory.max", "200\n"), ("memory.current", "250\n")];
        assert_eq!(seen("0::/\n", ["/", "cgroup2", "rw"], &files), (0, 200));
    }
}

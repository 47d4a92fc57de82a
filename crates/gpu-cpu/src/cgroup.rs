//! The memory limits of this process's control group, and of those that contain it.

use std::path::{Path, PathBuf};

/// What one version of control groups calls things.
struct Names {
    limit: &'static str,
    usage: &'static str,
    /// The lines of `memory.stat` for cached files, which the kernel drops before it runs out.
    reclaimable: [&'static str; 2],
}

const V1: Names = Names {
    limit: "memory.limit_in_bytes",
    usage: "memory.usage_in_bytes",
    reclaimable: ["total_inactive_file", "total_active_file"],
};
const V2: Names = Names {
    limit: "memory.max",
    usage: "memory.current",
    reclaimable: ["inactive_file", "active_file"],
};

/// One control group.
pub(crate) struct Group {
    folder: PathBuf,
    names: &'static Names,
}

/// The number that follows `name` on one of the lines of `text`.
pub(crate) fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_whitespace();
        words.next().filter(|&first| first == name).and_then(|_| words.next()?.parse().ok())
    })
}

/// A path as `mountinfo` writes it.
fn unescape(path: &str) -> PathBuf {
    let escapes = [("\\040", " "), ("\\011", "\t"), ("\\012", "\n"), ("\\134", "\\")];
    escapes.iter().fold(path.to_owned(), |path, (from, to)| path.replace(from, to)).into()
}

fn lists_memory(list: &str) -> bool {
    list.split(',').any(|it| it == "memory")
}

impl Group {
    /// The process's group and each visible one above it, given the text of its `cgroup` and
    /// `mountinfo` files.
    pub(crate) fn enclosing(memberships: &str, mounts: &str) -> Vec<Self> {
        let path_in = |is_wanted: fn(&str) -> bool| {
            memberships.lines().find_map(|line| {
                let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
                is_wanted(controllers).then_some(Path::new(path))
            })
        };
        // Where both versions are mounted, the first has the controller if it lists it.
        let (names, system, path) = match (path_in(lists_memory), path_in(str::is_empty)) {
            (Some(path), _) => (&V1, "cgroup", path),
            (None, Some(path)) => (&V2, "cgroup2", path),
            (None, None) => return Vec::new(),
        };
        let mounts = mounts.lines().filter_map(|line| {
            let (mount, source) = line.split_once(" - ")?;
            let (mut mount, mut source) = (mount.split(' ').skip(3), source.split(' '));
            let fits =
                source.next()? == system && (system == "cgroup2" || lists_memory(source.nth(1)?));
            fits.then_some((unescape(mount.next()?), unescape(mount.next()?)))
        });
        // A container is often shown only its own part of the tree, which is the mount's root.
        let chains = mounts.filter_map(|(root, point)| {
            let below = path.strip_prefix(root).ok().filter(|it| !it.starts_with(".."))?;
            Some(below.ancestors().map(|it| Self { folder: point.join(it), names }).collect())
        });
        chains.max_by_key(Vec::len).unwrap_or_default()
    }

    fn read(&self, file: &str) -> Option<String> {
        std::fs::read_to_string(self.folder.join(file)).ok()
    }

    /// The most that its processes may have together, if there is a limit.
    pub(crate) fn limit(&self) -> Option<u64> {
        self.read(self.names.limit)?.trim().parse().ok()
    }

    /// What its processes have, and the kernel cannot take back.
    pub(crate) fn used(&self) -> Option<u64> {
        let usage: u64 = self.read(self.names.usage)?.trim().parse().ok()?;
        let statistics = self.read("memory.stat").unwrap_or_default();
        let reclaimable = self.names.reclaimable.iter().filter_map(|it| field(&statistics, it));
        Some(reclaimable.fold(usage, u64::saturating_sub))
    }
}

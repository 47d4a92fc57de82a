use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::CompileRequest;

/// [`Compiled::files`](crate::Compiled::files), for a compiler that searches `folders` and does not
/// tell what it read.
///
/// It follows every `#include` and `__has_include` that names a file, whatever the conditions around
/// it, so it gives more than was read.
pub fn included_files(request: &CompileRequest, folders: &[PathBuf]) -> Vec<PathBuf> {
    let mut in_memory: HashMap<_, _> =
        request.headers.iter().map(|header| (&*header.name, Some(&header.text))).collect();
    let (mut paths, mut read) = (BTreeSet::new(), HashSet::new());
    let mut pending = vec![(request.text.clone(), None::<PathBuf>)];
    while let Some((text, beside)) = pending.pop() {
        for name in header_names(&text) {
            if let Some(unread) = in_memory.get_mut(name) {
                pending.extend(unread.take().map(|text| (text.clone(), None)));
                if beside.is_none() {
                    continue;
                }
            }
            for path in beside.iter().chain(folders).map(|folder| folder.join(name)) {
                // With `..` or a link, one file has paths without end.
                let is_new = paths.insert(path.clone())
                    && path.is_file()
                    && path.canonicalize().is_ok_and(|real| read.insert(real));
                if let Some(Ok(bytes)) = is_new.then(|| std::fs::read(&path)) {
                    let text = String::from_utf8_lossy(&bytes).into_owned();
                    pending.push((text, path.parent().map(Path::to_owned)));
                }
            }
        }
    }
    paths.into_iter().collect()
}

fn header_names(text: &str) -> impl Iterator<Item = &str> {
    let directives = text.lines().filter(|line| line.trim_start().starts_with('#'));
    let operands = directives
        .flat_map(|line| line.match_indices("include").map(|(at, word)| &line[at + word.len()..]));
    operands.filter_map(|rest| {
        let rest = rest.trim_start_matches("_next").trim_start_matches([' ', '\t', '(']);
        Some(rest.strip_prefix(['"', '<'])?.split_once(['"', '>'])?.0)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Header;

    #[test]
    fn headers_are_followed_through_memory_and_cycles_with_the_places_that_lack_them() {
        let root = tempfile::tempdir().unwrap();
        let [first, second] = ["first", "second"].map(|name| root.path().join(name));
        std::fs::create_dir(&second).unwrap();
        std::fs::write(second.join("a.h"), "#if __has_include(<b.h>)\n#include \"../second/a.h\"")
            .unwrap();
        let request = CompileRequest {
            text: " # include \"own.h\"\n// include <comment.h>".into(),
            headers: vec![Header::new("own.h", "#include<a.h>"), Header::new("x", "#include <y>")],
            ..CompileRequest::default()
        };
        let files = included_files(&request, &[first.clone(), second.clone()]);
        for path in [first.join("a.h"), second.join("a.h"), second.join("b.h")] {
            assert!(files.contains(&path), "{path:?} is not in {files:?}");
        }
        assert!(files.iter().all(|path| path.ends_with("a.h") || path.ends_with("b.h")));
    }
}

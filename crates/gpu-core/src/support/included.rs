use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use crate::{CompileRequest, Compiled};

/// Fills in [`Compiled::files`] for a compiler that searches the request's `-I` folders and
/// `folders`, and that does not tell what it read.
///
/// It follows every `#include` and `__has_include`, whatever the conditions around it, so it lists
/// more than was read. A macro is followed if each of its definitions is simply a header's name.
pub fn list_included_files(compiled: &mut Compiled, request: &CompileRequest, folders: &[PathBuf]) {
    let options = |flag| request.options.iter().filter_map(move |it| it.strip_prefix(flag));
    let mut search = Search {
        folders: options("-I").map(PathBuf::from).chain(folders.iter().cloned()).collect(),
        in_memory: request.headers.iter().map(|it| (&*it.name, Some(&*it.text))).collect(),
        ..Search::default()
    };
    for (name, value) in options("-D").filter_map(|it| it.split_once('=')) {
        search.define(name, value);
    }
    search.read(&request.text, None);
    // A macro may be defined in any file, so its uses are gone over until they bring in no more.
    let mut followed = HashSet::new();
    while !search.wanted.is_empty() || followed.is_empty() {
        while let Some((name, beside)) = search.wanted.pop() {
            search.find(&name, beside.as_deref());
        }
        followed.insert(None);
        for (name, beside) in &search.computed {
            for header in search.macros.get(name).into_iter().flatten() {
                let wanted = header.clone().map(|header| (header, beside.clone()));
                search.has_gaps |= wanted.is_none();
                search.wanted.extend(wanted.filter(|it| followed.insert(Some(it.clone()))));
            }
        }
    }
    compiled.files.extend(search.paths);
    compiled.lists_every_file = !search.has_gaps;
}

/// A header's or a macro's name, and the folder of the file that mentions it.
type Mention = (String, Option<PathBuf>);

#[derive(Default)]
struct Search<'a> {
    folders: Vec<PathBuf>,
    /// Each text is taken when it is read.
    in_memory: HashMap<&'a str, Option<&'a str>>,
    /// The header that each definition of a macro names, if it names one.
    macros: HashMap<String, Vec<Option<String>>>,
    wanted: Vec<Mention>,
    computed: HashSet<Mention>,
    paths: BTreeSet<PathBuf>,
    /// Real paths. With `..` or a link, one file has other paths without end.
    seen: HashSet<PathBuf>,
    has_gaps: bool,
}

impl Search<'_> {
    fn find(&mut self, name: &str, beside: Option<&Path>) {
        if let Some(unread) = self.in_memory.get_mut(name) {
            if let Some(text) = unread.take() {
                self.read(text, None);
            }
            if beside.is_none() {
                return;
            }
        }
        // An absolute name needs no folder.
        let anywhere = name.starts_with('/').then_some(Path::new("/"));
        let folders = beside.into_iter().chain(anywhere).chain(self.folders.iter().map(|it| &**it));
        for path in folders.map(|folder| folder.join(name)).collect::<Vec<_>>() {
            let is_new = self.paths.insert(path.clone())
                && path.is_file()
                && path.canonicalize().is_ok_and(|real| self.seen.insert(real));
            if let Some(Ok(bytes)) = is_new.then(|| std::fs::read(&path)) {
                self.read(&String::from_utf8_lossy(&bytes), path.parent());
            }
        }
    }

    fn read(&mut self, text: &str, beside: Option<&Path>) {
        for line in
            text.replace("\\\r\n", "").replace("\\\n", "").trim_start_matches('\u{feff}').lines()
        {
            let Some(directive) = line.trim_start().strip_prefix('#') else { continue };
            let (word, rest) = first_word(directive);
            match word {
                "define" => self.define(first_word(rest).0, first_word(rest).1),
                "include" | "include_next" => self.mention(rest, beside),
                _ => {}
            }
            for test in rest.split("__has_include").skip(1) {
                if let Some(operand) =
                    test.trim_start_matches("_next").trim_start().strip_prefix('(')
                {
                    // In a definition, the operand may be the macro's parameter.
                    self.has_gaps |= word == "define" && header_name(operand).is_none();
                    self.mention(operand, beside);
                }
            }
        }
    }

    fn define(&mut self, name: &str, value: &str) {
        self.macros.entry(name.into()).or_default().push(header_name(value).map(Into::into));
    }

    fn mention(&mut self, operand: &str, beside: Option<&Path>) {
        let beside = beside.map(Path::to_owned);
        match (header_name(operand), first_word(operand).0) {
            (Some(name), _) => self.wanted.push((name.into(), beside)),
            (None, "") => self.has_gaps = true,
            (None, name) => _ = self.computed.insert((name.into(), beside)),
        }
    }
}

fn first_word(text: &str) -> (&str, &str) {
    let text = text.trim_start();
    text.split_at(text.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(text.len()))
}

fn header_name(operand: &str) -> Option<&str> {
    Some(operand.trim_start().strip_prefix(['"', '<'])?.split_once(['"', '>'])?.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Header;

    #[test]
    fn headers_are_followed_through_memory_macros_and_cycles_with_the_places_that_lack_them() {
        let root = tempfile::tempdir().unwrap();
        let [first, second] = ["first", "second"].map(|name| root.path().join(name));
        std::fs::create_dir(&second).unwrap();
        let text = "#if __has_include(B)\n#include \"../second/a.h\"\n#define B <b.h>";
        std::fs::write(second.join("a.h"), text).unwrap();
        let request = CompileRequest {
            text: " # include \"own.h\"\n// include <comment.h>".into(),
            headers: vec![Header::new("own.h", "#include<a.h>"), Header::new("x", "#include <y>")],
            ..CompileRequest::default()
        };
        let mut compiled = Compiled::default();
        list_included_files(&mut compiled, &request, &[first.clone(), second.clone()]);
        let Compiled { files, lists_every_file, .. } = compiled;
        for path in [first.join("a.h"), second.join("a.h"), second.join("b.h")] {
            assert!(files.contains(&path), "{path:?} is not in {files:?}");
        }
        assert!(files.iter().all(|path| path.ends_with("a.h") || path.ends_with("b.h")));
        assert!(lists_every_file);
    }
}

//! Finds and reads the user's own headers.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use gpu_core::{Error, ErrorKind, Result};

use crate::Warning;
use crate::lexer::{self, Token};
use crate::source::{Source, read_text};

/// The source, or one of the user's headers.
pub(crate) struct File {
    pub(crate) name: String,
    pub(crate) text: String,
    /// Where each `#include` of a user's header names it, and that header's index.
    pub(crate) includes: Vec<(Range<usize>, usize)>,
    /// Where each other `#include` names its header.
    pub(crate) other_includes: Vec<Range<usize>>,
    place: Place,
    line_ends: OnceLock<Vec<usize>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Place {
    Memory(PathBuf),
    Disk(PathBuf),
}

impl File {
    /// Whether it is the header that was given in memory under `name`.
    pub(crate) fn is_in_memory_as(&self, name: &str) -> bool {
        self.place == Place::Memory(tidy(Path::new(name)))
    }

    /// A warning about the line that has the byte at `offset`.
    pub(crate) fn warning(&self, offset: usize, message: String) -> Warning {
        let ends =
            self.line_ends.get_or_init(|| self.text.match_indices('\n').map(|it| it.0).collect());
        Warning::new(&self.name, 1 + ends.partition_point(|&end| end < offset) as u32, message)
    }
}

/// Reads every header that could be included, whatever the conditions around it, and tells whether
/// any `#include` is beyond following.
pub(crate) fn read(source: &Source) -> Result<(Vec<File>, bool)> {
    let file = |name, text, place| File {
        name,
        text,
        includes: Vec::new(),
        other_includes: Vec::new(),
        place,
        line_ends: OnceLock::new(),
    };
    let place = match &source.folder {
        Some(folder) => Place::Disk(folder.join("source")),
        None => Place::Memory(PathBuf::new()),
    };
    let mut files = vec![file(source.name.clone(), source.text.clone(), place)];
    let mut known = HashMap::new();
    for (name, text) in &source.headers {
        let place = Place::Memory(tidy(Path::new(name)));
        known.insert(place.clone(), files.len());
        files.push(file(name.clone(), text.clone(), place));
    }
    let (mut next, mut has_computed_includes) = (0, false);
    while let Some(File { name, text, place, .. }) = files.get(next) {
        if text.contains('\0') {
            let message = format!("{name} is not text: it holds a NUL byte. Save it as UTF-8");
            return Err(Error::new(ErrorKind::Compile, message));
        }
        has_computed_includes |=
            ["__has_include", "include_next"].iter().any(|it| text.contains(it));
        let mut wanted = Vec::new();
        for line in lexer::lines(text) {
            if let [Token { text: "#", .. }, Token { text: "include", .. }, operand @ ..] = &*line {
                let Some(range) = header_name(operand) else {
                    has_computed_includes = true;
                    continue;
                };
                let found = resolve(source, &known, place, &text[range.clone()]);
                wanted.push((range, found));
            }
        }
        for (range, place) in wanted {
            let Some(place) = place else {
                files[next].other_includes.push(range);
                continue;
            };
            let identity = match &place {
                Place::Disk(path) => Place::Disk(path.canonicalize().unwrap_or(path.clone())),
                Place::Memory(_) => place.clone(),
            };
            let index = *known.entry(identity).or_insert(files.len());
            if let (Place::Disk(path), true) = (&place, index == files.len()) {
                files.push(file(path.to_string_lossy().into(), read_text(path)?, place));
            }
            files[next].includes.push((range, index));
        }
        next += 1;
    }
    Ok((files, has_computed_includes))
}

/// Where `"name"` or `<name>` is, delimiters included.
fn header_name(operand: &[Token<'_>]) -> Option<Range<usize>> {
    let first = operand.first()?;
    let last = match first.text.as_bytes() {
        [b'"', .., b'"'] => first,
        b"<" => operand.iter().find(|token| token.text == ">")?,
        _ => return None,
    };
    Some(first.offset..last.end())
}

fn resolve(
    source: &Source,
    known: &HashMap<Place, usize>,
    includer: &Place,
    delimited: &str,
) -> Option<Place> {
    let name = PathBuf::from(delimited[1..delimited.len() - 1].replace('\\', "/"));
    let in_memory = |path: &Path| Some(Place::Memory(tidy(path))).filter(|p| known.contains_key(p));
    let on_disk = |path: PathBuf| path.is_file().then_some(Place::Disk(path));
    let beside = |path: &Path| path.parent().unwrap_or(Path::new("")).join(&name);
    let found = match (includer, delimited.starts_with('"')) {
        (Place::Memory(path), true) => in_memory(&beside(path)).or_else(|| in_memory(&name)),
        (Place::Disk(path), true) => in_memory(&name).or_else(|| on_disk(beside(path))),
        (_, false) => in_memory(&name),
    };
    found
        .or_else(|| source.include_dirs.iter().find_map(|dir| on_disk(dir.join(&name))))
        .or_else(|| name.is_absolute().then(|| on_disk(name.clone()))?)
}

/// Removes `.` and `..` without asking the file system.
fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && tidy.file_name().is_some() {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy
}

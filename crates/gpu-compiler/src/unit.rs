//! Gathers a source and its headers into one request that needs nothing from the user's folders.
//!
//! Each `#include` of a user's header is pointed at a numbered copy in memory. So all compilers
//! search alike and read normalised text, and the request is all that a cache key needs.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;
use std::path::{Component, Path, PathBuf};

use gpu_core::{CompileRequest, Compiler, Error, ErrorKind, Header, Result};

use crate::lexer::{self, Token};
use crate::source::{Source, read_text};
use crate::{Warning, stand_ins, warp_lint, warp_width};

/// Options that make a compiler read files which the cache key does not cover.
const READS_FILES: &[&str] = &[
    "-I",
    "-i",
    "-B",
    "@",
    "-Wp,",
    "--include",
    "--imacros",
    "--pre-include",
    "--options-file",
    "--sysroot",
    "-specs",
    "--specs",
    "-fplugin",
    "-fprofile",
];

/// The source, or one of the user's headers.
pub(crate) struct File {
    pub(crate) name: String,
    pub(crate) text: String,
    /// Where each `#include` of a user's header names it, and that header's index.
    pub(crate) includes: Vec<(Range<usize>, usize)>,
    place: Place,
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Place {
    Memory(PathBuf),
    Disk(PathBuf),
}

pub(crate) struct Unit<'a> {
    pub(crate) source: &'a Source,
    /// The source first.
    pub(crate) files: Vec<File>,
    pub(crate) request: CompileRequest,
    /// Whether the request alone decides what the compiler makes.
    pub(crate) is_self_contained: bool,
    /// What the passes found while it was gathered. They reach the image whether or not it is cached.
    pub(crate) warnings: Vec<Warning>,
}

impl<'a> Unit<'a> {
    pub(crate) fn gather(compiler: &dyn Compiler, source: &'a Source) -> Result<Self> {
        check_arguments(source)?;
        let (files, has_computed_includes) = read_files(source)?;
        let mut request = CompileRequest::default();
        request.instantiations.clone_from(&source.instantiations);
        request.text = line_directive("<prelude>") + compiler.prelude() + "\n" + stand_ins::DIALECT;
        request.text += source.warp_width.prelude();
        request.text += &line_directive("<defines>");
        for (name, value) in &source.defines {
            // These configure the compiler's own headers. The rest come after those headers, which
            // a macro called `T` or `N` would break.
            if ["_", "NDEBUG", "CUDA_", "HIP_"].iter().any(|prefix| name.starts_with(prefix)) {
                request.options.push(format!("-D{name}={value}"));
            } else {
                let _ =
                    writeln!(request.text, "#undef {}\n#define {name} {value}", macro_name(name));
            }
        }
        request.options.extend_from_slice(&source.options);
        request.text += &files[0].redirected();
        let copies = files.iter().enumerate().skip(1);
        request
            .headers
            .extend(copies.map(|(at, file)| Header::new(copy_name(at), file.redirected())));
        if has_computed_includes {
            // Only the compiler knows which file a macro names, so it gets to search.
            let folders = source.folder.iter().chain(&source.include_dirs);
            let folders =
                folders.filter_map(|dir| std::path::absolute(Path::new(".").join(dir)).ok());
            request.options.extend(folders.map(|dir| format!("-I{}", dir.display())));
            for (name, _) in source.headers.iter().filter(|(name, _)| is_plain(name)) {
                let place = Place::Memory(tidy(Path::new(name)));
                if let Some(at) = files.iter().position(|file| file.place == place) {
                    request
                        .headers
                        .push(Header::new(name, format!("#include \"{}\"\n", copy_name(at))));
                }
            }
        }
        for header in stand_ins::lacked_by(compiler) {
            if request.headers.iter().all(|own| own.name != header.name) {
                request.headers.push(header);
            }
        }
        let reads_files = |option: &String| READS_FILES.iter().any(|flag| option.starts_with(flag));
        let for_this_machine = |option: &String| option.ends_with("=native");
        let is_self_contained = !has_computed_includes
            && !request
                .options
                .iter()
                .any(|option| reads_files(option) || for_this_machine(option));
        let mut warnings = Vec::new();
        if warp_width::is_wide(source, compiler.architecture()) {
            warnings.extend(warp_lint::check(&files));
        }
        Ok(Self { source, files, request, is_self_contained, warnings })
    }

    /// Puts the user's names for headers back into a compiler's log.
    pub(crate) fn restore_names(&self, log: &str) -> String {
        let headers = self.files.iter().enumerate().skip(1);
        headers.fold(log.into(), |log, (at, file)| log.replace(&copy_name(at), &file.name))
    }
}

impl File {
    fn redirected(&self) -> String {
        let (mut text, mut copied) = (line_directive(&self.name), 0);
        for (range, header) in &self.includes {
            let _ = write!(text, "{}\"{}\"", &self.text[copied..range.start], copy_name(*header));
            copied = range.end;
        }
        // The blank line ends a last line that has a backslash.
        text = text + &self.text[copied..] + "\n";
        text.replace("__shared__ alignas(", "__shared__ __GPU_ALIGNAS(")
    }
}

pub(crate) fn line_directive(name: &str) -> String {
    let name = name.replace(char::is_control, " ").replace('\\', "\\\\").replace('"', "\\\"");
    format!("#line 1 \"{name}\"\n")
}

fn copy_name(index: usize) -> String {
    format!("__gpu_header_{index}.h")
}

fn macro_name(define: &str) -> &str {
    define.split_once('(').map_or(define, |(name, _)| name)
}

fn check_arguments(source: &Source) -> Result<()> {
    let refuse = |message| Err(Error::new(ErrorKind::InvalidArgument, message));
    let is_one_line = |text: &str| !text.contains(['\0', '\n', '\r']) && !text.ends_with('\\');
    for (name, value) in &source.defines {
        if !lexer::is_identifier(macro_name(name)) || !is_one_line(name) {
            return refuse(format!("cannot define {name:?}: it is not a macro's name"));
        } else if !is_one_line(value) {
            return refuse(format!("cannot define `{name}` as {value:?}: a value is one line"));
        }
    }
    let mut arguments = source.options.iter().chain(&source.instantiations);
    match arguments.find(|text| text.is_empty() || !is_one_line(text)) {
        Some(text) => {
            refuse(format!("an option or instantiation is one line of text, not {text:?}"))
        }
        None => Ok(()),
    }
}

/// Reads every header that could be included, whatever the conditions around it, and tells whether
/// any `#include` is beyond following.
fn read_files(source: &Source) -> Result<(Vec<File>, bool)> {
    let file = |name, text, place| File { name, text, includes: Vec::new(), place };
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
                wanted.extend(found.map(|found| (range, found)));
            }
        }
        for (range, place) in wanted {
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

fn is_plain(name: &str) -> bool {
    let is_normal = |part| matches!(part, Component::Normal(_));
    !name.is_empty() && !name.contains('\0') && Path::new(name).components().all(is_normal)
}

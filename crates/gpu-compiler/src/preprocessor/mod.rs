//! C++'s preprocessor, over the user's own files, with a record of where each token came from.
//!
//! NVRTC and hiprtc cannot stop after preprocessing, and a parser cannot read kernel files before it,
//! since they make whole declarations with macros. So we run our own to *read* a source. The compiler
//! still gets the user's text, and its own preprocessor has the last word.
//!
//! Each token has a *site*, which is the text that must be replaced to change that token. For a token
//! that a macro made, it is the whole outermost invocation.
//!
//! We do not see the compiler's own headers, so a condition on its version or on their guards is
//! *doubtful*. We follow the likelier branch, and can read the code of the others too.

mod condition;
mod macros;
mod predefined;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use gpu_core::Compiler;

use self::macros::Macros;
use crate::files::File;
use crate::lexer;

const MAX_INCLUDE_DEPTH: usize = 200;
/// The first words of the pragmas that belong to the code after them.
const ATTACHED: &[&str] =
    &["unroll", "nounroll", "omp", "acc", "ivdep", "nv_exec_check_disable", "hd_warning_disable"];
/// The text of the token that stands for such a pragma.
pub(crate) const PRAGMA: &str = "#pragma";

/// Some bytes of one of the unit's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Site {
    pub(crate) file: usize,
    pub(crate) start: usize,
    pub(crate) end: usize,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub(crate) text: Arc<str>,
    pub(crate) site: Site,
    /// Whether it is apart from the token before. An operator such as `<<=` is three tokens that are not.
    pub(crate) is_spaced: bool,
    /// Whether it is in a branch that the compiler probably leaves out.
    pub(crate) is_doubtful: bool,
    /// Whether it names a macro that it came out of, and so is never expanded.
    is_painted: bool,
}

impl Token {
    /// What stands in its place with another `text`.
    pub(crate) fn respelled(&self, text: &str) -> Self {
        Self { text: text.into(), is_spaced: true, ..self.clone() }
    }
}

/// The text of `tokens`, on one line.
pub(crate) fn spelling<'a>(tokens: impl IntoIterator<Item = &'a Token>) -> String {
    let mut text = String::new();
    for token in tokens {
        text.extend((token.is_spaced && !text.is_empty()).then_some(' '));
        text += &token.text;
    }
    text
}

/// What the compiler proper would see of the user's files.
pub(crate) struct Preprocessed {
    pub(crate) tokens: Vec<Token>,
    /// The lines of code that a condition left out.
    pub(crate) skipped: Vec<Site>,
    /// Each `#include "name"` that names none of the user's files.
    pub(crate) not_found: Vec<(Site, String)>,
}

/// `None` if macros or includes multiply the text beyond reason.
pub(crate) fn run(
    compiler: &dyn Compiler,
    defines: &[(String, String)],
    files: &[File],
    reads_doubtful: bool,
) -> Option<Preprocessed> {
    let mut reader = Reader {
        compiler,
        files,
        reads_doubtful,
        macros: Macros::new(files.iter().map(|file| file.text.len()).sum()),
        lines: HashMap::new(),
        once: HashSet::new(),
        pending: Vec::new(),
        output: Preprocessed { tokens: Vec::new(), skipped: Vec::new(), not_found: Vec::new() },
    };
    for definition in predefined::definitions(compiler.architecture()) {
        reader.macros.assume(&lex(0, &definition).concat());
    }
    for (name, value) in defines {
        reader.macros.define(&lex(0, &format!("{name} {value}")).concat());
    }
    reader.read(0, 0)?;
    reader.flush()?;
    Some(reader.output)
}

fn lex(file: usize, text: &str) -> Vec<Vec<Token>> {
    let mut end = usize::MAX;
    let mut convert = |token: lexer::Token<'_>| Token {
        text: token.text.into(),
        site: Site { file, start: token.offset, end: token.end() },
        is_spaced: std::mem::replace(&mut end, token.end()) != token.offset,
        is_doubtful: false,
        is_painted: false,
    };
    lexer::lines(text).map(|line| line.into_iter().map(&mut convert).collect()).collect()
}

/// What is done with some lines, from least to most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Heed {
    Skip,
    /// Their code is read, and their directives are not obeyed.
    Doubt,
    Obey,
}

/// An `#if` that has not ended.
struct Choice {
    outside: Heed,
    branch: Heed,
    is_decided: bool,
    is_doubtful: bool,
}

struct Reader<'a> {
    compiler: &'a dyn Compiler,
    files: &'a [File],
    reads_doubtful: bool,
    macros: Macros,
    /// The lines of each file that has been read.
    lines: HashMap<usize, Arc<[Vec<Token>]>>,
    /// The files that have said `#pragma once`.
    once: HashSet<usize>,
    /// Code since the macros last changed. An invocation may span lines, and even conditions.
    pending: Vec<Token>,
    output: Preprocessed,
}

impl Reader<'_> {
    fn flush(&mut self) -> Option<()> {
        self.output.tokens.extend(self.macros.expand(std::mem::take(&mut self.pending))?);
        Some(())
    }

    fn read(&mut self, file: usize, depth: usize) -> Option<()> {
        if self.once.contains(&file) {
            return Some(());
        }
        let lines = self.lines.entry(file);
        let lines = lines.or_insert_with(|| lex(file, &self.files[file].text).into()).clone();
        let mut open = Vec::<Choice>::new();
        for line in lines.iter() {
            let heed = open.last().map_or(Heed::Obey, |choice| choice.branch);
            self.macros.spend(if heed == Heed::Skip { 1 } else { line.len() })?;
            let site = Site { end: line.last()?.site.end, ..line[0].site };
            let (directive, operand) = match &line[..] {
                [hash, rest @ ..] if &*hash.text == "#" => {
                    rest.split_first().map_or(("", rest), |(name, rest)| (&name.text, rest))
                }
                _ if heed > Heed::Skip => {
                    let is_doubtful = heed == Heed::Doubt;
                    self.pending.extend(line.iter().map(|it| Token { is_doubtful, ..it.clone() }));
                    continue;
                }
                _ => {
                    self.output.skipped.push(site);
                    continue;
                }
            };
            match directive {
                "if" | "ifdef" | "ifndef" => {
                    let first = Choice {
                        outside: heed,
                        branch: heed,
                        is_decided: false,
                        is_doubtful: false,
                    };
                    open.push(self.branch(first, directive, operand));
                }
                "elif" | "elifdef" | "elifndef" | "else" => {
                    let next = self.branch(open.pop()?, &directive[2..], operand);
                    open.push(next);
                }
                "endif" => _ = open.pop()?,
                _ if heed == Heed::Obey => self.obey(directive, operand, site, depth)?,
                _ => {}
            }
        }
        Some(())
    }

    /// `choice`, once it has gone on to its next branch.
    fn branch(&mut self, choice: Choice, directive: &str, operand: &[Token]) -> Choice {
        let is_open = choice.outside > Heed::Skip && !choice.is_decided;
        let is_unknown = |it: &Token| predefined::is_doubtful(&it.text, self.macros.has(&it.text));
        let is_in_doubt = self.reads_doubtful && operand.iter().any(is_unknown);
        let is_taken = is_open && self.holds(directive, operand);
        let is_possible = is_open && is_in_doubt || choice.is_decided && choice.is_doubtful;
        let branch = if is_taken {
            Heed::Obey
        } else if is_possible {
            Heed::Doubt
        } else {
            Heed::Skip
        };
        Choice {
            branch: branch.min(choice.outside),
            is_decided: choice.is_decided || is_taken,
            is_doubtful: choice.is_doubtful || is_taken && is_in_doubt,
            ..choice
        }
    }

    fn holds(&mut self, directive: &str, operand: &[Token]) -> bool {
        let is_defined = || operand.first().is_some_and(|name| self.macros.has(&name.text));
        let has_header = |name: &str| {
            self.compiler.has_header(name)
                || crate::stand_ins::has(name)
                || self.files.iter().any(|file| file.name.ends_with(name))
        };
        match directive {
            "if" => condition::holds(operand, &mut self.macros, has_header),
            "ifdef" => is_defined(),
            "ifndef" => !is_defined(),
            _ => true,
        }
    }

    fn obey(&mut self, directive: &str, operand: &[Token], site: Site, depth: usize) -> Option<()> {
        let Some(first) = operand.first() else { return Some(()) };
        match (directive, &*first.text) {
            ("define", _) => self.flush().map(|()| self.macros.define(operand))?,
            ("undef", name) => self.flush().map(|()| self.macros.undefine(name))?,
            ("include", _) => {
                let includes = &self.files[site.file].includes;
                if let Ok(at) = includes.binary_search_by_key(&first.site.start, |it| it.0.start) {
                    (depth < MAX_INCLUDE_DEPTH).then_some(())?;
                    self.read(includes[at].1, depth + 1)?;
                } else if first.text.starts_with('"') {
                    self.output.not_found.push((first.site, first.text.trim_matches('"').into()));
                }
            }
            ("pragma", "once") => drop(self.once.insert(site.file)),
            ("pragma", word) if ATTACHED.contains(&word) => {
                self.pending.push(Token { text: PRAGMA.into(), site, ..first.clone() });
                // A count of `unroll` may be the only use of a constant.
                let names = operand[1..]
                    .iter()
                    .filter(|it| word == "unroll" && lexer::is_identifier(&it.text));
                self.pending.extend(names.map(|name| Token { site, ..name.clone() }));
            }
            _ => {}
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use gpu_core::{CompileRequest, Compiled, Result};

    use super::*;
    use crate::Source;
    use crate::unit::Unit;

    struct Target;

    // SAFETY: it makes no code.
    unsafe impl Compiler for Target {
        fn architecture(&self) -> &str {
            "sm_90"
        }

        fn identity(&self) -> Option<String> {
            None
        }

        fn compile(&self, _: &CompileRequest) -> Result<Compiled> {
            unreachable!()
        }
    }

    fn read(text: &str) -> Option<String> {
        let (files, _) = crate::files::read(&Source::new(text).header("x.h", "X(1) X(2)")).unwrap();
        let tokens = run(&Target, &[], &files, false)?.tokens;
        Some(tokens.iter().map(|token| &*token.text).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn macros_expand_as_the_standard_says() {
        for (text, expected) in [
            ("#define a a b\n#define b a\na", "a a"),
            ("#define f(x) x g\n#define g(x) f(x)\nf(1)(2)", "1 2 g"),
            (
                "#define J(a, b) a##b\n#define K(a, b) J(a, b)\n#define N 1\nJ(x, N) K(x, N) J(, y)",
                "xN x1 y",
            ),
            ("#define S(x) #x\nS(a  + \"b\")", r#""a + \"b\"""#),
            ("#define P(f, ...) g(f, ##__VA_ARGS__)\nP(1) P(1, 2, 3)", "g ( 1 ) g ( 1 , 2 , 3 )"),
            ("#define O(...) 0 __VA_OPT__(+ (__VA_ARGS__))\nO() O(1)", "0 0 + ( 1 )"),
            ("#define F(f) 2.f * f\nF + F(\n#if 1\n3\n#else\n4\n#endif\n)", "F + 2.f * 3"),
            (
                "#define X(n) a##n\n#include \"x.h\"\n#undef X\n#define X(n) n\n#include \"x.h\"",
                "a1 a2 1 2",
            ),
        ] {
            assert_eq!(read(text).unwrap(), expected, "{text}");
        }
    }

    #[test]
    fn conditions_choose_one_branch() {
        for (condition, holds) in [
            ("__CUDA_ARCH__ >= 900 && !defined(__HIP__) && defined N", true),
            ("1 + 2 * 3 == 7 && (1 << 4) - 0x10 == 0 && 010 == 8ul", true),
            ("N > 2 ? UNDEFINED : 1", false),
            ("8 - 2 - 1 != 5 || -1 > 0 || 0 && 1 / 0", false),
            ("__has_include(<x.h>) && !__has_include(\"y.h\")", true),
        ] {
            let text = format!(
                "#define N 3\n#if 0\n#if 1\na\n#endif\n#elif {condition}\nb\n#else\nc\n#endif"
            );
            assert_eq!(read(&text).unwrap(), if holds { "b" } else { "c" }, "{condition}");
        }
    }

    #[test]
    fn text_that_multiplies_itself_is_given_up() {
        let doubling: String =
            (0..40).map(|n| format!("#define M{n} M{0} M{0}\n", n + 1)).collect();
        assert_eq!(read(&(doubling + "M0")), None);
        assert_eq!(read(&format!("#define F(x) x\n{}{}", "F(".repeat(500), ")".repeat(500))), None);
    }

    #[test]
    fn any_balanced_text_is_read_with_its_lines_in_place() {
        let words: Vec<_> = "template < > <<< >>> , ; : :: = * & . struct enum using namespace typedef \
            operator const constexpr if else __global__ __device__ public extern \"C\" a b k M F main \
            cudaFree std static_assert catch 1 \n \n#if\t0\nb\n#else\n\n#endif\n \n#pragma\tunroll\n"
            .split(' ')
            .collect();
        for seed in 0..3000 {
            let (mut random, mut open) = (fastrand::Rng::with_seed(seed), Vec::new());
            let mut body = String::new();
            for _ in 0..random.usize(..40) {
                match random.usize(..12) {
                    pick @ 0..3 => {
                        body += (open.push([")", "}", "]"][pick]), ["(", "{", "["][pick]).1
                    }
                    3..6 => body.extend(open.pop()),
                    _ => body += words[random.usize(..words.len())],
                }
                body += " ";
            }
            body.extend(open.into_iter().rev());
            let head = "#define M a; void b() { k<a><<<1, 1>>>(a); }\n#define F(x) x ## x x\n";
            let source = Source::new(format!(
                "{head}template <class a> __global__ void k(a* b) {{}} {body}"
            ));
            let request = Unit::gather(&Target, &source).unwrap().request;
            let (_, own) = request.text.rsplit_once("#line 1 \"kernel.cu\"\n").unwrap();
            assert_eq!(own.lines().count(), source.text.lines().count() + 1, "{}", source.text);
        }
    }
}

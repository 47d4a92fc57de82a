//! Decides what of a unit the compiler gets: which declarations, instances and headers.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use gpu_core::{Compiler, Header};

use crate::host::{self, Inclusion, Index, telltales};
use crate::outline::{Outline, Rewrite};
use crate::portability::is_nvidia;
use crate::preprocessor::{self, spelling};
use crate::unit::{Unit, copy_name};
use crate::{lexer, names, stand_ins};

/// The header that is included in place of each that only the host needs.
const SUBSTITUTE: &str = "__gpu_host_header.h";

impl Unit<'_> {
    /// Finds what to drop, which template kernels to instantiate, and which headers to leave out.
    pub(crate) fn skip_host_code(&mut self, compiler: &dyn Compiler) {
        let has_library = compiler.has_header("vector");
        let read = |reads_doubtful| {
            Outline::new(preprocessor::run(
                compiler,
                &self.source.defines,
                &self.files,
                reads_doubtful,
            )?)
        };
        // Two branches may each open the same bracket.
        let Some(outline) = read(true).or_else(|| read(false)) else {
            let words = self.files.iter().flat_map(|file| words_of(&file.text));
            return self.redirect_includes(&telltales(words), has_library, |_| false);
        };
        let (index, whole) = (Index::new(&outline), Rewrite::new(&outline));
        let drop_for = |kernels: &[String]| {
            let wanted = kernels.iter().flat_map(|kernel| words_of(kernel)).collect();
            host::without_host_code(&index, &wanted, has_library)
        };
        let (asked, mut rewrite) =
            (&self.source.instantiations, drop_for(&self.source.instantiations));
        let found = host::instances(&index, rewrite.as_ref().unwrap_or(&whole));
        if !found.named.is_empty() {
            let is_new = |name: &String| !asked.iter().any(|it| names::same(it, name));
            self.request.instantiations.extend(found.named.into_iter().filter(is_new));
            rewrite = drop_for(&self.request.instantiations);
        }
        let asked: HashSet<_> = asked.iter().flat_map(|kernel| words_of(kernel)).collect();
        for template in found.lacking.into_iter().filter(|it| !asked.contains(it.name())) {
            let list = spelling(&outline.tokens[template.template.clone().unwrap_or_default()]);
            let name = template.qualified(template.name());
            let message = format!(
                "the template kernel `{name}<{list}>` has no instance. Ask for one with \
                 `Source::instantiate(\"{name}<...>\")` or `--instantiate`"
            );
            let site = outline.tokens[template.range.start].site;
            self.warnings.push(self.files[site.file].warning(site.start, message));
        }
        let keeps_standard = has_library && rewrite.is_none();
        let mut rewrite = rewrite.unwrap_or(whole);
        if is_nvidia(compiler.architecture()) {
            host::fold_constants(&outline, &mut rewrite);
        }
        let kept =
            (0..outline.tokens.len()).filter(|&at| rewrite.keeps(at)).map(|at| outline.text(at));
        let words =
            telltales(kept.chain(self.request.instantiations.iter().flat_map(|it| words_of(it))));
        self.redirect_includes(&words, keeps_standard, |word| index.declares(word));
        for (site, name) in &outline.not_found {
            if !stand_ins::has(name) && host::inclusion(name, &words, false) == Inclusion::Optional
            {
                let message = format!(
                    "`{name}` is not among the source's headers or in its folders. Unless the \
                     compiler has it, it is left out, with any macros that it defines"
                );
                self.warnings.push(self.files[site.file].warning(site.start, message));
            }
        }
        self.outline = Some((outline, rewrite));
    }

    /// Points each `#include` at the header that it is to have, given the `words` of the device's code.
    fn redirect_includes(
        &mut self,
        words: &HashSet<String>,
        keeps_standard: bool,
        is_declared: impl Fn(&str) -> bool,
    ) {
        let mut fates = BTreeMap::new();
        for (at, file) in self.files.iter().enumerate() {
            let mut redirect = |range: &Range<usize>, name: &str| {
                self.redirections.insert((at, range.start), (range.end, format!("\"{name}\"")));
            };
            file.includes.iter().for_each(|(range, header)| redirect(range, &copy_name(*header)));
            for range in &file.other_includes {
                let name = &file.text[range.start + 1..range.end - 1];
                if stand_ins::has(name) {
                    continue;
                }
                let number = fates.len();
                let fate = || (host::inclusion(name, words, keeps_standard), number);
                match *fates.entry(name).or_insert_with(fate) {
                    (Inclusion::Needed, _) => {}
                    (Inclusion::Omitted, _) => redirect(range, SUBSTITUTE),
                    (Inclusion::Optional, number) => redirect(range, &optional_name(number)),
                }
            }
        }
        for (name, (inclusion, number)) in fates {
            if inclusion == Inclusion::Optional {
                let text = format!(
                    "#if __has_include(<{name}>)\n#include <{name}>\n#else\n#include \"{SUBSTITUTE}\"\n#endif\n"
                );
                self.request.headers.push(Header::new(optional_name(number), text));
            }
            self.left_out.extend((inclusion != Inclusion::Needed).then(|| name.to_owned()));
        }
        if !self.left_out.is_empty() {
            let text = host::substitute(|word| words.contains(word) && !is_declared(word));
            self.request.headers.push(Header::new(SUBSTITUTE, text));
        }
    }
}

fn words_of(text: &str) -> impl Iterator<Item = &str> {
    lexer::lines(text).flatten().map(|token| token.text)
}

fn optional_name(number: usize) -> String {
    format!("__gpu_optional_{number}.h")
}

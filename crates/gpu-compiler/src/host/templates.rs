//! The instances of template kernels that the host's code names.
//!
//! A launcher's own constants and aliases are written out in the arguments. A launcher that is itself
//! a template is followed with the arguments that its callers give.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;

use super::Index;
use crate::lexer::is_identifier;
use crate::outline::{Declaration, Kind, Outline, Rewrite, Space};
use crate::preprocessor::spelling;

/// How many calls of launchers that are templates are followed.
const MOST_CALLS: usize = 256;
/// How many declarations of one name are looked at.
const MOST_NAMESAKES: usize = 64;
/// The longest text of one argument.
const LONGEST_ARGUMENT: usize = 512;
/// The words that mean the same in any scope, beside the dialect's vector types.
const BUILT_IN: &str = "bool char short int long signed unsigned float double void const true false \
    sizeof static_cast size_t half __half nv_bfloat16 __nv_bfloat16 __nv_fp8_e4m3 __nv_fp8_e5m2 \
    int8_t int16_t int32_t int64_t uint8_t uint16_t uint32_t uint64_t uint uchar ushort ulong";

/// The type that PyTorch's `AT_DISPATCH_` macros define for the code that they are given.
const DISPATCHED: &str = "scalar_t";

/// What a local name stands for, or `None` if only the running program knows.
type Bindings<'a> = HashMap<&'a str, Option<String>>;
/// For each local pointer, where the one word is that names what it points to.
type Pointees<'a> = HashMap<&'a str, usize>;

/// What the host's code does with template kernels.
pub(crate) struct Instances<'a> {
    /// Such as `ops::scale<float, 4>`.
    pub(crate) named: Vec<String>,
    /// The template kernels that have no instance, here or in the source.
    pub(crate) lacking: Vec<&'a Declaration>,
}

/// The host's code is what `rewrite` drops.
pub(crate) fn instances<'a>(index: &'a Index<'a>, rewrite: &Rewrite) -> Instances<'a> {
    let declarations = &index.outline.declarations;
    let (calls, seen, named, used) = Default::default();
    let mut finder = Finder { index, calls, seen, named, used };
    for (at, it) in declarations.iter().enumerate() {
        let in_template = it.class.is_some_and(|class| declarations[class].template.is_some());
        match (it.kind, rewrite.keeps(it.range.start)) {
            (Kind::Function, false)
                if !is_primary(it) && !in_template && it.space < Space::Device =>
            {
                finder.calls.push_back((at, Bindings::new()))
            }
            // Another file has its code.
            (Kind::Instantiation, _) if index.outline.text(it.range.start) == "extern" => {}
            (Kind::Instantiation, false) => finder.read(it.range.clone(), 0..0, Bindings::new()),
            // Code that stays makes the instances that it names.
            (_, true) if !is_primary(it) && (it.is_specialisation || it.kind != Kind::Function) => {
                finder.used.extend(index.own_tokens(at).map(|at| index.outline.text(at)));
            }
            _ => {}
        }
    }
    while let Some((at, bindings)) = finder.calls.pop_front() {
        let Declaration { body, parameters, .. } = &declarations[at];
        finder.read(body.clone().unwrap_or_default(), parameters.clone(), bindings);
    }
    let is_lacking = |it: &&Declaration| {
        it.defines_kernel()
            && is_primary(it)
            && !finder.used.contains(it.name())
            && !index.outline.tokens[it.range.start].is_doubtful
    };
    Instances { lacking: declarations.iter().filter(is_lacking).collect(), named: finder.named }
}

/// Whether `word` is one of PyTorch's macros that run some code for `float`, among other types.
fn is_float_dispatch(word: &str) -> bool {
    ["AT_DISPATCH_FLOATING_", "AT_DISPATCH_ALL_TYPES"].iter().any(|start| word.starts_with(start))
}

fn is_primary(declaration: &Declaration) -> bool {
    declaration.template.as_ref().is_some_and(|list| !list.is_empty())
}

/// The name of a template's parameter, and whether a user may leave it out.
fn parameter(outline: &Outline, range: Range<usize>) -> (&str, bool) {
    let end = range.clone().find(|&at| outline.text(at) == "=");
    let is_pack = range.clone().any(|at| outline.text(at) == "...");
    (outline.text(end.unwrap_or(range.end).wrapping_sub(1)), end.is_some() || is_pack)
}

/// What follows the `if` statement at `at`, with all its `else` branches.
fn end_of_if(outline: &Outline, mut at: usize) -> usize {
    loop {
        let is_last = matches!(outline.text(at), "{" | ";" | "}" | "");
        at = outline.after(at);
        if is_last && outline.text(at) != "else" {
            return at;
        }
    }
}

struct Finder<'a> {
    index: &'a Index<'a>,
    /// The functions that are still to be read.
    calls: VecDeque<(usize, Bindings<'a>)>,
    seen: HashSet<String>,
    named: Vec<String>,
    /// The names of the template kernels that have an instance.
    used: HashSet<&'a str>,
}

impl<'a> Finder<'a> {
    fn read(&mut self, body: Range<usize>, parameters: Range<usize>, mut bindings: Bindings<'a>) {
        let (index, outline) = (self.index, self.index.outline);
        let mut pointees: Pointees<'a> = parameters.filter_map(|at| self.pointer_at(at)).collect();
        // For each open brace, the bindings to restore when it closes.
        let mut scopes = vec![Vec::new()];
        let (is_template, mut resume) = (!bindings.is_empty(), 0);
        for at in body {
            match outline.text(at) {
                _ if at < resume || outline.tokens[at].is_doubtful => {}
                // Which of its branches counts depends on values that we do not compute.
                "if" if is_template && outline.text(at + 1) == "constexpr" => {
                    resume = end_of_if(outline, at)
                }
                "{" => scopes.push(Vec::new()),
                "}" => {
                    for (name, earlier) in scopes.pop().into_iter().flatten().rev() {
                        match earlier {
                            Some(value) => bindings.insert(name, value),
                            None => bindings.remove(name),
                        };
                    }
                }
                word @ ("const" | "constexpr" | "using" | "typedef") => {
                    for (name, value) in self.definitions(at) {
                        let value = self.resolve(value, &bindings);
                        let value =
                            if word.starts_with("const") { value.map(bracketed) } else { value };
                        let earlier = bindings.insert(name, value);
                        scopes
                            .last_mut()
                            .into_iter()
                            .for_each(|it| it.push((name, earlier.clone())));
                    }
                }
                word if is_float_dispatch(word) && !bindings.contains_key(DISPATCHED) => {
                    resume = outline.after(at + 1);
                    let mut bindings = bindings.clone();
                    bindings.insert(DISPATCHED, Some("float".into()));
                    self.read(at + 1..resume, 0..0, bindings);
                }
                "*" => pointees.extend(self.pointer_at(at)),
                word if index.declares(word) && !index.is_member(at) => {
                    self.visit(at, &bindings, &pointees)
                }
                _ => {}
            }
        }
    }

    /// The names and values in the local definition of constants or an alias that starts at `start`.
    fn definitions(&self, start: usize) -> Vec<(&'a str, Range<usize>)> {
        let outline = self.index.outline;
        let rest = std::iter::successors(Some(start), |&at| Some(outline.after(at)))
            .take(LONGEST_ARGUMENT);
        let Some(end) =
            rest.into_iter().find(|&at| matches!(outline.text(at), ";" | ")" | "}" | ""))
        else {
            return Vec::new();
        };
        if outline.text(start) == "typedef" {
            return vec![(outline.text(end - 1), start + 1..end - 1)];
        }
        let definition = |part: Range<usize>| {
            let sign = part
                .clone()
                .find(|&at| !is_identifier(outline.text(at)) && outline.text(at) != "::")?;
            (outline.text(sign) == "=").then(|| (outline.text(sign - 1), sign + 1..part.end))
        };
        outline.split(start..end).into_iter().filter_map(definition).collect()
    }

    /// The entry of [`Pointees`], if there is a `*` at `star` that seems to declare a pointer.
    fn pointer_at(&self, star: usize) -> Option<(&'a str, usize)> {
        let outline = self.index.outline;
        (outline.text(star) == "*").then_some(())?;
        let name =
            (star + 1..).find(|&at| !matches!(outline.text(at), "const" | "__restrict__"))?;
        // As in `float *a, *b`.
        let mut earlier = (0..star).rev().step_by(3).take(MOST_NAMESAKES);
        let kind = earlier
            .find(|&at| outline.text(at) != "," || outline.text(at.wrapping_sub(2)) != "*")?;
        let is_whole =
            matches!(outline.text(kind.checked_sub(1)?), "const" | ";" | "{" | "}" | "(" | ",");
        (is_whole
            && is_identifier(outline.text(kind))
            && matches!(outline.text(name + 1), "," | ";" | "=" | ")"))
        .then(|| (outline.text(name), kind))
    }

    /// Notes the instance, if the word at `at` names a template kernel or launcher.
    fn visit(&mut self, at: usize, bindings: &Bindings<'a>, pointees: &Pointees<'a>) {
        let (index, outline) = (self.index, self.index.outline);
        let list = outline.list_end(at + 1);
        let next = list.unwrap_or(at) + 1;
        let mut found = index.called(outline.text(at)).take(MOST_NAMESAKES).filter(|(_, it)| {
            let is_meant = match it.space {
                Space::Kernel => index.is_launch(next) || list.is_some() && !index.is_call(at),
                space => space < Space::Device && (list.is_some() || index.is_call(at)),
            };
            it.kind == Kind::Function
                && it.body.is_some()
                && is_primary(it)
                && is_meant
                && !outline.tokens[it.range.start].is_doubtful
        });
        // Only a compiler can choose between overloads.
        let (Some((target, template)), None) = (found.next(), found.next()) else { return };
        let given = list.map_or(Vec::new(), |end| outline.split(at + 2..end));
        let mut values: Vec<_> = given.into_iter().map(|it| self.resolve(it, bindings)).collect();
        let parameters = outline.split(template.template.clone().unwrap_or_default());
        let parameters: Vec<_> = parameters.into_iter().map(|it| parameter(outline, it)).collect();
        for &(name, _) in
            parameters.iter().skip(values.len()).take_while(|(_, is_optional)| !is_optional)
        {
            let kind = self.deduce(template, name, next, pointees);
            values.push(kind.and_then(|kind| self.resolve(kind..kind + 1, bindings)));
        }
        let Some(values) = values.into_iter().collect::<Option<Vec<_>>>() else { return };
        let instance = format!("{}<{}>", template.qualified(template.name()), values.join(", "));
        if template.space == Space::Kernel {
            self.used.insert(template.name());
            self.named.extend(self.seen.insert(instance.clone()).then_some(instance));
        } else if self.seen.len() - self.named.len() < MOST_CALLS
            && self.seen.insert(instance + "()")
        {
            let (mut given, mut inner) = (values.into_iter(), Bindings::new());
            for range in outline.split(template.template.clone().unwrap_or_default()) {
                let default = range.clone().find(|&at| outline.text(at) == "=");
                let value = given.next().or_else(|| self.resolve(default? + 1..range.end, &inner));
                inner.insert(parameter(outline, range).0, value.map(bracketed));
            }
            self.calls.push_back((target, inner));
        }
    }

    /// Where the type is that `name` stands for, if `function` has a parameter `name*`, and the
    /// call or launch from `start` on passes a pointer of a type that we can see.
    fn deduce(
        &self,
        function: &Declaration,
        name: &str,
        start: usize,
        pointees: &Pointees<'a>,
    ) -> Option<usize> {
        let outline = self.index.outline;
        let mut rest = std::iter::successors(Some(start), |&at| Some(outline.after(at)))
            .take(LONGEST_ARGUMENT);
        let open = rest.find(|&at| {
            outline.text(at) == "("
                && (at == start || (1..4).all(|it| outline.text(at - it) == ">"))
        })?;
        let arguments = outline.split(open + 1..outline.after(open) - 1);
        let words = |range: Range<usize>| {
            range.filter(|&at| outline.text(at) != "const").collect::<Vec<_>>()
        };
        let texts = |words: &[usize]| words.iter().map(|&at| outline.text(at)).collect::<Vec<_>>();
        outline.split(function.parameters.clone()).into_iter().zip(arguments).find_map(|(parameter, argument)| {
            matches!(texts(&words(parameter))[..], [kind, "*", next, ..] if kind == name && next != "*").then_some(())?;
            let words = words(argument);
            match texts(&words)[..] {
                ["(", _, "*", ")", ..] => Some(words[1]),
                ["static_cast" | "reinterpret_cast", "<", _, "*", ">", ..] => Some(words[2]),
                [.., "data_ptr", "<", _, ">", "(", ")"] => Some(words[words.len() - 4]),
                [pointer] | [pointer, "+", ..] => pointees.get(pointer).copied(),
                _ => None,
            }
        })
    }

    /// The text of `range` as the end of the source would write it, if it is known before the program runs.
    fn resolve(&self, range: Range<usize>, bindings: &Bindings<'_>) -> Option<String> {
        let (index, outline) = (self.index, self.index.outline);
        let mut tokens =
            outline.tokens.get(range.clone()).filter(|it| it.len() < LONGEST_ARGUMENT)?.to_vec();
        for (at, token) in range.zip(&mut tokens) {
            let word = outline.text(at);
            if !is_identifier(word) || outline.text(at - 1) == "::" || index.is_member(at) {
                continue;
            }
            let is_global = |(at, it): &(usize, &Declaration)| {
                index.is_clean(*at)
                    && (it.kind == Kind::Type
                        || it.is_constant
                        || it.space == Space::Device && it.kind == Kind::Function)
            };
            let is_vector = word.strip_suffix(['2', '3', '4']).is_some_and(is_built_in);
            token.text =
                match (bindings.get(word), index.called(word).take(MOST_NAMESAKES).find(is_global))
                {
                    (Some(value), _) => value.as_deref()?.into(),
                    (None, Some((_, global))) => global.qualified(word).into(),
                    _ if is_built_in(word)
                        || is_vector
                        || word == "std" && is_built_in(outline.text(at + 2))
                        || index.namespaces.contains(word) =>
                    {
                        continue;
                    }
                    _ => return None,
                };
        }
        Some(spelling(&tokens)).filter(|it| (1..LONGEST_ARGUMENT).contains(&it.len()))
    }
}

fn is_built_in(word: &str) -> bool {
    BUILT_IN.split(' ').any(|it| it == word)
}

/// Keeps an expression whole inside another. A type is left alone.
fn bracketed(text: String) -> String {
    let is_type =
        text.trim_end_matches(['*', '&', ' ']).ends_with('>') || text.ends_with(['*', '&']);
    let has_operator = text.contains(['+', '-', '*', '/', '%', '?', '|', '&', '^', '=', '<', '>']);
    if has_operator && !is_type { format!("({text})") } else { text }
}

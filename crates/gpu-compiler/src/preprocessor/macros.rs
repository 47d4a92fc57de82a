//! Defines and expands macros.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::{Site, Token, spelling};

/// How deeply invocations may lie in each other's arguments.
const MAX_DEPTH: usize = 128;
/// Tokens that may be handled in all, beside [`WORK_PER_BYTE`]. Macros can grow exponentially.
const BASE_WORK: usize = 4_000_000;
const WORK_PER_BYTE: usize = 4;
/// Headers define these away for other compilers, and they must stay visible.
const ANNOTATIONS: &[&str] = &["__global__", "__device__", "__host__", "__constant__"];

struct Macro {
    /// The last takes the rest of the arguments, if the macro is variadic.
    parameters: Option<Vec<Arc<str>>>,
    body: Vec<Token>,
    /// Whether it is the compiler's, whose value we may only guess. Only conditions expand it.
    is_assumed: bool,
}

/// What is still to be expanded.
enum Pending {
    Token(Token),
    /// The end of this macro's replacement, after which it may be expanded again.
    EndOf(Arc<str>),
}

pub(super) struct Macros {
    table: HashMap<Arc<str>, Arc<Macro>>,
    /// Those whose replacements are being expanded.
    open: HashSet<Arc<str>>,
    is_in_condition: bool,
    work_left: usize,
}

impl Macros {
    pub(super) fn new(source_bytes: usize) -> Self {
        let work_left = BASE_WORK + WORK_PER_BYTE * source_bytes;
        Self { table: HashMap::new(), open: HashSet::new(), is_in_condition: false, work_left }
    }

    /// Takes the tokens that follow `#define`.
    pub(super) fn define(&mut self, tokens: &[Token]) {
        if tokens.first().is_some_and(|name| !ANNOTATIONS.contains(&&*name.text)) {
            self.insert(tokens, false);
        }
    }

    /// As [`define`](Self::define), for a macro of the compiler's.
    pub(super) fn assume(&mut self, tokens: &[Token]) {
        self.insert(tokens, true);
    }

    fn insert(&mut self, tokens: &[Token], is_assumed: bool) {
        let [name, rest @ ..] = tokens else { return };
        let has_parameters = rest.first().is_some_and(|it| &*it.text == "(" && !it.is_spaced);
        let close = rest.iter().position(|it| &*it.text == ")").filter(|_| has_parameters);
        let parameters = close.map(|close| {
            let names = rest[1..close].split(|it| &*it.text == ",").filter_map(<[_]>::first);
            names.map(|name| name.text.replace("...", "__VA_ARGS__").into()).collect()
        });
        let body = rest[close.map_or(0, |close| close + 1)..].to_vec();
        self.table.insert(name.text.clone(), Arc::new(Macro { parameters, body, is_assumed }));
    }

    pub(super) fn undefine(&mut self, name: &str) {
        self.table.remove(name);
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.table.contains_key(name)
    }

    pub(super) fn spend(&mut self, work: usize) -> Option<()> {
        self.work_left = self.work_left.saturating_sub(work);
        (self.work_left > 0).then_some(())
    }

    pub(super) fn expand(&mut self, tokens: Vec<Token>) -> Option<Vec<Token>> {
        self.expand_within(tokens, 0)
    }

    /// Leaves alone what `defined` asks about.
    pub(super) fn expand_condition(&mut self, tokens: &[Token]) -> Option<Vec<Token>> {
        self.is_in_condition = true;
        let expanded = self.expand(tokens.to_vec());
        self.is_in_condition = false;
        expanded
    }

    fn expand_within(&mut self, tokens: Vec<Token>, depth: usize) -> Option<Vec<Token>> {
        (depth < MAX_DEPTH).then_some(())?;
        let mut expanded: Vec<Token> = Vec::with_capacity(tokens.len());
        let mut pending: Vec<_> = tokens.into_iter().rev().map(Pending::Token).collect();
        while let Some(mut token) = self.next(&mut pending) {
            let is_asked_about = || {
                let before = expanded.iter().rev().take(2).find(|it| &*it.text != "(");
                before.is_some_and(|it| &*it.text == "defined")
            };
            let definition = self.table.get(&token.text).filter(|it| match self.is_in_condition {
                true => !is_asked_about(),
                false => !it.is_assumed,
            });
            let Some(definition) = definition.cloned() else {
                expanded.push(token);
                continue;
            };
            token.is_painted |= self.open.contains(&token.text);
            let length = match definition.parameters {
                _ if token.is_painted => None,
                Some(_) => self.length_of_arguments(&pending),
                None => Some(0),
            };
            let Some(length) = length else {
                self.spend(0)?;
                expanded.push(token);
                continue;
            };
            let list: Vec<_> = (0..length).map_while(|_| self.next(&mut pending)).collect();
            let last = list.last().map(|it| it.site).filter(|it| it.file == token.site.file);
            let site = Site { end: last.map_or(0, |it| it.end).max(token.site.end), ..token.site };
            let count = definition.parameters.as_ref().map_or(0, Vec::len);
            let mut body = self.substitute(&definition, &split(&list, count), depth)?;
            body.iter_mut().for_each(|it| {
                (it.site, it.is_doubtful) = (site, it.is_doubtful || token.is_doubtful)
            });
            body.iter_mut().take(1).for_each(|first| first.is_spaced = token.is_spaced);
            self.spend(1)?;
            self.open.insert(token.text.clone());
            pending.push(Pending::EndOf(token.text));
            pending.extend(body.into_iter().rev().map(Pending::Token));
        }
        Some(expanded)
    }

    fn next(&mut self, pending: &mut Vec<Pending>) -> Option<Token> {
        loop {
            match pending.pop()? {
                Pending::Token(token) => return Some(token),
                Pending::EndOf(name) => self.open.remove(&name),
            };
        }
    }

    /// How many tokens the bracketed list has that comes next, if one does.
    fn length_of_arguments(&mut self, pending: &[Pending]) -> Option<usize> {
        let (mut length, mut depth) = (0, 0);
        for next in pending.iter().rev() {
            self.spend(1)?;
            let Pending::Token(token) = next else { continue };
            length += 1;
            match &*token.text {
                "(" => depth += 1,
                _ if depth == 0 => return None,
                ")" if depth == 1 => return Some(length),
                ")" => depth -= 1,
                _ => {}
            }
        }
        None
    }

    fn substitute(
        &mut self,
        definition: &Macro,
        arguments: &[&[Token]],
        depth: usize,
    ) -> Option<Vec<Token>> {
        let (body, parameters) = (&definition.body, definition.parameters.as_deref());
        let argument = |name: &str| {
            let at = parameters?.iter().position(|parameter| &**parameter == name)?;
            Some(arguments.get(at).copied().unwrap_or_default())
        };
        let is = |at: usize, text: &str| body.get(at).is_some_and(|token| &*token.text == text);
        // `left` says whether what stands before a `##` gave any token.
        let (mut output, mut left, mut at) = (Vec::<Token>::new(), false, 0);
        // Where the body of a `__VA_OPT__` that is being kept ends.
        let mut optional_end = None;
        while let Some(token) = body.get(at) {
            let (joins, given) = (is(at.wrapping_sub(1), "##"), argument(&token.text));
            at += 1;
            let quoted =
                body.get(at).filter(|_| &*token.text == "#").and_then(|it| argument(&it.text));
            let mut piece = match (&*token.text, given, quoted) {
                ("##", ..) => continue,
                _ if optional_end == Some(at - 1) => continue,
                ("__VA_OPT__", ..) => {
                    let mut depth = 0;
                    let close = body[at..].iter().position(|it| {
                        depth += i32::from(&*it.text == "(") - i32::from(&*it.text == ")");
                        depth == 0
                    })?;
                    let is_kept = argument("__VA_ARGS__").is_some_and(|rest| !rest.is_empty());
                    optional_end = Some(at + close);
                    at += if is_kept { 1 } else { close };
                    continue;
                }
                (_, _, Some(quoted)) => {
                    at += 1;
                    let text = spelling(quoted).replace('\\', "\\\\").replace('"', "\\\"");
                    vec![Token { text: format!("\"{text}\"").into(), ..token.clone() }]
                }
                (_, Some(given), _) if joins || is(at, "##") => given.to_vec(),
                (_, Some(given), _) => self.expand_within(given.to_vec(), depth + 1)?,
                _ => vec![token.clone()],
            };
            self.spend(piece.iter().map(|token| 1 + token.text.len() / 16).sum())?;
            piece.iter_mut().take(1).for_each(|first| first.is_spaced = token.is_spaced);
            let gave_any = !piece.is_empty();
            match output.last_mut().filter(|_| joins && left) {
                // `, ## __VA_ARGS__` joins nothing, and loses its comma if there are no arguments.
                Some(last) if &*last.text == "," => {
                    output.truncate(output.len() - usize::from(!gave_any))
                }
                Some(last) if gave_any => {
                    self.spend(last.text.len() / 16)?;
                    last.text = format!("{}{}", last.text, piece.remove(0).text).into();
                    last.is_painted = false;
                }
                _ => {}
            }
            left = gave_any || joins && left;
            output.extend(piece);
        }
        Some(output)
    }
}

/// Splits a bracketed `list` into at most `most` arguments.
fn split(list: &[Token], most: usize) -> Vec<&[Token]> {
    let [_, inside @ .., _] = list else { return Vec::new() };
    let mut depth = 0;
    let is_comma = |token: &Token| {
        depth += i32::from(&*token.text == "(") - i32::from(&*token.text == ")");
        depth == 0 && &*token.text == ","
    };
    inside.splitn(most.max(1), is_comma).collect()
}

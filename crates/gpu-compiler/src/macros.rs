//! Expands macros, so that kernels which they make can be seen before compiling.

use std::collections::HashMap;

use crate::lexer::Token;

const MAX_DEPTH: usize = 32;
/// Tokens that may be produced in all. Macros can grow exponentially.
const MAX_WORK: usize = 4_000_000;

struct Macro {
    parameters: Option<Vec<String>>,
    body: Vec<String>,
}

/// The latest definition of each macro.
#[derive(Default)]
pub(crate) struct Macros {
    table: HashMap<String, Macro>,
    work: std::cell::Cell<usize>,
}

impl Macros {
    /// Takes the tokens that follow `#define`.
    pub(crate) fn define(&mut self, tokens: &[Token<'_>]) {
        let [name, rest @ ..] = tokens else { return };
        let owned =
            |tokens: &[Token<'_>]| tokens.iter().map(|t| t.text.to_owned()).collect::<Vec<_>>();
        let has_parameters = rest.first().is_some_and(|t| t.text == "(" && t.offset == name.end());
        let definition = match rest.iter().position(|token| token.text == ")") {
            Some(close) if has_parameters => {
                let names = rest[1..close].iter().filter(|token| token.text != ",");
                let names = names.map(|token| token.text.replace("...", "__VA_ARGS__"));
                Macro { parameters: Some(names.collect()), body: owned(&rest[close + 1..]) }
            }
            _ => Macro { parameters: None, body: owned(rest) },
        };
        // Headers define these away for host compilers, under conditions that are not followed here.
        if !matches!(name.text, "__global__" | "__launch_bounds__") {
            self.table.insert(name.text.into(), definition);
        }
    }

    pub(crate) fn undefine(&mut self, name: &str) {
        self.table.remove(name);
    }

    pub(crate) fn expand(&self, tokens: &[String]) -> Vec<String> {
        self.expand_within(tokens, &[], 0)
    }

    fn expand_within(&self, mut tokens: &[String], open: &[&str], depth: usize) -> Vec<String> {
        let mut expanded = Vec::new();
        while let [name, rest @ ..] = tokens {
            tokens = rest;
            let may_expand =
                depth < MAX_DEPTH && self.work.get() < MAX_WORK && !open.contains(&name.as_str());
            let replacement = self.table.get(name).filter(|_| may_expand).and_then(|definition| {
                let mut arguments = Vec::new();
                if let Some(parameters) = &definition.parameters {
                    self.spend(1);
                    (arguments, tokens) = self.split_arguments(rest, parameters.len())?;
                }
                Some(self.substitute(definition, &arguments, open, depth))
            });
            match replacement {
                Some(body) => {
                    let open = [open, &[name]].concat();
                    expanded.extend(self.expand_within(&body, &open, depth + 1));
                }
                None => expanded.push(name.clone()),
            }
        }
        expanded
    }

    fn substitute(
        &self,
        definition: &Macro,
        arguments: &[&[String]],
        open: &[&str],
        depth: usize,
    ) -> Vec<String> {
        let mut body: Vec<String> = Vec::new();
        let is_paste = |at: usize| definition.body.get(at).is_some_and(|token| token == "##");
        for (at, token) in definition.body.iter().enumerate().filter(|(at, _)| !is_paste(*at)) {
            let joins_previous = is_paste(at.wrapping_sub(1));
            let parameter = definition.parameters.iter().flatten().position(|name| name == token);
            let mut tokens = match parameter.map(|at| arguments.get(at).copied().unwrap_or(&[])) {
                Some(argument) if joins_previous || is_paste(at + 1) => argument.to_vec(),
                Some(argument) => self.expand_within(argument, open, depth + 1),
                None => vec![token.clone()],
            }
            .into_iter();
            if !self.spend(tokens.as_slice().iter().map(|token| 1 + token.len() / 16).sum()) {
                break;
            }
            if let (true, Some(last)) = (joins_previous, body.last_mut()) {
                last.extend(tokens.next());
            }
            body.extend(tokens);
        }
        body
    }

    /// Splits a bracketed list into at most `most` arguments, and gives what follows it.
    fn split_arguments<'a>(
        &self,
        tokens: &'a [String],
        most: usize,
    ) -> Option<(Vec<&'a [String]>, &'a [String])> {
        tokens.first().filter(|token| *token == "(")?;
        let (mut arguments, mut start, mut depth) = (Vec::new(), 1, 0);
        for (at, token) in tokens.iter().enumerate().take_while(|_| self.spend(1)) {
            match token.as_str() {
                "(" => depth += 1,
                ")" if depth == 1 => {
                    arguments.push(&tokens[start..at]);
                    return Some((arguments, &tokens[at + 1..]));
                }
                ")" => depth -= 1,
                "," if depth == 1 && arguments.len() + 1 < most => {
                    arguments.push(&tokens[start..at]);
                    start = at + 1;
                }
                _ => {}
            }
        }
        None
    }

    fn spend(&self, work: usize) -> bool {
        self.work.set(self.work.get().saturating_add(work));
        self.work.get() < MAX_WORK
    }
}

//! Evaluates the expression of an `#if`.

use super::macros::Macros;
use super::{Token, spelling};
use crate::lexer::is_identifier;

const MAX_DEPTH: usize = 128;
/// The binary operators, loosest first.
const OPERATORS: [&[&str]; 10] = [
    &["||"],
    &["&&"],
    &["|"],
    &["^"],
    &["&"],
    &["==", "!="],
    &["<", ">", "<=", ">="],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/", "%"],
];

/// An expression that is malformed does not hold. The compiler will say why.
pub(super) fn holds(
    tokens: &[Token],
    macros: &mut Macros,
    has_header: impl Fn(&str) -> bool,
) -> bool {
    let tokens = macros.expand_condition(tokens).unwrap_or_default();
    let mut parser = Parser { rest: &tokens, macros, has_header: &has_header };
    parser.choice(0).is_some_and(|value| value != 0)
}

struct Parser<'a> {
    rest: &'a [Token],
    macros: &'a Macros,
    has_header: &'a dyn Fn(&str) -> bool,
}

impl<'a> Parser<'a> {
    fn next(&mut self) -> Option<&'a str> {
        self.rest.split_off_first().map(|token| &*token.text)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.first().is_some_and(|token| &*token.text == text) && self.next().is_some()
    }

    fn choice(&mut self, depth: usize) -> Option<i128> {
        let value = self.binary(0, depth)?;
        if !self.eat("?") {
            return Some(value);
        }
        let (yes, _, no) = (self.choice(depth + 1)?, self.eat(":"), self.choice(depth + 1)?);
        Some(if value != 0 { yes } else { no })
    }

    /// The operator that comes next, with its place in [`OPERATORS`].
    fn operator(&self) -> Option<(&'static str, usize)> {
        let find = |length: usize| {
            let text = spelling(self.rest.get(..length)?);
            let mut levels = OPERATORS.iter().enumerate();
            levels.find_map(|(level, all)| Some((*all.iter().find(|it| **it == text)?, level)))
        };
        find(2).or_else(|| find(1))
    }

    fn binary(&mut self, loosest: usize, depth: usize) -> Option<i128> {
        let mut left = self.unary(depth + 1)?;
        while let Some((operator, level)) = self.operator().filter(|it| it.1 >= loosest) {
            self.rest = self.rest.get(operator.len()..)?;
            let right = self.binary(level + 1, depth + 1)?;
            left = match operator {
                "||" => (left != 0 || right != 0).into(),
                "&&" => (left != 0 && right != 0).into(),
                "|" => left | right,
                "^" => left ^ right,
                "&" => left & right,
                "==" => (left == right).into(),
                "!=" => (left != right).into(),
                "<" => (left < right).into(),
                ">" => (left > right).into(),
                "<=" => (left <= right).into(),
                ">=" => (left >= right).into(),
                "<<" => left.wrapping_shl(right as u32),
                ">>" => left.wrapping_shr(right as u32),
                "+" => left.wrapping_add(right),
                "-" => left.wrapping_sub(right),
                "*" => left.wrapping_mul(right),
                // It may be in an operand that is not evaluated.
                "/" => left.checked_div(right).unwrap_or(0),
                _ => left.checked_rem(right).unwrap_or(0),
            };
        }
        Some(left)
    }

    fn unary(&mut self, depth: usize) -> Option<i128> {
        (depth < MAX_DEPTH).then_some(())?;
        Some(match self.next()? {
            "!" | "not" => (self.unary(depth + 1)? == 0).into(),
            "~" => !self.unary(depth + 1)?,
            "-" => self.unary(depth + 1)?.wrapping_neg(),
            "+" => self.unary(depth + 1)?,
            "(" => self.choice(depth + 1).filter(|_| self.eat(")"))?,
            "true" => 1,
            "defined" => {
                let is_bracketed = self.eat("(");
                let name = self.next().filter(|_| !is_bracketed || self.eat(")"))?;
                self.macros.has(name).into()
            }
            name if is_identifier(name) && self.eat("(") => {
                let close = self.rest.iter().position(|token| &*token.text == ")")?;
                let operand = spelling(&self.rest.split_off(..=close)?[..close]);
                let header = operand.trim_matches(['<', '>', '"']);
                (name == "__has_include" && (self.has_header)(header)).into()
            }
            name if is_identifier(name) => 0,
            literal => number(literal)?,
        })
    }
}

fn number(literal: &str) -> Option<i128> {
    if let [b'\'', character, b'\''] = *literal.as_bytes() {
        return Some(character.into());
    }
    let digits = literal.to_ascii_lowercase().replace('\'', "");
    let digits = digits.trim_end_matches(['u', 'l']);
    let (digits, radix) = match digits.split_at_checked(2) {
        Some(("0x", rest)) => (rest, 16),
        Some(("0b", rest)) => (rest, 2),
        _ => (digits, if digits.starts_with('0') { 8 } else { 10 }),
    };
    i128::from_str_radix(digits, radix).ok()
}

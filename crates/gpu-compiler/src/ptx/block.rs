//! The C++ for one statement: its registers, its operands, and a line for each instruction.

use std::collections::HashMap;
use std::fmt::{self, Display, Formatter};

use super::statement::{Statement, variable};
use super::syntax::{self, Instruction, Item};
use super::types::{F32, F64, PREDICATE, Type};
use super::{arithmetic, conversion, matrices, memory, threads};
use crate::lexer;

/// The most registers that one name such as `r<8>` may declare.
const MOST_IN_A_RANGE: usize = 256;
/// Keeps the compiler from moving an access past it.
const CLOBBER: &str = "__atomic_signal_fence(__ATOMIC_SEQ_CST);";

/// Why a statement is not translated.
#[derive(Clone)]
pub(super) enum Refusal {
    Instruction { mnemonic: String, operand: Option<String> },
    Constraint(String),
    Varies,
}

impl Display for Refusal {
    fn fmt(&self, formatter: &mut Formatter<'_>) -> fmt::Result {
        formatter.write_str("only NVIDIA targets have ")?;
        match self {
            Self::Instruction { mnemonic, operand } => {
                write!(formatter, "the inline PTX `{mnemonic}`")?;
                operand.iter().try_for_each(|it| write!(formatter, " with the operand `{it}`"))
            }
            Self::Constraint(it) => write!(formatter, "inline PTX with the constraint `{it}`"),
            Self::Varies => {
                formatter.write_str("inline PTX that differs each time that its header is included")
            }
        }
    }
}

#[derive(Clone)]
enum Named {
    Register(String),
    /// The expression of an `"n"` binding.
    Constant(String),
}

/// Its methods give `None` for what cannot be translated.
#[derive(Default)]
pub(super) struct Block {
    /// The outermost has the bindings, as `%0` and so on.
    scopes: Vec<HashMap<String, Named>>,
    registers: usize,
    text: String,
    /// The operand that was not understood.
    culprit: Option<String>,
    /// The name of something in it that keeps a bit for each lane in 32 bits.
    pub(super) lane_mask: Option<String>,
    /// The name of something in it whose result depends on the warp's width.
    pub(super) lane_count: Option<String>,
}

impl Block {
    pub(super) fn translate(statement: &Statement) -> Result<Self, Refusal> {
        let mut block = Self { scopes: vec![HashMap::new()], ..Self::default() };
        let template = syntax::plain(&statement.template);
        let clobber = if statement.clobbers_memory { CLOBBER } else { "" };
        // An output that a guarded instruction leaves alone keeps its value.
        let bound = block.bind(statement, template.contains('@'));
        block.text += clobber;
        for item in syntax::items(&template) {
            match item {
                Item::Open => block.scopes.push(HashMap::new()),
                Item::Close => block.scopes.truncate((block.scopes.len() - 1).max(1)),
                Item::Instruction(instruction) => {
                    let mnemonic = instruction.mnemonic.into();
                    if block.add(instruction).is_none() {
                        // A constraint that is not known is the cause of a failure over its operand.
                        let is_blamed = block.culprit.is_some();
                        let refusal = Refusal::Instruction { mnemonic, operand: block.culprit };
                        return Err(bound.err().filter(|_| is_blamed).unwrap_or(refusal));
                    }
                }
            }
        }
        block.text.extend([clobber, &bound?]);
        Ok(block)
    }

    pub(super) fn into_text(self) -> String {
        self.text
    }

    /// Gives each binding its register. The result is the code that writes the outputs.
    fn bind(&mut self, statement: &Statement, keeps_outputs: bool) -> Result<String, Refusal> {
        let mut writes = String::new();
        for (index, binding) in statement.bindings.iter().enumerate() {
            let (name, variable) = (format!("%{index}"), variable(index));
            let refusal = || Refusal::Constraint(binding.constraint.clone());
            let register = match binding.constraint.trim_start_matches(['=', '+', '&']) {
                "c" => self.declare(name, Type::unsigned(8)),
                "h" => self.declare(name, Type::unsigned(16)),
                "r" | "f" => self.declare(name, Type::unsigned(32)),
                "l" | "d" => self.declare(name, Type::unsigned(64)),
                "n" | "i" if !binding.is_output => {
                    self.scopes[0].insert(name, Named::Constant(variable));
                    continue;
                }
                // An input may share the register of an output, which it names by number.
                number => {
                    let register = self.register(&format!("%{number}")).ok_or_else(refusal)?;
                    self.scopes[0].insert(name, Named::Register(register.clone()));
                    register
                }
            };
            if keeps_outputs || !binding.constraint.starts_with('=') {
                self.text += &format!("{register} = __ptx_get<decltype({register})>({variable});");
            }
            if binding.is_output {
                writes += &format!("__ptx_set({variable}, {register});");
            }
        }
        Ok(writes)
    }

    fn declare(&mut self, name: String, kind: Type) -> String {
        let register = format!("__ptx_register{}", self.registers);
        self.registers += 1;
        self.text += &format!("{} {register} = 0;", kind.register());
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(name, Named::Register(register.clone()));
        }
        register
    }

    fn declare_all(&mut self, directive: &Instruction<'_>) -> Option<()> {
        let (&[kind], []) = (&*directive.types, &*directive.modifiers) else { return None };
        for name in &directive.operands {
            match name.strip_suffix('>').and_then(|it| it.split_once('<')) {
                Some((stem, count)) => {
                    for at in 0..count.parse().ok().filter(|&it| it <= MOST_IN_A_RANGE)? {
                        self.declare(format!("{stem}{at}"), kind);
                    }
                }
                None => drop(self.declare((*name).into(), kind)),
            }
        }
        Some(())
    }

    fn add(&mut self, mut instruction: Instruction<'_>) -> Option<()> {
        self.culprit = None;
        let guard = instruction.guard.map_or(Some("true".into()), |it| self.read(it, PREDICATE))?;
        let it = &mut instruction;
        let code = match it.opcode {
            "reg" => return self.declare_all(it),
            "pragma" => return Some(()),
            "mov" => conversion::move_bits(self, it),
            "cvt" => conversion::convert(self, it),
            "cvta" => memory::convert_address(self, it),
            "ld" | "ldu" | "st" => memory::access(self, it),
            "atom" | "red" => memory::atomic(self, it),
            "cp" => memory::copy(self, it),
            "fence" | "membar" => memory::fence(it),
            "prefetch" | "prefetchu" | "createpolicy" | "applypriority" | "discard" => {
                memory::hint(self, it)
            }
            "ldmatrix" | "stmatrix" => matrices::access(self, it),
            "mma" => matrices::multiply(self, it),
            "shfl" => threads::shuffle(self, it),
            "bar" | "barrier" | "vote" | "redux" | "match" | "activemask" | "nanosleep"
            | "trap" | "griddepcontrol" => threads::collective(self, it),
            "setp" => arithmetic::compare(self, it),
            _ => arithmetic::compute(self, it),
        }?;
        self.text += &format!(" if ({guard}) {{ {code} }}");
        Some(())
    }

    fn named(&self, name: &str) -> Option<Named> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name)).cloned()
    }

    fn register(&self, name: &str) -> Option<String> {
        match self.named(name)? {
            Named::Register(register) => Some(register),
            Named::Constant(_) => None,
        }
    }

    /// Whether `operand` is a register that was declared as a predicate.
    pub(super) fn is_predicate(&self, operand: &str) -> bool {
        let register = self.register(operand.trim_start_matches('!'));
        register.is_some_and(|it| self.text.contains(&format!("{PREDICATE} {it} ")))
    }

    /// `outcome`. If there is none, the refusal names `operand`.
    pub(super) fn blaming<T>(&mut self, operand: &str, outcome: Option<T>) -> Option<T> {
        if outcome.is_none() {
            self.culprit = Some(operand.into());
        }
        outcome
    }

    /// An expression for `operand` as a `kind`, which is not a pair.
    pub(super) fn read(&mut self, operand: &str, kind: Type) -> Option<String> {
        let negated = operand.strip_prefix('!').and_then(|it| self.register(it.trim()));
        let bits = self.register(operand).or(negated.map(|it| format!("!{it}")));
        let value = match bits.or_else(|| threads::special_register(self, operand)) {
            Some(bits) => Some(format!("__ptx_as<{kind}>({bits})")),
            None => match float_literal(operand) {
                Some(float) if kind.is_float() => Some(format!("{kind}({float})")),
                Some(float) => Some(format!("__ptx_as<{kind}>({float})")),
                None => self.constant(operand).map(|integer| format!("{kind}({integer})")),
            },
        };
        self.blaming(operand, value)
    }

    /// An expression for the element of `operand` that starts at bit `start`, if `kind` is a pair.
    pub(super) fn read_element(&mut self, operand: &str, kind: Type, start: u32) -> Option<String> {
        match kind.is_pair {
            true => Some(format!(
                "__ptx_as<{kind}>({} >> {start})",
                self.read(operand, kind.register())?
            )),
            false => self.read(operand, kind),
        }
    }

    /// An expression of integers and of `"n"` bindings, whose operators are those of C++.
    pub(super) fn constant(&self, operand: &str) -> Option<String> {
        let (mut text, mut tokens) = (String::new(), lexer::lines(operand).flatten());
        while let Some(token) = tokens.next() {
            match token.text {
                "%" => match self.named(&format!("%{}", tokens.next()?.text))? {
                    Named::Constant(variable) => text += &format!("__ptx_s64({variable})"),
                    Named::Register(_) => return None,
                },
                "WARP_SZ" => text += "__GPU_WARP_SIZE",
                "+" | "-" => text.extend([token.text, " "]),
                "*" | "/" | "(" | ")" | "~" | "&" | "|" | "^" | "<" | ">" => text += token.text,
                number if is_integer_literal(number) => text.extend([number, "LL "]),
                _ => return None,
            }
        }
        Some(text).filter(|text| !text.is_empty())
    }

    /// A statement that gives `operand` the `value`, once that is converted to `kind`.
    pub(super) fn write(&mut self, operand: &str, kind: Type, value: &str) -> Option<String> {
        if operand == "_" {
            return Some(format!("(void)({value});"));
        }
        let register = self.blaming(operand, self.register(operand))?;
        Some(match kind.is_float() {
            true => format!("{register} = __ptx_unsigned({kind}({value}));"),
            false => format!("{register} = {kind}({value});"),
        })
    }

    /// As [`write`](Self::write), with a value for each element of `kind`. That of the low bits is first.
    pub(super) fn write_elements(
        &mut self,
        operand: &str,
        kind: Type,
        values: &[String],
    ) -> Option<String> {
        match values {
            [value] => self.write(operand, kind, value),
            _ => self.write(operand, kind.register(), &packed(kind, values)),
        }
    }
}

/// An expression with the bits of each of `values`, which are converted to `kind`. The first is lowest.
pub(super) fn packed(kind: Type, values: &[String]) -> String {
    let part = |(at, value)| format!("__ptx_unsigned({kind}({value})) << {}", at * kind.bits);
    (0..).zip(values).map(part).collect::<Vec<_>>().join(" | ")
}

/// The elements of an operand in braces. Any other operand is its own only element.
pub(super) fn elements(operand: &str) -> Vec<&str> {
    let inside = operand.strip_prefix('{').and_then(|it| it.strip_suffix('}'));
    inside.map_or(vec![operand], syntax::list)
}

fn is_integer_literal(text: &str) -> bool {
    let (digits, radix) = match text.strip_suffix('U').unwrap_or(text) {
        text if text.starts_with("0x") || text.starts_with("0X") => (&text[2..], 16),
        text if text.starts_with("0b") || text.starts_with("0B") => (&text[2..], 2),
        text => (text, 10),
    };
    u64::from_str_radix(digits, radix).is_ok()
}

/// An expression for a float that is written in decimal, or by its bits as `0f3F800000` is.
fn float_literal(text: &str) -> Option<String> {
    let (kind, bits) = match text.split_at_checked(2)? {
        ("0f" | "0F", digits) if digits.len() == 8 => (F32, u64::from_str_radix(digits, 16).ok()?),
        ("0d" | "0D", digits) if digits.len() == 16 => (F64, u64::from_str_radix(digits, 16).ok()?),
        _ if text.contains(['.', 'e', 'E']) => (F64, text.parse::<f64>().ok()?.to_bits()),
        _ => return None,
    };
    Some(format!("__ptx_as<{kind}>({bits}ULL)"))
}

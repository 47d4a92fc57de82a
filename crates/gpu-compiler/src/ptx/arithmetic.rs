//! Instructions that compute a value from their operands alone.

use super::block::Block;
use super::syntax::Instruction;
use super::types::{F32, F64, PREDICATE, Type, U32};

/// A name, a letter for the type of each operand, and the C++ for the result.
///
/// The result's letter is first. `T` is the instruction's type, `S` its second type, `W` twice as wide
/// as `T`, `u` a `u32` and `p` a predicate. In the C++, `$a` to `$d` are the other operands.
pub(super) type Form = (&'static str, &'static str, &'static str);

const ANY: &[Form] = &[("selp", "TTTp", "$c ? $a : $b")];

const PREDICATES: &[Form] = &[
    ("and", "TTT", "$a && $b"),
    ("or", "TTT", "$a || $b"),
    ("xor", "TTT", "$a != $b"),
    ("not", "TT", "!$a"),
];

const INTEGERS: &[Form] = &[
    ("add", "TTT", "__ptx_u64($a) + $b"),
    ("sub", "TTT", "__ptx_u64($a) - $b"),
    ("add.sat", "TTT", "__ptx_clamp<32, true>(__ptx_s64($a) + $b)"),
    ("sub.sat", "TTT", "__ptx_clamp<32, true>(__ptx_s64($a) - $b)"),
    ("mul.lo", "TTT", "__ptx_u64($a) * $b"),
    ("mul.hi", "TTT", "__ptx_high($a, $b)"),
    ("mul.wide", "WTT", "__ptx_u64($a) * $b"),
    ("mad.lo", "TTTT", "__ptx_u64($a) * $b + $c"),
    ("mad.hi", "TTTT", "__ptx_u64(__ptx_high($a, $b)) + $c"),
    ("mad.wide", "WTTW", "__ptx_u64($a) * $b + $c"),
    ("div", "TTT", "__ptx_quotient($a, $b)"),
    ("rem", "TTT", "__ptx_remainder($a, $b)"),
    ("neg", "TT", "0 - __ptx_u64($a)"),
    ("abs", "TT", "$a < 0 ? 0 - __ptx_u64($a) : $a"),
    ("min", "TTT", "$a < $b ? $a : $b"),
    ("max", "TTT", "$a < $b ? $b : $a"),
    ("sad", "TTTT", "($a < $b ? __ptx_u64($b) - $a : __ptx_u64($a) - $b) + $c"),
    ("dp4a", "uTSu", "__ptx_dot<8>($a, $b, $c)"),
    ("dp2a.lo", "uTSu", "__ptx_dot<16>($a, $b, $c)"),
    ("dp2a.hi", "uTSu", "__ptx_dot<16>($a, $b >> 16, $c)"),
    ("and", "TTT", "$a & $b"),
    ("or", "TTT", "$a | $b"),
    ("xor", "TTT", "$a ^ $b"),
    ("not", "TT", "~$a"),
    ("cnot", "TT", "!$a"),
    ("lop3", "TTTTT", "__ptx_logic($a, $b, $c, $d)"),
    ("shl", "TTu", "__ptx_left($a, $b)"),
    ("shr", "TTu", "__ptx_right($a, $b)"),
    ("shf.l.wrap", "TTTu", "__funnelshift_l($a, $b, $c)"),
    ("shf.r.wrap", "TTTu", "__funnelshift_r($a, $b, $c)"),
    ("shf.l.clamp", "TTTu", "__funnelshift_lc($a, $b, $c)"),
    ("shf.r.clamp", "TTTu", "__funnelshift_rc($a, $b, $c)"),
    ("popc", "uT", "__builtin_popcountll($a)"),
    ("clz", "uT", "sizeof $a == 8 ? __clzll($a) : __clz($a)"),
    ("brev", "TT", "sizeof $a == 8 ? __brevll($a) : __brev($a)"),
    ("bfind", "uT", "__ptx_top_bit($a, false)"),
    ("bfind.shiftamt", "uT", "__ptx_top_bit($a, true)"),
    ("bfe", "TTuu", "__ptx_extract($a, $b, $c)"),
    ("bfi", "TTTuu", "__ptx_insert($a, $b, $c, $d)"),
    ("prmt", "TTTT", "__ptx_permute($a, $b, $c)"),
    ("prmt.f4e", "TTTT", "__ptx_permute($a, $b, $c, 0x6543543243213210)"),
    ("prmt.b4e", "TTTT", "__ptx_permute($a, $b, $c, 0x0123701267015670)"),
    ("prmt.rc8", "TTTT", "__ptx_permute($a, $b, $c, 0x3333222211110000)"),
    ("prmt.ecl", "TTTT", "__ptx_permute($a, $b, $c, 0x3333322232113210)"),
    ("prmt.ecr", "TTTT", "__ptx_permute($a, $b, $c, 0x3210221011100000)"),
    ("prmt.rc16", "TTTT", "__ptx_permute($a, $b, $c, 0x3232101032321010)"),
];

/// `$f` is the suffix of C's functions for the type.
const FLOATS: &[Form] = &[
    ("add", "TTT", "__ptx_sum($a, $b)"),
    ("sub", "TTT", "__ptx_difference($a, $b)"),
    ("mul", "TTT", "__ptx_product($a, $b)"),
    ("fma", "TTTT", "__ptx_fma($a, $b, $c)"),
    ("mad", "TTTT", "__ptx_fma($a, $b, $c)"),
    ("div", "TTT", "$a / $b"),
    ("neg", "TT", "__ptx_with_sign($a, !__ptx_has_sign($a))"),
    ("abs", "TT", "__ptx_with_sign($a, false)"),
    ("copysign", "TTT", "__ptx_with_sign($b, __ptx_has_sign($a))"),
    ("min", "TTT", "__ptx_least($a, $b)"),
    ("max", "TTT", "__ptx_greatest($a, $b)"),
    ("min.NaN", "TTT", "$a != $a ? $a : $b != $b ? $b : __ptx_least($a, $b)"),
    ("max.NaN", "TTT", "$a != $a ? $a : $b != $b ? $b : __ptx_greatest($a, $b)"),
    ("rcp", "TT", "1 / $a"),
    ("sqrt", "TT", "__builtin_sqrt$f($a)"),
    ("rsqrt", "TT", "::rsqrt$f($a)"),
    ("ex2", "TT", "::exp2$f($a)"),
    ("lg2", "TT", "::log2$f($a)"),
    ("sin", "TT", "::sin$f($a)"),
    ("cos", "TT", "::cos$f($a)"),
    ("tanh", "TT", "::tanh$f($a)"),
];

pub(super) fn compute(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    let kind = *instruction.types.first()?;
    let (mut flushes, mut limit) = (false, None);
    if kind.is_float() {
        // The nearest value is also an approximate one.
        instruction.take("rn approx full");
        (flushes, limit) = (instruction.take("ftz").is_some(), instruction.take("sat relu"));
    }
    let forms = match kind {
        PREDICATE => PREDICATES,
        _ if kind.is_float() => FLOATS,
        _ => INTEGERS,
    };
    let name = instruction.name();
    let form = forms.iter().chain(ANY).find(|form| form.0 == name)?;
    let flush =
        |value: String| if flushes { format!("__ptx_flush({kind}({value}))") } else { value };
    let limit = |value: String| match limit {
        Some(limit) => format!("__ptx_{limit}({kind}({value}))"),
        None => value,
    };
    apply(block, instruction, form, flush, |value| limit(flush(value)))
}

/// The statement for an `instruction` of that `form`. Each input goes through `before`, and each
/// element of the result through `after`.
pub(super) fn apply(
    block: &mut Block,
    instruction: &Instruction<'_>,
    &(_, letters, code): &Form,
    before: impl Fn(String) -> String,
    after: impl Fn(String) -> String,
) -> Option<String> {
    let (types, operands) = (&instruction.types, &instruction.operands);
    let first = types.first().copied();
    let is_whole =
        operands.len() == letters.len() && types.len() <= 1 + usize::from(letters.contains('S'));
    is_whole.then_some(())?;
    let type_of = |letter| match letter {
        'T' => first,
        'S' => types.get(1).copied(),
        'W' => first.filter(|it| it.bits < 64).map(|it| Type { bits: 2 * it.bits, ..it }),
        'u' => Some(U32),
        _ => Some(PREDICATE),
    };
    let kinds = letters.chars().map(type_of).collect::<Option<Vec<_>>>()?;
    let (&result, kinds) = kinds.split_first()?;
    let mut values = Vec::new();
    for start in (0..result.register().bits).step_by(result.bits as usize) {
        let mut value = code.replace("$f", if result == F64 { "" } else { "f" });
        for ((operand, &kind), name) in
            operands[1..].iter().zip(kinds).zip(["$a", "$b", "$c", "$d"])
        {
            value = value.replace(name, &before(block.read_element(operand, kind, start)?));
        }
        values.push(after(value));
    }
    block.write_elements(operands[0], result, &values)
}

/// `setp`.
pub(super) fn compare(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    let (flushes, join) = (instruction.take("ftz").is_some(), instruction.take("and or xor"));
    let (&[kind], &[relation]) = (&*instruction.types, &*instruction.modifiers) else {
        return None;
    };
    let (results, a, b, other) = match (&*instruction.operands, join) {
        (&[results, a, b], None) => (results, a, b, String::from("true")),
        (&[results, a, b, other], Some(_)) => (results, a, b, block.read(other, PREDICATE)?),
        _ => return None,
    };
    (!kind.is_pair).then_some(())?;
    let flush =
        if flushes && kind.is_float() && kind.bits <= F32.bits { "__ptx_flush" } else { "" };
    let (a, b) = (block.read(a, kind)?, block.read(b, kind)?);
    // A NaN passes the relations whose names end in `u`.
    let holds = match relation {
        "eq" => "__a == __b",
        "ne" => "__a < __b || __a > __b",
        "lt" | "lo" => "__a < __b",
        "le" | "ls" => "__a <= __b",
        "gt" | "hi" => "__a > __b",
        "ge" | "hs" => "__a >= __b",
        "equ" => "!(__a < __b || __a > __b)",
        "neu" => "__a != __b",
        "ltu" => "!(__a >= __b)",
        "leu" => "!(__a > __b)",
        "gtu" => "!(__a <= __b)",
        "geu" => "!(__a < __b)",
        "num" => "__a == __a && __b == __b",
        "nan" => "__a != __a || __b != __b",
        _ => return None,
    };
    let join = match join {
        Some("or") => "|",
        Some("xor") => "^",
        _ => "&",
    };
    let mut code =
        format!("const {kind} __a = {flush}({a}), __b = {flush}({b}); const bool __c = {other};");
    for (result, sense) in results.splitn(2, '|').zip(["", "!"]) {
        code +=
            &block.write(result.trim(), PREDICATE, &format!("({sense}({holds})) {join} __c"))?;
    }
    Some(code)
}

//! Moves, and conversions between types.

use super::block::{Block, elements, packed};
use super::syntax::Instruction;
use super::types::{F32, F64, Kind, S32, Type, U32};

/// `mov`, which also packs registers into one and unpacks them.
pub(super) fn move_bits(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    let (&[kind], [], &[to, from]) =
        (&*instruction.types, &*instruction.modifiers, &*instruction.operands)
    else {
        return None;
    };
    let (kind, to, from) = (kind.moved(), elements(to), elements(from));
    let part = |count: usize| {
        let bits = matches!(count, 2 | 4).then(|| kind.bits / count as u32)?;
        (bits >= 8).then_some(Type::unsigned(bits))
    };
    match (&*to, &*from) {
        ([to], [from]) => {
            let value = block.read(from, kind)?;
            block.write(to, kind, &value)
        }
        ([to], _) => {
            let part = part(from.len())?;
            let values = from.iter().map(|it| block.read(it, part)).collect::<Option<Vec<_>>>()?;
            block.write(to, kind.register(), &packed(part, &values))
        }
        (_, [from]) => {
            let (part, whole) = (part(to.len())?, block.read(from, kind.register())?);
            let write = |(at, to): (u32, &&str)| {
                block.write(to, part, &format!("__whole >> {}", at * part.bits))
            };
            let writes = (0..).zip(&to).map(write).collect::<Option<String>>()?;
            Some(format!("const auto __whole = {whole}; {writes}"))
        }
        _ => None,
    }
}

/// `cvt`.
pub(super) fn convert(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    if instruction.take("pack").is_some() {
        return pack(block, instruction);
    }
    if let ("cvt.rna.tf32", [F32], &[to, from]) =
        (&*instruction.name(), &*instruction.types, &*instruction.operands)
    {
        let value = format!("__ptx_tf32({})", block.read(from, F32)?);
        return block.write(to, U32, &value);
    }
    let rounding = instruction.take("rn rz rm rp rni rzi rmi rpi").unwrap_or("rn");
    let flushes = instruction.take("ftz").is_some();
    let limits = ["sat", "relu", "satfinite"].map(|it| instruction.take(it));
    let (&[to, from], [], [result, inputs @ ..]) =
        (&*instruction.types, &*instruction.modifiers, &*instruction.operands)
    else {
        return None;
    };
    let is_known = inputs.len() == 1 + usize::from(to.is_pair)
        && !from.is_pair
        && [to, from].iter().all(|it| it.kind != Kind::Predicate);
    is_known.then_some(())?;
    let flush =
        |kind, value| if flushes && kind == F32 { format!("__ptx_flush({value})") } else { value };
    let mut values = Vec::new();
    // The first input goes in the high half.
    for input in inputs.iter().rev() {
        let input = flush(from, block.read(input, from)?);
        values.push(if to.is_float() {
            let value = flush(to, to_float(to.element(), from, rounding, &input)?);
            limits.iter().flatten().fold(value, |value, limit| format!("__ptx_{limit}({value})"))
        } else if from.is_float() {
            format!("::__gpu::__saturate<{to}>({})", whole(from, rounding, &input)?)
        } else if limits[0].is_some() {
            format!("__ptx_clamp<{}, {}>({input})", to.bits, to.kind == Kind::Signed)
        } else {
            input
        });
    }
    block.write_elements(result, to, &values)
}

/// The float `value` once it is rounded to a whole number, as a `float` or a `double`.
fn whole(kind: Type, rounding: &str, value: &str) -> Option<String> {
    let function = match rounding {
        "rni" => "rint",
        "rzi" => "trunc",
        "rmi" => "floor",
        "rpi" => "ceil",
        _ => return None,
    };
    Some(format!("__builtin_{function}{}({value})", if kind == F64 { "" } else { "f" }))
}

fn to_float(to: Type, from: Type, rounding: &str, value: &str) -> Option<String> {
    let (mode, direction) = match rounding {
        "rn" => ("rn", None),
        "rz" => ("rz", Some(0)),
        "rm" => ("rd", Some(-1)),
        "rp" => ("ru", Some(1)),
        _ if from.is_float() => return to_float(to, from, "rn", &whole(from, rounding, value)?),
        _ => return None,
    };
    if to.bits == 16 {
        let float = match from {
            F64 => format!("::__gpu::__sticky_float({value})"),
            _ if from.is_integer() => format!("::__gpu::__sticky_integer({value})"),
            _ => format!("float({value})"),
        };
        return Some(match direction {
            Some(direction) => format!("__ptx_directed<{to}>({float}, {direction})"),
            None => format!("{to}({float})"),
        });
    }
    let is_exact = from.bits < to.bits || from == to;
    let source = match from.kind {
        _ if is_exact || direction.is_none() => return Some(format!("{to}({value})")),
        Kind::Signed => "ll",
        Kind::Unsigned => "ull",
        _ => "double",
    };
    Some(format!("__{source}2{}_{mode}({value})", if to == F64 { "double" } else { "float" }))
}

/// `cvt.pack`, whose narrowest types are no register's.
fn pack(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    let (is_signed, bits) = match (instruction.take("u2 s2 u4 s4"), &*instruction.types) {
        (Some(narrow), [S32, U32]) => (narrow.starts_with('s'), narrow[1..].parse().ok()?),
        (None, [kind, S32, ..]) if kind.is_integer() && kind.bits <= 16 => {
            (kind.kind == Kind::Signed, kind.bits)
        }
        _ => return None,
    };
    let (result, a, b, rest) = match (&*instruction.name(), &*instruction.operands, bits) {
        ("cvt.sat", &[result, a, b], 16) => (result, a, b, "0"),
        ("cvt.sat", &[result, a, b, rest], ..16) => (result, a, b, rest),
        _ => return None,
    };
    let (a, b, rest) = (block.read(a, S32)?, block.read(b, S32)?, block.read(rest, U32)?);
    block.write(result, U32, &format!("__ptx_pack<{bits}, {is_signed}>({a}, {b}, {rest})"))
}

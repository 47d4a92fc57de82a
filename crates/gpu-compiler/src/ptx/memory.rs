//! Loads, stores, atomics, copies and fences.
//!
//! An access that is ordered becomes a relaxed one with a fence of its scope, which is at least as strong.

use super::block::{Block, elements};
use super::syntax::Instruction;
use super::types::{PREDICATE, Type, U32, U64};

const SPACES: &str = "global shared shared::cta local const";
/// A cluster is never more than its device.
const SCOPES: &str = "cta cluster gpu gl sys";
/// Modifiers that only advise a cache.
const HINTS: &str = "weak nc ca cs lu wb L1::evict_normal L1::evict_unchanged L1::evict_first \
    L1::evict_last L1::no_allocate L2::evict_normal L2::evict_unchanged L2::evict_first \
    L2::evict_last L2::64B L2::128B L2::256B";
/// Modifiers of an access that another thread may watch. Those that pass by the nearest cache are among
/// them, as `__ldcg` is.
const WATCHED: &str = "volatile mmio relaxed cg cv wt";

/// An expression for the `char*` that an operand such as `[%1 + 16]` names.
pub(super) fn pointer(block: &mut Block, operand: &str, space: Option<&str>) -> Option<String> {
    let inside = operand.strip_prefix('[')?.strip_suffix(']')?;
    let (base, offset) = inside.split_at(inside.find(['+', '-']).unwrap_or(inside.len()));
    let offset = block.constant(&format!("0{offset}"))?;
    Some(format!("({}({}) + ({offset}))", to_pointer(space), block.read(base.trim(), U64)?))
}

fn to_pointer(space: Option<&str>) -> &'static str {
    match space {
        Some("shared" | "shared::cta") => "__ptx_shared",
        Some("global") => "__ptx_global",
        _ => "__ptx_generic",
    }
}

/// Takes the modifiers that advise a cache, and the operand that goes with one of them.
fn take_hints(instruction: &mut Instruction<'_>) {
    instruction.take(HINTS);
    if instruction.take("L2::cache_hint").is_some() {
        instruction.operands.pop();
    }
}

/// The elements of `operand`, if there are as many as the modifier `vector` asks for.
fn vector<'a>(operand: &'a str, vector: Option<&str>) -> Option<Vec<&'a str>> {
    let count = vector.map_or(Some(1), |it| it[1..].parse().ok())?;
    Some(elements(operand)).filter(|it| it.len() == count)
}

fn fence_for(scope: Option<&str>) -> &'static str {
    match scope {
        Some("cta") => "__threadfence_block();",
        Some("sys") => "__threadfence_system();",
        _ => "__threadfence();",
    }
}

fn ordered(code: &str, order: Option<&str>, scope: Option<&str>) -> String {
    let fence =
        |side| if order == Some(side) || order == Some("acq_rel") { fence_for(scope) } else { "" };
    [fence("release"), code, fence("acquire")].concat()
}

/// `ld`, `ldu` and `st`.
pub(super) fn access(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    take_hints(instruction);
    let [space, scope, order, watched, count] =
        [SPACES, SCOPES, "acquire release", WATCHED, "v2 v4 v8"].map(|it| instruction.take(it));
    let (&[kind], [], &[first, second]) =
        (&*instruction.types, &*instruction.modifiers, &*instruction.operands)
    else {
        return None;
    };
    let is_store = instruction.opcode == "st";
    let (address, data) = if is_store { (first, second) } else { (second, first) };
    let (pointer, data) = (pointer(block, address, space)?, vector(data, count)?);
    let (kind, suffix) = (kind.moved(), if order.or(watched).is_some() { "_watched" } else { "" });
    let mut code = format!("__ptx_vector<{}, {}> __data;", kind.register(), data.len());
    if is_store {
        for (at, operand) in data.iter().enumerate() {
            code += &format!("__data.__at[{at}] = __ptx_unsigned({});", block.read(operand, kind)?);
        }
        code += &format!("__data.__store{suffix}({pointer});");
    } else {
        code += &format!("__data.__load{suffix}({pointer});");
        for (at, operand) in data.iter().enumerate() {
            code += &block.write(operand, kind, &format!("__ptx_as<{kind}>(__data.__at[{at}])"))?;
        }
    }
    Some(ordered(&code, order, scope))
}

/// `atom`, and `red`, which is the same with no result.
pub(super) fn atomic(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    take_hints(instruction);
    instruction.take("relaxed noftz");
    let [space, scope, order, count] =
        [SPACES, SCOPES, "acquire release acq_rel", "v2 v4 v8"].map(|it| instruction.take(it));
    let (&[kind], &[operation]) = (&*instruction.types, &*instruction.modifiers) else {
        return None;
    };
    let (results, address, inputs) = match (instruction.opcode, &*instruction.operands) {
        ("atom", [results, address, inputs @ ..]) => (vector(results, count)?, address, inputs),
        ("red", [address, inputs @ ..]) => (vec!["_"; 8], address, inputs),
        _ => return None,
    };
    (inputs.len() == 1 + usize::from(operation == "cas")).then_some(())?;
    let (function, word) = atomic_function(operation, kind, scope)?;
    let inputs = inputs.iter().map(|it| vector(it, count)).collect::<Option<Vec<_>>>()?;
    let mut code = format!("{word}* const __to = ({word}*){};", pointer(block, address, space)?);
    let mut writes = String::new();
    for (at, result) in results.iter().enumerate().take(inputs[0].len()) {
        let values =
            inputs.iter().map(|it| block.read(it[at], word)).collect::<Option<Vec<_>>>()?;
        code +=
            &format!("const {word} __old{at} = {function}(__to + {at}, {});", values.join(", "));
        writes += &block.write(result, word, &format!("__old{at}"))?;
    }
    Some(ordered(&(code + &writes), order, scope))
}

/// The function for an atomic `operation`, and the type that it takes for a `kind`.
fn atomic_function(operation: &str, kind: Type, scope: Option<&str>) -> Option<(String, Type)> {
    let bits = kind.register();
    let (name, word) = match operation {
        "add" if kind.is_float() && kind.bits == 16 => {
            return Some((format!("__ptx_add_atomically<{kind}>"), bits));
        }
        "cas" if bits.bits == 16 => return Some(("::atomicCAS".into(), bits)),
        "add" if kind.is_float() => ("Add", kind),
        _ if !kind.is_integer() || kind.bits < 32 => return None,
        "add" => ("Add", bits),
        "min" => ("Min", kind),
        "max" => ("Max", kind),
        "and" => ("And", bits),
        "or" => ("Or", bits),
        "xor" => ("Xor", bits),
        "exch" => ("Exch", bits),
        "cas" => ("CAS", bits),
        "inc" if kind == U32 => ("Inc", kind),
        "dec" if kind == U32 => ("Dec", kind),
        _ => return None,
    };
    Some((format!("::atomic{name}{}", if scope == Some("sys") { "_system" } else { "" }), word))
}

/// `cp.async`. The copy is made at once, so there is never anything to wait for.
pub(super) fn copy(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    take_hints(instruction);
    instruction.take("cg");
    match (&*instruction.name().replace("::cta", ""), &*instruction.operands) {
        ("cp.async.commit_group" | "cp.async.wait_all", []) | ("cp.async.wait_group", [_]) => {
            Some(String::new())
        }
        ("cp.async.shared.global", [to, from, bytes, rest @ ..]) => {
            let (to, from) =
                (pointer(block, to, Some("shared"))?, pointer(block, from, Some("global"))?);
            let bytes = block.read(bytes, U32)?;
            let read = match rest {
                [] => bytes.clone(),
                [ignores] if block.is_predicate(ignores) => {
                    format!("{} ? 0 : {bytes}", block.read(ignores, PREDICATE)?)
                }
                [read] => block.read(read, U32)?,
                _ => return None,
            };
            Some(format!("__ptx_copy({to}, {from}, {bytes}, {read});"))
        }
        _ => None,
    }
}

/// `fence` and `membar`.
pub(super) fn fence(instruction: &mut Instruction<'_>) -> Option<String> {
    instruction.take("sc acq_rel acquire release");
    let scope = instruction.take(SCOPES)?;
    (instruction.modifiers.is_empty() && instruction.operands.is_empty())
        .then(|| fence_for(Some(scope)).into())
}

/// Instructions that only advise a cache, which may ignore them.
pub(super) fn hint(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    match instruction.opcode {
        "createpolicy" => block.write(instruction.operands.first()?, U64, "0"),
        _ => Some(String::new()),
    }
}

/// `cvta`.
pub(super) fn convert_address(
    block: &mut Block,
    instruction: &mut Instruction<'_>,
) -> Option<String> {
    let (is_to_space, space) = (instruction.take("to").is_some(), instruction.take(SPACES)?);
    let ([U64], [], &[to, from]) =
        (&*instruction.types, &*instruction.modifiers, &*instruction.operands)
    else {
        return None;
    };
    let function = match is_to_space {
        true if space.starts_with("shared") => "__ptx_to_shared",
        true => "",
        false => to_pointer(Some(space)),
    };
    let value = format!("{function}({})", block.read(from, U64)?);
    block.write(to, U64, &value)
}

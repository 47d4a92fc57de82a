//! The instructions of tensor cores that a warp runs together. PTX fixes which lane holds which element,
//! so shuffles and ordinary arithmetic can stand in for them.

use super::block::{Block, elements};
use super::memory::pointer;
use super::syntax::Instruction;
use super::types::{F32, Kind, S32, Type, U32};

/// `ldmatrix` and `stmatrix`.
pub(super) fn access(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    instruction.take("sync aligned");
    let [space, transposes, count] =
        ["shared shared::cta", "trans", "x1 x2 x4"].map(|it| instruction.take(it));
    let (["m8n8"], &[first, second]) = (&*instruction.modifiers, &*instruction.operands) else {
        return None;
    };
    let stores = instruction.opcode == "stmatrix";
    let (address, words) =
        if stores { (first, elements(second)) } else { (second, elements(first)) };
    (count?[1..].parse() == Ok(words.len())).then_some(())?;
    let mut code = format!(
        "auto __words = {}; __ptx_move_matrices<{stores}, {}>(__words, {});",
        registers(block, &words)?,
        transposes.is_some(),
        pointer(block, address, space)?
    );
    for (at, word) in words.iter().enumerate().filter(|_| !stores) {
        code += &block.write(word, U32, &format!("__words.__at[{at}]"))?;
    }
    Some(code)
}

/// `mma`, of halves, bfloat16, tf32 or bytes.
pub(super) fn multiply(block: &mut Block, instruction: &mut Instruction<'_>) -> Option<String> {
    instruction.take("sync aligned");
    let is_tf32 = instruction.take("tf32").is_some();
    let (&[shape, "row", "col"], &[d, a, b, c]) = (&*instruction.modifiers, &*instruction.operands)
    else {
        return None;
    };
    let (result, bits, operands, start) = match *instruction.types {
        [F32, F32] if is_tf32 => (F32, 32, ["__ptx_tf32_operand"; 2].map(String::from), F32),
        [result, a, b, start] if a.bits == b.bits && a.bits <= 16 => {
            (result, a.bits, [a, b].map(|it| it.to_string()), start)
        }
        _ => return None,
    };
    let (rows, depth) = shape.strip_prefix('m')?.split_once("n8k")?;
    let (eights, depth) = (rows.parse::<u8>().ok()? / 8, depth.parse::<u8>().ok()?);
    let (eights, right) = (usize::from(eights), usize::from(depth) * bits as usize / 128);
    let [d, a, b, c] = [d, a, b, c].map(elements);
    let sums_in = |kind: Type, registers: &[&str]| registers.len() * 32 / kind.bits as usize;
    let is_known = (a.len(), b.len()) == (eights * right, right)
        && [sums_in(result, &d), sums_in(start, &c)] == [2 * eights; 2]
        && [result, start]
            .iter()
            .all(|it| matches!(*it, F32 | S32 | Type { kind: Kind::Float, bits: 16, .. }));
    is_known.then_some(())?;

    // Integers are summed without a sign, so that they wrap.
    let sum = if result.is_float() { F32 } else { U32 };
    let [result, start] = [result, start].map(|it| Type { is_pair: it.bits == 16, ..it });
    let mut sums = Vec::new();
    for register in c {
        for bit in (0..32).step_by(start.bits as usize) {
            sums.push(format!("{sum}({})", block.read_element(register, start, bit)?));
        }
    }
    let mut code = format!(
        "{sum} __sums[] = {{{}}}; __ptx_multiply<{}>(__sums, {}, {});",
        sums.join(", "),
        operands.join(", "),
        registers(block, &a)?,
        registers(block, &b)?
    );
    let values: Vec<_> = (0..sums.len()).map(|at| format!("__sums[{at}]")).collect();
    for (register, values) in d.iter().zip(values.chunks(32 / result.bits as usize)) {
        code += &block.write_elements(register, result, values)?;
    }
    Some(code)
}

/// An expression for a vector of the words in `operands`.
fn registers(block: &mut Block, operands: &[&str]) -> Option<String> {
    let words = operands.iter().map(|it| block.read(it, U32)).collect::<Option<Vec<_>>>()?;
    Some(format!("__ptx_vector<unsigned, {}>{{{{{}}}}}", words.len(), words.join(", ")))
}

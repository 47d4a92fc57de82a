//! Integers that are packed in a word, and the DPX intrinsics.

use super::row::{Row, row};
use super::types::*;

type Binary = fn(i128, i128) -> i128;
type Relation = fn(&i128, &i128) -> bool;

pub(super) fn rows() -> Vec<Row> {
    [simd(I16, U16), simd(I8, U8), dpx(), dot_products()].into_iter().flatten().collect()
}

fn part(kind: Type, word: i128, at: u32) -> i128 {
    kind.wrap(word >> (at * kind.width()))
}

/// The arguments' parts, from the lowest.
fn parts(kind: Type, words: [i128; 4]) -> impl Iterator<Item = [i128; 4]> {
    (0..32 / kind.width()).map(move |at| words.map(|word| part(kind, word, at)))
}

/// A row whose result has `each` of its arguments' parts side by side.
fn partwise(name: &str, arity: usize, kind: Type, each: impl Fn([i128; 4]) -> i128) -> Row {
    let call = format!("__v{name}({})", ["a", "b", "c"][..arity].join(", "));
    row(U32, call, &vec![U32; arity]).integer(|words| {
        let results = parts(kind, words).map(|x| each(x).rem_euclid(1 << kind.width()));
        results.zip(0..).map(|(result, at)| result << (at * kind.width())).sum()
    })
}

fn simd(signed: Type, unsigned: Type) -> Vec<Row> {
    let (n, mut rows) = (32 / signed.width(), Vec::new());
    let mut add = |name: &str, arity, kind, each: &dyn Fn(i128, i128) -> i128| {
        rows.push(partwise(&format!("{name}{n}"), arity, kind, |[a, b, ..]| each(a, b)));
    };
    let arithmetic: [(_, _, Binary); 4] = [
        ("neg", 1, |a, _| -a),
        ("abs", 1, |a, _| a.abs()),
        ("add", 2, |a, b| a + b),
        ("sub", 2, |a, b| a - b),
    ];
    for (name, arity, it) in arithmetic {
        add(name, arity, signed, &it);
        for (suffix, kind) in [("ss", signed), ("us", unsigned)].into_iter().take(arity) {
            let (least, most) = kind.range();
            add(&format!("{name}{suffix}"), arity, kind, &|a, b| it(a, b).clamp(least, most));
        }
    }
    add("haddu", 2, unsigned, &|a, b| (a + b) / 2);
    let mut relations: Vec<(String, _, Relation)> =
        vec![("eq".into(), unsigned, i128::eq), ("ne".into(), unsigned, i128::ne)];
    let kinds = [('s', signed), ('u', unsigned)];
    for (s, kind) in kinds {
        add(&format!("max{s}"), 2, kind, &i128::max);
        add(&format!("min{s}"), 2, kind, &i128::min);
        add(&format!("absdiff{s}"), 2, kind, &|a, b| (a - b).abs());
        // PTX's `vavrg` rounds a half away from zero.
        add(&format!("avg{s}"), 2, kind, &|a, b| ((a + b) as f64 / 2.0).round() as i128);
        let orders: [(_, Relation); 4] =
            [("lt", i128::lt), ("le", i128::le), ("gt", i128::gt), ("ge", i128::ge)];
        relations.extend(orders.map(|(name, holds)| (format!("{name}{s}"), kind, holds)));
    }
    for (name, kind, holds) in relations {
        add(&format!("cmp{name}"), 2, kind, &|a, b| -i128::from(holds(&a, &b)));
        // As PTX's `vset` does, each part gets its own 1 or 0.
        add(&format!("set{name}"), 2, kind, &|a, b| holds(&a, &b).into());
    }
    rows.extend(kinds.map(|(s, kind)| {
        row(U32, format!("__vsad{s}{n}(a, b)"), &[U32; 2])
            .integer(|words| parts(kind, words).map(|[a, b, ..]| (a - b).abs()).sum())
    }));
    rows
}

fn dpx() -> Vec<Row> {
    let mut rows = Vec::new();
    for (name, pick) in [("max", i128::max as Binary), ("min", i128::min)] {
        for (s, whole, half) in [('s', I32, I16), ('u', U32, U16)] {
            let floors = [("", i128::MIN), ("_relu", 0)];
            for (relu, floor) in floors.into_iter().take(if s == 's' { 2 } else { 1 }) {
                let of_three = |[a, b, c, _]: [i128; 4]| pick(pick(a, b), c).max(floor);
                let of_sum =
                    |kind: Type, [a, b, c, _]: [i128; 4]| pick(kind.wrap(a + b), c).max(floor);
                let of = |form| row(whole, format!("__vi{form}_{s}32{relu}(a, b, c)"), &[whole; 3]);
                rows.extend([
                    of(format!("{name}3")).integer(of_three),
                    // Nothing is promised of an `int` that overflows.
                    of(format!("add{name}")).gives(|x| {
                        let x @ [a, b, ..] = x.map(Value::integer);
                        (s == 'u' || whole.wrap(a + b) == a + b)
                            .then(|| Value::Integer(of_sum(whole, x)))
                    }),
                    partwise(&format!("i{name}3_{s}16x2{relu}"), 3, half, of_three),
                    partwise(&format!("iadd{name}_{s}16x2{relu}"), 3, half, |x| of_sum(half, x)),
                ]);
            }
            let is_first = |a, b| i128::from(pick(a, b) == a);
            let (one, two) = (
                format!("__vib{name}_{s}32(a, b, &c)"),
                format!("__vib{name}_{s}16x2(a, b, &c, &d)"),
            );
            let (of_one, of_two) = ([whole, whole, BOOL], [U32, U32, BOOL, BOOL]);
            let picked =
                |[a, b, ..]: [i128; 4], at| U16.wrap(pick(part(half, a, at), part(half, b, at)));
            rows.extend([
                row(whole, &one, &of_one).integer(|[a, b, ..]| pick(a, b)),
                row(BOOL, format!("{one}, c"), &of_one).integer(|[a, b, ..]| is_first(a, b)),
                row(U32, &two, &of_two).integer(|x| picked(x, 1) << 16 | picked(x, 0)),
            ]);
            rows.extend([('c', 1), ('d', 0)].map(|(flag, at)| {
                row(BOOL, format!("{two}, {flag}"), &of_two)
                    .integer(|[a, b, ..]| is_first(part(half, a, at), part(half, b, at)))
            }));
        }
        let relu = |[a, b, ..]: [i128; 4]| pick(a, b).max(0);
        rows.push(row(I32, format!("__vi{name}_s32_relu(a, b)"), &[I32; 2]).integer(relu));
        rows.push(partwise(&format!("i{name}_s16x2_relu"), 2, I16, relu));
    }
    rows
}

fn dot_products() -> Vec<Row> {
    let mut rows = Vec::new();
    for (word, short, byte) in [(I32, I16, I8), (U32, U16, U8)] {
        for (name, left, first) in [("4a", byte, 0), ("2a_lo", short, 0), ("2a_hi", short, 2)] {
            rows.push(row(word, format!("__dp{name}(a, b, c)"), &[word; 3]).integer(
                |[a, b, c, _]| {
                    let product = |at| part(left, a, at) * part(byte, b, first + at);
                    c + (0..32 / left.width()).map(product).sum::<i128>()
                },
            ));
        }
    }
    rows
}

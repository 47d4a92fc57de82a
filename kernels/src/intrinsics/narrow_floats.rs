//! Half, bfloat16 and the 8-bit floats.

use super::floats::{INTEGERS, cancelling, fused};
use super::maths::{HAS_TANH, Unary};
use super::row::{Row, row};
use super::types::*;

const CASTS: [Type; 10] = [I8, U8, I16, U16, I32, U32, LONG, ULONG, I64, U64];
/// NVIDIA's named conversions to bytes are recent.
const HAS_BYTES: Option<&str> =
    Some("!defined(__CUDACC_RTC__) || __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1202");

/// A 16-bit float, its pair, and its name within the names of functions.
#[derive(Clone, Copy)]
struct Narrow {
    one: Type,
    two: Type,
    h: &'static str,
}

pub(super) fn half() -> Vec<Row> {
    Narrow { one: F16, two: F16X2, h: "half" }.rows()
}

pub(super) fn bfloat16() -> Vec<Row> {
    Narrow { one: BF16, two: BF16X2, h: "bfloat16" }.rows()
}

/// A function of up to three numbers, where something is promised.
type Reference<'a> = &'a dyn Fn([f64; 4]) -> Option<f64>;
type Operation = fn([f64; 4]) -> f64;
type Relation = fn(&f64, &f64) -> bool;

fn cast(to: Type, from: Type) -> Row {
    row(to, format!("static_cast<{}>(a)", to.name()), &[from])
}

impl Narrow {
    fn rows(self) -> Vec<Row> {
        let parts = [Self::conversions, Self::pairs, Self::arithmetic, Self::comparisons];
        parts
            .iter()
            .chain(&[Self::maths as _, Self::memory as _])
            .flat_map(|rows| rows(self))
            .collect()
    }

    /// A row over single numbers, in which `$A` is the pair of `a` and `b`, `$B` is that pair swapped,
    /// and `$C` is `c` twice. `$X` is the pair of `a` and its negation.
    fn row(self, result: Type, expression: &str) -> Row {
        let pairs = [("$A", "a, b"), ("$B", "b, a"), ("$C", "c, c"), ("$X", "a, -a")];
        let expression = pairs.iter().fold(expression.to_owned(), |text, (name, parts)| {
            text.replace(name, &format!("{}({parts})", self.two.name()))
        });
        let uses = |name| expression.split(|it: char| !it.is_alphanumeric()).any(|it| it == name);
        let arity = ["a", "b", "c"].into_iter().rposition(uses).map_or(0, |at| at + 1);
        let row = row(result, &expression, &vec![self.one; arity]);
        // One rounding shows in the first, and in the second a tie that only the addend breaks.
        let tie =
            [1.5, self.one.value(self.one.bits(Value::Real(1.0), Rounding::Nearest) + 1).real()];
        match arity {
            3 => row.also(&cancelling(self.one)).also(&[tie[0], tie[1], -self.one.value(1).real()]),
            _ => row,
        }
    }

    /// A row for one number or a pair, whichever `expression` is of.
    fn each(self, expression: &str, ulps: u64, reference: Reference<'_>) -> Row {
        let is_pair = expression.contains('$');
        let row = self.row(if is_pair { self.two } else { self.one }, expression);
        Self::judge(row.within(ulps), expression, reference)
    }

    fn judge(row: Row, expression: &str, reference: Reference<'_>) -> Row {
        row.gives(|x| {
            let x @ [a, b, c, d] = x.map(Value::real);
            Some(match expression {
                _ if expression.contains("$A") => {
                    Value::Pair(reference(x)?, reference([b, a, c, d])?)
                }
                _ if expression.contains("$X") => {
                    Value::Pair(reference(x)?, reference([-a, b, c, d])?)
                }
                _ => Value::Real(reference(x)?),
            })
        })
    }

    fn conversions(self) -> Vec<Row> {
        let Self { one, h, .. } = self;
        let mut rows = vec![
            row(F32, format!("__{h}2float(a)"), &[one]).converts(),
            row(one, format!("__float2{h}(a)"), &[F32]).converts(),
            row(one, format!("__double2{h}(a)"), &[F64]).converts(),
            row(I16, format!("__{h}_as_short(a)"), &[one]).keeps_bits(),
            row(U16, format!("__{h}_as_ushort(a)"), &[one]).keeps_bits(),
            row(one, format!("__short_as_{h}(a)"), &[I16]).keeps_bits(),
            row(one, format!("__ushort_as_{h}(a)"), &[U16]).keeps_bits(),
            cast(F32, one).converts(),
            cast(BOOL, one).real(|[a, ..]| (a != 0.0).into()),
        ];
        rows.extend(
            [F32, F64, I16, U16, I32, U32, I64, U64].map(|from| cast(one, from).converts()),
        );
        rows.extend(CASTS.map(|to| cast(to, one).rounded(Rounding::Zero).saturates()));
        rows.extend([("char", I8), ("uchar", U8)].map(|(name, to)| {
            let row = row(to, format!("__{h}2{name}_rz(a)"), &[one]).only_if(HAS_BYTES);
            row.rounded(Rounding::Zero).saturates()
        }));
        for (mode, rounding) in ROUNDINGS {
            let convert = |(from, source), (to, result)| {
                row(result, format!("__{from}2{to}_{mode}(a)"), &[source]).rounded(rounding)
            };
            rows.push(convert(("float", F32), (h, one)).converts());
            for integer in INTEGERS.into_iter().chain([("short", I16), ("ushort", U16)]) {
                rows.push(convert((h, one), integer).saturates());
                rows.push(convert(integer, (h, one)).converts());
            }
        }
        rows
    }

    fn pairs(self) -> Vec<Row> {
        let Self { one, two, h } = self;
        let values: [&[f64]; 2] = [&[-0.0, NAN, 0.1], &[-INF, 3.0]];
        let picks = |row: Row, low: usize, high: usize| {
            row.over(&values).gives(|x| Some(Value::Pair(x[low].real(), x[high].real())))
        };
        let pick =
            |result, call: String, at: usize| self.row(result, &call).over(&values).real(|x| x[at]);
        let of = |call: String| self.row(two, &call);
        vec![
            picks(of(format!("make_{h}2(a, b)")), 0, 1),
            picks(of(format!("__halves2{h}2(a, b)")), 0, 1),
            picks(of(format!("__{h}2{h}2(a)")), 0, 0),
            picks(of(format!("__low2{h}2($A)")), 0, 0),
            picks(of(format!("__high2{h}2($A)")), 1, 1),
            picks(of(format!("__lows2{h}2($A, $B)")), 0, 1),
            picks(of(format!("__highs2{h}2($A, $B)")), 1, 0),
            picks(of("__lowhigh2highlow($A)".into()), 1, 0),
            picks(row(two, format!("__float2{h}2_rn(a)"), &[F32]), 0, 0),
            picks(row(two, format!("__floats2{h}2_rn(a, b)"), &[F32; 2]), 0, 1),
            picks(row(two, format!("__float22{h}2_rn(make_float2(a, b))"), &[F32; 2]), 0, 1),
            pick(one, format!("__low2{h}($A)"), 0),
            pick(one, format!("__high2{h}($A)"), 1),
            pick(F32, "__low2float($A)".into(), 0),
            pick(F32, "__high2float($A)".into(), 1),
            pick(F32, format!("__{h}22float2($A).x"), 0),
            pick(F32, format!("__{h}22float2($A).y"), 1),
        ]
    }

    fn arithmetic(self) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut add = |forms: &str, ulps, reference: Reference<'_>| {
            rows.extend(forms.split("; ").map(|form| self.each(form, ulps, reference)));
        };
        // Whether clamping keeps the sign of a zero is not promised.
        let signless =
            |x: f64| Some(self.one.nearest(x)).filter(|x| *x != 0.0 || x.is_sign_positive());
        let clamped = |x| signless(x).map(|x| if x > 0.0 { x.min(1.0) } else { 0.0 });
        let operations: [(_, _, Operation); 3] = [
            ("add", '+', |[a, b, ..]| a + b),
            ("sub", '-', |[a, b, ..]| a - b),
            ("mul", '*', |[a, b, ..]| a * b),
        ];
        for (name, op, it) in operations {
            let forms = format!(
                "a {op} b; a {op}= b; $A {op} $B; __h{name}(a, b); __h{name}2($A, $B); \
                 __h{name}_rn(a, b); __h{name}2_rn($A, $B)"
            );
            add(&forms, 0, &|x| Some(it(x)));
            add(&format!("__h{name}_sat(a, b); __h{name}2_sat($A, $B)"), 0, &|x| clamped(it(x)));
        }
        add("a / b; a /= b; $A / $B; __hdiv(a, b); __h2div($A, $B)", 1, &|[a, b, ..]| Some(a / b));
        let fma = |x| fused(self.one, x);
        add("__hfma(a, b, c); __hfma2($A, $B, $C)", 0, &|x| Some(fma(x)));
        add("__hfma_sat(a, b, c); __hfma2_sat($A, $B, $C)", 0, &|x| clamped(fma(x)));
        let relu = |x| signless(fma(x)).map(|x| if x < 0.0 { 0.0 } else { x });
        add("__hfma_relu(a, b, c); __hfma2_relu($A, $B, $C)", 0, &relu);
        let apart = "__hadd_rn(__hmul_rn(a, b), c); __hadd2_rn(__hmul2_rn($A, $B), $C)";
        add(apart, 0, &|[a, b, c, _]| Some(self.one.nearest(a * b) + c));
        add("-a; -$A; __hneg(a); __hneg2($A)", 0, &|[a, ..]| Some(-a));
        add("__habs(a); __habs2($X)", 0, &|[a, ..]| Some(a.abs()));
        add("+a; +$X; a++; a--", 0, &|[a, ..]| Some(a));
        add("++a; a++, a", 0, &|[a, ..]| Some(a + 1.0));
        add("--a; a--, a", 0, &|[a, ..]| Some(a - 1.0));
        add("__hisnan2($A)", 0, &|[a, ..]| Some(a.is_nan().into()));
        for (name, wins) in
            [("min", std::cmp::Ordering::Less), ("max", std::cmp::Ordering::Greater)]
        {
            let pick = |a: f64, b: f64| {
                if b.is_nan() || !a.is_nan() && a.total_cmp(&b) == wins { a } else { b }
            };
            add(&format!("__h{name}(a, b); __h{name}2($A, $B)"), 0, &|[a, b, ..]| Some(pick(a, b)));
            add(&format!("__h{name}_nan(a, b); __h{name}2_nan($A, $B)"), 0, &|[a, b, ..]| {
                Some(if a.is_nan() || b.is_nan() { NAN } else { pick(a, b) })
            });
        }
        // (a + bi)(c + di) + (d + ai), with each product added in turn and rounded.
        let complex = "__hcmadd($(a, b), $(c, d), $(d, a))".replace('$', self.two.name());
        let values = [1.5, 0.1, -3.0, 0.7, INF];
        rows.push(row(self.two, complex, &[self.one; 4]).over(&[&values[..]; 4]).gives(|x| {
            let [a, b, c, d] = x.map(Value::real);
            let step = |x, y, sum| self.one.nearest(fma([x, y, sum, 0.0]));
            Some(Value::Pair(step(-b, d, step(a, c, d)), step(b, c, step(a, d, a))))
        }));
        rows
    }

    fn comparisons(self) -> Vec<Row> {
        let mut rows = vec![
            self.row(BOOL, "__hisnan(a)").real(|[a, ..]| a.is_nan().into()),
            self.row(I32, "__hisinf(a)")
                .real(|[a, ..]| if a.is_infinite() { a.signum() } else { 0.0 }),
        ];
        let relations: [(_, _, Relation); 6] = [
            ("eq", "==", f64::eq),
            ("ne", "!=", f64::ne),
            ("lt", "<", f64::lt),
            ("le", "<=", f64::le),
            ("gt", ">", f64::gt),
            ("ge", ">=", f64::ge),
        ];
        let values = [NAN, -0.0, 0.0, -INF, self.one.value(1).real()];
        let values = [&values[..]; 2];
        for (name, op, relation) in relations {
            for (u, of_nan) in [("", false), ("u", true)] {
                let holds = |a: f64, b: f64| {
                    if a.is_nan() || b.is_nan() { of_nan } else { relation(&a, &b) }
                };
                let one = |form: String| {
                    self.row(BOOL, &form).over(&values).real(|[a, b, ..]| holds(a, b).into())
                };
                // The second halves are `c` and `b`, so that either half can decide.
                let both = |form: String| {
                    let form = form.replace("$L", "{0}(a, c)").replace("$R", "{0}(b, b)");
                    row(BOOL, form.replace("{0}", self.two.name()), &[self.one; 3])
                        .over(&[&[NAN, 0.0, 1.0, -1.0], &[-0.0, NAN], &[NAN, 0.0, 1.0, -1.0]])
                        .real(|[a, b, c, _]| (holds(a, b) && holds(c, b)).into())
                };
                let halves = format!("__h{name}{u}2($A, $B)");
                let row = self.row(self.two, &halves).over(&values);
                rows.push(Self::judge(row, &halves, &|[a, b, ..]| Some(holds(a, b).into())));
                let mask = self.row(U32, &format!("__h{name}{u}2_mask($A, $B)")).over(&values);
                let ones = |a, b| f64::from(holds(a, b)) * 65535.0;
                rows.extend([
                    mask.real(|[a, b, ..]| ones(a, b) + ones(b, a) * 65536.0),
                    one(format!("__h{name}{u}(a, b)")),
                    both(format!("__hb{name}{u}2($L, $R)")),
                ]);
                if of_nan == (name == "ne") {
                    rows.extend([one(format!("a {op} b")), both(format!("$L {op} $R"))]);
                }
            }
        }
        rows
    }

    fn maths(self) -> Vec<Row> {
        let functions: [(_, u64, Unary); 16] = [
            ("ceil", 0, f64::ceil),
            ("floor", 0, f64::floor),
            ("trunc", 0, f64::trunc),
            ("rint", 0, f64::round_ties_even),
            ("sqrt", 1, f64::sqrt),
            ("rsqrt", 1, |x| 1.0 / x.sqrt()),
            ("rcp", 1, f64::recip),
            ("tanh", 1, f64::tanh),
            ("sin", 1, f64::sin),
            ("cos", 1, f64::cos),
            ("exp", 1, f64::exp),
            ("exp2", 1, f64::exp2),
            ("exp10", 1, |x| 10f64.powf(x)),
            ("log", 1, f64::ln),
            ("log2", 1, f64::log2),
            ("log10", 1, f64::log10),
        ];
        let values = [NAN, INF, -INF, 0.0, -0.0, 1.0, 0.5, -0.5, 1.5, 2.5, -1.25];
        let mut rows = Vec::new();
        for (name, ulps, it) in functions {
            for (result, form) in
                [(self.one, format!("h{name}(a)")), (self.two, format!("h2{name}($X)"))]
            {
                let row = self.row(result, &form).only_if(HAS_TANH.filter(|_| name == "tanh"));
                rows.push(Self::judge(row.over(&[&values]).within(ulps), &form, &|[a, ..]| {
                    Some(it(a))
                }));
            }
        }
        rows
    }

    fn memory(self) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut add = |form: String, reference: Reference<'_>| {
            let pair = form.replace("(word, a), b", "(word, $A), $B").replace(", a", ", $X");
            let pair = pair.replace(self.one.name(), self.two.name());
            rows.extend([form, pair].map(|form| self.each(&form, 0, reference).at_run_time()));
        };
        for shuffle in ["", "_up", "_down", "_xor"] {
            add(format!("__shfl{shuffle}_sync(1, a, 0)"), &|[a, ..]| Some(a));
        }
        add("__ldg(put(word, a))".into(), &|_| None);
        add("atomicAdd(put(word, a), b)".into(), &|[a, ..]| Some(a));
        let stored = format!("atomicAdd(put(word, a), b), *({}*)word", self.one.name());
        add(stored, &|[a, b, ..]| Some(a + b));
        rows
    }
}

pub(super) fn float8() -> Vec<Row> {
    let mut rows = vec![row(U8, "__nv_cvt_float_to_fp8(a, __NV_NOSAT, __NV_E4M3)", &[F32])];
    for (kind, format) in [(E4M3, "__NV_E4M3"), (E5M2, "__NV_E5M2")] {
        let largest = kind.largest();
        let finite = |[a, ..]: [f64; 4]| a.clamp(-largest, largest);
        let from_float = |saturation| {
            let call = format!("__nv_cvt_float_to_fp8(a, {saturation}, {format})");
            row(kind, format!("as<{}>({call})", kind.name()), &[F32])
        };
        rows.extend([
            from_float("__NV_SATFINITE").real(finite),
            from_float("__NV_NOSAT").converts(),
            row(F16, format!("__half(__nv_cvt_fp8_to_halfraw(a.__x, {format}))"), &[kind])
                .converts(),
            cast(BOOL, kind).real(|[a, ..]| (a != 0.0).into()),
        ]);
        let sources = [
            (F32, "float", "make_float2(a, a)"),
            (F64, "double", "make_double2(a, a)"),
            (F16, "halfraw", "__half2half2(a)"),
            (BF16, "bfloat16raw", "__bfloat162bfloat162(a)"),
        ];
        for (from, name, pair) in sources {
            let narrowed =
                |call: String| row(kind, format!("as<{}>({call})", kind.name()), &[from]);
            let of_pair = |saturation| {
                narrowed(format!("__nv_cvt_{name}2_to_fp8x2({pair}, {saturation}, {format}) >> 8"))
            };
            let of_one = narrowed(format!("__nv_cvt_{name}_to_fp8(a, __NV_NOSAT, {format})"));
            rows.extend([of_pair("__NV_SATFINITE").real(finite), of_pair("__NV_NOSAT").converts()]);
            rows.extend((from != F32).then(|| of_one.converts()));
        }
        let widened = format!("__half2(__nv_cvt_fp8x2_to_halfraw2(a.__x << 8, {format}))");
        rows.push(row(F16, format!("__high2half({widened})"), &[kind]).converts());
        rows.extend([F32, F64, F16, BF16, I32, U64].map(|from| cast(kind, from).real(finite)));
        rows.extend([F32, F64, F16, BF16].map(|to| cast(to, kind).converts()));
        rows.extend(CASTS.map(|to| cast(to, kind).rounded(Rounding::Zero).saturates()));
    }
    rows
}

//! One row of the table: its samples, its C++, and how a result is judged.

use std::fmt::Write;

use super::types::{Rounding, Type, VOID, Value};

/// Above this many combinations of edges, a row takes some of them.
const MOST_SAMPLES: usize = 500;

/// An expression, its type and its values.
pub struct Row {
    /// In C++.
    pub expression: String,
    /// The likeliest to go wrong come first. There are none if only the type is promised.
    pub samples: Vec<Sample>,
    /// How many of them a compiler can work out by itself.
    pub folds: Folds,
    /// The preprocessor's condition for a target to have this row, if some lack it.
    pub condition: Option<&'static str>,
    result: Type,
    arguments: Vec<Type>,
    ulps: u64,
    /// Takes the place of the edges.
    inputs: Option<Vec<[u64; 4]>>,
    rounding: Rounding,
}

/// Which of a row's samples an optimiser turns into constants.
#[derive(Clone, Copy, PartialEq)]
pub enum Folds {
    /// So one that stays is a fault.
    All,
    /// The others need an instruction that the optimiser does not evaluate.
    Some,
    /// The row needs memory, or other threads.
    Never,
}

/// The bits of a row's arguments, and of its result.
#[derive(Clone, Copy)]
pub struct Sample {
    /// `a` to `d`.
    pub arguments: [u64; 4],
    expected: u64,
}

/// A row that has no samples yet.
pub(super) fn row(result: Type, expression: impl Into<String>, arguments: &[Type]) -> Row {
    Row {
        expression: expression.into(),
        samples: Vec::new(),
        folds: Folds::All,
        condition: None,
        result,
        arguments: arguments.into(),
        ulps: 0,
        inputs: None,
        rounding: Rounding::Nearest,
    }
}

impl Row {
    /// How the reference's exact value becomes the result.
    pub(super) fn rounded(self, rounding: Rounding) -> Self {
        Self { rounding, ..self }
    }

    /// Allows an error of this many units in the last place.
    pub(super) fn within(self, ulps: u64) -> Self {
        Self { ulps, folds: if ulps > 0 { Folds::Some } else { self.folds }, ..self }
    }

    pub(super) fn at_run_time(self) -> Self {
        Self { folds: Folds::Never, ..self }
    }

    pub(super) fn partly_folding(self) -> Self {
        Self { folds: Folds::Some, ..self }
    }

    pub(super) fn only_if(self, condition: Option<&'static str>) -> Self {
        Self { condition, ..self }
    }

    /// Takes every combination of these values, which has a list for each argument.
    pub(super) fn over(self, values: &[&[f64]]) -> Self {
        let lists = self.arguments.iter().zip(values).map(|(kind, values)| {
            values.iter().map(|&x| kind.bits(Value::Real(x), Rounding::Nearest)).collect()
        });
        Self { inputs: Some(combinations(&lists.collect::<Vec<_>>())), ..self }
    }

    /// Takes these arguments before the others.
    pub(super) fn also(mut self, arguments: &[f64]) -> Self {
        let mut inputs = self.take_inputs();
        inputs.insert(0, self.encode(arguments));
        Self { inputs: Some(inputs), ..self }
    }

    /// Makes the samples. The reference gives `None` where nothing is promised.
    pub(super) fn gives(mut self, reference: impl Fn([Value; 4]) -> Option<Value>) -> Self {
        for arguments in self.take_inputs() {
            let kind = |at: usize| self.arguments.get(at).unwrap_or(&VOID);
            let value = reference(std::array::from_fn(|at| kind(at).value(arguments[at])));
            let expected = value.map(|value| self.result.bits(value, self.rounding));
            self.samples.extend(expected.map(|expected| Sample { arguments, expected }));
        }
        self
    }

    pub(super) fn integer(self, reference: impl Fn([i128; 4]) -> i128) -> Self {
        self.gives(|x| Some(Value::Integer(reference(x.map(Value::integer)))))
    }

    pub(super) fn real(self, reference: impl Fn([f64; 4]) -> f64) -> Self {
        self.gives(|x| Some(Value::Real(reference(x.map(Value::real)))))
    }

    /// The result is `a`, converted.
    pub(super) fn converts(self) -> Self {
        self.gives(|[a, ..]| Some(a))
    }

    /// The result is `a`, made whole and clamped. PTX's `cvt` says what becomes of a NaN.
    pub(super) fn saturates(self) -> Self {
        let (rounding, (least, most)) = (self.rounding, self.result.range());
        let is_wide = self.result.width() == 64 || self.arguments[0].width() == 64;
        let of_nan = if is_wide { 1 << (self.result.width() - 1) } else { 0 };
        self.gives(|[a, ..]| {
            let whole = rounding.to_whole(a.real());
            Some(Value::Integer(if whole.is_nan() {
                of_nan
            } else {
                (whole as i128).clamp(least, most)
            }))
        })
    }

    /// The result has the bits of `a`.
    pub(super) fn keeps_bits(mut self) -> Self {
        let sample = |arguments: [u64; 4]| Sample { arguments, expected: arguments[0] };
        self.samples = self.arguments[0].edges().iter().map(|&a| sample([a, 0, 0, 0])).collect();
        self
    }

    /// Makes a sample of each point, which is the arguments and then the result.
    pub(super) fn points<const N: usize>(mut self, points: &[[f64; N]]) -> Self {
        for point in points {
            let expected = self.result.bits(Value::Real(point[N - 1]), Rounding::Nearest);
            self.samples.push(Sample { arguments: self.encode(&point[..N - 1]), expected });
        }
        self
    }

    fn encode(&self, values: &[f64]) -> [u64; 4] {
        let bits = |at: usize| self.arguments[at].bits(Value::Real(values[at]), Rounding::Nearest);
        std::array::from_fn(|at| if at < values.len() { bits(at) } else { 0 })
    }

    fn take_inputs(&mut self) -> Vec<[u64; 4]> {
        self.inputs.take().unwrap_or_else(|| match self.arguments[..] {
            [only] => combinations(&[only.edges_towards(self.result)]),
            _ => combinations(&self.arguments.iter().map(|it| it.edges()).collect::<Vec<_>>()),
        })
    }

    /// How many arguments it takes.
    pub fn arity(&self) -> usize {
        self.arguments.len()
    }

    pub(super) fn function(&self, number: usize) -> String {
        let (expression, result) = (&self.expression, self.result.name());
        let mut text = format!("ROW({number}) {{\n#if {}\n", self.condition.unwrap_or("1"));
        for (kind, (name, bits)) in self.arguments.iter().zip(('a'..).zip('A'..)) {
            let _ = write!(text, "{0} {name} = as<{0}>({bits}); ", kind.name());
        }
        let claim = format!("\"{} has the type {result}\"", self.title());
        let _ = match self.samples.is_empty() {
            true => write!(
                text,
                "static_assert(Same<decltype({expression}), {result}>::value, {claim});"
            ),
            false => write!(
                text,
                "auto result = ({expression}); \
                 static_assert(Same<decltype(result), {result}>::value, {claim}); \
                 return {{1, as<u64>(result)}};"
            ),
        };
        text + "\n#endif\nreturn {}; }\n"
    }

    /// The expression, and its arguments' types.
    pub fn title(&self) -> String {
        let types: Vec<_> = self.arguments.iter().map(|kind| kind.name()).collect();
        format!("{} of ({})", self.expression, types.join(", "))
    }

    /// Describes the wrong ones among `results`, if there are any.
    pub fn complaint<'a>(
        &self,
        results: impl Iterator<Item = (&'a Sample, u64)>,
    ) -> Option<String> {
        const SHOWN: usize = 12;
        let is_wrong = |(sample, found): &(&Sample, u64)| {
            !self.result.agrees(*found, sample.expected, self.ulps)
        };
        let wrong: Vec<_> = results.filter(is_wrong).collect();
        let show = |kind: Type, bits: u64| match kind.value(bits) {
            Value::Integer(x) => format!("{bits:#x} ({x})"),
            Value::Real(x) => format!("{bits:#x} ({x:?})"),
            Value::Pair(x, y) => format!("{bits:#x} ({x:?}, {y:?})"),
        };
        let mut text = format!("{}: {} wrong", self.title(), wrong.len());
        for (sample, found) in wrong.iter().take(SHOWN) {
            text += "\n   ";
            for ((kind, bits), name) in self.arguments.iter().zip(sample.arguments).zip('a'..) {
                let _ = write!(text, " {name} = {},", show(*kind, bits));
            }
            let (expected, found) = (show(self.result, sample.expected), show(self.result, *found));
            let _ = write!(text, " expected {expected}, found {found}");
        }
        (!wrong.is_empty()).then_some(text)
    }
}

/// One value from each list. Combinations of the lists' early values come first.
fn combinations(lists: &[Vec<u64>]) -> Vec<[u64; 4]> {
    let total: usize = lists.iter().map(Vec::len).product();
    let places = |mut index: usize| {
        let mut places = [0; 4];
        for (place, list) in places.iter_mut().zip(lists) {
            (*place, index) = (index % list.len(), index / list.len());
        }
        places
    };
    // A prime stride visits distinct combinations, spread over all the lists.
    let stride = if total > MOST_SAMPLES { 7919 } else { 1 };
    let mut chosen: Vec<_> =
        (0..total.min(MOST_SAMPLES)).map(|at| places(at * stride % total)).collect();
    chosen.sort_by_key(|places| places.iter().max().copied());
    let values = |places: [usize; 4]| {
        std::array::from_fn(|at| lists.get(at).map_or(0, |list| list[places[at]]))
    };
    chosen.into_iter().map(values).collect()
}

//! C++ that nvcc takes and the other compilers refuse or read differently. dialect.h defines what
//! each is turned into.

use super::{Edit, Run};
use crate::lexer::is_identifier;

fn replace(at: usize, text: String) -> Option<Vec<Edit>> {
    Some(vec![Edit { tokens: at..at + 1, text }])
}

/// `alignas` among a declaration's specifiers, as in `extern __shared__ alignas(16) char bytes[]`.
/// The standard has no place for it there, but GNU's attribute may go anywhere among them.
pub(super) fn alignment(run: &Run<'_>, at: usize) -> Option<Vec<Edit>> {
    let end = run.closer(at + 1, "(")?;
    let starts_a_declaration = matches!(run.before(at), ";" | "{" | "}" | "]" | "define");
    let is_of_a_class = matches!(run.before(at), "struct" | "class" | "union" | "enum");
    let follows_the_name = matches!(run.word(end + 1), "[" | "=" | "{" | "(");
    let is_a_pack = run.before(end) == "...";
    if starts_a_declaration || is_of_a_class || follows_the_name || is_a_pack {
        return None;
    }
    replace(at, "__GPU_ALIGNAS".into())
}

/// `auto t = threadIdx`, which must make a `uint3`. Only NVIDIA's `threadIdx` is one already.
pub(super) fn copy_of_an_index(run: &Run<'_>, at: usize) -> Option<Vec<Edit>> {
    let name = at + 1 + usize::from(run.word(at + 1) == "const");
    let name_end = run.closer(name, "[").or(is_identifier(run.word(name)).then_some(name))?;
    let index = name_end + 2;
    let is_copied = matches!(run.before(index), "=" | "{" | "(")
        && matches!(run.word(index), "threadIdx" | "blockIdx" | "blockDim" | "gridDim")
        && matches!(run.word(index + 1), ";" | "}" | ")" | "," | "");
    is_copied.then(|| replace(index, format!("::__gpu::__copy_of({})", run.word(index))))?
}

/// The declaration of a binary operator. HIP's vector types have their own, which would make a use of
/// the user's ambiguous, so the user's is marked as the better one.
///
/// All declarations of a function must agree on the mark, and an alias or a macro can hide a vector
/// type. So every arithmetic operator that has two parameters is marked, whatever they are.
pub(super) fn operator(run: &Run<'_>, at: usize) -> Option<Vec<Edit>> {
    // In a macro, the symbol may be a parameter.
    let symbol = run.word(at + 1);
    let is_a_parameter =
        run.is_directive && is_identifier(symbol) && !["new", "delete"].contains(&symbol);
    let parameters = (at + 2..at + 5).find(|&at| !["##", "="].contains(&run.word(at)))?;
    if !(is_a_parameter || ["+", "-", "*", "/"].contains(&symbol)) || is_in_a_template_head(run, at)
    {
        return None;
    }
    run.closer(parameters, "(")?;
    let mut angles = 0;
    let has_two_parameters = run.directly_inside(parameters).any(|at| {
        angles += i32::from(run.word(at) == "<") - i32::from(run.word(at) == ">");
        angles == 0 && run.word(at) == ","
    });
    let mut name = at;
    while run.before(name) == "::" && is_identifier(run.before(name - 1)) {
        name -= 2;
    }
    let follows_a_type = match run.before(name) {
        "return" | "else" | "do" => false,
        last => is_identifier(last) || ["&", "*", ">", ""].contains(&last),
    };
    (has_two_parameters && follows_a_type)
        .then(|| replace(name, format!(" __GPU_USERS_OPERATOR {}", run.word(name))))?
}

/// Whether the declaration that has reached `at` began with `template`. A template loses to HIP's
/// operators whatever its mark, and the mark would part it from its specialisations.
fn is_in_a_template_head(run: &Run<'_>, at: usize) -> bool {
    const LONGEST_HEAD: usize = 200;
    let mut depth = 0;
    let earlier = run.tokens[..at].iter().rev().take(LONGEST_HEAD).map(|token| token.text);
    let mut declaration = earlier.take_while(|word| {
        depth += i32::from(*word == ")") - i32::from(*word == "(");
        depth > 0 || ![";", "{", "}"].contains(word)
    });
    declaration.any(|word| word == "template")
}

/// `float4 sum = {0}`. HIP's vectors are no aggregates, so they take all their fields or none.
pub(super) fn zeroed_vector(run: &Run<'_>, at: usize) -> Option<Vec<Edit>> {
    const FIELDS: [&str; 7] = ["char", "short", "int", "long", "longlong", "float", "double"];
    let field = run.word(at).strip_suffix(['1', '2', '3', '4'])?;
    if !FIELDS.contains(&field.trim_start_matches('u')) || !is_identifier(run.word(at + 1)) {
        return None;
    }
    let mut equals = at + 2;
    while let Some(end) = run.closer(equals, "[") {
        equals = end + 1;
    }
    let is_zero =
        |number: &str| number.trim_end_matches(['f', 'F', 'u', 'U', 'l', 'L']).parse() == Ok(0.0);
    match [0, 1, 2, 3].map(|after| run.word(equals + after)) {
        ["=", "{", number, "}"] if is_zero(number) => replace(equals + 2, String::new()),
        _ => None,
    }
}

/// `x = {};`, which is ambiguous for HIP's halves until the braces have a type.
pub(super) fn cleared(run: &Run<'_>, at: usize) -> Option<Vec<Edit>> {
    let name = run.before(at);
    let is_a_statement = is_identifier(name) && matches!(run.before(at - 1), ";" | "{" | "");
    (is_a_statement && [1, 2, 3].map(|after| run.word(at + after)) == ["{", "}", ";"])
        .then(|| replace(at, format!("= decltype(::__gpu::__copy_of({name}))")))?
}

#[cfg(test)]
mod tests {
    use crate::rewrite::for_target;

    fn is_changed(text: &str) -> bool {
        for_target("gfx942", text.into()) != text
    }

    #[test]
    fn only_what_other_compilers_refuse_is_respelled() {
        for text in [
            "static __shared__ /* tile */\n alignas (16) float x[4];",
            "#define ALIGNED alignas(16)",
            "float4 sums[2] = {0.0f};",
            "const auto t{blockIdx};",
            "half2 sum; sum = {};",
            "void operator+=(float2& a, float2 b);",
            "Complex ns::operator*(Complex, Complex) {}",
        ] {
            assert!(is_changed(text), "{text}");
            assert_eq!(for_target("sm_90", text.into()), text);
        }
        for text in [
            "puts(\"__shared__ alignas(16)\");",
            "struct alignas(8) S { alignas(4) char c; int x alignas(8) [2]; };",
            "float4 v = {0, 1, 2, 3}; template <class T> V<T> operator*(V<T> a, V<T> b);",
            "half2 sum = {}; struct { half x; } pair = {};",
            "auto x = threadIdx.x; auto& t = threadIdx;",
            "S operator*(Pair<A, B> other) const; S f() { return ns::operator*(a, b); }",
        ] {
            assert!(!is_changed(text), "{text}");
        }
    }
}

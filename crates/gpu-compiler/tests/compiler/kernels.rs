use gpu_compiler::Source;
use gpu_core::ErrorKind;

use crate::counting::{Counting, compile, signatures};

#[test]
fn one_compilation_finds_kernels_however_they_are_declared() {
    let source = Source::new(
        r#"#include <cuda_bf16.h>
           struct Pair { int a; double b; };
           extern "C" __global__ void types(const float* __restrict__, __nv_bfloat16*, const void*,
                                            size_t, __half, bool, Pair, float4*) {}
           static __global__ void __launch_bounds__(64) internal() {}
           namespace a::b { __device__ int count; __global__ void inner(volatile int*) {} }
           namespace { __global__ void unnamed(char) {} }
           template <class T> __global__ void scale(T*, T) {}
           #define MAKE(T) extern "C" __global__ void make_##T(T) {}
           MAKE(float) MAKE(short)
           #if 0
           namespace absent { MAKE(int) }
           #endif
           // __global__ void commented() {}"#,
    );
    let compiler = Counting::new("cpu");
    let image = gpu_compiler::compile(&compiler, &source.instantiate("scale<uint8_t>")).unwrap();
    let expected = [
        "a::b::inner(*mut i32)",
        "internal()",
        "make_float(f32)",
        "make_short(i16)",
        "scale<uint8_t>(*mut u8, u8)",
        "types(*const f32, *mut bf16, *const _, u64, f16, bool, struct of 16 bytes, *mut _)",
        "unnamed(i8)",
    ];
    assert_eq!(signatures(&image), expected);
    assert_eq!(compiler.take_runs(), 1);
    assert_eq!(image.kernel("scale< uint8_t >").unwrap().symbol, "_Z5scaleIhEvPT_S0_");
    assert_eq!(image.kernel("_ZN1a1b5innerEPVi").unwrap().name, "a::b::inner");
    assert_eq!(image.global_symbol("a::b::count"), "_ZN1a1b5countE");

    let unknown = image.kernel("scale<float>").unwrap_err();
    assert_eq!(unknown.kind(), ErrorKind::UnknownSymbol);
    assert!(
        unknown.message().contains("`make_short`") && unknown.message().contains("instantiate")
    );
}

#[test]
fn kernels_that_only_the_compiler_can_see_are_found_too() {
    let image = compile(
        r#"template <int N> __global__ void sized(int*) {}
           template __global__ void sized<4>(int*);
           __global__ void twin(int) {}
           __global__ void twin(float*) {}
           static __global__ void internal() {}
           #ifdef __CUDACC__
           #define NAME chosen
           #else
           #define NAME passed_over
           #endif
           extern "C" __global__ void NAME(double) {}"#,
    )
    .unwrap();
    let expected =
        ["chosen(f64)", "internal()", "sized<4>(*mut i32)", "twin(*mut f32)", "twin(i32)"];
    assert_eq!(signatures(&image), expected);
    assert_eq!(image.kernel("twin(float *)").unwrap().symbol, "_Z4twinPf");
}

#[test]
fn macros_that_grow_without_bound_do_not_hang_discovery() {
    let doubling: String = (0..60).map(|n| format!("#define M{} M{n} M{n}\n", n + 1)).collect();
    let source = format!(
        "__global__ void k() {{}}\n#if 0\n{doubling}#define F(x) F(x x)\nM60 F(F(F(\n#endif"
    );
    assert_eq!(signatures(&compile(source).unwrap()), ["k()"]);
}

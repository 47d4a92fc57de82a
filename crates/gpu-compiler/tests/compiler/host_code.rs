//! Files that hold the host's code too.

use gpu_compiler::{Image, Source};
use gpu_core::ErrorKind;

use crate::counting::{Counting, compile, signatures};

fn names(image: &Image) -> Vec<&str> {
    image.kernels().iter().map(|kernel| &*kernel.name).collect()
}

fn warnings(image: &Image) -> Vec<String> {
    image.warnings().iter().map(ToString::to_string).collect()
}

#[test]
fn every_kind_of_host_code_is_skipped_in_one_compilation() {
    let header = r#"
        #pragma once
        #include <iostream>
        #include <torch/extension.h>
        #ifdef __cplusplus
        extern "C" {
        #endif
        void launch(float* x, cudaStream_t stream);
        #ifdef __cplusplus
        }
        #endif
        namespace ops {
        constexpr int WIDTH = 4;
        struct Shape {
            int rows, columns;
            Shape(const torch::Tensor& tensor) : rows{tensor.size(0)}, columns{1} {}
            void print() const { std::cout << rows; }
            __host__ __device__ int size() const { return rows * columns * WIDTH; }
        };
        class Timer { cudaEvent_t event; public: ~Timer() { cudaEventDestroy(event); } };
        inline std::ostream& operator<<(std::ostream& out, Shape it) { return out << it.rows; }
        template <class T> struct Traits;
        template <> struct Traits<float> { static constexpr int one = 1; };
        template <> struct Traits<at::Half> { static constexpr int one = 1; };
        }"#;
    let source = r#"
        #include <vector>
        #include <cublas_v2.h>
        #include "ops.h"
        using namespace std;
        using namespace at;
        static cublasHandle_t handle;
        vector<float> x(100);
        ops::Timer timer;
        void size(vector<float>& x) { x.clear(); }
        DECLARE_SOMETHING(a, b)
        __global__ void fill(float* x, ops::Shape shape) { *x = shape.size() + ops::Traits<float>::one; }
        #define BOTH(T) __global__ void zero_##T(T* x) { *x = 0; } \
                        void run_##T(T* x) { zero_##T<<<1, 1>>>(x); }
        BOTH(int) BOTH(double)
        #ifdef __DRIVER_TYPES_H__
        static const char* name(cudaError_t error) { return cudaGetErrorName(error); }
        #endif
        int main() try {
            #pragma omp parallel for
            for (int i = 0; i < 2; i++) fill<<<1, 1>>>(nullptr, {});
        #if CUDART_VERSION < 9000
            old();
        #endif
        } catch (...) { return 1; }
        PYBIND11_MODULE(name, m) { m.def("size", &size); }"#;
    let compiler = Counting::new("cpu");
    let image =
        gpu_compiler::compile(&compiler, &Source::new(source).header("ops.h", header)).unwrap();
    assert_eq!(names(&image), ["fill", "zero_double", "zero_int"]);
    assert_eq!(image.kernels()[0].parameters[1].size, 8);
    assert_eq!((compiler.take_runs(), warnings(&image)), (1, vec![]));
}

#[test]
fn lines_stay_right_around_what_is_skipped() {
    let source = "#define PAIR(N) void run_##N() { N<<<1, 1>>>(); } __global__ void N() {}
        int main() {
            return 0;
        } static_assert(__LINE__ == 4);
        PAIR(
            first
        ) __global__ void second() { static_assert(__LINE__ == 7); oops; }";
    let error = compile(source).unwrap_err();
    assert!(
        error.message().contains("kernel.cu:7:") && error.message().contains("oops"),
        "{error}"
    );

    assert_eq!(names(&compile(source.replace("oops;", "")).unwrap()), ["first", "second"]);
}

#[test]
fn a_source_with_no_host_code_reaches_the_compiler_whole() {
    let error = compile("int unused() { return oops; } __global__ void k() {}").unwrap_err();
    assert!(error.message().contains("oops"), "{error}");
    // The CPU has the host's library, and kernels may use it there.
    let source = "#include <vector>
        int count; float cudaData;
        int total(int n) { return std::vector<int>(n).size() + std::max(n, 1); }
        __global__ void k(int* x) { *x = total(count) + cudaData; }";
    assert_eq!(signatures(&compile(source).unwrap()), ["k(*mut i32)"]);
}

#[test]
fn a_kernel_keeps_its_unmarked_helpers_and_constructors_beside_host_code() {
    let source = "struct Sum { int value; constexpr Sum() : value(7) {} };
        struct Odd { char a; Odd() : a(1) {} virtual void f() {} };
        int twice(int x) { return 2 * x; }
        __global__ void k(int* x) { static_assert(Sum().value == 7 && sizeof(Odd) == 16); *x = twice(*x); }
        int main() { k<<<1, 1>>>(0); }";
    assert_eq!(names(&compile(source).unwrap()), ["k"]);
}

#[test]
fn an_error_names_the_header_that_the_devices_code_needs() {
    for (header, parameter) in [
        ("<torch/extension.h>", "at::Half"),
        ("<cublas_v2.h>", "cublasOperation_t"),
        ("<framework/types.h>", "Scalar"),
    ] {
        let source = format!("#include {header}\n__global__ void k({parameter} x) {{}}");
        let error = compile(source).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Compile);
        assert!(error.message().contains(header.trim_matches(['<', '>'])), "{error}");
    }
}

#[test]
fn a_missing_header_of_the_users_is_a_warning() {
    let source =
        "#if 0\n#include \"other.h\"\n#endif\n#include \"config.h\"\n__global__ void k() {}";
    let [warning] = &warnings(&compile(source).unwrap())[..] else { panic!("not one warning") };
    assert!(warning.starts_with("kernel.cu:4: warning: `config.h`"), "{warning}");
}

#[test]
fn templates_get_the_instances_that_the_host_names() {
    let source = r#"
        namespace ops {
        typedef double real;
        template <class T, int N = 1> __global__ void scale(const T* x) {}
        template <int N> __global__ void chosen() { static_assert(N > 1); }
        template <class T> __global__ void unknown(T x) {}
        template <class T, int N> void launch(T* x) {
            constexpr int M = N + 1;
            scale<T, 2 * M><<<1, 1>>>(x);
            if constexpr (N > 1) { chosen<N><<<1, 1>>>(); } else if (x) x++; else {}
        }
        void run(short* shorts, void* any, int n) {
            scale<float><<<1, 1>>>(nullptr);
            { using real = char; scale<real, 3><<<1, 1>>>(nullptr); }
            scale<real, 3><<<1, 1>>>(nullptr);
            scale<<<1, (n)>>>(shorts + 1);
            scale<<<1, 1>>>(static_cast<const long*>(any));
            launch<int, 1>(nullptr);
            unknown<<<1, 1>>>(n * 0.5);
        }
        }"#;
    let image = compile(Source::new(source).instantiate("ops::scale<float>")).unwrap();
    let instances = ["char, 3", "double, 3", "float", "int, 4", "long, 1", "short, 1"];
    assert_eq!(names(&image), instances.map(|list| format!("ops::scale<{list}>")));
    let [chosen, unknown] = &warnings(&image)[..] else { panic!("{:?}", warnings(&image)) };
    assert!(
        chosen.starts_with("kernel.cu:5:") && chosen.contains("`ops::chosen<int N>`"),
        "{chosen}"
    );
    assert!(unknown.contains("instantiate(\"ops::unknown<...>\")"), "{unknown}");
}

#[test]
fn a_kernel_that_pytorch_dispatches_is_instantiated_for_float() {
    let source = r#"
        #include <torch/extension.h>
        #include <cufft.h>
        template <class T> __global__ void first(T* x, const cufftComplex* z) { *x = z->x; }
        void launch(torch::Tensor x) {
            AT_DISPATCH_FLOATING_TYPES_AND_HALF(x.scalar_type(), "first", [&] {
                first<scalar_t><<<1, 1>>>(x.data_ptr<scalar_t>(), nullptr);
            });
        }"#;
    let image = compile(Source::new(source)).unwrap();
    assert_eq!((names(&image), warnings(&image)), (vec!["first<float>"], vec![]));
}

#[test]
fn an_instance_that_is_extern_is_left_to_its_own_file() {
    let source = "template <int N> __global__ void fill(int* x) { *x = N; }
        template <int N> void launch(int* x) { fill<N><<<1, 1>>>(x); }
        extern template void launch<1>(int*);
        template void launch<2>(int*);";
    assert_eq!(names(&compile(source).unwrap()), ["fill<2>"]);
}

#[test]
fn a_launcher_is_followed_with_its_default_arguments() {
    let source = "template <int N> __global__ void fill(int* x) { *x = N; }
        template <int A = 8, int B = A + 1> void launch(int* x) { fill<B><<<1, 1>>>(x); }
        void run(int* x) { launch(x); launch<2>(x); launch<2, 5>(x); }";
    assert_eq!(names(&compile(source).unwrap()), ["fill<3>", "fill<5>", "fill<9>"]);
}

#[test]
fn a_host_function_may_share_its_name_with_one_that_a_kernel_calls() {
    let source = "#include <iostream>
        inline void log(int level) { std::cout << level; }
        __global__ void take(float* x) { *x = log(*x); }";
    assert_eq!(names(&compile(source).unwrap()), ["take"]);
}

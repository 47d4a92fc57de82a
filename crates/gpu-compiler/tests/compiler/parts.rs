//! Large sources, which are compiled a few kernels at a time.

use gpu_compiler::{DiskCache, Program, Source};

use crate::counting::{Counting, signatures};

/// A hundred kernels after `text`, which is enough to be split.
fn large(text: &str) -> Source {
    let kernels: Vec<_> = (0..100).map(|at| format!("MAKE({at})")).collect();
    let make = "#define MAKE(n) __global__ void k##n(int* x) { *x = n; }";
    Source::new(format!("{text}\n{make}\n{}", kernels.join(" ")))
}

fn checked(compiler: &Counting, source: &Source) -> gpu_core::Result<Program> {
    Program::new(DiskCache::new("", 0), compiler, source)
}

fn part_of(program: &Program, kernel: &str) -> usize {
    program.part_of(&program.listing().kernel(kernel).unwrap().symbol)
}

#[test]
fn every_kernel_is_listed_and_a_part_is_compiled_once_without_the_others() {
    let (dir, compiler) = (tempfile::tempdir().unwrap(), Counting::new("cpu"));
    // Only the making of code finds that there is no such function.
    let source = large("__device__ void absent(); __global__ void unlinked(char) { absent(); }");
    for runs in [1, 0] {
        let program =
            Program::new(DiskCache::new(dir.path(), 1 << 30), &compiler, &source).unwrap();
        let listed = signatures(program.listing());
        assert_eq!(
            (listed.len(), &*listed[0], &*listed[100]),
            (101, "k0(*mut i32)", "unlinked(i8)")
        );
        assert_eq!(compiler.take_runs(), runs);
        for _ in 0..2 {
            let part = program.part(Some(&compiler), part_of(&program, "k1")).unwrap();
            assert!(part.kernel("k1").is_ok() && part.kernels().len() < 20);
        }
        assert_eq!(compiler.take_runs(), runs);
        if runs == 0 {
            let error = program.part(Some(&compiler), part_of(&program, "unlinked")).unwrap_err();
            assert!(error.message().contains("absent"), "{error}");
        }
    }
}

#[test]
fn an_error_in_any_kernel_or_in_a_template_that_it_uses_is_reported_at_once() {
    let text = "template <int N> __device__ void f() {\nstatic_assert(N < 3, \"too large\"); }\n\
                __global__ void broken() { f<3>(); }";
    let error = checked(&Counting::new("cpu"), &large(text)).err().unwrap();
    assert!(error.message().contains("kernel.cu:2:") && error.message().contains("too large"));
}

#[test]
fn the_kernels_that_reach_a_variable_by_any_way_are_in_its_part() {
    let text = "static __device__ int plain; __device__ const char* pointer; __constant__ int setting;
        __device__ const int table[2] = {1, 2};
        __device__ int next() { static int count; return ++count; }
        struct Counter { __device__ int read() { return plain; } };
        __global__ void direct(int* x) { plain = *x; }
        __global__ void through_member(int* x) { *x = Counter().read(); }
        __global__ void through_local(int* x) { *x = next(); }
        __global__ void to_const(int* x) { *x = *pointer; }
        __global__ void constant(int* x) { *x = setting; }
        __global__ void free_of_them(int* x) { static const int own[] = {3, 4}; *x = table[*x] + own[*x]; }";
    let program = checked(&Counting::new("cpu"), &large(text)).unwrap();
    for kernel in ["direct", "through_member", "through_local", "to_const", "constant"] {
        assert_eq!(part_of(&program, kernel), Program::VARIABLES, "{kernel}");
    }
    assert_ne!(part_of(&program, "free_of_them"), Program::VARIABLES);
}

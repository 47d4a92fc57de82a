//! The sizes here are those at which NVRTC 13.0 starts to refuse the same sources for `sm_90`.

use gpu_compiler::{Source, TargetFeatures};
use gpu_core::{Backend, ErrorKind};

fn compile(source: Source) -> Result<(), String> {
    let compiler = gpu_cpu::CpuBackend::new().compiler("cpu").unwrap().unwrap();
    gpu_compiler::compile(&*compiler, &source).map(drop).map_err(|error| {
        assert_eq!(error.kind(), ErrorKind::Compile);
        error.message().into()
    })
}

fn refuses_above(bytes: usize, text: &str, causes: &[&str]) {
    compile(Source::new(text).define("N", bytes)).unwrap();
    let message = compile(Source::new(text).define("N", bytes + 1)).unwrap_err();
    assert!(causes.iter().all(|cause| message.contains(cause)), "{message}");
}

#[test]
fn static_shared_memory_is_limited_for_each_kernel_with_all_that_it_calls() {
    let text = "__shared__ volatile char common[32768];
        __attribute__((noinline)) __device__ int stage(int at) { common[at] = 1; return common[0]; }
        __global__ void other(int* x) { __shared__ volatile char own[49152]; *x = own[*x]; }
        __global__ void both(int* x) {
            __shared__ volatile char own[N];
            extern __shared__ char dynamic[];
            *x = own[*x] + stage(*x) + dynamic[*x];
        }";
    refuses_above(16384, text, &["`both(int*)`", "49153 bytes of static shared", "49152"]);
    compile(Source::new(text).define("N", 100_000).features(TargetFeatures::Architecture)).unwrap();
}

#[test]
fn constant_memory_is_limited_for_the_module() {
    let text =
        "__constant__ char used[N]; __constant__ char unused[32768]; __device__ char big[99999];
        __global__ void k(int* x) { *x = used[*x] + big[*x]; }";
    refuses_above(32768, text, &["`__constant__`", "65537", "65536"]);
}

#[test]
fn parameters_are_limited_with_their_padding() {
    let text = "struct Bytes { char all[N]; }; __global__ void k(char, int*, Bytes) {}";
    refuses_above(32764 - 16, text, &["parameters", "32764"]);
}

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use gpu_core::{Backend, DevicePtr, ErrorKind};

use crate::rig::Rig;

const SCHEDULING: &str = r#"
#define KERNEL extern "C" __global__ void
#define RANK ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x)
#define BLOCK ((blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x)
#define SIZE (blockDim.x * blockDim.y * blockDim.z)
KERNEL count(unsigned* out) { out[BLOCK * SIZE + RANK] += BLOCK * SIZE + RANK; }
KERNEL reverse(unsigned* out) {
    extern __shared__ unsigned slots[];
    slots[50000 + RANK] = BLOCK + RANK;
    __syncthreads();
    out[BLOCK * SIZE + RANK] = slots[50000 + SIZE - 1 - RANK];
}
KERNEL some_blocks_wait(unsigned* out) {
    out[BLOCK * SIZE + RANK] += BLOCK % 7 == 3 ? __syncthreads_count(1) : 1;
}
KERNEL some_exit(unsigned* out) {
    if (RANK % 3 == 0) return;
    out[RANK] = __syncthreads_count(1);
}
KERNEL halves(unsigned* out) {
    unsigned value = RANK;
    if (RANK % 32 < 16) value = __shfl_sync(0x0000ffff, value, 3, 32);
    else value = __shfl_sync(0xffff0000, __shfl_xor_sync(0xffff0000, value, 1), 20, 32);
    out[RANK] = value + __shfl_xor_sync(0xffffffff, value, 16);
}
KERNEL first_lanes(unsigned* out) {
    if (RANK < 32) out[RANK] = __reduce_add_sync(0xffffffff, RANK);
    __syncthreads();
}
KERNEL hand_over(unsigned* out) {
    if (RANK == SIZE - 1) atomicExch(out, 7);
    for (long long end = clock64() + 5000000000; !atomicAdd(out, 0) && clock64() < end;) __nanosleep(10);
    out[RANK] = out[0];
}
"#;

#[test]
fn threads_meet_correctly_however_they_diverge() {
    for warp_size in [32, 64] {
        let rig = Rig::new(|config| config.warp_size = warp_size);
        let module = &*rig.load(&rig.compile(SCHEDULING));
        let expect =
            |count: u32, value: &dyn Fn(u32) -> u32| (0..count).map(value).collect::<Vec<_>>();
        assert_eq!(
            rig.run(module, "count", (300, 5, 3), (7, 5, 3)).unwrap(),
            expect(4500 * 105, &|i| i)
        );
        assert_eq!(rig.run(module, "count", 1_100_000, 1).unwrap(), expect(1_100_000, &|i| i));
        let counts = expect(300 * 40, &|i| if i / 40 % 7 == 3 { 40 } else { 1 });
        assert_eq!(rig.run(module, "some_blocks_wait", (100, 3), 40).unwrap(), counts);
        let reversed = expect(9 * 1024, &|i| i / 1024 + 1023 - i % 1024);
        assert_eq!(rig.run(module, "reverse", 9, (16, 8, 8)).unwrap(), reversed);
        assert_eq!(
            rig.run(module, "some_exit", 1, 100).unwrap(),
            expect(100, &|i| (i % 3).min(1) * 66)
        );
        assert_eq!(
            rig.run(module, "halves", 1, 96).unwrap(),
            expect(96, &|i| i / 32 * 64 + 3 + 21)
        );
        assert_eq!(
            rig.run(module, "first_lanes", 1, 128).unwrap(),
            expect(128, &|i| u32::from(i < 32) * 496)
        );
        assert_eq!(rig.run(module, "hand_over", 1, 70).unwrap(), [7; 70]);
    }
}

#[test]
fn a_fault_names_its_cause_and_loses_only_its_own_device() {
    let source = r#"extern "C" __global__ void check(unsigned* out) {
                        __syncthreads();
                        assert(blockIdx.x != 5 || threadIdx.x != 9);
                    }"#;
    let (rig, other) = (Rig::new(|_| {}), Rig::new(|_| {}));
    let image = rig.compile(source);
    let module = rig.load(&image);
    let fault = rig.run(&*module, "check", 64, 32).unwrap_err();
    assert_eq!(fault.kind(), ErrorKind::DeviceLost);
    for part in ["`check`", "(5, 0, 0)", "thread 9", "kernel.cu:3", "blockIdx.x != 5"] {
        assert!(fault.message().contains(part), "{fault}");
    }
    assert_eq!(rig.run(&*module, "check", 1, 1).unwrap_err().message(), fault.message());
    assert_eq!(other.run(&*other.load(&image), "check", 5, 32).unwrap(), [0; 160]);
}

#[test]
fn each_load_has_its_own_variables_and_bad_images_are_refused() {
    let rig = Rig::new(|_| {});
    let image = rig.compile(
        r#"__device__ unsigned calls = 10;
           extern "C" __global__ void call(unsigned* out) { *out = ++calls; }"#,
    );
    let first = rig.load(&image);
    for round in 1..20 {
        assert_eq!(rig.run(&*first, "call", 1, 1).unwrap(), [10 + round]);
        assert_eq!(rig.run(&*rig.load(&image), "call", 1, 1).unwrap(), [11]);
    }
    assert_eq!(first.global("calls").unwrap().bytes, 4);

    let (code, wide) = (image.code(), Rig::new(|config| config.warp_size = 64));
    for (rig, bytes) in [(&rig, &b"text"[..]), (&rig, &code[..code.len() / 2]), (&wide, code)] {
        // SAFETY: the test compiled it.
        let error = unsafe { rig.device.load_module(bytes) }.err().unwrap();
        assert_eq!(error.kind(), ErrorKind::InvalidImage, "{error}");
    }
}

#[test]
fn kernels_may_have_names_that_the_c_library_uses() {
    let (rig, names) = (Rig::new(|_| {}), ["fadd", "gamma", "index", "random", "select"]);
    let kernel =
        |name| format!("extern \"C\" __global__ void {name}(int* out) {{ *out = __LINE__; }}\n");
    let module = rig.load(&rig.compile(names.map(kernel).concat() + "#include <algorithm>"));
    for (name, line) in names.into_iter().zip(1..) {
        assert_eq!(rig.run(&*module, name, 1, 1).unwrap(), [line]);
    }
}

#[test]
fn a_tile_can_be_cut_from_a_tile() {
    let rig = Rig::new(|_| {});
    let module = rig.load(&rig.compile(
        r#"#include <cooperative_groups.h>
           namespace cg = cooperative_groups;
           extern "C" __global__ void cut(unsigned* out) {
               const auto tile = cg::tiled_partition<4>(cg::tiled_partition<32>(cg::this_thread_block()));
               out[threadIdx.x] = 100 * tile.meta_group_size() + tile.meta_group_rank();
           }"#,
    ));
    let expected: Vec<_> = (0..64).map(|i| 800 + i % 32 / 4).collect();
    assert_eq!(rig.run(&*module, "cut", 1, 64).unwrap(), expected);
}

#[test]
fn a_load_that_passes_the_cache_sees_another_threads_store() {
    let rig = Rig::new(|_| {});
    let module = rig.load(&rig.compile(
        r#"extern "C" __global__ void poll(unsigned* out) {
               unsigned seen = 0;
               for (unsigned turn = 0; turn < 4000000000u && !seen; ++turn) seen = __ldcg(out + 1);
               __stcs(out, seen + __ldcv(out + 1));
               __stcg(out, __ldlu(out) + seen);
           }"#,
    ));
    let flags = [0, 0].map(AtomicU32::new);
    let address = DevicePtr::from_ptr(flags.as_ptr());
    rig.launch(&*module, "poll", [1.into(), 1.into()], address).unwrap();
    std::thread::sleep(Duration::from_millis(50));
    flags[1].store(7, Relaxed);
    rig.stream.synchronize().unwrap();
    assert_eq!(flags[0].load(Relaxed), 21);
}

#[test]
fn mistakes_that_a_gpu_shrugs_off_are_named_and_do_not_crash() {
    let source = r#"__device__ int put(unsigned* out) { *out = 1; }
                    extern "C" __global__ void forgets(unsigned* out) { put(out); }
                    extern "C" __global__ void divides(unsigned* out) { *out = 7 % *out; }"#;
    let image = Rig::new(|_| {}).compile(source);
    for (kernel, cause) in [("forgets", "cu:1: a function"), ("divides", "cu:3: an integer was")] {
        let rig = Rig::new(|_| {});
        let fault = rig.run(&*rig.load(&image), kernel, 1, 1).unwrap_err();
        assert!(
            fault.kind() == ErrorKind::DeviceLost && fault.message().contains(cause),
            "{fault}"
        );
    }

    let compiler = gpu_cpu::CpuBackend::new().compiler("cpu").unwrap().unwrap();
    let copy = "template <class T> __device__ int next(T t) { return t.x += 1; }
                __global__ void k(int* p) { p[next(threadIdx)] = threadIdx.x; }";
    let error = gpu_compiler::compile(&*compiler, &copy.into()).unwrap_err();
    assert!(error.message().contains("deleted"), "{error}");
}

#[test]
fn loading_runs_none_of_a_sources_code() {
    let compiler = gpu_cpu::CpuBackend::new().compiler("cpu").unwrap().unwrap();
    let kernel = r#"extern "C" __global__ void get(unsigned* out) { *out = x.value; }"#;
    for members in ["X() { *(volatile int*)8 = 1; }", "~X() { *(volatile int*)8 = 1; }"] {
        let source = format!("struct X {{ unsigned value; {members} }}; __device__ X x; {kernel}");
        let error = gpu_compiler::compile(&*compiler, &source.into()).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Compile && error.message().contains("initialiser"),
            "{error}"
        );
    }
    // CUDA allows those that are empty or constant.
    let rig = Rig::new(|_| {});
    for (members, value) in [("X() {} ~X() {}", 0), ("constexpr X() : value(6 * 7) {}", 42)] {
        let source = format!("struct X {{ unsigned value; {members} }}; __device__ X x; {kernel}");
        assert_eq!(rig.run(&*rig.load(&rig.compile(source)), "get", 1, 1).unwrap(), [value]);
    }
}

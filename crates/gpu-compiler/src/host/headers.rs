//! Which of the headers that are not the user's own a source really needs.

use std::collections::HashSet;

/// Headers that no kernel needs unless it has a *telltale* word of theirs. Each entry is how their
/// names start, and those words. A `*` stands for any ending.
const HOST_HEADERS: &[(&str, &str)] = &[
    ("ATen/ c10/ torch/ THC/ pybind11/ Python.h", "at:: c10:: torch:: py::"),
    ("tensorflow/ paddle/ caffe2/", "tensorflow:: paddle:: caffe2::"),
    ("thrust/", "thrust::"),
    ("cub/device/", ""),
    ("cublas", "cublas* CUBLAS*"),
    ("cudnn", "cudnn* CUDNN*"),
    ("cufft", "cufftXt* cufftCallback* CUFFT*"),
    ("curand", "curand*"),
    ("cusolver cusparse", "cusolver* cusparse*"),
    ("nccl", "nccl*"),
    ("nvml nvrtc nvtx nvToolsExt npp nvjpeg nvJitLink", ""),
    ("cuda_profiler cudaProfiler cuda_gl_ cudaGL cuda_egl_ cudaEGL cuda_d3d cuda_occupancy", ""),
    ("GL/ GLFW/ EGL/ X11/ vulkan/ windows.h", ""),
    ("iostream", "cout cerr clog"),
];
/// How the system's other headers for the host start.
const SYSTEM: &str = "sys/ arpa/ netinet/ netdb.h unistd.h fcntl.h getopt.h dirent.h dlfcn.h malloc.h mpi.h omp.h pthread.h";
/// C++'s and C's. The telltale of each is its own name, as in `std::vector`.
const STANDARD: &str = "any atomic bitset cctype cerrno charconv chrono clocale codecvt complex \
    condition_variable csetjmp csignal cstdarg ctime ctype.h cwchar deque errno.h exception execution \
    filesystem format forward_list fstream future iomanip ios iosfwd istream iterator list locale map \
    memory memory.h mutex numeric optional ostream queue random regex set shared_mutex signal.h sstream \
    stack stdarg.h stdexcept streambuf string string_view system_error thread time.h typeindex typeinfo \
    unordered_map unordered_set valarray variant vector";
/// What a host's header would have brought along, after the words that show the need for it.
const BROUGHT_ALONG: &[(&str, &str)] = &[
    ("half half2 __half __half2", "cuda_fp16.h"),
    ("__nv_bfloat16 __nv_bfloat162 nv_bfloat16 nv_bfloat162", "cuda_bf16.h"),
    ("cuComplex cuFloatComplex cuDoubleComplex cufftComplex cufftDoubleComplex", "cuComplex.h"),
    ("numeric_limits", "limits"),
    ("std", "type_traits"),
    ("std::pair std::make_pair std::swap std::forward std::move std::declval", "utility"),
    ("std::clamp std::min std::max", "algorithm"),
];

/// What becomes of an `#include`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Inclusion {
    /// The device's code shows a need for it, so the compiler must find it.
    Needed,
    /// It is included if the compiler finds it.
    Optional,
    /// It is the host's, so the [`substitute`] is included in its place.
    Omitted,
}

/// The `tokens` of some code, and its qualified names in the forms `torch::` and `std::vector`.
pub(crate) fn telltales<'a>(tokens: impl Iterator<Item = &'a str>) -> HashSet<String> {
    let tokens: Vec<_> = tokens.collect();
    let qualified = tokens.windows(3).filter(|it| it[1] == "::").flat_map(|it| [&it[..2], it]);
    let all: HashSet<_> = tokens.chunks(1).chain(qualified).collect();
    all.into_iter().map(<[_]>::concat).collect()
}

/// The fate of the header `name`, given the [`telltales`] of the device's code.
///
/// With `keeps_standard`, the compiler has the system's headers and the source has no code for the
/// host. Its kernels may then use anything that those headers declare.
pub(crate) fn inclusion(name: &str, words: &HashSet<String>, keeps_standard: bool) -> Inclusion {
    let is_used = |telltale: &str| match telltale.strip_suffix('*') {
        Some(start) => words.iter().any(|word| word.starts_with(start)),
        None => words.contains(telltale),
    };
    let starts_with_any = |starts: &str| starts.split(' ').any(|start| name.starts_with(start));
    let is_needed = match HOST_HEADERS.iter().find(|(starts, _)| starts_with_any(starts)) {
        Some((_, telltales)) => telltales.split(' ').any(is_used),
        None if !keeps_standard
            && (starts_with_any(SYSTEM) || STANDARD.split(' ').any(|it| it == name)) =>
        {
            is_used(&format!("std::{name}"))
        }
        None => return Inclusion::Optional,
    };
    if is_needed { Inclusion::Needed } else { Inclusion::Omitted }
}

/// The text that stands in for every omitted header, for code that `uses` some words.
pub(crate) fn substitute(uses: impl Fn(&str) -> bool) -> String {
    let needed = BROUGHT_ALONG.iter().filter(|(words, _)| words.split(' ').any(&uses));
    needed.map(|(_, header)| format!("#include <{header}>\n")).collect()
}

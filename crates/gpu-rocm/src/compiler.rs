use std::path::PathBuf;
use std::sync::OnceLock;

use gpu_core::support::{Rtc, list_included_files};
use gpu_core::{CompileRequest, Compiled, Compiler, CompilerFile, ErrorKind, Library, Result};
use hip_runtime_sys::hiprtc::Hiprtc;

use crate::{comgr, exit, stand_in};

const OPTIONS: [&str; 5] = [
    "-std=c++17",
    "-O3",
    "-fno-strict-aliasing",
    "-Wno-c++11-narrowing",
    // HIP's `<=` and `>=` of halves hold for a NaN. The dialect defines every operator in their place.
    "-D__HIP_NO_HALF_OPERATORS__=1",
];

/// The lanes in a wave. HIP's own macro for this is deprecated, and its `warpSize` is no constant.
fn warp_size(architecture: &str, options: &[String]) -> u32 {
    let chosen = options.iter().rfind(|option| option.ends_with("wavefrontsize64"));
    let is_wide = chosen.is_some_and(|option| option == "-mwavefrontsize64");
    if architecture.starts_with("gfx1") && !is_wide { 32 } else { 64 }
}

/// The compiler for an `architecture` such as `gfx942` or `gfx942:sramecc+:xnack-`.
pub(crate) fn compiler(architecture: &str) -> Result<Option<Box<dyn Compiler>>> {
    let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || ":+-".contains(letter);
    let is_ours = architecture
        .strip_prefix("gfx")
        .is_some_and(|rest| !rest.is_empty() && rest.chars().all(is_allowed));
    Ok(is_ours.then(|| {
        let library = CompilerFile::library(Hiprtc::candidates());
        let beside =
            library.as_ref().and_then(|file| Some(file.path().parent()?.parent()?.join("include")));
        let include_dir = beside.filter(|dir| dir.join("hip").is_dir());
        Box::new(RocmCompiler { architecture: architecture.into(), library, include_dir }) as _
    }))
}

struct RocmCompiler {
    architecture: String,
    library: Option<CompilerFile>,
    /// For headers that have no stand-in. HIP's own are built into hiprtc, and the installed files
    /// would declare everything again.
    include_dir: Option<PathBuf>,
}

// SAFETY: the code is hiprtc's, whole.
unsafe impl Compiler for RocmCompiler {
    fn architecture(&self) -> &str {
        &self.architecture
    }

    fn identity(&self) -> Option<String> {
        // hiprtc is a front for comgr, which holds the compiler, and takes options from these.
        // The libraries load once, so an upgrade under this process must not change the answer.
        static LIBRARIES: OnceLock<String> = OnceLock::new();
        let library = self.library.as_ref()?;
        let libraries = LIBRARIES.get_or_init(|| {
            let comgr = CompilerFile::library(comgr::candidates());
            format!("{} {:?}", library.identity(), comgr.as_ref().map(CompilerFile::identity))
        });
        let extra =
            ["HIPRTC_COMPILE_OPTIONS_APPEND", "HIPRTC_LINK_OPTIONS_APPEND"].map(std::env::var_os);
        Some(format!("{libraries} {extra:?} {OPTIONS:?}"))
    }

    fn prelude(&self) -> &str {
        concat!(
            include_str!("../include/prelude.h"),
            include_str!("../include/replaced.h"),
            include_str!("../include/indices.h")
        )
    }

    fn compile(&self, request: &CompileRequest) -> Result<Compiled> {
        let mut options = vec![format!("--offload-arch={}", self.architecture)];
        options.extend(OPTIONS.map(String::from));
        options
            .push(format!("-D__GPU_WARP_SIZE={}", warp_size(&self.architecture, &request.options)));
        options.extend(request.options.iter().filter_map(|option| match option.as_str() {
            "--use_fast_math" | "-use_fast_math" => Some("-fgpu-approx-transcendentals".into()),
            "--expt-relaxed-constexpr" => None,
            _ => Some(option.clone()),
        }));
        options.extend(self.include_dir.iter().map(|dir| format!("-I{}", dir.display())));
        let _admitted = exit::COMPILATIONS.admit()?;
        let compile = || {
            let hiprtc = hiprtc()?;
            comgr::check_architecture(&self.architecture)?;
            // Loading registers destructors, and so does compiling.
            exit::COMPILATIONS.renew_handler();
            let compiled = hiprtc.compile(c"unit.hip", request, &options);
            exit::COMPILATIONS.renew_handler();
            compiled
        };
        // hiprtc has thread-locals of its own, and we cannot tell when this thread's are gone.
        // SAFETY: the closure holds only shared references to plain data.
        let mut compiled = unsafe { stand_in::run(compile) }?;
        list_included_files(&mut compiled, request, self.include_dir.as_slice());
        Ok(compiled)
    }
}

/// The process's one copy, loaded on first use.
fn hiprtc() -> Result<&'static Rtc> {
    static LOADED: OnceLock<Result<Rtc>> = OnceLock::new();
    let load = || {
        let path = Hiprtc::open()?.1;
        // SAFETY: the file is AMD's compiler. `Hiprtc` declares the same functions, and is checked
        // against its header.
        unsafe {
            let library = Library::open("hiprtc", [path], ErrorKind::CompilerUnavailable, "")?;
            Rtc::load(&library, "hiprtc", &["Code"])
        }
    };
    LOADED.get_or_init(load).as_ref().map_err(Clone::clone)
}

//! The CPU backend's compiler, with a count of its runs.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use gpu_compiler::{Image, Source};
use gpu_core::{Backend, CompileRequest, Compiled, Compiler, Result};

pub(crate) struct Counting {
    inner: Box<dyn Compiler>,
    runs: AtomicUsize,
    pub(crate) identity: &'static str,
    /// Options of its own, which no cache sees.
    pub(crate) options: Vec<String>,
}

impl Counting {
    pub(crate) fn new(architecture: &str) -> Self {
        let inner = gpu_cpu::CpuBackend::new().compiler(architecture).unwrap().unwrap();
        Self { inner, runs: AtomicUsize::new(0), identity: "1.0", options: Vec::new() }
    }

    /// The runs since this was last called.
    pub(crate) fn take_runs(&self) -> usize {
        self.runs.swap(0, Relaxed)
    }
}

// SAFETY: it forwards to a real compiler.
unsafe impl Compiler for Counting {
    fn architecture(&self) -> &str {
        self.inner.architecture()
    }

    fn identity(&self) -> Option<String> {
        Some(self.identity.into())
    }

    fn prelude(&self) -> &str {
        self.inner.prelude()
    }

    fn has_header(&self, name: &str) -> bool {
        self.inner.has_header(name)
    }

    fn compile(&self, request: &CompileRequest) -> Result<Compiled> {
        self.runs.fetch_add(1, Relaxed);
        let mut request = request.clone();
        request.options.extend_from_slice(&self.options);
        self.inner.compile(&request)
    }
}

pub(crate) fn compile(source: impl Into<Source>) -> Result<Image> {
    gpu_compiler::compile(&Counting::new("cpu"), &source.into())
}

pub(crate) fn signatures(image: &Image) -> Vec<String> {
    image.kernels().iter().map(ToString::to_string).collect()
}

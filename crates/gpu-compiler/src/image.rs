use std::fmt;
use std::sync::Arc;

use gpu_core::{Error, ErrorKind, Parameter, Result};

use crate::{Warning, names};

/// One kernel of an [`Image`]. It displays as its signature: `scale(*mut f32, u32)`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KernelInfo {
    /// Its name in C++, such as `ns::scale<float>`. An overloaded kernel's ends with its parameters.
    pub name: String,
    /// What [`Module::kernel`](gpu_core::Module::kernel) takes.
    pub symbol: String,
    /// Its parameters, in order.
    pub parameters: Vec<Parameter>,
}

impl KernelInfo {
    /// Describes a kernel, for [`Image::new`].
    pub fn new(
        name: impl Into<String>,
        symbol: impl Into<String>,
        parameters: Vec<Parameter>,
    ) -> Self {
        Self { name: name.into(), symbol: symbol.into(), parameters }
    }
}

impl fmt::Display for KernelInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parameters: Vec<_> = self.parameters.iter().map(Parameter::to_string).collect();
        let overloaded = self.name.ends_with(')').then(|| names::plain(&self.symbol));
        write!(f, "{}({})", overloaded.as_ref().unwrap_or(&self.name), parameters.join(", "))
    }
}

/// Code for one architecture, with its kernels' names and signatures. Cloning it is cheap.
#[derive(Clone)]
pub struct Image(Arc<Parts>, Arc<[Warning]>);

/// Warnings do not count, so an image equals itself after a trip through a bundle.
impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Image {}

#[derive(PartialEq, Eq)]
struct Parts {
    architecture: String,
    code: Vec<u8>,
    kernels: Vec<KernelInfo>,
    variables: Vec<(String, String)>,
}

impl Image {
    /// Describes code that was made some other way.
    pub fn new(architecture: impl Into<String>, code: Vec<u8>, kernels: Vec<KernelInfo>) -> Self {
        Self::from_parts(architecture.into(), code, kernels, Vec::new())
    }

    pub(crate) fn from_parts(
        architecture: String,
        code: Vec<u8>,
        kernels: Vec<KernelInfo>,
        variables: Vec<(String, String)>,
    ) -> Self {
        Self(Arc::new(Parts { architecture, code, kernels, variables }), Arc::default())
    }

    /// Adds the warnings about its source, and sends each to `tracing`.
    pub(crate) fn warned(self, warnings: &[Warning]) -> Self {
        for Warning { file, line, message } in warnings {
            tracing::warn!(file, line, architecture = self.architecture(), "{message}");
        }
        Self(self.0, warnings.into())
    }

    /// What it was compiled for.
    pub fn architecture(&self) -> &str {
        &self.0.architecture
    }

    /// What [`Device::load_module`](gpu_core::Device::load_module) takes.
    pub fn code(&self) -> &[u8] {
        &self.0.code
    }

    /// Whether its kernels may reach variables of their module.
    #[doc(hidden)]
    pub fn may_have_variables(&self) -> bool {
        crate::listing::may_have_variables(self.code())
    }

    /// Its kernels.
    pub fn kernels(&self) -> &[KernelInfo] {
        &self.0.kernels
    }

    /// What may be wrong with its source on this architecture. A bundle's file does not keep these.
    pub fn warnings(&self) -> &[Warning] {
        &self.1
    }

    /// Finds a kernel by its C++ name, in which spaces do not matter, or by its symbol.
    ///
    /// # Errors
    ///
    /// [`UnknownSymbol`](ErrorKind::UnknownSymbol), which lists the kernels that are present.
    pub fn kernel(&self, name: &str) -> Result<&KernelInfo> {
        let kernels = || self.kernels().iter();
        let exact = kernels().find(|kernel| kernel.name == name || kernel.symbol == name);
        exact.or_else(|| kernels().find(|kernel| names::same(&kernel.name, name))).ok_or_else(
            || {
                let present: Vec<_> =
                    kernels().map(|kernel| format!("`{}`", kernel.name)).collect();
                let present = if present.is_empty() { "none".into() } else { present.join(", ") };
                let mut message =
                    format!("there is no kernel `{name}`. Kernels present: {present}");
                if name.contains('<') {
                    message += ". A template must be instantiated: see `Source::instantiate`";
                }
                Error::new(ErrorKind::UnknownSymbol, message)
            },
        )
    }

    /// What [`Module::global`](gpu_core::Module::global) takes for the variable with this C++ name:
    /// the name itself unless it is known to be mangled.
    pub fn global_symbol<'a>(&'a self, name: &'a str) -> &'a str {
        let variable = self.mangled_globals().iter().find(|(known, _)| names::same(known, name));
        variable.map_or(name, |(_, symbol)| symbol)
    }

    /// The C++ name and the symbol of each variable for which the two differ.
    #[doc(hidden)]
    pub fn mangled_globals(&self) -> &[(String, String)] {
        &self.0.variables
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Image")
            .field("architecture", &self.architecture())
            .field("code_bytes", &self.code().len())
            .field("kernels", &self.kernels())
            .finish()
    }
}

use gpu_core::support::Setting;
use gpu_core::{Error, ErrorKind, Result};

const MAX_DEVICES: usize = 64;

/// What the CPU backend's devices are like. Most settings are for testing programs that are meant
/// for GPUs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CpuConfig {
    /// How many devices there are, from 1 (the default) to 64. They share the host's cores.
    /// `GPU_CPU_DEVICES` sets it.
    pub devices: usize,
    /// The bytes of memory that each device has, whatever the host has free. `GPU_CPU_MEMORY` sets
    /// it. By default the devices share what the host and the process's control groups leave free.
    pub memory_limit: Option<u64>,
    /// Threads in a warp: 32 (the default) or 64. `GPU_CPU_WARP_SIZE` sets it.
    pub warp_size: u32,
    /// Whether the host may touch managed memory while kernels run, as it may by default. If not,
    /// a host access that breaks the [`Attachment`](gpu_core::Attachment) rule faults, and kernels
    /// reach managed memory only through addresses in their arguments. `GPU_CPU_MANAGED` sets it,
    /// to `concurrent` or `exclusive`.
    pub concurrent_managed_access: bool,
    /// The seed of random delays before streams' operations, which bring out ordering bugs.
    /// `GPU_CPU_JITTER` sets it.
    pub jitter: Option<u64>,
}

impl Default for CpuConfig {
    fn default() -> Self {
        Self {
            devices: 1,
            memory_limit: None,
            warp_size: 32,
            concurrent_managed_access: true,
            jitter: None,
        }
    }
}

impl CpuConfig {
    pub(crate) fn from_variables(read: impl Fn(&'static str) -> Setting<'static>) -> Result<Self> {
        let default = Self::default();
        let config = Self {
            devices: read("GPU_CPU_DEVICES").number()?.unwrap_or(default.devices),
            memory_limit: read("GPU_CPU_MEMORY").number()?,
            warp_size: read("GPU_CPU_WARP_SIZE").number()?.unwrap_or(default.warp_size),
            concurrent_managed_access: read("GPU_CPU_MANAGED")
                .choice(&[("concurrent", true), ("exclusive", false)])?
                .unwrap_or(default.concurrent_managed_access),
            jitter: read("GPU_CPU_JITTER").number()?,
        };
        config.checked()
    }

    pub(crate) fn checked(self) -> Result<Self> {
        if !(1..=MAX_DEVICES).contains(&self.devices) {
            Err(bad("the device count (GPU_CPU_DEVICES)", self.devices, "from 1 to 64"))
        } else if !matches!(self.warp_size, 32 | 64) {
            Err(bad("the warp size (GPU_CPU_WARP_SIZE)", self.warp_size, "32 or 64"))
        } else {
            Ok(self)
        }
    }
}

fn bad(setting: &str, value: impl std::fmt::Display, expected: &str) -> Error {
    Error::new(
        ErrorKind::InvalidArgument,
        format!("{setting} is `{value}`, but must be {expected}"),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<CpuConfig> {
        CpuConfig::from_variables(|asked| {
            Setting::new(asked, if asked == name { value } else { "" })
        })
    }

    #[test]
    fn variables_ignore_case_and_spaces() {
        assert!(!with("GPU_CPU_MANAGED", " Exclusive ").unwrap().concurrent_managed_access);
        assert_eq!(with("GPU_CPU_MEMORY", "4096\n").unwrap().memory_limit, Some(4096));
        assert_eq!(with("GPU_CPU_DEVICES", "").unwrap(), CpuConfig::default());
    }

    #[test]
    fn a_bad_value_is_named_with_its_variable() {
        for (name, value) in [
            ("GPU_CPU_DEVICES", "0"),
            ("GPU_CPU_MEMORY", "-1"),
            ("GPU_CPU_WARP_SIZE", "48"),
            ("GPU_CPU_MANAGED", "yes"),
            ("GPU_CPU_JITTER", "on"),
        ] {
            let error = with(name, value).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert!(error.message().contains(name) && error.message().contains(value), "{error}");
        }
    }
}

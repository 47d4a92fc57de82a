//! The backend's choices, and the variables that make them when the program does not.

use std::ffi::OsStr;

use gpu_core::{Error, ErrorKind, Result};

/// Where stream-ordered allocations come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pools {
    /// HIP's memory pools, where the device has them.
    Hip,
    /// Not from HIP's pools: devices do not claim them, and the runtime pools plain `hipMalloc`.
    Off,
}

/// Which kind of event a device makes for other processes. Either kind can always be imported.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum IpcEvents {
    /// This library's, which leave no files and tell importers when the producer has exited. Only
    /// this library can import them.
    Own,
    /// HIP's, whose handle any program can pass to `hipIpcOpenEventHandle`. On HIP 6, making one
    /// needs hiprtc, and one that is never dropped leaves a file in `/dev/shm`.
    Hip,
}

impl Pools {
    pub(crate) fn from_environment() -> Result<Self> {
        from_environment("GPU_ROCM_POOLS", [("on", Self::Hip), ("off", Self::Off)])
    }
}

impl IpcEvents {
    pub(crate) fn from_environment() -> Result<Self> {
        from_environment("GPU_ROCM_IPC_EVENTS", [("own", Self::Own), ("hip", Self::Hip)])
    }
}

fn from_environment<T>(variable: &str, choices: [(&str, T); 2]) -> Result<T> {
    choose(variable, &std::env::var_os(variable).unwrap_or_default(), choices)
}

/// The choice that `value` names. An empty value names the first.
fn choose<T>(variable: &str, value: &OsStr, choices: [(&str, T); 2]) -> Result<T> {
    let [first, second] = [choices[0].0, choices[1].0];
    let chosen = choices.into_iter().find(|(name, _)| value.is_empty() || value == *name);
    chosen.map(|(_, choice)| choice).ok_or_else(|| {
        let message = format!("{variable} is {value:?}: it must be `{first}` or `{second}`");
        Error::new(ErrorKind::InvalidArgument, message)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unset_variable_is_the_default_and_a_misspelt_one_is_an_error() {
        let choose = |value: &str| choose("X", value.as_ref(), [("on", 1), ("off", 2)]);
        assert_eq!(["", "on", "off"].map(|value| choose(value).unwrap()), [1, 1, 2]);
        assert_eq!(choose("of").unwrap_err().message(), "X is \"of\": it must be `on` or `off`");
    }
}

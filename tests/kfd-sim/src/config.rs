//! The simulated machine, from the environment.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result};

pub(crate) const MOST_GPUS: usize = 16;

pub(crate) struct Architecture {
    pub(crate) name: &'static str,
    pub(crate) target_version: u64,
    pub(crate) device_id: u64,
    pub(crate) wave_size: u64,
}

const ARCHITECTURES: [Architecture; 3] = [
    Architecture { name: "gfx90a", target_version: 90010, device_id: 0x740f, wave_size: 64 },
    Architecture { name: "gfx942", target_version: 90402, device_id: 0x74a1, wave_size: 64 },
    Architecture { name: "gfx1100", target_version: 110000, device_id: 0x744c, wave_size: 32 },
];

pub(crate) struct Config {
    /// `KFD_SIM_DIR`: where the topology's files go.
    pub(crate) folder: PathBuf,
    /// `KFD_SIM_SOCKETS`.
    pub(crate) sockets: u64,
    /// `KFD_SIM_GPUS`, in all.
    pub(crate) gpus: u64,
    /// `KFD_SIM_ARCH`.
    pub(crate) architecture: &'static Architecture,
    /// `KFD_SIM_MEMORY_MIB`, in bytes: each GPU's memory.
    pub(crate) memory: u64,
    /// `KFD_SIM_REFUSE_MIB`, in bytes: device allocations this large fail, whatever is free.
    pub(crate) refuse_from: u64,
}

/// The configuration. A bad one ends the process, since the driver has no way to explain it.
pub(crate) fn get() -> &'static Config {
    static CONFIG: OnceLock<Config> = OnceLock::new();
    CONFIG.get_or_init(|| read().unwrap_or_else(|error| exit(&error)))
}

pub(crate) fn exit(error: &anyhow::Error) -> ! {
    eprintln!("kfd-sim: {error:#}");
    // SAFETY: it only ends the process. Exit handlers would call back into a half-started runtime.
    unsafe { libc::_exit(2) }
}

fn read() -> Result<Config> {
    let name = std::env::var("KFD_SIM_ARCH").unwrap_or("gfx942".into());
    let known = ARCHITECTURES.map(|architecture| architecture.name);
    let architecture = ARCHITECTURES.iter().find(|architecture| architecture.name == name);
    Ok(Config {
        folder: std::env::var_os("KFD_SIM_DIR").context("KFD_SIM_DIR is not set")?.into(),
        sockets: number("KFD_SIM_SOCKETS", 1..=8, 1)?,
        gpus: number("KFD_SIM_GPUS", 1..=MOST_GPUS as u64, 1)?,
        architecture: architecture
            .with_context(|| format!("KFD_SIM_ARCH is `{name}`, not one of {known:?}"))?,
        memory: number("KFD_SIM_MEMORY_MIB", 64..=1 << 20, 4096)? << 20,
        refuse_from: number("KFD_SIM_REFUSE_MIB", 1..=1 << 30, 1 << 30)? << 20,
    })
}

fn number(variable: &str, allowed: RangeInclusive<u64>, default: u64) -> Result<u64> {
    let Some(text) = std::env::var_os(variable) else { return Ok(default) };
    let value = text.to_str().and_then(|text| text.parse().ok()).filter(|n| allowed.contains(n));
    value.with_context(|| format!("{variable} is {text:?}, not a number in {allowed:?}"))
}

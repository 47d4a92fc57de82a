//! Which device each of cudarc's ordinals means.

use gpu_runtime::{Compiler, Device, DeviceInfo, Error, ErrorKind, Result};

/// The devices in the order of their ordinals, none of them opened. There is at least one.
///
/// They are those of the first backend that has a GPU. `GPU_DEVICE` names another backend, or one device.
pub(crate) fn all() -> Result<Vec<DeviceInfo>> {
    let named = std::env::var_os("GPU_DEVICE").unwrap_or_default();
    let named = named.to_string_lossy().trim().to_lowercase();
    let mut reasons = String::new();
    for backend in gpu_runtime::backends()? {
        if backend.name() == named {
            return backend.devices();
        }
        if !matches!(&*named, "" | "auto") {
            continue;
        }
        match backend.devices() {
            Ok(devices) if devices.iter().any(|it| !it.is_host) => return Ok(devices),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::BackendUnavailable => {
                reasons += &format!("\n{}: {error}", backend.name());
            }
            Err(error) => return Err(error),
        }
    }
    if !matches!(&*named, "" | "auto") {
        let explain = |it: Error| it.restate(it.kind(), format!("GPU_DEVICE is `{named}`: {it}"));
        return Ok(vec![Device::open("auto").map_err(explain)?.info().clone()]);
    }
    let message =
        format!("there is no GPU. To run kernels on the CPU, set GPU_DEVICE=cpu.{reasons}");
    Err(Error::new(ErrorKind::BackendUnavailable, message))
}

pub(crate) fn info(ordinal: usize) -> Result<DeviceInfo> {
    let all = all()?;
    all.get(ordinal).cloned().ok_or_else(|| {
        let each = all.iter().enumerate().map(|(at, it)| format!("{at} is {it} ({})", it.name));
        let present = each.collect::<Vec<_>>().join(", ");
        Error::new(ErrorKind::UnknownDevice, format!("there is no device {ordinal}: {present}"))
    })
}

pub(crate) fn open(ordinal: usize) -> Result<Device> {
    Device::open(&info(ordinal)?.to_string())
}

pub(crate) fn compiler(info: &DeviceInfo) -> Result<Box<dyn Compiler>> {
    let backend = gpu_runtime::backends()?.into_iter().find(|it| it.name() == info.backend);
    let compiler = backend.map(|it| it.device_compiler(info)).transpose()?.flatten();
    compiler.ok_or_else(|| {
        Error::new(ErrorKind::CompilerUnavailable, format!("{info} has no compiler"))
    })
}

pub(crate) fn is_nvidia(info: &DeviceInfo) -> bool {
    info.backend == "cuda"
}

/// Such as `(9, 0)`. Other devices have that of the `__CUDA_ARCH__` that their kernels see.
pub(crate) fn compute_capability(info: &DeviceInfo) -> (i32, i32) {
    let digits = info.architecture.strip_prefix("sm_").and_then(|it| it.parse::<i32>().ok());
    digits.map_or((8, 0), |it| (it / 10, it % 10))
}

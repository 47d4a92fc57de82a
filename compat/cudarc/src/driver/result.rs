//! The driver's error, and the questions about a device that need no context.

use std::ffi::CStr;

use super::sys::CUresult;

crate::error::error! {
    DriverError(CUresult) {
        BackendUnavailable => CUDA_ERROR_NO_DEVICE,
        UnknownDevice => CUDA_ERROR_INVALID_DEVICE,
        CompilerUnavailable => CUDA_ERROR_JIT_COMPILER_NOT_FOUND,
        Compile => CUDA_ERROR_INVALID_SOURCE,
        UnknownSymbol => CUDA_ERROR_NOT_FOUND,
        InvalidImage => CUDA_ERROR_INVALID_IMAGE,
        ArgumentMismatch | LaunchLimit | Overflow | OutOfBounds | LengthMismatch | InvalidArgument
            => CUDA_ERROR_INVALID_VALUE,
        WrongDevice => CUDA_ERROR_INVALID_CONTEXT,
        InvalidOperation => CUDA_ERROR_NOT_PERMITTED,
        OutOfMemory => CUDA_ERROR_OUT_OF_MEMORY,
        Unsupported => CUDA_ERROR_NOT_SUPPORTED,
        NotCapturable => CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
        DeviceLost => CUDA_ERROR_LAUNCH_FAILED,
        Io => CUDA_ERROR_OPERATING_SYSTEM,
        _ => CUDA_ERROR_UNKNOWN,
    }
}

impl DriverError {
    /// The name of its code.
    pub fn error_name(&self) -> Result<&CStr, Self> {
        Ok(self.0.c_name())
    }

    /// The name of its code too. Printing the error gives the cause.
    pub fn error_string(&self) -> Result<&CStr, Self> {
        self.error_name()
    }
}

/// Fails if there is no device.
pub fn init() -> Result<(), DriverError> {
    device::get_count().map(drop)
}

/// A `CUdevice` here is the device's ordinal.
pub mod device {
    use gpu_runtime::{Capability, DeviceInfo};

    use super::DriverError;
    use crate::devices;
    use crate::driver::sys::{CUdevice, CUdevice_attribute};
    use crate::error::{Coded, count};

    fn info(device: CUdevice) -> Result<DeviceInfo, DriverError> {
        devices::info(count("the ordinal", device).coded()?).coded()
    }

    /// The device with this ordinal.
    pub fn get(ordinal: i32) -> Result<CUdevice, DriverError> {
        info(ordinal).map(|_| ordinal)
    }

    /// How many devices there are.
    pub fn get_count() -> Result<i32, DriverError> {
        Ok(devices::all().coded()?.len() as i32)
    }

    /// Its product name.
    pub fn get_name(device: CUdevice) -> Result<String, DriverError> {
        Ok(info(device)?.name)
    }

    /// Its memory, in bytes.
    ///
    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn total_mem(device: CUdevice) -> Result<usize, DriverError> {
        Ok(info(device)?.total_memory as usize)
    }

    /// One of its limits, as the kernels that this crate compiles see it.
    ///
    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn get_attribute(
        device: CUdevice,
        attribute: CUdevice_attribute,
    ) -> Result<i32, DriverError> {
        Ok(attribute_of(&info(device)?, attribute))
    }

    pub(crate) fn attribute_of(info: &DeviceInfo, attribute: CUdevice_attribute) -> i32 {
        use CUdevice_attribute::*;
        let (limits, has) = (&info.limits, |it| info.capabilities.has(it).into());
        let (major, minor) = devices::compute_capability(info);
        let value: u32 = match attribute {
            CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK => limits.threads_per_block,
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X => limits.block.x,
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y => limits.block.y,
            CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z => limits.block.z,
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X => limits.grid.x,
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y => limits.grid.y,
            CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z => limits.grid.z,
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK => {
                limits.shared_memory_per_block.min(48 << 10)
            }
            CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN => limits.shared_memory_per_block,
            CU_DEVICE_ATTRIBUTE_WARP_SIZE => 32,
            CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT => info.multiprocessors,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR => return major,
            CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR => return minor,
            CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH => has(Capability::CooperativeLaunch),
            CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED => has(Capability::MemoryPools),
        };
        value.try_into().unwrap_or(i32::MAX)
    }
}

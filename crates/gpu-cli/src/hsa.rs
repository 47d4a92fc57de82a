//! The HSA topology of a ROCm device.

use gpu_runtime::DeviceInfo;

/// The `"hsa"` object of a ROCm device.
pub(crate) fn json(_info: &DeviceInfo) -> Option<serde_json::Value> {
    None
}

/// The topology of a ROCm device, as labels and values.
pub(crate) fn rows(_info: &DeviceInfo) -> Vec<(&'static str, String)> {
    Vec::new()
}

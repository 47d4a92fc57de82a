//! The HSA topology of a ROCm device.

use gpu_rocm::hsa::{AgentCache, GpuAgent, Grain, Pool};
use gpu_runtime::{DeviceInfo, Result};
use indicatif::BinaryBytes;
use serde_json::{Value, json};

fn agent(info: &DeviceInfo) -> Option<Result<&'static GpuAgent>> {
    (info.backend == "rocm").then(|| AgentCache::global()?.by_hip_device(info.index))
}

fn grain(pool: Pool) -> &'static str {
    match pool.grain {
        Grain::Fine => "fine",
        Grain::ExtendedFine => "extended_fine",
        Grain::Coarse => "coarse",
        _ => "unknown",
    }
}

/// The `"hsa"` object of a ROCm device. What is absent is `null`.
pub(crate) fn json(info: &DeviceInfo) -> Option<Value> {
    let gpu = match agent(info)? {
        Ok(gpu) => gpu,
        Err(error) => return Some(json!({"error": error.to_string()})),
    };
    let pool =
        |pool: Pool| json!({"size": pool.size, "granule": pool.granule, "grain": grain(pool)});
    let nearest = gpu.nearest_cpu.as_ref();
    Some(json!({
        "name": gpu.name,
        "node_id": gpu.node_id,
        "nearest_cpu_node": nearest.map(|nearest| nearest.cpu.node_id),
        "nearest_cpu_is_fallback": nearest.map(|nearest| nearest.is_fallback),
        "cpu_pool": gpu.cpu_pool().map(pool),
        "kernarg_pool": gpu.kernarg_pool().map(pool),
        "gpu_pool": gpu.pool.map(pool),
    }))
}

/// The topology of a ROCm device, as labels and values.
pub(crate) fn rows(info: &DeviceInfo) -> Vec<(&'static str, String)> {
    let gpu = match agent(info) {
        None => return Vec::new(),
        Some(Err(error)) => return vec![("HSA agent", format!("unknown: {error}"))],
        Some(Ok(gpu)) => gpu,
    };
    let nearest = gpu.nearest_cpu.as_ref().map(|nearest| {
        let note = if nearest.is_fallback { " (a fallback: the runtime does not say)" } else { "" };
        format!("node {}{note}", nearest.cpu.node_id)
    });
    let pool = |pool: Pool| {
        let (size, granule) = (BinaryBytes(pool.size), BinaryBytes(pool.granule));
        format!("{size} in granules of {granule}, {} grain", grain(pool))
    };
    let rows = [
        ("HSA agent", Some(format!("{}, node {}", gpu.name, gpu.node_id))),
        ("nearest CPU", nearest),
        ("CPU pool", gpu.cpu_pool().map(pool)),
        ("kernarg pool", gpu.kernarg_pool().map(pool)),
        ("GPU pool", gpu.pool.map(pool)),
    ];
    rows.map(|(label, value)| (label, value.unwrap_or("none".into()))).into()
}

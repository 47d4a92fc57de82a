//! The files in which the driver describes the machine.
//!
//! Nodes are numbered sockets first, then GPUs. Consecutive GPUs share a socket, and every GPU has a
//! direct link to every other.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::{fs, io};

use anyhow::{Context, Result};

use crate::config::{self, Config};
use crate::page_table::Gpu;

const FIRST_GPU_ID: u32 = 1000;
const FIRST_RENDER_MINOR: u32 = 128;
/// Few, because a cooperative launch takes a host thread for every block that the GPU can hold.
const COMPUTE_UNITS: u64 = 2;

/// The id by which the driver's calls name each GPU.
pub(crate) fn gpu_ids() -> impl Iterator<Item = u32> {
    (FIRST_GPU_ID..).take(config::get().gpus as usize)
}

/// The GPU's place among the machine's.
pub(crate) fn index_of(gpu: Gpu) -> u32 {
    gpu.0.wrapping_sub(FIRST_GPU_ID)
}

/// The GPU whose render node has this minor number.
pub(crate) fn with_render_minor(minor: u32) -> Option<Gpu> {
    gpu_ids().nth(minor.checked_sub(FIRST_RENDER_MINOR)? as usize).map(Gpu)
}

/// The folder that stands in for the driver's, written on first use.
pub(crate) fn folder() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| publish(config::get()).unwrap_or_else(|error| config::exit(&error)))
}

/// Processes with the same topology share one folder, which appears whole or not at all.
fn publish(config: &Config) -> Result<PathBuf> {
    use std::hash::{DefaultHasher, Hash, Hasher};

    let files = files(config);
    let mut hasher = DefaultHasher::new();
    files.hash(&mut hasher);
    let destination = config.folder.join(format!("topology-{:016x}", hasher.finish()));
    let write = || -> io::Result<()> {
        fs::create_dir_all(&config.folder)?;
        let draft = tempfile::tempdir_in(&config.folder)?;
        for (name, text) in &files {
            let path = draft.path().join(name);
            fs::create_dir_all(path.with_file_name(""))?;
            fs::write(path, text)?;
        }
        for node in 0..config.sockets + config.gpus {
            for kind in ["io_links", "p2p_links"] {
                fs::create_dir_all(draft.path().join(format!("nodes/{node}/{kind}")))?;
            }
        }
        fs::rename(&draft, &destination)
            .or_else(|e| if destination.exists() { Ok(()) } else { Err(e) })
    };
    if !destination.exists() {
        write().with_context(|| format!("cannot write {}", destination.display()))?;
    }
    Ok(destination)
}

fn table(rows: &[(&str, u64)]) -> String {
    rows.iter().map(|(name, value)| format!("{name} {value}\n")).collect()
}

/// Each file's path and contents.
fn files(config: &Config) -> Vec<(String, String)> {
    let platform = table(&[("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)]);
    let mut files =
        vec![("generation_id".into(), "1\n".into()), ("system_properties".into(), platform)];
    for node in 0..config.sockets + config.gpus {
        let mut add = |name: &str, text| files.push((format!("nodes/{node}/{name}"), text));
        let (direct, indirect) = links(config, node);
        let mut properties = table(&[
            ("mem_banks_count", 1),
            ("io_links_count", direct.len() as u64),
            ("p2p_links_count", indirect.len() as u64),
            ("max_engine_clk_ccompute", 2400),
        ]);
        for (kind, links) in [("io_links", direct), ("p2p_links", indirect)] {
            for (index, link) in links.into_iter().enumerate() {
                add(&format!("{kind}/{index}/properties"), link);
            }
        }
        let (id, heap_type, bytes) = match node.checked_sub(config.sockets) {
            Some(gpu) => {
                properties += &gpu_properties(config, gpu);
                add("caches/0/properties", cache(gpu));
                (u64::from(FIRST_GPU_ID) + gpu, 1, config.memory)
            }
            None => {
                properties += &table(&[("cpu_cores_count", 1), ("cpu_core_id_base", 0)]);
                (0, 0, 8 << 30)
            }
        };
        add("properties", properties);
        add("gpu_id", format!("{id}\n"));
        let bank = [
            ("heap_type", heap_type),
            ("size_in_bytes", bytes),
            ("width", 64),
            ("mem_clk_max", 1300),
        ];
        add("mem_banks/0/properties", table(&bank));
    }
    files
}

/// A node's direct links, and those that go through another socket.
fn links(config: &Config, from: u64) -> (Vec<String>, Vec<String>) {
    const BETWEEN_SOCKETS: u64 = 1;
    const PCIE: u64 = 2;
    const XGMI: u64 = 11;
    let gpu = |node: u64| node.checked_sub(config.sockets);
    let socket = |node| gpu(node).map_or(node, |gpu| gpu * config.sockets / config.gpus);
    let (mut direct, mut indirect) = (Vec::new(), Vec::new());
    for to in (0..config.sockets + config.gpus).filter(|&to| to != from) {
        let (list, kind, weight) = match (gpu(from), gpu(to)) {
            (None, None) => (&mut direct, BETWEEN_SOCKETS, 32),
            (Some(_), Some(_)) => (&mut direct, XGMI, 15),
            _ if socket(from) == socket(to) => (&mut direct, PCIE, 20),
            _ => (&mut indirect, PCIE, 52),
        };
        let ends = [("type", kind), ("node_from", from), ("node_to", to), ("weight", weight)];
        list.push(table(&ends) + &table(&[("max_bandwidth", 64000), ("flags", 1)]));
    }
    (direct, indirect)
}

fn first_simd(gpu: u64) -> u64 {
    0x8000_0000 + gpu * 4096
}

fn gpu_properties(config: &Config, gpu: u64) -> String {
    const AQL_DOORBELLS: u64 = 2 << 12;
    const SRAM_ECC: u64 = 1 << 26;
    const SHARED_VIRTUAL_MEMORY: u64 = 1 << 27;
    const REPORTS_TRAPS: u64 = 1 << 29;
    let architecture = config.architecture;
    let simds = architecture.wave_size / 16;
    table(&[
        ("simd_count", COMPUTE_UNITS * simds),
        ("simd_id_base", first_simd(gpu)),
        ("simd_per_cu", simds),
        ("caches_count", 1),
        ("array_count", 1),
        ("simd_arrays_per_engine", 1),
        ("cu_per_simd_array", COMPUTE_UNITS),
        ("max_waves_per_simd", 32 / simds),
        ("max_slots_scratch_cu", 32),
        ("lds_size_in_kb", 64),
        ("num_gws", 64),
        ("wave_front_size", architecture.wave_size),
        ("gfx_target_version", architecture.target_version),
        ("vendor_id", 0x1002),
        ("device_id", architecture.device_id),
        ("location_id", (0x10 + 0x08 * gpu) << 8),
        ("domain", 0),
        ("drm_render_minor", u64::from(FIRST_RENDER_MINOR) + gpu),
        ("hive_id", 1),
        ("unique_id", 0x51b0_0000_0000_0000 + gpu),
        ("num_sdma_engines", 2),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("num_xcc", 1),
        ("max_engine_clk_fcompute", 2100),
        ("fw_version", 150),
        ("sdma_fw_version", 19),
        ("capability", AQL_DOORBELLS | SRAM_ECC | SHARED_VIRTUAL_MEMORY | REPORTS_TRAPS),
    ])
}

fn cache(gpu: u64) -> String {
    const GPU_DATA: u64 = 9;
    let shape = [("level", 2), ("size", 4096), ("cache_line_size", 128), ("type", GPU_DATA)];
    table(&[("processor_id_low", first_simd(gpu))]) + &table(&shape) + "sibling_map 1\n"
}

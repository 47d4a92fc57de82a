use std::fmt;

use crate::{Capabilities, Dim3};

/// What a device is. Nothing here changes while the process runs.
///
/// It displays as the device's selector, such as `cuda:0`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceInfo {
    /// The [name](crate::Backend::name) of its backend.
    pub backend: String,
    /// Its place among the backend's devices.
    pub index: usize,
    /// The product's name.
    pub name: String,
    /// What kernels are compiled for: `sm_90`, `gfx942:sramecc+:xnack-` or `cpu`, say.
    pub architecture: String,
    /// Where it sits on the bus.
    pub pci_address: Option<PciAddress>,
    /// Its identity, the same in every process.
    pub uuid: Option<Uuid>,
    /// Bytes of device memory.
    pub total_memory: u64,
    /// Multiprocessors, compute units or cores.
    pub multiprocessors: u32,
    /// Threads in a warp.
    pub warp_size: u32,
    /// The largest launches and transfers.
    pub limits: Limits,
    /// The host's memory node nearest to it.
    pub numa_node: Option<u32>,
    /// The driver's version, for people to read.
    pub driver_version: String,
    /// Its optional features.
    pub capabilities: Capabilities,
    /// DLPack's `DLDeviceType` for its memory, such as 2 for CUDA. The host needs none.
    pub dlpack_device_type: Option<u32>,
    /// Whether it is the host's own processor, which `auto` picks last.
    pub is_host: bool,
    /// Whether a simulator stands in for the hardware, so that timings mean nothing.
    pub simulated: bool,
}

impl DeviceInfo {
    /// A description with no optional features and the [default limits](Limits::default), for the
    /// backend to fill in.
    pub fn new(backend: impl Into<String>, index: usize) -> Self {
        Self {
            backend: backend.into(),
            index,
            name: String::new(),
            architecture: String::new(),
            pci_address: None,
            uuid: None,
            total_memory: 0,
            multiprocessors: 1,
            warp_size: 32,
            limits: Limits::default(),
            numa_node: None,
            driver_version: String::new(),
            capabilities: Capabilities::default(),
            dlpack_device_type: None,
            is_host: false,
            simulated: false,
        }
    }
}

impl fmt::Display for DeviceInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.backend, self.index)
    }
}

/// The most that a device takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Threads in a block.
    pub threads_per_block: u32,
    /// A block's extent on each axis.
    pub block: Dim3,
    /// Blocks on each axis.
    pub grid: Dim3,
    /// Blocks times threads on any one axis.
    pub threads_per_axis: u64,
    /// Bytes of shared memory in a block, static and dynamic together, after any opt-in.
    pub shared_memory_per_block: u32,
    /// Bytes in one [`Stream::write`](crate::Stream::write); 0 when the backend has none.
    pub inline_write_bytes: usize,
    /// The unit, in bytes, of an [`AddressRange`](crate::AddressRange); 0 when there are none.
    pub virtual_memory_granule: usize,
    /// Bytes up to which a graph's copy or fill within the device is updated as cheaply as a launch,
    /// and holds nothing of the memory but its address; 0 when none is. Batches take only these.
    pub graph_transfer_bytes: usize,
    /// Bytes in one [`Operation::Write`](crate::Operation::Write); 0 when graphs have none.
    pub graph_write_bytes: usize,
}

impl Default for Limits {
    /// What every CUDA device takes.
    fn default() -> Self {
        Self {
            threads_per_block: 1024,
            block: Dim3::new(1024, 1024, 64),
            grid: Dim3::new(i32::MAX as u32, 65535, 65535),
            threads_per_axis: u64::MAX,
            shared_memory_per_block: 48 << 10,
            inline_write_bytes: 0,
            virtual_memory_granule: 0,
            graph_transfer_bytes: 0,
            graph_write_bytes: 0,
        }
    }
}

/// A device's memory at one moment, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// Not taken by any process.
    pub free: u64,
    /// All that the device has.
    pub total: u64,
}

impl MemoryInfo {
    /// Gathers the two figures.
    pub const fn new(free: u64, total: u64) -> Self {
        Self { free, total }
    }
}

/// A place on the PCI bus. It displays as Linux writes it: `0000:3b:00.0`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct PciAddress {
    /// The domain, or segment.
    pub domain: u32,
    /// The bus.
    pub bus: u8,
    /// The device, or slot.
    pub device: u8,
    /// The function.
    pub function: u8,
}

impl PciAddress {
    /// The memory node that Linux says is nearest to this address.
    pub fn numa_node(self) -> Option<u32> {
        let path = format!("/sys/bus/pci/devices/{self}/numa_node");
        std::fs::read_to_string(path).ok()?.trim().parse().ok()
    }
}

impl fmt::Display for PciAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04x}:{:02x}:{:02x}.{:x}", self.domain, self.bus, self.device, self.function)
    }
}

/// A device's identity. It displays in the usual 8-4-4-4-12 form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Uuid(pub [u8; 16]);

impl fmt::Display for Uuid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, byte)| {
            write!(f, "{}{byte:02x}", if matches!(at, 4 | 6 | 8 | 10) { "-" } else { "" })
        })
    }
}

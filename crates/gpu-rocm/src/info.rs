//! What HIP says that a device is.

use std::ffi::{c_char, c_int};

use gpu_core::{Capability, DeviceInfo, Dim3, Error, ErrorKind, PciAddress, Result, Uuid};
use hip_runtime_sys::*;

use crate::api::{Api, call};
use crate::error::text_in;
use crate::hsa::AgentCache;
use crate::{Pools, address_range};

pub(crate) const BACKEND: &str = "rocm";
const DLPACK_ROCM: u32 = 10;

pub(crate) fn describe(api: &Api, index: usize, pools: Pools) -> Result<DeviceInfo> {
    let ordinal = api.ordinal(index)?;
    let mut properties = hipDeviceProp_tR0600::default();
    // SAFETY: the pointer is to a local.
    unsafe { call!(api, hipGetDevicePropertiesR0600(&mut properties, ordinal))? };
    let number = |attribute| {
        let mut value = 0;
        // SAFETY: the pointer is to a local.
        unsafe { call!(api, hipDeviceGetAttribute(&mut value, attribute, ordinal))? };
        Ok::<_, Error>(value.max(0).unsigned_abs())
    };
    let extent = |x, y, z| Ok::<_, Error>(Dim3::new(number(x)?, number(y)?, number(z)?));
    let has = |attribute| number(attribute).is_ok_and(|value| value != 0);

    let mut info = DeviceInfo::new(BACKEND, index);
    let (major, minor, patch) = api.version();
    let address = pci_address(api, ordinal)?;
    info.name = text_in(&properties.name);
    info.simulated = info.name.starts_with("Simulated ");
    info.architecture = text_in(&properties.gcnArchName);
    info.pci_address = Some(address);
    info.uuid = uuid(properties.uuid.bytes);
    info.dlpack_device_type = Some(DLPACK_ROCM);
    info.total_memory = properties.totalGlobalMem as u64;
    info.multiprocessors = number(hipDeviceAttributeMultiprocessorCount)?;
    info.warp_size = number(hipDeviceAttributeWarpSize)?;
    info.numa_node = nearest_node(address).or_else(|| address.numa_node());
    info.driver_version = format!("HIP {major}.{minor}.{patch}");

    let limits = &mut info.limits;
    limits.threads_per_block = number(hipDeviceAttributeMaxThreadsPerBlock)?;
    limits.block = extent(
        hipDeviceAttributeMaxBlockDimX,
        hipDeviceAttributeMaxBlockDimY,
        hipDeviceAttributeMaxBlockDimZ,
    )?;
    limits.grid = extent(
        hipDeviceAttributeMaxGridDimX,
        hipDeviceAttributeMaxGridDimY,
        hipDeviceAttributeMaxGridDimZ,
    )?;
    // A dispatch packet counts threads, not blocks, in 32 bits.
    limits.threads_per_axis = u32::MAX.into();
    limits.shared_memory_per_block = number(hipDeviceAttributeMaxSharedMemoryPerBlock)?;
    if has(hipDeviceAttributeVirtualMemoryManagementSupported) {
        limits.virtual_memory_granule = address_range::granule(api, ordinal).unwrap_or(0);
    }

    let pools = pools == Pools::Hip && has(hipDeviceAttributeMemoryPoolsSupported);
    let shared_addresses = has(hipDeviceAttributeConcurrentManagedAccess);
    // Pages move on demand only where the GPU can retry a faulting access.
    let retries_faults = info.architecture.split(':').any(|feature| feature == "xnack+");
    for (capability, present) in [
        (Capability::MemoryPools, pools),
        // HIP 6 imports every pool onto device 0.
        (Capability::PoolExport, pools && (ordinal == 0 || major > 6)),
        (Capability::StreamPriorities, true),
        (Capability::ManagedMemory, true),
        (Capability::ConcurrentManagedAccess, shared_addresses),
        (Capability::ManagedPageMigration, shared_addresses && retries_faults),
        (Capability::IpcEvents, true),
        (Capability::IpcMemory, true),
        (Capability::VirtualMemory, info.limits.virtual_memory_granule != 0),
        (Capability::NativeGraphs, true),
        (Capability::ForeignCapture, true),
        (Capability::CooperativeLaunch, has(hipDeviceAttributeCooperativeLaunch)),
        (Capability::Occupancy, true),
        (Capability::ModuleGlobals, true),
        (Capability::HostRegistration, true),
        (Capability::ForeignStreams, true),
    ] {
        info.capabilities.set(capability, present);
    }
    Ok(info)
}

pub(crate) fn pci_address(api: &Api, ordinal: c_int) -> Result<PciAddress> {
    let mut buffer = [0; 32];
    // SAFETY: the buffer has the stated length.
    unsafe { call!(api, hipDeviceGetPCIBusId(buffer.as_mut_ptr(), 32, ordinal))? };
    let text = text_in(&buffer);
    parse_pci_address(&text)
        .ok_or_else(|| Error::new(ErrorKind::Driver, format!("HIP gave the PCI address {text:?}")))
}

fn parse_pci_address(text: &str) -> Option<PciAddress> {
    let (domain, rest) = text.split_once(':')?;
    let (bus, rest) = rest.split_once(':')?;
    let (device, function) = rest.split_once('.')?;
    let byte = |digits| u8::from_str_radix(digits, 16).ok();
    let domain = u32::from_str_radix(domain, 16).ok()?;
    Some(PciAddress { domain, bus: byte(bus)?, device: byte(device)?, function: byte(function)? })
}

/// HIP's UUID is 16 hex digits as text, or `XX` or nothing for a GPU without a serial number.
fn uuid(digits: [c_char; 16]) -> Option<Uuid> {
    let bytes = digits.map(|digit| digit.to_ne_bytes()[0]);
    bytes.iter().all(u8::is_ascii_hexdigit).then_some(Uuid(bytes))
}

/// The driver numbers its CPU nodes as Linux numbers memory nodes.
fn nearest_node(address: PciAddress) -> Option<u32> {
    let nearest = AgentCache::global().ok()?.by_pci_address(address).ok()?.nearest_cpu.as_ref()?;
    (!nearest.is_fallback).then_some(nearest.cpu.node_id)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pci_addresses_round_trip_and_damaged_ones_are_refused() {
        assert_eq!(parse_pci_address("10002:c3:1f.7").unwrap().to_string(), "10002:c3:1f.7");
        for damaged in ["", "0000:c3:00", "0000:1c3:00.0", "0000:zz:00.0"] {
            assert_eq!(parse_pci_address(damaged), None, "{damaged}");
        }
    }

    #[test]
    fn a_gpu_without_a_serial_number_has_no_uuid() {
        let of = |text: &[u8; 16]| uuid(text.map(|byte| byte as c_char));
        assert_eq!(of(b"XX\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), None);
        assert_eq!(of(b"0123456789abcdef"), Some(Uuid(*b"0123456789abcdef")));
    }
}

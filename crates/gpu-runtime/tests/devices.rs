//! Choosing devices, and what only a backend with settings of its own can show.

use std::sync::Arc;

use gpu_cpu::{CpuBackend, CpuConfig};
use gpu_runtime::{Backend, Device, DeviceInfo, ErrorKind, ManagedOptions, PoolOptions, Result};

fn cpu(configure: impl FnOnce(&mut CpuConfig)) -> Arc<CpuBackend> {
    let mut config = CpuConfig::default();
    configure(&mut config);
    Arc::new(CpuBackend::with_config(config))
}

#[test]
fn every_spelling_opens_the_same_device() {
    let device = Device::open("cpu").unwrap();
    for spelling in ["cpu:0", " CPU ", "Cpu : 0\n"] {
        let again = Device::open(spelling).unwrap();
        assert_eq!(again, device);
        assert_eq!(again.primary_pool().unwrap(), device.primary_pool().unwrap());
    }
}

#[test]
fn an_unknown_device_lists_those_present() {
    for selector in ["tpu", "cpu:99", "cpu:x", ""] {
        let error = Device::open(selector).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnknownDevice, "{error}");
        assert!(
            error.message().contains("Devices present:") && error.message().contains("cpu:0 ("),
            "{error}"
        );
    }
}

#[test]
fn a_missing_backend_is_an_error_and_never_a_fallback() {
    for (name, library) in [("cuda", "libcuda.so.1"), ("rocm", "libamdhip64.so.6")] {
        match Device::open(name) {
            Ok(device) => assert_eq!(device.info().backend, name),
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::BackendUnavailable, "{error}");
                let message = error.message();
                let tried = message.split_once("Tried:").is_some_and(|it| it.1.contains(library));
                // A library that loads, and finds no device, answers with its own code.
                assert!(tried || error.vendor_code().is_some(), "{error}");
            }
        }
    }
}

struct Named(&'static str);

impl Backend for Named {
    fn name(&self) -> &str {
        self.0
    }

    fn devices(&self) -> Result<Vec<DeviceInfo>> {
        Ok(Vec::new())
    }

    fn open(&self, index: usize) -> Result<Arc<dyn gpu_core::Device>> {
        CpuBackend::new().open(index)
    }
}

#[test]
fn a_backends_name_must_be_free_and_well_formed() {
    for name in ["cpu", "auto", "", "Mine", "a:b"] {
        assert_eq!(
            gpu_runtime::register(Arc::new(Named(name))).unwrap_err().kind(),
            ErrorKind::InvalidArgument
        );
    }
    gpu_runtime::register(Arc::new(Named("mine"))).unwrap();
    let error = Device::open("mine").unwrap().compile("").unwrap_err();
    assert_eq!(error.kind(), ErrorKind::CompilerUnavailable);
}

#[test]
fn oversubscribing_managed_memory_takes_an_opt_in() {
    let device = Device::from_backend(cpu(|it| it.memory_limit = Some(4 << 20)), 0).unwrap();
    let refused = device.alloc_managed::<u8>(8 << 20, ManagedOptions::global()).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::OutOfMemory);
    let mut buffer =
        device.alloc_managed::<u8>(8 << 20, ManagedOptions::global().oversubscribe()).unwrap();
    device.stream().unwrap().fill(&mut buffer, 3).unwrap();
    assert!(buffer.read().unwrap().iter().all(|&byte| byte == 3));
}

#[test]
fn the_primary_pools_limit_does_not_stop_relief_for_other_memory() -> Result<()> {
    let device = Device::from_backend(cpu(|it| it.memory_limit = Some(64 << 20)), 0)?;
    device.primary_pool()?.set_limit(Some(1 << 20))?;
    let hoarder = device.stream()?.with_pool(&device.create_pool(PoolOptions::new())?)?;
    drop(hoarder.alloc::<u8>(48 << 20)?);
    assert_eq!(device.alloc_exportable::<u8>(48 << 20)?.len(), 48 << 20);
    Ok(())
}

#[test]
fn a_plain_pool_has_no_vendors_handle() -> Result<()> {
    let device = Device::open("cpu")?;
    let [first, second] = [(); 2].map(|()| device.create_pool(PoolOptions::plain()).unwrap());
    assert_eq!(first.raw().unwrap_err().kind(), ErrorKind::Unsupported);
    assert!(first == first.clone() && first != second);
    assert_ne!(device.primary_pool()?.raw()?, device.default_pool()?.raw()?);
    Ok(())
}

#[test]
fn another_backends_handle_is_refused() {
    let device = Device::open("cpu").unwrap();
    let handle =
        gpu_runtime::MemoryHandle::from_bytes(include_bytes!("frozen/memory-handle-v1.bin"))
            .unwrap();
    // The frozen handle is of a pool, which is refused first, so take that out of the question.
    let mut bytes = handle.to_bytes();
    bytes[47..55].fill(0);
    let end = bytes.len() - 4;
    let checksum = crc32fast::hash(&bytes[..end]);
    bytes[end..].copy_from_slice(&checksum.to_le_bytes());
    let handle = gpu_runtime::MemoryHandle::from_bytes(&bytes).unwrap();
    // SAFETY: it is refused.
    let error = unsafe { device.import_memory::<u8>(&handle) }.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidHandle);
    assert!(error.message().contains("cuda:1, another backend"), "{error}");
}

#[cfg(feature = "serde")]
#[test]
fn handles_survive_serde() {
    let event = Device::open("cpu").unwrap().create_ipc_event().unwrap();
    let handle = event.export().unwrap();
    let json = serde_json::to_string(&handle).unwrap();
    assert_eq!(serde_json::from_str::<gpu_runtime::EventHandle>(&json).unwrap(), handle);
    assert!(
        serde_json::from_str::<gpu_runtime::EventHandle>("[1]")
            .unwrap_err()
            .to_string()
            .contains("truncated")
    );
}

#[test]
fn handles_are_send_sync_and_static() {
    use gpu_runtime::*;
    fn usable_anywhere<T: Send + Sync + 'static>(value: T) -> T {
        std::thread::spawn(move || value).join().unwrap()
    }
    type Others =
        (Pool, Module, Kernel, Graph, Event, IpcEvent, Export, ImportedPool, Channel, Error);
    type Buffers = (PinnedBuffer<u8>, ManagedBuffer<u8>, GrowableBuffer<u8>);
    let stream = Device::open("cpu").unwrap().stream().unwrap();
    let download = stream.download(&usable_anywhere(stream.upload(&[4u8]).unwrap())).unwrap();
    let (_, download, _) = usable_anywhere((stream, download, None::<(Others, Buffers)>));
    assert_eq!(download.wait().unwrap(), [4]);
}

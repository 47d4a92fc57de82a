use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use gpu_runtime::{Device, Error, KernelMemory, Priority, Stream};
use parking_lot::Mutex;

use super::result::device::attribute_of;
use super::stream::open_stream;
use super::{CudaStream, DriverError, Result, sys};
use crate::devices;
use crate::error::{Coded, unsupported};

/// A device. All contexts with one ordinal share its memory and its default stream.
#[derive(Debug)]
pub struct CudaContext {
    device: Device,
    ordinal: usize,
    default_stream: Stream,
    per_thread_stream: Stream,
    is_event_tracking: AtomicBool,
    has_error: AtomicBool,
    error: Mutex<Option<Error>>,
}

impl PartialEq for CudaContext {
    fn eq(&self, other: &Self) -> bool {
        self.device == other.device
    }
}

impl Eq for CudaContext {}

fn default_stream(device: &Device) -> gpu_runtime::Result<Stream> {
    static ALL: Mutex<Vec<Stream>> = Mutex::new(Vec::new());
    let mut all = ALL.lock();
    if let Some(stream) = all.iter().find(|stream| stream.device() == device) {
        return Ok(stream.clone());
    }
    open_stream(device, Priority::Normal).inspect(|stream| all.push(stream.clone()))
}

fn kernel_memory(limit: sys::CUlimit) -> KernelMemory {
    match limit {
        sys::CUlimit::CU_LIMIT_STACK_SIZE => KernelMemory::Stack,
        sys::CUlimit::CU_LIMIT_PRINTF_FIFO_SIZE => KernelMemory::Printf,
        sys::CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE => KernelMemory::Heap,
    }
}

impl CudaContext {
    /// Opens GPU number `ordinal` of whichever vendor is there. If `GPU_DEVICE` names a backend, the
    /// ordinal counts that backend's devices. If it names one device, that is number 0.
    ///
    /// # Errors
    ///
    /// `CUDA_ERROR_NO_DEVICE` when there is no GPU and `GPU_DEVICE` is not set.
    pub fn new(ordinal: usize) -> Result<Arc<Self>> {
        let device = devices::open(ordinal).coded()?;
        Ok(Arc::new(Self {
            default_stream: default_stream(&device).coded()?,
            per_thread_stream: open_stream(&device, Priority::Normal).coded()?,
            device,
            ordinal,
            is_event_tracking: true.into(),
            has_error: false.into(),
            error: Mutex::default(),
        }))
    }

    /// How many ordinals [`new`](Self::new) takes.
    pub fn device_count() -> Result<i32> {
        super::result::device::get_count()
    }

    /// The device as gpu-runtime has it. cudarc has no such method.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// What it was opened with.
    pub fn ordinal(&self) -> usize {
        self.ordinal
    }

    /// Its ordinal, for [`result::device`](super::result::device).
    pub fn cu_device(&self) -> sys::CUdevice {
        self.ordinal as sys::CUdevice
    }

    /// The vendor's handle, which is a CUDA context only on NVIDIA.
    pub fn cu_ctx(&self) -> sys::CUcontext {
        self.device.raw().as_ptr().cast()
    }

    /// The device's product name.
    pub fn name(&self) -> Result<String> {
        Ok(self.device.info().name.clone())
    }

    /// The device's UUID. The CPU has none.
    pub fn uuid(&self) -> Result<sys::CUuuid> {
        let uuid =
            self.device.info().uuid.ok_or_else(|| unsupported("the device has no UUID")).coded()?;
        Ok(sys::CUuuid { bytes: uuid.0.map(|byte| byte as _) })
    }

    /// Such as `(9, 0)`. On AMD and the CPU it is `(8, 0)`.
    pub fn compute_capability(&self) -> Result<(i32, i32)> {
        Ok(devices::compute_capability(self.device.info()))
    }

    /// One of the device's limits.
    pub fn attribute(&self, attribute: sys::CUdevice_attribute) -> Result<i32> {
        Ok(attribute_of(self.device.info(), attribute))
    }

    /// The device's memory, in bytes.
    pub fn total_mem(&self) -> Result<usize> {
        Ok(self.device.info().total_memory as usize)
    }

    /// The free and the total bytes. What dropped slices have left in the pool is not free.
    pub fn mem_get_info(&self) -> Result<(usize, usize)> {
        let memory = self.device.memory_info().coded()?;
        Ok((memory.free as usize, memory.total as usize))
    }

    /// The bytes that kernels have for one purpose.
    pub fn get_limit(&self, limit: sys::CUlimit) -> Result<usize> {
        let bytes = self.device.kernel_memory(kernel_memory(limit)).coded()?;
        bytes.ok_or_else(|| unsupported(format!("{} has no fixed {limit:?}", self.device))).coded()
    }

    /// Gives kernels at least `bytes` for one purpose.
    pub fn set_limit(&self, limit: sys::CUlimit, bytes: usize) -> Result<()> {
        self.device.reserve_kernel_memory(kernel_memory(limit), bytes).coded()
    }

    /// Always true.
    pub fn is_primary(&self) -> bool {
        true
    }

    /// Always true: allocation is in stream order on every device.
    pub fn has_async_alloc(&self) -> bool {
        true
    }

    /// Only [checks for an error](Self::check_err), since any thread can use any device.
    pub fn bind_to_thread(&self) -> Result<()> {
        self.check_err()
    }

    /// Blocks until the work on all the device's streams has finished.
    pub fn synchronize(&self) -> Result<()> {
        self.check_err()?;
        self.device.synchronize().coded()
    }

    /// The stream that all the device's contexts share.
    pub fn default_stream(self: &Arc<Self>) -> Arc<CudaStream> {
        CudaStream::new(self, self.default_stream.clone())
    }

    /// A stream of this context's own. Unlike CUDA's, it is the same on every thread.
    pub fn per_thread_stream(self: &Arc<Self>) -> Arc<CudaStream> {
        CudaStream::new(self, self.per_thread_stream.clone())
    }

    /// Makes a stream.
    pub fn new_stream(self: &Arc<Self>) -> Result<Arc<CudaStream>> {
        self.new_stream_with_priority(0)
    }

    /// Makes a stream, which has the device's highest priority if `priority` is negative.
    pub fn new_stream_with_priority(self: &Arc<Self>, priority: i32) -> Result<Arc<CudaStream>> {
        let priority = if priority < 0 { Priority::High } else { Priority::Normal };
        Ok(CudaStream::new(self, open_stream(&self.device, priority).coded()?))
    }

    /// What was last asked for. Slices are ordered either way, since that costs no event.
    pub fn is_event_tracking(&self) -> bool {
        self.is_event_tracking.load(Relaxed)
    }

    /// Always true.
    pub fn is_managing_stream_synchronization(&self) -> bool {
        true
    }

    /// Changes only [`is_event_tracking`](Self::is_event_tracking).
    ///
    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn enable_event_tracking(&self) {
        self.is_event_tracking.store(true, Relaxed);
    }

    /// Changes only [`is_event_tracking`](Self::is_event_tracking).
    ///
    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn disable_event_tracking(&self) {
        self.is_event_tracking.store(false, Relaxed);
    }

    /// Keeps the error of a call that cannot return it. The context's next call gives it.
    pub fn record_err<T>(&self, result: Result<T>) {
        if let Err(DriverError(_, cause)) = result {
            let mut error = self.error.lock();
            error.get_or_insert(cause);
            self.has_error.store(true, Release);
        }
    }

    /// Takes the error that [`record_err`](Self::record_err) has kept.
    pub fn check_err(&self) -> Result<()> {
        self.check().coded()
    }

    #[inline]
    pub(crate) fn check(&self) -> gpu_runtime::Result<()> {
        if !self.has_error.load(Acquire) {
            return Ok(());
        }
        let mut error = self.error.lock();
        self.has_error.store(false, Release);
        error.take().map_or(Ok(()), Err)
    }
}

//! What cuBLAS and rocBLAS have in common: handles, a workspace, and matrices that are stored by columns.
//!
//! A matrix that is stored by rows is its own transpose stored by columns. So both libraries are asked
//! for `cᵀ = bᵀ aᵀ`, with the operands and `m` and `n` exchanged.

use std::ffi::c_void;
use std::sync::Arc;

use gpu_runtime::{ByValue, Device, RawHandle, Result, Stream, View, ViewMut, f16};
use parking_lot::Mutex;

use crate::element::{Element, Kind};
use crate::shape::Product;

/// What NVIDIA advises for Hopper and later, and what rocBLAS takes for itself.
const WORKSPACE_BYTES: usize = 32 << 20;

/// Ends the message about a missing library.
pub(crate) const OR_PORTABLE: &str = "`Engine::Portable` needs no library.";

/// One vendor's functions. The device is current in every call, and no two use a handle at once.
pub(crate) trait Library: Send + Sync {
    fn create_handle(&self) -> Result<RawHandle>;

    /// # Safety
    ///
    /// `handle` is this library's. Its later products may use the stream and the workspace.
    unsafe fn configure(&self, handle: RawHandle, setup: &Setup) -> Result<()>;

    /// # Safety
    ///
    /// `handle` is configured, and the call's buffers fit it and are ordered on that stream.
    unsafe fn multiply(&self, handle: RawHandle, call: &Call) -> Result<()>;
}

/// What a handle remembers between products.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Setup {
    /// A new stream may get a destroyed one's handle, but never its id.
    stream_id: u64,
    pub(crate) stream: RawHandle,
    pub(crate) workspace: RawHandle,
    pub(crate) workspace_bytes: usize,
    pub(crate) is_lax: bool,
}

pub(crate) struct Call {
    pub(crate) product: Product,
    pub(crate) kind: Kind,
    pub(crate) a: *const c_void,
    pub(crate) b: *const c_void,
    pub(crate) c: *mut c_void,
}

impl Call {
    /// The type in which sums are kept.
    pub(crate) fn sum_kind(&self) -> Kind {
        match self.kind {
            Kind::F16 if self.product.is_lax != 0 => Kind::F16,
            Kind::F64 => Kind::F64,
            _ => Kind::F32,
        }
    }

    /// Alpha and beta in that type, each at the start of a word.
    pub(crate) fn scales(&self) -> [u64; 2] {
        [self.product.alpha, self.product.beta].map(|scale| match self.sum_kind() {
            Kind::F16 => bytemuck::cast([f16::from_f64(scale); 4]),
            Kind::F64 => scale.to_bits(),
            _ => bytemuck::cast([scale as f32; 2]),
        })
    }
}

/// A library on one device. It lasts until the process ends, since graphs may hold its work.
pub(crate) struct Vendor {
    device: Device,
    library: Box<dyn Library>,
    /// There is one for each thread that has multiplied at the same time.
    idle: Mutex<Vec<(RawHandle, Option<Setup>)>>,
}

impl Vendor {
    pub(crate) fn of(device: &Device, load: fn() -> Result<Box<dyn Library>>) -> Result<Arc<Self>> {
        static ALL: Mutex<Vec<Arc<Vendor>>> = Mutex::new(Vec::new());
        let mut all = ALL.lock();
        if let Some(known) = all.iter().find(|it| it.device == *device) {
            return Ok(known.clone());
        }
        let library = load().map_err(|error| error.on(device))?;
        let vendor = Self { device: device.clone(), library, idle: Mutex::default() };
        let first = vendor.create_handle()?;
        vendor.idle.lock().push(first);
        all.push(Arc::new(vendor));
        Ok(all[all.len() - 1].clone())
    }

    fn create_handle(&self) -> Result<(RawHandle, Option<Setup>)> {
        let handle = self.device.while_current(|| self.library.create_handle())?;
        Ok((handle.map_err(|error| error.on(&self.device))?, None))
    }

    /// # Safety
    ///
    /// `product` has been checked against the buffers.
    pub(crate) unsafe fn multiply<T: Element>(
        &self,
        stream: &Stream,
        product: Product,
        a: View<'_, T>,
        b: View<'_, T>,
        c: ViewMut<'_, T>,
    ) -> Result<()> {
        // From the stream's cache, or in a capture from the graph's scratch, so no two streams share it.
        let mut workspace = stream.alloc::<u8>(WORKSPACE_BYTES)?;
        let idle = self.idle.lock().pop();
        let (handle, mut known) = idle.map_or_else(|| self.create_handle(), Ok)?;
        let arguments = (a, b, c, &mut workspace, ByValue(product));
        // SAFETY: the handle is this thread's, and is pointed at the scope's stream and at the declared
        // workspace. The caller vouches for the shape, which is right at every replay too.
        let result = unsafe {
            stream.with_foreign("gemm", arguments, |scope, (a, b, c, workspace, product)| {
                let setup = Setup {
                    stream_id: stream.id(),
                    stream: scope.stream(),
                    workspace: RawHandle::from_ptr(workspace),
                    workspace_bytes: WORKSPACE_BYTES,
                    is_lax: product.is_lax != 0,
                };
                if known.take() != Some(setup) {
                    self.library.configure(handle, &setup)?;
                }
                known = Some(setup);
                let call = Call { product, kind: T::KIND, a: a.cast(), b: b.cast(), c: c.cast() };
                self.library.multiply(handle, &call)
            })
        };
        self.idle.lock().push((handle, known));
        result?
    }
}

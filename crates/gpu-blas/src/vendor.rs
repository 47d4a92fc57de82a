//! What cuBLAS and rocBLAS have in common: handles, a workspace, and matrices that are stored by columns.
//!
//! A matrix that is stored by rows is its own transpose stored by columns. So both libraries are asked
//! for `cᵀ = bᵀ aᵀ`, with the operands and `m` and `n` exchanged.

use std::ffi::c_void;
use std::sync::Arc;

use gpu_runtime::{Buffer, ByValue, Device, RawHandle, Result, Stream, View, ViewMut, f16};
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

/// A library on one device. It lasts until the process ends, since graphs may hold its handles' work.
struct Loaded {
    device: Device,
    library: Box<dyn Library>,
    /// The handles that no [`Seat`] has.
    idle: Mutex<Vec<RawHandle>>,
}

/// A handle that one thread at a time multiplies with.
struct Seat {
    loaded: Arc<Loaded>,
    handle: RawHandle,
    /// What the handle was last told.
    known: Option<Setup>,
    /// The last product's, with the id of its stream.
    workspace: Option<(u64, Buffer<u8>)>,
}

pub(crate) struct Vendor {
    loaded: Arc<Loaded>,
    /// A thread that finds it taken makes do with one of its own for that product.
    seat: Mutex<Seat>,
}

impl Vendor {
    pub(crate) fn of(device: &Device, load: fn() -> Result<Box<dyn Library>>) -> Result<Self> {
        static ALL: Mutex<Vec<Arc<Loaded>>> = Mutex::new(Vec::new());
        let mut all = ALL.lock();
        let at = all.iter().position(|it| it.device == *device).unwrap_or(all.len());
        if at == all.len() {
            let library = load().map_err(|error| error.on(device))?;
            all.push(Arc::new(Loaded { device: device.clone(), library, idle: Mutex::default() }));
        }
        let loaded = all[at].clone();
        drop(all);
        Ok(Self { seat: Mutex::new(Seat::new(&loaded)?), loaded })
    }

    /// # Safety
    ///
    /// `product` has been checked against the buffers.
    #[inline]
    pub(crate) unsafe fn multiply<T: Element>(
        &self,
        stream: &Stream,
        product: Product,
        a: View<'_, T>,
        b: View<'_, T>,
        c: ViewMut<'_, T>,
    ) -> Result<()> {
        // A capture's workspace is the graph's scratch, which must not be kept.
        let (mut usual, mut own) = (self.seat.try_lock().filter(|_| !stream.is_capturing()), None);
        let seat = match &mut usual {
            Some(seat) => &mut **seat,
            None => own.insert(Seat::new(&self.loaded)?),
        };
        let (stream_id, library) = (stream.id(), &self.loaded.library);
        // Streams that shared one would wait for each other.
        seat.workspace.take_if(|it| it.0 != stream_id);
        let (_, workspace) = match &mut seat.workspace {
            Some(kept) => kept,
            none => none.insert((stream_id, stream.alloc(WORKSPACE_BYTES)?)),
        };
        let arguments = (a, b, c, workspace, ByValue(product));
        // SAFETY: the handle is this thread's, and is pointed at the scope's stream and at the declared
        // workspace. The caller vouches for the shape, which is right at every replay too.
        unsafe {
            stream.with_foreign("gemm", arguments, |scope, (a, b, c, workspace, product)| {
                let setup = Setup {
                    stream_id,
                    stream: scope.stream(),
                    workspace: RawHandle::from_ptr(workspace),
                    workspace_bytes: WORKSPACE_BYTES,
                    is_lax: product.is_lax != 0,
                };
                if seat.known != Some(setup) {
                    seat.known = None;
                    library.configure(seat.handle, &setup)?;
                    seat.known = Some(setup);
                }
                let call = Call { product, kind: T::KIND, a: a.cast(), b: b.cast(), c: c.cast() };
                library.multiply(seat.handle, &call)
            })?
        }
    }
}

impl Seat {
    #[cold]
    fn new(loaded: &Arc<Loaded>) -> Result<Self> {
        let (Loaded { device, library, .. }, idle) = (&**loaded, loaded.idle.lock().pop());
        let create = || device.while_current(|| library.create_handle())?;
        let handle = idle.map_or_else(create, Ok).map_err(|error| error.on(device))?;
        Ok(Self { loaded: loaded.clone(), handle, known: None, workspace: None })
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.loaded.idle.lock().push(self.handle);
    }
}

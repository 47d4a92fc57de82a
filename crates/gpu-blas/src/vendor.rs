//! What cuBLAS and rocBLAS have in common: handles, a workspace, and matrices that are stored by columns.
//!
//! A matrix that is stored by rows is its own transpose stored by columns. So both libraries are asked
//! for `cᵀ = bᵀ aᵀ`, with the operands and `m` and `n` exchanged.

use std::ffi::c_void;

use gpu_runtime::{
    Buffer, ByValue, Device, ForeignScope, RawHandle, Result, Stream, View, ViewMut, f16,
};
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
    /// The handles that no thread is multiplying with.
    idle: Mutex<Vec<Seat>>,
}

struct Seat {
    handle: RawHandle,
    /// What the handle was last told.
    known: Option<Setup>,
}

/// All that a product depends on besides its buffers.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Job {
    product: Product,
    /// The address of a [`Loaded`].
    loaded: u64,
    stream_id: u64,
}

type Pointers<T> = (*const T, *const T, *mut T, *mut u8, Job);

pub(crate) struct Vendor {
    loaded: &'static Loaded,
    /// The last product's, with the id of its stream. A thread that finds it taken makes do with one of
    /// its own for that product.
    workspace: Mutex<Option<(u64, Buffer<u8>)>>,
}

impl Vendor {
    pub(crate) fn of(device: &Device, load: fn() -> Result<Box<dyn Library>>) -> Result<Self> {
        static ALL: Mutex<Vec<&'static Loaded>> = Mutex::new(Vec::new());
        let mut all = ALL.lock();
        let at = all.iter().position(|it| it.device == *device).unwrap_or(all.len());
        if at == all.len() {
            let library = load().map_err(|error| error.on(device))?;
            let loaded = Loaded { device: device.clone(), library, idle: Mutex::default() };
            all.push(Box::leak(Box::new(loaded)));
        }
        let loaded = all[at];
        drop(all);
        loaded.have_a_seat_ready()?;
        Ok(Self { loaded, workspace: Mutex::default() })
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
        let (mut usual, mut own) =
            (self.workspace.try_lock().filter(|_| !stream.is_capturing()), None);
        if usual.is_none() {
            // A capture is no place to make a handle.
            self.loaded.have_a_seat_ready()?;
        }
        let (workspace, stream_id) = (usual.as_deref_mut().unwrap_or(&mut own), stream.id());
        // Streams that shared one would wait for each other.
        workspace.take_if(|it| it.0 != stream_id);
        let (_, workspace) = match workspace {
            Some(kept) => kept,
            none => none.insert((stream_id, stream.alloc(WORKSPACE_BYTES)?)),
        };
        let loaded = std::ptr::from_ref(self.loaded).expose_provenance() as u64;
        let arguments = (a, b, c, workspace, ByValue(Job { product, loaded, stream_id }));
        // SAFETY: the library lasts for ever, and gets the scope's stream and the declared workspace. The
        // caller vouches for the shape, which is right at every replay too.
        unsafe { stream.call_foreign("gemm", arguments, enqueue::<T>) }
    }
}

/// Only [`Vendor::multiply`] supplies its arguments.
fn enqueue<T: Element>(
    scope: &ForeignScope<'_>,
    (a, b, c, workspace, job): Pointers<T>,
) -> Result<()> {
    // SAFETY: it is the address of one that is never freed.
    let loaded = unsafe { &*std::ptr::with_exposed_provenance::<Loaded>(job.loaded as usize) };
    let setup = Setup {
        stream_id: job.stream_id,
        stream: scope.stream(),
        workspace: RawHandle::from_ptr(workspace),
        workspace_bytes: WORKSPACE_BYTES,
        is_lax: job.product.is_lax != 0,
    };
    let call = Call { product: job.product, kind: T::KIND, a: a.cast(), b: b.cast(), c: c.cast() };
    let mut seat = loaded.take_seat(Some(setup))?;
    // SAFETY: the handle is this thread's for now, and the product has been checked against the buffers.
    let outcome = unsafe {
        let is_ready = seat.known.take() == Some(setup);
        let ready = if is_ready { Ok(()) } else { loaded.library.configure(seat.handle, &setup) };
        ready
            .inspect(|()| seat.known = Some(setup))
            .and_then(|()| loaded.library.multiply(seat.handle, &call))
    };
    loaded.idle.lock().push(seat);
    outcome
}

impl Loaded {
    /// An idle handle, and if it can be, one that has been told `setup`.
    #[inline]
    fn take_seat(&self, setup: Option<Setup>) -> Result<Seat> {
        let mut idle = self.idle.lock();
        if let Some(at) =
            idle.iter().rposition(|seat| seat.known == setup).or(idle.len().checked_sub(1))
        {
            return Ok(idle.swap_remove(at));
        }
        drop(idle);
        let handle = self.device.while_current(|| self.library.create_handle()).and_then(|it| it);
        Ok(Seat { handle: handle.map_err(|error| error.on(&self.device))?, known: None })
    }

    fn have_a_seat_ready(&self) -> Result<()> {
        self.take_seat(None).map(|seat| self.idle.lock().push(seat))
    }
}

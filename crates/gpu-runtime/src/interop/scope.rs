//! Lending streams to another library, for one call or for a group of calls.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use gpu_core::{DevicePtr, Error, ErrorKind, RawHandle, Result};

use super::{ForeignArgument, ForeignArguments};
use crate::device::Device;
use crate::gate::{self, Call, Command, Routine};
use crate::launch::access_of;
use crate::memory::Access;
use crate::process::Mode;
use crate::progress::HOST_TASK;
use crate::stream::Stream;
use crate::unwind;

/// A stream that is lent to another library.
pub struct ForeignScope<'a>(&'a dyn gpu_core::Stream);

impl ForeignScope<'_> {
    /// The vendor's stream to enqueue on.
    pub fn stream(&self) -> RawHandle {
        self.0.raw()
    }

    /// Enqueues `task` on a stream of the CPU backend, which is how a library for the host takes part.
    /// It gets `addresses` in a form that it may follow, and runs again at each replay of a graph.
    ///
    /// If it fails or panics, the stream fails for good, and whoever waits for its work gets the error.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unsupported`] on a GPU.
    ///
    /// # Safety
    ///
    /// `task` uses this crate's memory only as the foreign work has declared.
    pub unsafe fn run_on_host<const N: usize>(
        &self,
        addresses: [DevicePtr; N],
        task: impl Fn([DevicePtr; N]) -> Result<()> + Send + Sync + 'static,
    ) -> Result<()> {
        let task = move |given: &[DevicePtr]| {
            let run = || Mode::callback(|| task(std::array::from_fn(|at| given[at])));
            let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| {
                let message = format!("it panicked: {}", unwind::message(&*panic));
                Err(Error::new(ErrorKind::HostFunctionPanicked, message))
            });
            outcome.map_err(|error| Error::new(error.kind(), error.message()).during(HOST_TASK))
        };
        // SAFETY: the memory is ordered and kept alive as declared, and the task can use no device.
        unsafe { self.0.host_task(&addresses, Arc::new(task)) }
    }
}

impl fmt::Debug for ForeignScope<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ForeignScope").field(&self.stream()).finish()
    }
}

/// A user's closure, which runs once beneath a backend or a gate. Neither may be unwound, so a panic
/// waits until they have finished.
struct Lent<F, R> {
    body: Option<F>,
    outcome: Option<std::thread::Result<R>>,
    failure: Result<()>,
}

impl<F, R> Lent<F, R> {
    fn new(body: F) -> Self {
        Self { body: Some(body), outcome: None, failure: Ok(()) }
    }

    /// Has `call` run the closure, inside the backend's `scope`.
    #[inline]
    fn run(&mut self, scope: impl FnOnce(&mut dyn FnMut()) -> Result<()>, call: impl Fn(F) -> R) {
        let Self { body, outcome, failure } = self;
        *failure = scope(&mut || {
            *outcome = body.take().map(|body| catch_unwind(AssertUnwindSafe(|| call(body))));
        });
    }

    #[inline]
    fn finish(self, result: Result<()>) -> Result<R> {
        let output = self.outcome.transpose().unwrap_or_else(|panic| resume_unwind(panic));
        result.and(self.failure)?;
        output.ok_or_else(|| Error::new(ErrorKind::Driver, "the backend did not run the closure"))
    }
}

/// # Other libraries
impl Stream {
    /// Lets another library, such as cuBLAS, enqueue work on this stream. `arguments` declares what that
    /// work reads (`&`) and writes (`&mut`), and `enqueue` gets [their pointers](ForeignArgument).
    /// The device is [current](Device::while_current) meanwhile. Profiles, and errors in enqueueing, call the work `name`.
    ///
    /// The work is ordered as a launch is, and like a launch it costs no event of its own. So it must
    /// not wait for later work of another stream: a collective belongs in a [`ForeignGroup`].
    /// In a [capture](Device::capture) it joins the graph, given
    /// [`Capability::ForeignCapture`](crate::Capability::ForeignCapture). Inside `enqueue`, using a
    /// device through this crate gives [`ErrorKind::InvalidOperation`].
    ///
    /// ```
    /// # use gpu_runtime::DevicePtr;
    /// let stream = gpu_runtime::Device::open("cpu")?.stream()?;
    /// let (x, mut y) = (stream.upload(&[21u32])?, stream.alloc::<u32>(1)?);
    /// // SAFETY: the task reads `x` and writes `y`, which have one element each.
    /// unsafe {
    ///     stream.with_foreign("double", (&x, &mut y), |scope, (x, y)| {
    ///         scope.run_on_host([DevicePtr::from_ptr(x), DevicePtr::from_ptr(y)], |[x, y]| {
    ///             Ok(*y.as_ptr::<u32>() = 2 * *x.as_ptr::<u32>())
    ///         })
    ///     })??;
    /// }
    /// assert_eq!(stream.download(&y)?.wait()?, [42]);
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    ///
    /// # Safety
    ///
    /// As for [`foreign`](Self::foreign).
    pub unsafe fn with_foreign<'a, A: ForeignArguments<'a>, R>(
        &self,
        name: &'static str,
        arguments: A,
        enqueue: impl FnOnce(&ForeignScope<'_>, A::Raw) -> R,
    ) -> Result<R> {
        let mut lent = Lent::new((enqueue, arguments.__raw()));
        let result = arguments.with_bound(|bound| {
            let enqueue = &mut |stream: &dyn gpu_core::Stream| {
                // The library may keep the handle, or change the stream's attributes.
                self.gate().expose();
                lent.run(
                    |body| stream.lend(&**self.context().raw, body),
                    |(enqueue, raw)| Mode::callback(|| enqueue(&ForeignScope(stream), raw)),
                );
            };
            let command = Command::Call(Call { name, arguments: bound.values, enqueue });
            // SAFETY: the caller vouches for the work, and the closure does not unwind.
            self.context().run(name, || unsafe { self.submit(command, bound.accesses) })
        });
        lent.finish(result)
    }

    /// As [`with_foreign`](Self::with_foreign), for a call whose work depends on nothing but
    /// `arguments`. Such a call can join a [batch](crate::StreamOptions::batching), and costs a graph's
    /// [update](crate::Graph::update) almost nothing if it has been made before.
    ///
    /// ```
    /// # use gpu_runtime::{ByValue, DevicePtr, ForeignScope, Result};
    /// fn set(scope: &ForeignScope<'_>, (x, value): (*mut u32, u32)) -> Result<()> {
    ///     // SAFETY: the task writes the one element of `x`.
    ///     unsafe { scope.run_on_host([DevicePtr::from_ptr(x)], move |[x]| Ok(*x.as_ptr() = value)) }
    /// }
    /// let stream = gpu_runtime::Device::open("cpu")?.stream()?;
    /// let mut x = stream.alloc::<u32>(1)?;
    /// unsafe { stream.call_foreign("set", (&mut x, ByValue(7)), set)? };
    /// assert_eq!(stream.download(&x)?.wait()?, [7]);
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `enqueue`, whose panic becomes [`ErrorKind::HostFunctionPanicked`]. In a batch they come
    /// later and fail the stream, so check the arguments before this call.
    ///
    /// # Safety
    ///
    /// As for [`with_foreign`](Self::with_foreign). Besides, `enqueue` may be called later, on another
    /// thread, with another stream of this device, more than once, or not at all when its work for the
    /// same arguments is known. Whatever that work uses, besides `arguments`, lasts as long as the device.
    pub unsafe fn call_foreign<'a, A: ForeignArguments<'a>>(
        &self,
        name: &'static str,
        arguments: A,
        enqueue: Enqueue<A::Raw>,
    ) -> Result<()> {
        /// # Safety
        ///
        /// `function` was made from an `Enqueue` for these arguments.
        unsafe fn invoke<'a, A: ForeignArguments<'a>>(
            function: fn(),
            stream: &dyn gpu_core::Stream,
            arguments: &[&[u8]],
        ) -> Result<()> {
            // SAFETY: the caller says so.
            let enqueue = unsafe { std::mem::transmute::<fn(), Enqueue<A::Raw>>(function) };
            enqueue(&ForeignScope(stream), A::__from_bytes(arguments))
        }
        // SAFETY: only `invoke` calls it, with its own type.
        let function = unsafe { std::mem::transmute::<Enqueue<A::Raw>, fn()>(enqueue) };
        self.gate().expose();
        arguments.with_bound(|bound| {
            let command =
                Command::Routine(Routine { name, function, invoke: invoke::<A> }, bound.values);
            // SAFETY: the caller vouches for the work.
            self.context().run(name, || unsafe { self.submit(command, bound.accesses) })
        })
    }
}

type Enqueue<Raw> = fn(&ForeignScope<'_>, Raw) -> Result<()>;

/// # Other libraries
impl Device {
    /// The vendor's handle: the primary `CUcontext` on CUDA, and HIP's number for the device on ROCm.
    /// It is null where there is none, as on the CPU.
    pub fn raw(&self) -> RawHandle {
        self.context().raw.raw()
    }

    /// Runs `body` with this device current in the vendor's API, as libraries such as cuBLAS need, and
    /// then puts back the one that was. It may be called inside foreign work.
    pub fn while_current<R>(&self, body: impl FnOnce() -> R) -> Result<R> {
        crate::process::check()?;
        let mut lent = Lent::new(body);
        lent.run(|body| self.context().raw.while_current(body), |body| body());
        lent.finish(Ok(()))
    }

    /// Gives the device up, because another library's work on it has failed in a way that the driver
    /// cannot see. Every wait and every later call then gives `cause`, so that nobody reads wrong
    /// results. It lasts until the process ends.
    pub fn abandon(&self, cause: Error) {
        self.context().lose(cause);
    }
}

/// Foreign work that spans several streams, on any devices, such as a group of NCCL's calls.
///
/// The work may wait for other streams and processes. So each stream records an event before it, which
/// lets others wait for that stream's earlier work alone. A graph cannot hold a group.
#[derive(Default)]
pub struct ForeignGroup<'a> {
    members: Vec<(&'a Stream, Vec<Access<'a>>)>,
}

impl<'a> ForeignGroup<'a> {
    /// A group with no stream.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `stream` unless it is there, and gives its place among the scopes of [`run`](Self::run).
    pub fn stream(&mut self, stream: &'a Stream) -> usize {
        self.members.iter().position(|it| it.0.id() == stream.id()).unwrap_or_else(|| {
            self.members.push((stream, Vec::new()));
            self.members.len() - 1
        })
    }

    /// Declares that the work on `stream` uses `argument`, and gives its pointer for use in
    /// [`run`](Self::run).
    pub fn declare<A: ForeignArgument<'a>>(&mut self, stream: &'a Stream, argument: A) -> A::Raw {
        let (at, raw) = (self.stream(stream), argument.__raw());
        self.members[at].1.extend(access_of(argument));
        raw
    }

    /// Orders each stream after what its buffers need, and has `enqueue` give the streams their work.
    /// The first stream's device is [current](Device::while_current) meanwhile. Errors call the work
    /// `name`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidArgument`] for a group with no stream, and [`ErrorKind::NotCapturable`] in a
    /// capture.
    ///
    /// # Safety
    ///
    /// The work goes to these streams, and each uses this crate's memory only as was declared for it.
    /// It has all been enqueued when `enqueue` returns.
    pub unsafe fn run<R>(
        self,
        name: &'static str,
        enqueue: impl FnOnce(&[ForeignScope<'_>]) -> R,
    ) -> Result<R> {
        let Some((first, _)) = self.members.first() else {
            return Err(
                Error::new(ErrorKind::InvalidArgument, "the group has no stream").during(name)
            );
        };
        let mut lent = Lent::new(enqueue);
        let members: Vec<_> = self.members.iter().map(|(it, uses)| (it.gate(), &**uses)).collect();
        let result = first.context().run_outside_capture(name, || {
            gate::lend_together(&members, &mut |streams| {
                let scopes: Vec<_> = streams.iter().map(|it| ForeignScope(*it)).collect();
                lent.run(
                    |body| first.context().raw.while_current(body),
                    |enqueue| Mode::callback(|| enqueue(&scopes)),
                );
            })
        });
        lent.finish(result)
    }
}

impl fmt::Debug for ForeignGroup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.members.iter().map(|it| it.0)).finish()
    }
}

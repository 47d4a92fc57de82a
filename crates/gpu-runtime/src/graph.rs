//! Work that is captured once and replayed many times.
//!
//! The gate records the steps. This turns them into the driver's graph, and keeps the two in step.

use std::fmt;
use std::sync::Arc;

use gpu_core::{Capability, DevicePtr, Error, ErrorKind, MemoryKind, Node, Result};

use crate::device::Device;
use crate::gate::{self, Action, Capture, Command, Step};
use crate::launch::{ArgumentType, Kernel, ValueArgument};
use crate::memory::{Access, Allocation, Region};
use crate::process::{self, Raw};
use crate::progress::{Cost, unique_id};
use crate::stream::Stream;

type Native = Option<Raw<Box<dyn gpu_core::Graph>>>;

/// Captured work, which [`Stream::replay`] runs at a fraction of the cost of enqueueing it again.
///
/// It keeps its buffers and kernels alive, and its replays are ordered with all other uses of them.
///
/// ```
/// # let device = gpu_runtime::Device::open("cpu")?;
/// # let stream = device.stream()?;
/// let mut input = stream.upload(&[1, 2])?;
/// let (graph, output) = device.capture(|| {
///     let mut output = stream.alloc::<i32>(2)?;
///     stream.copy(&input, &mut output).map(|()| output)
/// })?;
/// stream.write(&[3, 4], &mut input)?;
/// stream.replay(&graph)?;
/// assert_eq!(stream.download(&output)?.wait()?, [3, 4]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
pub struct Graph {
    /// Absent where the driver cannot hold these steps, which are then replayed one by one.
    native: Native,
    capture: Capture,
    /// Stands for this graph with its launches where they now are.
    layout: u64,
    /// It has no memory. Every replay writes it, so each follows the last, and its stamps say when the
    /// graph is no longer running.
    replays: Arc<Allocation>,
}

/// One launch in a [`Graph`], from [`Graph::launches`]. It is good until an [update](Graph::update)
/// changes which operations or kernels the graph has, or the order that they were captured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LaunchId {
    layout: u64,
    step: usize,
}

fn build(device: &Device, Capture { steps, has_foreign_work, .. }: &Capture) -> Result<Native> {
    if steps.is_empty() || !device.has(Capability::NativeGraphs) {
        return Ok(None);
    }
    let arguments: Vec<_> = steps.iter().map(|step| step.action.arguments()).collect();
    let nodes = steps
        .iter()
        .zip(&arguments)
        .map(|(step, it)| Node::new(step.action.operation(it), &step.after));
    // SAFETY: each step was checked as it was captured, and the graph keeps what they name.
    match unsafe { device.context().raw.create_graph(&nodes.collect::<Vec<_>>()) } {
        Err(error) if error.kind() == ErrorKind::Unsupported && !has_foreign_work => {
            tracing::debug!(%error, "a graph will be replayed step by step");
            Ok(None)
        }
        result => result.map(|raw| Some(Raw::new(raw))),
    }
}

impl Graph {
    /// Its device.
    pub fn device(&self) -> &Device {
        &self.replays.device
    }

    /// Its launches of `kernel`, in the order of capture.
    pub fn launches<'a>(&'a self, kernel: &'a Kernel) -> impl Iterator<Item = LaunchId> + 'a {
        self.capture.steps.iter().enumerate().filter_map(move |(index, step)| match &step.action {
            Action::Launch(launch) if launch.kernel == *kernel => {
                Some(LaunchId { layout: self.layout, step: index })
            }
            _ => None,
        })
    }

    /// Changes a value that a launch is passed, for later replays. `index` counts the kernel's
    /// parameters from 0. To change a buffer, use [`update`](Self::update).
    ///
    /// # Safety
    ///
    /// With the new value, the launch still meets what [`Stream::launch`] asks.
    pub unsafe fn set_argument<V: ValueArgument>(
        &mut self,
        launch: LaunchId,
        index: usize,
        value: V,
    ) -> Result<()> {
        self.device().context().clone().run_outside_capture("update a graph", || {
            let bytes = bytemuck::bytes_of(&value.bind().0).to_vec();
            let old = self.swap_argument(launch, index, V::argument_type(), bytes)?;
            let change = (launch.step, &self.capture.steps[launch.step]);
            match self.patch(std::iter::once(change), &self.capture) {
                Ok(rebuilt) => rebuilt.into_iter().for_each(|native| self.replace_native(native)),
                Err(error) => {
                    return self
                        .swap_argument(launch, index, V::argument_type(), old)
                        .and(Err(error));
                }
            }
            Ok(())
        })
    }

    fn swap_argument(
        &mut self,
        id: LaunchId,
        index: usize,
        given: ArgumentType,
        bytes: Vec<u8>,
    ) -> Result<Vec<u8>> {
        let step = self.capture.steps.get_mut(id.step).filter(|_| id.layout == self.layout);
        let Some(Step { action: Action::Launch(launch), .. }) = step else {
            let message = "the launch is another graph's, or is from before an update that changed \
                           this one's operations. Find it again with `launches`";
            return Err(Error::new(ErrorKind::InvalidArgument, message));
        };
        let kernel = &launch.kernel;
        if let Some(&parameter) = kernel.parameters().and_then(|all| all.get(index)) {
            given.check(kernel.name(), format_args!("at index {index}"), parameter)?;
        }
        let Some(argument) = launch.arguments.get_mut(index).filter(|old| old.len() == bytes.len())
        else {
            let message = format!(
                "`{}` has no parameter of {} bytes at index {index}",
                kernel.name(),
                bytes.len()
            );
            return Err(Error::new(ErrorKind::ArgumentMismatch, message));
        };
        Ok(std::mem::replace(argument, bytes))
    }

    /// Captures `body` as [`Device::capture`] does, and makes that this graph's work.
    ///
    /// Where the operations and their order are as before, and only arguments, grids and buffers
    /// differ, the driver's graph is changed in place. Otherwise it is built again. Replays that
    /// are already enqueued do not change, and after an error the graph is as it was.
    pub fn update<T, E: From<Error>>(
        &mut self,
        body: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let device = self.device().clone();
        let (new, output) = gate::capture(device.context(), body)?;
        let rebuilt = device.context().run("update a graph", || {
            let (old, steps) = (&self.capture.steps, &new.steps);
            if old.len() != steps.len()
                || !old.iter().zip(steps).all(|(old, new)| old.has_shape_of(new))
            {
                return build(&device, &new).map(Some);
            }
            self.patch(
                steps
                    .iter()
                    .enumerate()
                    .filter(|(at, step)| !step.action.repeats(&old[*at].action)),
                &new,
            )
        });
        match rebuilt {
            Ok(rebuilt) => rebuilt.into_iter().for_each(|native| self.replace_native(native)),
            Err(error) => {
                // Half patched, it names memory that is about to go.
                self.replace_native(build(&device, &self.capture).unwrap_or(None));
                return Err(error.into());
            }
        }
        let mut old = std::mem::replace(&mut self.capture, new);
        if !old.steps.iter().map(Step::role).eq(self.capture.steps.iter().map(Step::role)) {
            self.layout = unique_id();
        }
        self.retire(std::mem::take(&mut old.steps));
        Ok(output)
    }

    /// Applies `changes` to the driver's graph. If it cannot take one, builds `capture` afresh.
    fn patch<'a>(
        &self,
        changes: impl Iterator<Item = (usize, &'a Step)>,
        capture: &Capture,
    ) -> Result<Option<Native>> {
        let Some(native) = &self.native else {
            return capture.has_foreign_work.then(|| build(self.device(), capture)).transpose();
        };
        for (index, Step { action, .. }) in changes {
            // SAFETY: the step was checked as it was captured, and the graph will keep it.
            match unsafe { native.update(index, &action.operation(&action.arguments())) } {
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    return build(self.device(), capture).map(Some);
                }
                result => result?,
            }
        }
        Ok(None)
    }

    fn replace_native(&mut self, native: Native) {
        tracing::debug!(device = %self.device(), "rebuilt a graph");
        let old = std::mem::replace(&mut self.native, native);
        self.retire(old);
    }

    fn retire(&self, object: impl Send + 'static) {
        self.replays.retire(Cost::Free, object);
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        if !process::stopped() {
            let parts = (self.native.take(), std::mem::take(&mut self.capture.steps));
            self.retire(parts);
        }
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Graph({} operations on {})", self.capture.steps.len(), self.device())
    }
}

/// # Graphs
impl Device {
    /// Runs `body`, and gathers into a graph, in place of running it, the work that this thread
    /// gives any of this device's streams meanwhile. Other threads use the streams as ever.
    ///
    /// Launches, fills, copies within device memory, allocations, [events](Stream::record) and
    /// [foreign work](Stream::foreign) can be captured. Work on different streams becomes parallel
    /// branches. Buffers allocated in `body` are the graph's scratch and results: each replay may
    /// overwrite them. Allocate inputs, and whatever lasts from one replay to the next, beforehand.
    ///
    /// # Errors
    ///
    /// Whatever involves the host gives [`ErrorKind::NotCapturable`] and has no effect, and so does
    /// reading a buffer that `body` allocated and has not written.
    pub fn capture<T, E: From<Error>>(
        &self,
        body: impl FnOnce() -> Result<T, E>,
    ) -> Result<(Graph, T), E> {
        let (capture, output) = gate::capture(self.context(), body)?;
        let native = self.context().run("build a graph", || build(self, &capture))?;
        let replays = Arc::new(Allocation::new(self, MemoryKind::Unknown, DevicePtr(0), 0));
        replays.usage.add_alias(true);
        Ok((Graph { native, capture, layout: unique_id(), replays }, output))
    }
}

/// # Graphs
impl Stream {
    /// Whether the work that this thread gives it now goes into a graph. A safe wrapper whose launch
    /// is sound only once, or only with today's contents of its buffers, must then refuse.
    ///
    /// ```
    /// # let device = gpu_runtime::Device::open("cpu")?;
    /// # let stream = device.stream()?;
    /// let (_, inside) = device.capture(|| Ok::<_, gpu_runtime::Error>(stream.is_capturing()))?;
    /// assert!(inside && !stream.is_capturing());
    /// # Ok::<(), gpu_runtime::Error>(())
    /// ```
    pub fn is_capturing(&self) -> bool {
        gate::is_capturing(self.context())
    }

    /// Runs `graph` as one operation of this stream.
    pub fn replay(&self, graph: &Graph) -> Result<()> {
        self.context().run_outside_capture("replay", || {
            self.device().check_owns("graph", graph.device())?;
            let Capture { memory, steps, has_foreign_work } = &graph.capture;
            if graph.native.is_none() && *has_foreign_work {
                let message = "the driver lost this graph in a failed update: update it again";
                return Err(Error::new(ErrorKind::InvalidOperation, message));
            }
            let mut accesses = Vec::with_capacity(memory.len() + 1);
            accesses.extend(
                memory.iter().map(|(allocation, write)| Access { allocation, write: *write }),
            );
            accesses.push(Region::whole(&graph.replays).write());
            let native = graph.native.as_ref().map(|native| &***native);
            // SAFETY: each step was checked as it was captured, and uses only this memory.
            unsafe { self.submit(Command::Replay(steps, native), &accesses) }
        })
    }
}

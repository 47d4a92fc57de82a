use gpu_core::support::Setting;
use gpu_core::{Priority, Result};

/// What kind of stream [`Device::stream_with`](crate::Device::stream_with) makes.
///
/// ```
/// # use gpu_runtime::StreamOptions;
/// # let device = gpu_runtime::Device::open("cpu")?;
/// let stream = device.stream_with(StreamOptions::new().batching())?;
/// let mut x = stream.alloc::<u32>(4)?;
/// (0..100).try_for_each(|value| stream.fill(&mut x, value))?;
/// assert_eq!(stream.download(&x)?.wait()?, [99; 4]);
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StreamOptions {
    pub(super) priority: Priority,
    pub(super) batches: bool,
    pub(super) has_branches: bool,
}

impl StreamOptions {
    /// Those of [`Device::stream`](crate::Device::stream).
    pub fn new() -> Self {
        Self::default()
    }

    /// Has its work scheduled before, or after, other streams'.
    #[must_use]
    pub fn priority(self, priority: Priority) -> Self {
        Self { priority, ..self }
    }

    /// Has it collect dense sequences of small operations, and run those that repeat as graphs. Results
    /// and ordering do not change, and work that nobody waits for is sent within about a millisecond.
    ///
    /// If the driver refuses an operation that was collected, the stream runs nothing more, and its
    /// later calls and waits give an error that names the operation.
    ///
    /// It changes nothing without [`Capability::NativeGraphs`](crate::Capability::NativeGraphs).
    #[must_use]
    pub fn batching(self) -> Self {
        Self { batches: true, ..self }
    }

    /// Lets operations that share no written memory run at the same time, in its batches and in a
    /// capture that uses no other stream. They really do with
    /// [`Capability::ConcurrentBranches`](crate::Capability::ConcurrentBranches).
    ///
    /// A launch keeps its place if it is given a bare address, or if its module has variables, and so
    /// does foreign work. What a
    /// kernel reaches through an address that it reads from memory must be declared with
    /// [`Indirect`](crate::Indirect), as it must be for other streams to wait for it.
    #[must_use]
    pub fn branches(self) -> Self {
        Self { has_branches: true, ..self }
    }
}

/// What `GPU_BATCH` does to the options of all of a device's streams.
#[derive(Clone, Copy)]
pub(crate) enum Forced {
    Nothing,
    Batching(bool),
    Branches,
}

impl Forced {
    pub(crate) fn from_env() -> Result<Self> {
        let setting = Setting::read("GPU_BATCH");
        let choices = [
            ("0", Self::Batching(false)),
            ("1", Self::Batching(true)),
            ("branches", Self::Branches),
        ];
        let forced =
            setting.switch().map(|it| it.map(Self::Batching)).or_else(|_| setting.choice(&choices));
        Ok(forced?.unwrap_or(Self::Nothing))
    }

    pub(super) fn apply(self, options: StreamOptions) -> StreamOptions {
        match self {
            Self::Nothing => options,
            Self::Batching(batches) => StreamOptions { batches, ..options },
            Self::Branches => options.batching().branches(),
        }
    }
}

use gpu_core::Result;

use crate::event::Event;
use crate::ipc::IpcEvent;
use crate::stream::Stream;

/// Anything that a task can wait for: a [`Stream`], an [`Event`] or an
/// [`IpcEvent`]. It is object-safe, so one list can hold them all. Your own
/// types may implement it.
///
/// ```
/// use gpu_runtime::Wait;
///
/// # let stream = gpu_runtime::Device::open("cpu")?.stream()?;
/// let things: [Box<dyn Wait>; 2] = [Box::new(stream.record()?), Box::new(stream)];
/// for thing in &things {
///     pollster::block_on(thing.wait_async())?;
/// }
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[async_trait::async_trait]
pub trait Wait: Send + Sync {
    /// Resolves once the work that it stands for, when first polled, has finished.
    async fn wait_async(&self) -> Result<()>;
}

macro_rules! wait_through_completion {
    ($($type:ty),*) => {$(
        #[async_trait::async_trait]
        impl Wait for $type {
            async fn wait_async(&self) -> Result<()> {
                self.completion()?.await
            }
        }
    )*};
}

wait_through_completion!(Stream, Event, IpcEvent);

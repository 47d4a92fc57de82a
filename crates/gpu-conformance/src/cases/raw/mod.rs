//! The contract's obligations, tested on the backend's own traits with no runtime above them.

mod memory;
mod objects;
mod stream;

use std::sync::Arc;

use gpu_core::{
    Device, DevicePtr, Dim3, Kernel, Launch, Memory, Module, Priority, Sharing, Stream, Transfer,
};

use crate::case::Outcome;
use crate::subject::{SUITE, Subject};

pub(super) use {
    memory::CASES as MEMORY_CASES, objects::CASES as OBJECT_CASES, stream::CASES as STREAM_CASES,
};

/// Words in a test's buffers: enough that a copy is truly asynchronous.
const LEN: usize = 1 << 18;
const BYTES: usize = 4 * LEN;

/// A raw device with a stream, the kernel `mix` and a way to see memory.
struct Rig {
    mix: Box<dyn Kernel>,
    _module: Box<dyn Module>,
    stream: Box<dyn Stream>,
    window: Box<dyn Memory>,
    device: Arc<dyn Device>,
}

impl Rig {
    fn new(t: &Subject) -> Outcome<Self> {
        let (device, image) = (t.raw()?, t.image(SUITE)?);
        // SAFETY: the backend's own compiler or author made it.
        let module = unsafe { device.load_module(image.code())? };
        Ok(Self {
            mix: module.kernel(&image.kernel("mix")?.symbol)?,
            _module: module,
            stream: device.create_stream(Priority::Normal)?,
            window: device.allocate_pinned(BYTES)?,
            device,
        })
    }

    fn stream(&self) -> Outcome<Box<dyn Stream>> {
        Ok(self.device.create_stream(Priority::Normal)?)
    }

    /// Device memory that holds `words`, at most [`LEN`].
    fn memory(&self, words: &[u32]) -> Outcome<Box<dyn Memory>> {
        let memory = self.device.allocate(size_of_val(words), Sharing::Private)?;
        self.store(memory.address(), words).map(|()| memory)
    }

    fn store(&self, address: DevicePtr, words: &[u32]) -> Outcome {
        let host = self.window.host_address().ok_or("pinned memory has no host address")?;
        assert!(words.len() <= LEN);
        // SAFETY: the window is idle and large enough, and the case owns the destination.
        unsafe {
            host.as_ptr().copy_from_nonoverlapping(words.as_ptr().cast(), size_of_val(words));
            self.stream.copy(Transfer::new(self.window.address(), address, size_of_val(words)))?;
        }
        Ok(self.stream.synchronize()?)
    }

    /// The `len` words at `address`, after the work on the rig's own stream.
    fn load(&self, address: DevicePtr, len: usize) -> Outcome<Vec<u32>> {
        let host = self.window.host_address().ok_or("pinned memory has no host address")?;
        assert!(len <= LEN);
        // SAFETY: the window is large enough, and is read only after the copy.
        unsafe {
            self.stream.copy(Transfer::new(address, self.window.address(), 4 * len))?;
            self.stream.synchronize()?;
            Ok(std::slice::from_raw_parts(host.as_ptr().cast(), len).to_vec())
        }
    }

    /// Gives `body` a launch of `mix` on [`LEN`] words, and then overwrites its arguments.
    fn with_launch<T>(
        &self,
        address: DevicePtr,
        salt: u32,
        body: impl FnOnce(Launch<'_>) -> T,
    ) -> T {
        let mut bytes = [
            &[0][..],
            &[0; 8],
            &address.0.to_ne_bytes(),
            &salt.to_ne_bytes(),
            &(LEN as u32).to_ne_bytes(),
        ]
        .concat();
        let arguments = [&bytes[1..9], &bytes[9..17], &bytes[17..21], &bytes[21..]];
        let result =
            body(Launch::new(&*self.mix, Dim3::from(LEN as u32 / 256), 256.into(), &arguments));
        bytes.fill(0);
        std::hint::black_box(bytes);
        result
    }

    fn stir(&self, stream: &dyn Stream, address: DevicePtr, salt: u32) -> Outcome {
        // SAFETY: cases pass `LEN` words that they keep until the stream is idle.
        Ok(self.with_launch(address, salt, |launch| unsafe { stream.launch(&launch) })?)
    }
}

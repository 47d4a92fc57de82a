use std::any::Any;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpu_runtime::{Buffer, Device, DevicePtr, Grid, Kernel, RawHandle, Stream, ViewMut};

pub const LEN: usize = 1 << 12;
pub const SALT: u32 = 7;
const DEADLINE: Duration = Duration::from_secs(20);

/// Waits until the first flag is set. After about ten seconds it gives up, and sets the second.
const SPIN: &str = r#"
extern "C" __global__ void spin(unsigned* words) {
    volatile unsigned* flags = words;
    long long start = clock64();
    while (flags[0] == 0) {
        if (clock64() - start > 20000000000ll) {
            flags[1] = 1;
            return;
        }
    }
}"#;

/// Something of ours that is only held, until the moment when it is to be dropped.
pub type Kept = Box<dyn Any + Send>;

/// What PyTorch has lent us.
pub struct Host {
    pub stream: RawHandle,
    pub tensor: DevicePtr,
    pub len: usize,
}

/// What every scenario starts from. Its kernels are loaded, since loading may wait for the device.
pub struct Tools {
    pub device: Device,
    pub stream: Stream,
    pub mix: Kernel,
    /// [`LEN`] ones.
    pub ones: Buffer<u32>,
    spin: Kernel,
    flags: &'static [AtomicU32; 2],
    flags_address: DevicePtr,
}

/// The tools, and what one step of a scenario leaves for the next.
pub struct Rig {
    pub tools: Tools,
    pub host: Host,
    pub kept: Option<Kept>,
    /// PyTorch's stream, and a buffer that we use on it.
    pub borrowed: Option<(Stream, Buffer<u32>)>,
    pending: Option<Receiver<gpu_runtime::Result<()>>>,
}

/// What [`stir`] makes of one element.
pub fn stirred(value: u32) -> u32 {
    value.wrapping_mul(31).wrapping_add(SALT)
}

/// Launches `mix`, which is the suite's kernel of that name, with no input.
pub fn stir<'a>(
    stream: &Stream,
    mix: &Kernel,
    words: impl Into<ViewMut<'a, u32>>,
) -> gpu_runtime::Result<()> {
    let words = words.into();
    let (len, input) = (words.len(), None::<gpu_runtime::View<'_, u32>>);
    // SAFETY: the kernel writes only its `len` words.
    unsafe { stream.launch(mix, Grid::cover(len, 256), (input, words, SALT, len as u32)) }
}

pub fn expect_all(stream: &Stream, words: &Buffer<u32>, expected: u32) -> Result<()> {
    let found = stream.download(words)?.wait_timeout(DEADLINE)?;
    let wrong = found.iter().find(|&&word| word != expected);
    ensure!(wrong.is_none(), "our buffer holds {wrong:?}, not {expected}");
    Ok(())
}

impl Tools {
    /// Keeps `stream` busy until [`release`](Self::release).
    pub fn hold(&self, stream: &Stream) -> Result<()> {
        // SAFETY: the two flags are never freed.
        Ok(unsafe { stream.launch(&self.spin, Grid::new(1, 1), (self.flags_address,)) }?)
    }

    /// It makes no call of the runtime's or the driver's.
    pub fn release(&self) {
        self.flags[0].store(1, SeqCst);
    }

    /// Shows that the device still gives right answers, and that no hold ran to its deadline.
    pub fn check_health(&self) -> Result<()> {
        let stream = self.device.stream()?;
        let mut words = stream.upload(&[1; LEN])?;
        stir(&self.stream, &self.mix, &mut words)?;
        expect_all(&stream, &words, stirred(1))?;
        self.device.synchronize()?;
        ensure!(self.flags[1].load(SeqCst) == 0, "something waited for our held stream");
        Ok(())
    }
}

impl Rig {
    pub fn open(host: Host) -> Result<Self> {
        let device = Device::open("cuda")?;
        let (stream, flags) =
            (device.stream()?, Box::leak(Box::new(device.alloc_pinned::<u32>(2)?)));
        let (flags_address, words) = (flags.address(), flags.write()?);
        words.fill(0);
        let tools = Tools {
            mix: device.compile(gpu_kernels::SUITE)?.kernel("mix")?,
            spin: device.compile(SPIN)?.kernel("spin")?,
            ones: stream.alloc_filled(LEN, 1)?,
            // SAFETY: the two words are never freed, and from now on the host uses them only so.
            flags: unsafe { &*words.as_mut_ptr().cast() },
            flags_address,
            stream,
            device,
        };
        tools.device.synchronize()?;
        Ok(Self { tools, host, kept: None, borrowed: None, pending: None })
    }

    /// Has another thread await the work that is now on `stream`.
    pub fn start_awaiting(&mut self, stream: &Stream) -> Result<()> {
        let (future, (sender, outcome)) = (stream.completion()?, mpsc::channel());
        std::thread::spawn(move || sender.send(pollster::block_on(future)));
        self.pending = Some(outcome);
        Ok(())
    }

    /// Waits for that thread's answer, if there is such a thread.
    pub fn finish_awaiting(&mut self) -> Result<()> {
        let Some(outcome) = self.pending.take() else { return Ok(()) };
        outcome.recv_timeout(DEADLINE).context("our future never finished")?.context("our future")
    }
}

//! Random numbers on [gpu-runtime](gpu_runtime)'s streams, with the same bits on NVIDIA, AMD and the CPU.
//!
//! The generator is Philox4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy
//! as 1, 2, 3" (2011). It is not for secrets.
//!
//! ```
//! use gpu_random::{Philox, Random};
//!
//! let device = gpu_runtime::Device::open("auto")?;
//! let (stream, random) = (device.stream()?, Random::new(&device)?);
//! let (mut philox, mut noise) = (Philox::new(42), stream.alloc::<f32>(1000)?);
//! random.normal(&stream, &mut philox, 0.0, 0.02, &mut noise)?;
//! assert!(stream.download(&noise)?.wait()?.iter().all(|x| x.abs() < 0.2));
//! assert_eq!(philox.offset, 250); // The next fill gets other numbers.
//! # Ok::<(), gpu_runtime::Error>(())
//! ```

use gpu_runtime::{
    ByValue, Device, Error, ErrorKind, Grid, Kernel, Pod, Result, Source, Stream, ViewMut,
};

const THREADS: u32 = 256;
/// Each thread strides over what is left.
const MOST_BLOCKS: u64 = 65_535;
/// The bytes of output that one counter gives.
const COUNTER_BYTES: usize = 16;

/// A place in the generator's output. It is plain data, so saving it saves the generator's state.
///
/// The seed is Philox's key. `offset` is the low half of its counter, and `sequence` the high half. Each
/// counter gives 16 bytes: four `u32` or `f32`, or two `f64`. A fill moves `offset` past the counters that
/// it has used. So two fills give what one longer fill does, if the first is a multiple of 16 bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Philox {
    /// Chooses the generator.
    pub seed: u64,
    /// Chooses one of its independent sequences, such as one for each rank.
    pub sequence: u64,
    /// How far into that sequence the next fill starts. It wraps.
    pub offset: u64,
}

impl Philox {
    /// The start of the first sequence of `seed`.
    pub const fn new(seed: u64) -> Self {
        Self { seed, sequence: 0, offset: 0 }
    }
}

/// `f32` or `f64`. The trait is sealed.
pub trait Float: sealed::Float {}

impl Float for f32 {}
impl Float for f64 {}

mod sealed {
    pub trait Float: gpu_runtime::Pod + Into<f64> {}

    impl Float for f32 {}
    impl Float for f64 {}
}

/// Fills buffers on one device. Any number of threads and streams may share it.
///
/// A fill is ordered as a launch is. In a graph, each replay gives the same numbers again.
#[derive(Clone, Debug)]
pub struct Random {
    bits: Kernel,
    /// For `f32`, and for `f64`.
    uniform: [Kernel; 2],
    normal: [Kernel; 2],
}

impl Random {
    /// Compiles the kernels, or finds them in the disk cache.
    pub fn new(device: &Device) -> Result<Self> {
        let source = Source::new(include_str!("philox.cu")).named("gpu-random/philox.cu");
        let module = device.compile(source)?;
        let both = |name| -> Result<_> {
            Ok([module.kernel(&format!("{name}_f32"))?, module.kernel(&format!("{name}_f64"))?])
        };
        Ok(Self {
            bits: module.kernel("bits")?,
            uniform: both("uniform")?,
            normal: both("normal")?,
        })
    }

    /// Fills `output` with the generator's own words.
    pub fn bits<'a>(
        &self,
        stream: &Stream,
        philox: &mut Philox,
        output: impl Into<ViewMut<'a, u32>>,
    ) -> Result<()> {
        fill(stream, &self.bits, philox, [0; 2], output.into())
    }

    /// Fills `output` evenly from `low` up to `high`, which itself never comes. A number has 24 random
    /// bits in `f32`, and 53 in `f64`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidArgument`] unless `low` is less than `high`, and their difference is finite.
    pub fn uniform<'a, T: Float>(
        &self,
        stream: &Stream,
        philox: &mut Philox,
        low: T,
        high: T,
        output: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (from, to): (f64, f64) = (low.into(), high.into());
        let most = if size_of::<T>() == 4 { f32::MAX.into() } else { f64::MAX };
        require(from < to, || format!("the range {from:?}..{to:?} is empty"))?;
        require(to - from <= most, || {
            format!("the width of {from:?}..{to:?} is too large for its type")
        })?;
        fill(stream, &self.uniform[size_of::<T>() / 8], philox, [low, high], output.into())
    }

    /// Fills `output` from a normal distribution, by the Box-Muller transform. No number lies more than
    /// 5.8 deviations from the mean in `f32`, or 8.6 in `f64`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidArgument`] unless both are finite, and `deviation` is not negative.
    pub fn normal<'a, T: Float>(
        &self,
        stream: &Stream,
        philox: &mut Philox,
        mean: T,
        deviation: T,
        output: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (middle, spread): (f64, f64) = (mean.into(), deviation.into());
        require(middle.is_finite() && spread.is_finite() && spread >= 0.0, || {
            format!("no normal distribution has the mean {middle:?} and the deviation {spread:?}")
        })?;
        fill(stream, &self.normal[size_of::<T>() / 8], philox, [mean, deviation], output.into())
    }
}

fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::InvalidArgument, message())) }
}

fn fill<T: Pod>(
    stream: &Stream,
    kernel: &Kernel,
    philox: &mut Philox,
    [first, second]: [T; 2],
    output: ViewMut<'_, T>,
) -> Result<()> {
    let (len, counters) =
        (output.len(), output.len().div_ceil(COUNTER_BYTES / size_of::<T>()) as u64);
    let grid = Grid::new(counters.div_ceil(THREADS.into()).min(MOST_BLOCKS) as u32, THREADS);
    let place = ByValue([philox.seed, philox.sequence, philox.offset]);
    // SAFETY: the kernel writes each of the `len` elements once, and touches nothing else.
    unsafe { stream.launch(kernel, grid, (output, len, place, ByValue(first), ByValue(second)))? };
    philox.offset = philox.offset.wrapping_add(counters);
    Ok(())
}

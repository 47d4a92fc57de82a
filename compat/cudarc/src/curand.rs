//! Random numbers, from gpu-random. A seed gives the same numbers on every device, and they are not
//! cuRAND's.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use gpu_random::{Float, Philox, Random};
use gpu_runtime::{Device, Grid, Kernel, Result, Source, Stream, ViewMut};
use parking_lot::Mutex;

use self::result::CurandError;
use crate::driver::{CudaStream, DevicePtrMut};
use crate::error::Coded;
use crate::memory::writable;

/// The same items as the module above, as in cudarc.
pub mod safe {
    pub use super::CudaRng;
}

/// cuRAND's codes.
#[allow(non_camel_case_types, missing_docs)]
pub mod sys {
    crate::error::enums! {
        curand;
        curandStatus_t or curandStatus {
            CURAND_STATUS_SUCCESS = 0,
            CURAND_STATUS_OUT_OF_RANGE = 104,
            CURAND_STATUS_LAUNCH_FAILURE = 201,
        }
    }
}

/// cuRAND's error.
pub mod result {
    crate::error::error! {
        CurandError(super::sys::curandStatus_t) {
            InvalidArgument => CURAND_STATUS_OUT_OF_RANGE,
            _ => CURAND_STATUS_LAUNCH_FAILURE,
        }
    }
}

/// Half the step between two uniform numbers of `f32`. cuRAND never gives 0, so neither do we.
const LEAST: f32 = f32::EPSILON / 4.0;

const EXPONENTIAL: &str = "template <class T> __global__ void exponential(T* x, size_t len) {
    size_t step = (size_t)gridDim.x * blockDim.x;
    for (size_t i = (size_t)blockIdx.x * blockDim.x + threadIdx.x; i < len; i += step) x[i] = exp(x[i]);
}";

/// A generator that fills slices of `f32` or `f64` on one stream.
#[derive(Debug)]
pub struct CudaRng {
    philox: Cell<Philox>,
    stream: Arc<CudaStream>,
    /// For `f32`, and for `f64`.
    exponential: [OnceCell<Kernel>; 2],
}

/// candle makes a generator for each device and each seed, so the kernels are shared and made late.
fn kernels(device: &Device) -> Result<Random> {
    static ALL: Mutex<Vec<(Device, Random)>> = Mutex::new(Vec::new());
    let mut all = ALL.lock();
    if let Some((_, random)) = all.iter().find(|it| it.0 == *device) {
        return Ok(random.clone());
    }
    Random::new(device).inspect(|random| all.push((device.clone(), random.clone())))
}

impl CudaRng {
    /// The start of the numbers of `seed`.
    pub fn new(seed: u64, stream: Arc<CudaStream>) -> Result<Self, CurandError> {
        Ok(Self { philox: Philox::new(seed).into(), stream, exponential: Default::default() })
    }

    /// Has later fills run on `stream`.
    ///
    /// # Safety
    ///
    /// It is always safe here.
    pub unsafe fn set_stream(&mut self, stream: Arc<CudaStream>) -> Result<(), CurandError> {
        *self = Self { philox: self.philox.clone(), stream, exponential: Default::default() };
        Ok(())
    }

    /// Starts again with `seed`.
    pub fn set_seed(&mut self, seed: u64) -> Result<(), CurandError> {
        self.philox.set(Philox::new(seed));
        Ok(())
    }

    /// Goes to another place in the seed's numbers. Each step is 16 bytes of output.
    pub fn set_offset(&mut self, offset: u64) -> Result<(), CurandError> {
        self.philox.get_mut().offset = offset;
        Ok(())
    }

    /// Fills `dst` evenly from between 0 and 1. Neither end comes.
    pub fn fill_with_uniform<T: Float + From<f32>, Dst: DevicePtrMut<T>>(
        &self,
        dst: &mut Dst,
    ) -> Result<(), CurandError> {
        self.fill(dst, |random, stream, philox, dst| {
            random.uniform(stream, philox, T::from(LEAST), T::from(1.0), dst)
        })
    }

    /// Fills `dst` from a normal distribution. Its length may be odd.
    pub fn fill_with_normal<T: Float, Dst: DevicePtrMut<T>>(
        &self,
        dst: &mut Dst,
        mean: T,
        std: T,
    ) -> Result<(), CurandError> {
        self.fill(dst, |random, stream, philox, dst| random.normal(stream, philox, mean, std, dst))
    }

    /// Fills `dst` with numbers whose logarithms are normal.
    pub fn fill_with_log_normal<T: Float, Dst: DevicePtrMut<T>>(
        &self,
        dst: &mut Dst,
        mean: T,
        std: T,
    ) -> Result<(), CurandError> {
        self.fill(dst, |random, stream, philox, mut dst| {
            let at = size_of::<T>() / 8;
            let (slot, name) =
                (&self.exponential[at], ["exponential<float>", "exponential<double>"][at]);
            let kernel = match slot.get() {
                Some(kernel) => kernel,
                None => {
                    let module =
                        stream.device().compile(Source::new(EXPONENTIAL).instantiate(name))?;
                    module.kernel(name).map(|kernel| slot.get_or_init(|| kernel))?
                }
            };
            random.normal(stream, philox, mean, std, &mut dst)?;
            let len = dst.len();
            // SAFETY: the kernel strides over the `len` elements.
            unsafe { stream.launch(kernel, Grid::cover(len.min(1 << 24), 256), (dst, len)) }
        })
    }

    fn fill<T: Float>(
        &self,
        dst: &mut impl DevicePtrMut<T>,
        fill: impl FnOnce(&Random, &Stream, &mut Philox, ViewMut<'_, T>) -> Result<()>,
    ) -> Result<(), CurandError> {
        let (stream, mut philox) = (self.stream.ready().coded()?, self.philox.get());
        let dst = writable(dst.as_cuda_view().runtime_view().coded()?);
        fill(&kernels(stream.device()).coded()?, stream, &mut philox, dst).coded()?;
        self.philox.set(philox);
        Ok(())
    }
}

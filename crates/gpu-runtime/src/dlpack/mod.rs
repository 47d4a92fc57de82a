//! Tensors exchanged through DLPack 1.x.

mod names;

use std::ffi::c_void;
use std::ptr::NonNull;

use bytemuck::Pod;
use dlpark::DlpackFlags;
use dlpark::ffi::{
    DLDataType, DLDataTypeCode, DLDevice, DLDeviceType, DLManagedTensorVersioned, DLPackVersion,
    DLTensor,
};
use gpu_core::{DevicePtr, Error, ErrorKind, MemoryKind, Result, ScalarType};

use self::names::{PlaceName, TypeName};
use crate::device::Device;
use crate::interop::{owned_by, unowned};
use crate::launch::scalar_type;
use crate::memory::{Buffer, Region, bytes_of};
use crate::process::Mode;
use crate::progress::{Cost, Stamp, Stamps};
use crate::rejected::Rejected;
use crate::stream::Stream;

const VERSION: DLPackVersion = DLPackVersion { major: 1, minor: 0 };

/// An owned `DLManagedTensorVersioned`. Dropping it calls its deleter.
///
/// ```
/// # let stream = gpu_runtime::Device::open("cpu")?.stream()?;
/// let tensor = stream.export_dlpack(stream.upload(&[1.0f32, 2.0, 3.0, 4.0, 5.0, 6.0])?, &[2, 3])?;
/// let (buffer, shape) = stream.import_dlpack::<f32>(tensor)?;
/// assert_eq!((buffer.len(), shape), (6, vec![2, 3]));
/// # Ok::<(), gpu_runtime::Error>(())
/// ```
#[derive(Debug)]
pub struct DlpackTensor {
    raw: NonNull<DLManagedTensorVersioned>,
    /// Whether it is an [`Exported`] that no other library has seen.
    is_ours: bool,
}

// SAFETY: DLPack lets any thread read a tensor's description and call its deleter.
unsafe impl Send for DlpackTensor {}
// SAFETY: as for `Send`.
unsafe impl Sync for DlpackTensor {}

impl DlpackTensor {
    /// Takes over another library's tensor.
    ///
    /// # Safety
    ///
    /// `tensor` is a valid `DLManagedTensorVersioned` whose deleter nothing else will call. Its
    /// data will be ready on the stream that imports it, and while imported, others use it only as
    /// [foreign work](Stream::foreign).
    pub unsafe fn from_raw(tensor: NonNull<c_void>) -> Self {
        Self { raw: tensor.cast(), is_ours: false }
    }

    /// What its elements are, if they are booleans or 8-bit floats.
    pub fn byte_format(&self) -> Option<ByteFormat> {
        let DLDataType { code, bits: 8, lanes: 1 } = self.contents().ok()?.dl_tensor.dtype else {
            return None;
        };
        Some(match code {
            DLDataTypeCode::BOOL => ByteFormat::Bool,
            DLDataTypeCode::FLOAT8_E3M4 => ByteFormat::E3m4,
            DLDataTypeCode::FLOAT8_E4M3 => ByteFormat::E4m3,
            DLDataTypeCode::FLOAT8_E4M3B11FNUZ => ByteFormat::E4m3B11Fnuz,
            DLDataTypeCode::FLOAT8_E4M3FN => ByteFormat::E4m3Fn,
            DLDataTypeCode::FLOAT8_E4M3FNUZ => ByteFormat::E4m3Fnuz,
            DLDataTypeCode::FLOAT8_E5M2 => ByteFormat::E5m2,
            DLDataTypeCode::FLOAT8_E5M2FNUZ => ByteFormat::E5m2Fnuz,
            DLDataTypeCode::FLOAT8_E8M0FNU => ByteFormat::E8m0Fnu,
            _ => return None,
        })
    }

    /// Gives the `DLManagedTensorVersioned` to another library, which must call its deleter.
    pub fn into_raw(self) -> NonNull<c_void> {
        std::mem::ManuallyDrop::new(self).raw.cast()
    }
}

/// What a tensor's bytes mean, where Rust has no [`Pod`] type for them. Such a tensor is imported as
/// `u8`. The floats have DLPack's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ByteFormat {
    /// 0 or 1. Write nothing else.
    Bool,
    /// `float8_e3m4`.
    E3m4,
    /// `float8_e4m3`, which has infinities.
    E4m3,
    /// `float8_e4m3b11fnuz`.
    E4m3B11Fnuz,
    /// `float8_e4m3fn`, which is CUDA's `__nv_fp8_e4m3`.
    E4m3Fn,
    /// `float8_e4m3fnuz`.
    E4m3Fnuz,
    /// `float8_e5m2`, which is CUDA's `__nv_fp8_e5m2`.
    E5m2,
    /// `float8_e5m2fnuz`.
    E5m2Fnuz,
    /// `float8_e8m0fnu`.
    E8m0Fnu,
}

impl Drop for DlpackTensor {
    fn drop(&mut self) {
        // SAFETY: the tensor is ours to delete, and every version keeps its deleter here.
        unsafe { (*self.raw.as_ptr()).deleter.inspect(|delete| delete(self.raw.as_ptr())) };
    }
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

fn data_type<T: Pod>() -> Result<DLDataType> {
    use ScalarType::*;
    let code = match scalar_type::<T>() {
        Some(I8 | I16 | I32 | I64) => DLDataTypeCode::INT,
        Some(U8 | U16 | U32 | U64) => DLDataTypeCode::UINT,
        Some(F16 | F32 | F64) => DLDataTypeCode::FLOAT,
        Some(Bf16) => DLDataTypeCode::BFLOAT,
        _ => {
            return Err(invalid(format!(
                "DLPack has no type for `{}`",
                std::any::type_name::<T>()
            )));
        }
    };
    Ok(DLDataType { code, bits: 8 * size_of::<T>() as u8, lanes: 1 })
}

fn location(device: &Device) -> Result<DLDevice> {
    let (info, unnamed) = (device.info(), || {
        Error::new(ErrorKind::Unsupported, "DLPack has no name for this backend")
    });
    Ok(match info.is_host {
        true => DLDevice { device_type: DLDeviceType::CPU, device_id: 0 },
        false => DLDevice {
            device_type: DLDeviceType(info.dlpack_device_type.ok_or_else(unnamed)?),
            device_id: info.index as i32,
        },
    })
}

/// The strides of a row-major tensor, and its number of elements.
fn layout(shape: &[usize]) -> Result<(Vec<i64>, usize)> {
    let (mut strides, mut len) = (vec![0; shape.len()], 1i64);
    for (stride, &extent) in strides.iter_mut().zip(shape).rev() {
        *stride = len;
        len = i64::try_from(extent).ok().and_then(|extent| len.checked_mul(extent)).ok_or_else(
            || Error::new(ErrorKind::Overflow, format!("the shape {shape:?} is too large")),
        )?;
    }
    Ok((strides, len as usize))
}

/// What an exported tensor owns. The tensor is first, so one pointer is both.
#[repr(C)]
struct Exported {
    tensor: DLManagedTensorVersioned,
    shape: Vec<i64>,
    strides: Vec<i64>,
    buffer: Buffer<u8>,
    stream: Stream,
}

// SAFETY: its pointers are to what it owns.
unsafe impl Send for Exported {}

impl Exported {
    /// The consumer's work is on the stream by now. Unless it can be stamped, the memory must stay.
    fn release(self: Box<Self>) {
        let Self { stream, buffer, .. } = &*self;
        if stream.context().run("delete a tensor", || stream.claim(buffer)).is_err() {
            std::mem::forget(self);
        }
    }
}

unsafe extern "C" fn delete(tensor: *mut DLManagedTensorVersioned) {
    // SAFETY: `export_dlpack` boxed it, and a deleter is called once.
    let exported = unsafe { Box::from_raw(tensor.cast::<Exported>()) };
    if Mode::current() == Mode::Callback {
        let context = exported.stream.context().clone();
        context.defer(Stamps::default(), Cost::Free, || exported.release());
    } else {
        exported.release();
    }
}

/// # Other libraries
impl Stream {
    /// Orders this stream after all uses of `buffer`, and later uses after this point.
    fn claim<T: Pod>(&self, buffer: &Buffer<T>) -> Result<Stamp> {
        self.gate().order(&[buffer.region().write()])
    }

    /// Gives `buffer` away as a row-major tensor of `shape`, ready on this stream.
    ///
    /// The consumer must use it on this stream, so [borrow](Device::borrow_stream) the consumer's.
    /// On the CPU backend, whose consumers know no streams, this waits until the data is ready.
    pub fn export_dlpack<T: Pod>(
        &self,
        buffer: Buffer<T>,
        shape: &[usize],
    ) -> Result<DlpackTensor, Rejected<Buffer<T>>> {
        let described = self.context().run_outside_capture("export a tensor", || {
            let (strides, len) = layout(shape)?;
            if len != buffer.len() {
                let message = format!(
                    "the shape {shape:?} has {len} elements, but the buffer has {}",
                    buffer.len()
                );
                return Err(Error::new(ErrorKind::LengthMismatch, message));
            }
            let ready = self.claim(&buffer)?;
            if self.device().info().is_host {
                ready.block()?;
            }
            Ok((strides, location(self.device())?, data_type::<T>()?))
        });
        let (mut strides, device, dtype) = match described {
            Ok(description) => description,
            Err(error) => return Err(Rejected { error, value: buffer }),
        };
        let mut shape: Vec<_> = shape.iter().map(|&extent| extent as i64).collect();
        let data = if buffer.is_empty() { std::ptr::null_mut() } else { buffer.address().as_ptr() };
        let dl_tensor = DLTensor {
            data,
            device,
            ndim: shape.len() as i32,
            dtype,
            shape: shape.as_mut_ptr(),
            strides: strides.as_mut_ptr(),
            byte_offset: 0,
        };
        let tensor = DLManagedTensorVersioned {
            version: VERSION,
            manager_ctx: std::ptr::null_mut(),
            deleter: Some(delete),
            flags: DlpackFlags::empty(),
            dl_tensor,
        };
        let buffer = alias(buffer.region(), buffer.region().bytes);
        let exported = Box::new(Exported { tensor, shape, strides, buffer, stream: self.clone() });
        Ok(DlpackTensor { raw: NonNull::from(Box::leak(exported)).cast(), is_ours: true })
    }

    /// Wraps a writable, contiguous, row-major tensor of this device, which is ready on this
    /// stream. Gives its elements and its shape. Its deleter is called on another thread, after
    /// its last use.
    ///
    /// It may also be in pinned or managed memory, which the device then uses in place. Booleans and
    /// 8-bit floats are imported as `u8`, and [`DlpackTensor::byte_format`] tells which they are. The
    /// buffer does not remember that, so exporting it again gives a tensor of `uint8`.
    pub fn import_dlpack<T: Pod>(
        &self,
        tensor: DlpackTensor,
    ) -> Result<(Buffer<T>, Vec<usize>), Rejected<DlpackTensor>> {
        let imported = self.context().run_outside_capture("import a tensor", || {
            let (len, shape) = tensor.describe::<T>()?;
            let (address, kind) = tensor.locate(self.device(), bytes_of::<T>(len)?)?;
            if !tensor.is_ours {
                return Ok((Buffer::new(unowned::<T>(self, address, kind, len)?, len), shape));
            }
            // SAFETY: only `export_dlpack` makes one that is ours.
            let Exported { buffer, .. } = unsafe { tensor.raw.cast().as_ref() };
            self.device().check_owns("tensor", buffer.device())?;
            // A graph or a second handle may still reach it, so it keeps its one history.
            Ok((alias(buffer.region(), len), shape))
        });
        match imported {
            Ok(imported) if tensor.is_ours => Ok(imported),
            Ok((buffer, shape)) => Ok((owned_by(buffer.allocation(), buffer.len(), tensor), shape)),
            Err(error) => Err(Rejected { error, value: tensor }),
        }
    }
}

/// The `len` elements at the start of `region`, as a buffer that replaces the region's own.
fn alias<T: Pod>(region: Region<'_>, len: usize) -> Buffer<T> {
    Buffer::at(region.allocation.clone(), region.offset(), len)
}

impl DlpackTensor {
    fn contents(&self) -> Result<&DLManagedTensorVersioned> {
        // SAFETY: every version starts with its number.
        let DLPackVersion { major, minor } = unsafe { (*self.raw.as_ptr()).version };
        if major != VERSION.major {
            return Err(invalid(format!("the tensor is DLPack {major}.{minor}, not 1.x")));
        }
        // SAFETY: it is a valid tensor of this layout.
        Ok(unsafe { self.raw.as_ref() })
    }

    /// Where `device` finds its `bytes`, and what kind of memory that is.
    fn locate(&self, device: &Device, bytes: usize) -> Result<(DevicePtr, MemoryKind)> {
        use DLDeviceType as Type;
        let DLTensor { data, byte_offset, device: place, .. } = self.contents()?.dl_tensor;
        let start = DevicePtr(DevicePtr::from_ptr(data).0.wrapping_add(byte_offset));
        let elsewhere = |why| {
            Error::new(
                ErrorKind::WrongDevice,
                format!("the tensor is on {}{why}", PlaceName(place)),
            )
        };
        // PyTorch describes a pinned tensor as the CPU's, so only the driver can tell.
        let is_on_host = [Type::CPU, Type::CUDAHOST, Type::ROCMHOST, Type::CUDAMANAGED]
            .contains(&place.device_type);
        if !is_on_host {
            return (place == location(device)?)
                .then_some((start, MemoryKind::Unknown))
                .ok_or_else(|| elsewhere(""));
        } else if device.info().is_host || bytes == 0 {
            return Ok((start, MemoryKind::Unknown));
        }
        let find = |offset: usize| {
            let byte = NonNull::new(start.as_ptr::<u8>().wrapping_add(offset));
            byte.map_or(Ok(None), |byte| device.context().raw.locate_host_memory(byte))
        };
        match (find(0)?, find(bytes - 1)?) {
            (Some(first), Some(last)) if first.1 == last.1 => Ok(first),
            _ => Err(elsewhere(", in memory that is neither pinned nor managed for this device")),
        }
    }

    /// Its length and shape, if it can be a buffer of `T`.
    fn describe<T: Pod>(&self) -> Result<(usize, Vec<usize>)> {
        let DLManagedTensorVersioned { flags, dl_tensor: tensor, .. } = self.contents()?;
        let (name, held) = (std::any::type_name::<T>(), TypeName(tensor.dtype));
        match self.byte_format() {
            Some(_) if scalar_type::<T>() == Some(ScalarType::U8) => {}
            Some(_) => {
                return Err(invalid(format!(
                    "the tensor holds {held}: import it as `u8`, not `{name}`"
                )));
            }
            None if tensor.dtype == data_type::<T>()? => {}
            None => {
                return Err(invalid(format!("the tensor holds {held}, not `{name}`")));
            }
        }
        if flags.contains(DlpackFlags::READ_ONLY) {
            return Err(invalid("the tensor is read-only"));
        }
        let array = |start: *mut i64| {
            (!start.is_null())
                // SAFETY: a valid tensor's arrays are null or have `ndim` elements.
                .then(|| unsafe { std::slice::from_raw_parts(start, tensor.ndim.max(0) as usize) })
        };
        let shape: Vec<_> =
            array(tensor.shape).unwrap_or_default().iter().map(|&extent| extent as usize).collect();
        let (compact, len) = layout(&shape)?;
        let strides = array(tensor.strides).unwrap_or(&compact);
        if len > 0 && (0..shape.len()).any(|axis| shape[axis] > 1 && strides[axis] != compact[axis])
        {
            return Err(invalid(format!(
                "the strides {strides:?} are not row-major for the shape {shape:?}"
            )));
        }
        Ok((len, shape))
    }
}

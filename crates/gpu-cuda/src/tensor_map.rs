use gpu_core::{DevicePtr, Error, ErrorKind, Result, ScalarType, Swizzle, TensorLayout};

use crate::context::Context;
use crate::sys::CUtensorMapDataType::*;
use crate::sys::CUtensorMapSwizzle::*;

#[repr(C, align(128))]
struct Map([u8; 128]);

pub(crate) fn encode(
    context: &Context,
    address: DevicePtr,
    element: ScalarType,
    layout: &TensorLayout,
) -> Result<[u8; 128]> {
    let unknown =
        |what| Error::new(ErrorKind::Unsupported, format!("a tensor map cannot have that {what}"));
    let kind = match element {
        ScalarType::Bool | ScalarType::I8 | ScalarType::U8 => CU_TENSOR_MAP_DATA_TYPE_UINT8,
        ScalarType::I16 | ScalarType::U16 => CU_TENSOR_MAP_DATA_TYPE_UINT16,
        ScalarType::U32 => CU_TENSOR_MAP_DATA_TYPE_UINT32,
        ScalarType::I32 => CU_TENSOR_MAP_DATA_TYPE_INT32,
        ScalarType::U64 => CU_TENSOR_MAP_DATA_TYPE_UINT64,
        ScalarType::I64 => CU_TENSOR_MAP_DATA_TYPE_INT64,
        ScalarType::F16 => CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
        ScalarType::Bf16 => CU_TENSOR_MAP_DATA_TYPE_BFLOAT16,
        ScalarType::F32 => CU_TENSOR_MAP_DATA_TYPE_FLOAT32,
        ScalarType::F64 => CU_TENSOR_MAP_DATA_TYPE_FLOAT64,
        _ => return Err(unknown("element")),
    } as u32;
    let swizzle = match layout.swizzle {
        Swizzle::None => CU_TENSOR_MAP_SWIZZLE_NONE,
        Swizzle::Bytes32 => CU_TENSOR_MAP_SWIZZLE_32B,
        Swizzle::Bytes64 => CU_TENSOR_MAP_SWIZZLE_64B,
        Swizzle::Bytes128 => CU_TENSOR_MAP_SWIZZLE_128B,
        _ => return Err(unknown("swizzle")),
    } as u32;
    // The driver reads up to five of each.
    let padded = |values: &[usize], unit| -> [u64; 5] {
        std::array::from_fn(|at| values.get(at).map_or(0, |it| (it * unit) as u64))
    };
    let (shape, strides) = (padded(&layout.shape, 1), padded(&layout.strides, element.size()));
    let tile: [u32; 5] = std::array::from_fn(|at| layout.tile.get(at).copied().unwrap_or(0));
    let (rank, steps) = (layout.shape.len() as u32, [1; 5]);
    // SAFETY: the output is bytes, and each array is as long as the driver reads.
    let map: Map = unsafe {
        context.get(|cu, out: *mut Map| {
            (cu.cuTensorMapEncodeTiled)(
                out.cast(),
                kind,
                rank,
                address.0,
                shape.as_ptr(),
                strides.as_ptr(),
                tile.as_ptr(),
                steps.as_ptr(),
                0,
                swizzle,
                0,
                0,
            )
        })?
    };
    Ok(map.0)
}

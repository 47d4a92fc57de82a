//! DLPack's codes in words, for errors.

use std::fmt;

use dlpark::ffi::{DLDataType, DLDataTypeCode, DLDevice, DLDeviceType};

/// An element type as array libraries write it, such as `float32`.
pub(super) struct TypeName(pub(super) DLDataType);

impl fmt::Display for TypeName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use DLDataTypeCode as Code;
        let DLDataType { code, bits, lanes } = self.0;
        if lanes != 1 {
            write!(f, "vectors of {lanes} ")?;
        }
        let (stem, format) = match code {
            Code::BOOL if bits == 8 => return f.write_str("bool"),
            Code::BOOL => ("bool", ""),
            Code::INT => ("int", ""),
            Code::UINT => ("uint", ""),
            Code::FLOAT => ("float", ""),
            Code::BFLOAT => ("bfloat", ""),
            Code::COMPLEX => ("complex", ""),
            Code::OPAQUEHANDLE => ("handle", ""),
            Code::FLOAT8_E3M4 => ("float", "_e3m4"),
            Code::FLOAT8_E4M3 => ("float", "_e4m3"),
            Code::FLOAT8_E4M3B11FNUZ => ("float", "_e4m3b11fnuz"),
            Code::FLOAT8_E4M3FN => ("float", "_e4m3fn"),
            Code::FLOAT8_E4M3FNUZ => ("float", "_e4m3fnuz"),
            Code::FLOAT8_E5M2 => ("float", "_e5m2"),
            Code::FLOAT8_E5M2FNUZ => ("float", "_e5m2fnuz"),
            Code::FLOAT8_E8M0FNU => ("float", "_e8m0fnu"),
            Code::FLOAT6_E2M3FN => ("float", "_e2m3fn"),
            Code::FLOAT6_E3M2FN => ("float", "_e3m2fn"),
            Code::FLOAT4_E2M1FN => ("float", "_e2m1fn"),
            _ => return write!(f, "an unknown type of {bits} bits (DLPack's code {})", code.0),
        };
        write!(f, "{stem}{bits}{format}")
    }
}

/// Where a tensor is, such as `cuda:1`.
pub(super) struct PlaceName(pub(super) DLDevice);

impl fmt::Display for PlaceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use DLDeviceType as Type;
        let DLDevice { device_type, device_id } = self.0;
        let name = match device_type {
            Type::CPU | Type::CUDAHOST | Type::ROCMHOST | Type::CUDAMANAGED => {
                return f.write_str("the host");
            }
            Type::CUDA => "cuda",
            Type::ROCM => "rocm",
            Type::OPENCL => "opencl",
            Type::VULKAN => "vulkan",
            Type::METAL => "metal",
            Type::ONEAPI => "oneapi",
            Type::WEBGPU => "webgpu",
            _ => {
                return write!(
                    f,
                    "device {device_id} of another kind (DLPack's code {})",
                    device_type.0
                );
            }
        };
        write!(f, "{name}:{device_id}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_and_places_have_their_usual_names() {
        for (code, bits, lanes, name) in [
            (2, 32, 1, "float32"),
            (4, 16, 1, "bfloat16"),
            (6, 8, 1, "bool"),
            (10, 8, 1, "float8_e4m3fn"),
            (0, 8, 4, "vectors of 4 int8"),
            (99, 8, 1, "an unknown type of 8 bits (DLPack's code 99)"),
        ] {
            let dtype = DLDataType { code: DLDataTypeCode(code), bits, lanes };
            assert_eq!(TypeName(dtype).to_string(), name);
        }
        for (code, name) in [(1, "the host"), (2, "cuda:1"), (10, "rocm:1")] {
            let place = DLDevice { device_type: DLDeviceType(code), device_id: 1 };
            assert_eq!(PlaceName(place).to_string(), name);
        }
    }
}

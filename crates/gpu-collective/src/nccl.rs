//! The functions that NCCL and RCCL share. The declarations are public only for
//! `cargo xtask check-libraries`, which compares them with RCCL's header.
#![allow(non_camel_case_types, non_upper_case_globals, missing_docs)]

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::PathBuf;
use std::sync::LazyLock;

use gpu_core::support::{installed_cuda_libraries, loaded_libraries};
use gpu_core::{Error, ErrorKind, Library, RawHandle, Result, ScalarType};
use gpu_runtime::Device;

use crate::step::{Action, Reduction, Step};

pub(crate) const ID_BYTES: usize = 128;

type hipStream_t = *mut c_void;
type ncclComm_t = *mut c_void;
pub(crate) type ncclResult_t = c_uint;
type ncclDataType_t = c_uint;
type ncclRedOp_t = c_uint;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct ncclUniqueId(pub(crate) [u8; ID_BYTES]);

/// The start of the struct, as NCCL 2.14 had it. Later versions go by its size and version.
#[repr(C)]
pub struct ncclConfig_t {
    size: usize,
    magic: c_uint,
    version: c_uint,
    blocking: c_int,
    /// Padding then, and now the first of the settings that we leave undefined.
    next: c_int,
}

impl ncclConfig_t {
    /// No call blocks, so that any wait can be given up.
    pub(crate) const NOT_BLOCKING: Self = Self {
        size: size_of::<Self>(),
        magic: 0xcafe_beef,
        version: 21_400,
        blocking: 0,
        next: c_int::MIN,
    };
}

macro_rules! constants {
    ($($name:ident = $value:literal,)*) => {
        $(pub(crate) const $name: c_uint = $value;)*
        pub const CONSTANTS: &[(&str, i64)] = &[$((stringify!($name), $value)),*];

        #[test]
        fn constants_are_those_of_nvidias_header() {
            // These hide ours.
            use cudarc::nccl::sys::{ncclDataType_t::*, ncclRedOp_t::*, ncclResult_t::*};
            $(assert_eq!($name as i64, $value, stringify!($name));)*
        }
    };
}

constants! {
    ncclSuccess = 0,
    ncclSystemError = 2,
    ncclInvalidArgument = 4,
    ncclInvalidUsage = 5,
    ncclRemoteError = 6,
    ncclInProgress = 7,
    ncclSum = 0,
    ncclProd = 1,
    ncclMax = 2,
    ncclMin = 3,
    ncclInt8 = 0,
    ncclUint8 = 1,
    ncclInt32 = 2,
    ncclUint32 = 3,
    ncclInt64 = 4,
    ncclUint64 = 5,
    ncclFloat16 = 6,
    ncclFloat32 = 7,
    ncclFloat64 = 8,
    ncclBfloat16 = 9,
}

gpu_core::function_table! {
    pub struct Nccl {
        required {
            fn ncclGetErrorString(result: ncclResult_t) -> *const c_char;
            fn ncclGetLastError(comm: ncclComm_t) -> *const c_char;
            fn ncclGetUniqueId(id: *mut ncclUniqueId) -> ncclResult_t;
            fn ncclCommInitRankConfig(comm: *mut ncclComm_t, ranks: c_int, id: ncclUniqueId, rank: c_int, config: *mut ncclConfig_t) -> ncclResult_t;
            fn ncclCommGetAsyncError(comm: ncclComm_t, state: *mut ncclResult_t) -> ncclResult_t;
            fn ncclCommFinalize(comm: ncclComm_t) -> ncclResult_t;
            fn ncclCommAbort(comm: ncclComm_t) -> ncclResult_t;
            fn ncclGroupStart() -> ncclResult_t;
            fn ncclGroupEnd() -> ncclResult_t;
            fn ncclAllReduce(input: *const c_void, output: *mut c_void, count: usize, kind: ncclDataType_t, op: ncclRedOp_t, comm: ncclComm_t, stream: hipStream_t) -> ncclResult_t;
            fn ncclReduceScatter(input: *const c_void, output: *mut c_void, count: usize, kind: ncclDataType_t, op: ncclRedOp_t, comm: ncclComm_t, stream: hipStream_t) -> ncclResult_t;
            fn ncclAllGather(input: *const c_void, output: *mut c_void, count: usize, kind: ncclDataType_t, comm: ncclComm_t, stream: hipStream_t) -> ncclResult_t;
            fn ncclBroadcast(input: *const c_void, output: *mut c_void, count: usize, kind: ncclDataType_t, root: c_int, comm: ncclComm_t, stream: hipStream_t) -> ncclResult_t;
            fn ncclSend(input: *const c_void, count: usize, kind: ncclDataType_t, peer: c_int, comm: ncclComm_t, stream: hipStream_t) -> ncclResult_t;
            fn ncclRecv(output: *mut c_void, count: usize, kind: ncclDataType_t, peer: c_int, comm: ncclComm_t, stream: hipStream_t) -> ncclResult_t;
        }
        optional {}
    }
}

fn load(name: &str, candidates: Vec<PathBuf>, advice: &str) -> Result<Nccl> {
    // SAFETY: the file is the vendor's library, whose header the signatures are checked against.
    unsafe { Nccl::load(&Library::open(name, candidates, ErrorKind::BackendUnavailable, advice)?) }
}

impl Nccl {
    /// The library for `device`, or `None` for the CPU.
    pub(crate) fn of(device: &Device) -> Result<Option<&'static Self>> {
        static NVIDIA: LazyLock<Result<Nccl>> = LazyLock::new(|| {
            let candidates =
                [loaded_libraries("libnccl"), installed_cuda_libraries(&["libnccl.so.2"])];
            load(
                "NCCL",
                candidates.concat(),
                "Install NCCL 2.18 or newer, or add its folder to LD_LIBRARY_PATH.",
            )
        });
        static AMD: LazyLock<Result<Nccl>> = LazyLock::new(|| {
            let advice = "Install ROCm's RCCL, or set ROCM_PATH to where it is.";
            load("RCCL", hsa_sys::candidates(&["librccl.so.1"]), advice)
        });
        let library = match &*device.info().backend {
            "cpu" => return Ok(None),
            "cuda" => &NVIDIA,
            "rocm" => &AMD,
            _ => {
                let message = "collectives need the backend cuda, rocm or cpu";
                return Err(Error::new(ErrorKind::Unsupported, message).on(device));
            }
        };
        library.as_ref().map(Some).map_err(Error::clone)
    }

    /// A call that is still in progress has not failed.
    pub(crate) fn check(&self, result: ncclResult_t) -> Result<()> {
        let kind = match result {
            ncclSuccess | ncclInProgress => return Ok(()),
            // NCCL gives either for a connection that has closed.
            ncclRemoteError | ncclSystemError => ErrorKind::PeerLost,
            ncclInvalidArgument | ncclInvalidUsage => ErrorKind::InvalidArgument,
            _ => ErrorKind::Driver,
        };
        // SAFETY: both give strings that are never freed, and the second needs no communicator.
        let [name, detail] = unsafe {
            let texts =
                [(self.ncclGetErrorString)(result), (self.ncclGetLastError)(std::ptr::null_mut())];
            texts.map(|text| CStr::from_ptr(text).to_string_lossy().into_owned())
        };
        let message = format!("the collective library failed: {}", detail.trim());
        Err(Error::new(kind, message).with_vendor_code(result.into(), name))
    }

    pub(crate) fn new_id(&self) -> Result<[u8; ID_BYTES]> {
        let mut id = ncclUniqueId([0; ID_BYTES]);
        // SAFETY: the pointer is to a local.
        self.check(unsafe { (self.ncclGetUniqueId)(&mut id) }).map(|()| id.0)
    }

    /// Whether the communicator's last call has finished on the host.
    ///
    /// # Safety
    ///
    /// `comm` is live, and no other thread uses it.
    pub(crate) unsafe fn is_ready(&self, comm: RawHandle) -> Result<bool> {
        let mut state = ncclSuccess;
        // SAFETY: the caller says so.
        self.check(unsafe { (self.ncclCommGetAsyncError)(comm.as_ptr(), &mut state) })?;
        self.check(state).map(|()| state == ncclSuccess)
    }

    /// # Safety
    ///
    /// As for [`is_ready`](Self::is_ready), and the step's buffers fit it and are ordered on `stream`.
    pub(crate) unsafe fn issue(
        &self,
        step: &Step,
        comm: RawHandle,
        stream: RawHandle,
    ) -> Result<()> {
        let (input, output, count) = (step.input.as_ptr(), step.output.as_ptr(), step.shape.count);
        let (kind, comm, stream) = (data_type(step.shape.element), comm.as_ptr(), stream.as_ptr());
        // SAFETY: the caller says so. Ranks are far below the limit of an `int`.
        self.check(unsafe {
            match step.shape.action {
                Action::AllReduce(how) => {
                    (self.ncclAllReduce)(input, output, count, kind, operator(how), comm, stream)
                }
                Action::ReduceScatter(how) => (self.ncclReduceScatter)(
                    input,
                    output,
                    count,
                    kind,
                    operator(how),
                    comm,
                    stream,
                ),
                Action::AllGather => (self.ncclAllGather)(input, output, count, kind, comm, stream),
                Action::Broadcast { root } => {
                    (self.ncclBroadcast)(input, output, count, kind, root as c_int, comm, stream)
                }
                Action::Send { to, .. } => {
                    (self.ncclSend)(input, count, kind, to as c_int, comm, stream)
                }
                Action::Receive { from, .. } => {
                    (self.ncclRecv)(output, count, kind, from as c_int, comm, stream)
                }
            }
        })
    }
}

fn operator(reduction: Reduction) -> ncclRedOp_t {
    match reduction {
        Reduction::Sum => ncclSum,
        Reduction::Product => ncclProd,
        Reduction::Min => ncclMin,
        Reduction::Max => ncclMax,
    }
}

fn data_type(element: ScalarType) -> ncclDataType_t {
    match element {
        ScalarType::I8 => ncclInt8,
        ScalarType::I32 => ncclInt32,
        ScalarType::U32 => ncclUint32,
        ScalarType::I64 => ncclInt64,
        ScalarType::U64 => ncclUint64,
        ScalarType::F16 => ncclFloat16,
        ScalarType::Bf16 => ncclBfloat16,
        ScalarType::F32 => ncclFloat32,
        ScalarType::F64 => ncclFloat64,
        _ => ncclUint8,
    }
}

use std::ffi::{c_char, c_int, c_uchar, c_uint, c_void};

hsa_sys::declare! {
    enums {
        hipError_t: u32 {
            hipSuccess = 0,
            hipErrorInvalidValue = 1,
            hipErrorOutOfMemory = 2,
            hipErrorNotInitialized = 3,
            hipErrorDeinitialized = 4,
            hipErrorInvalidConfiguration = 9,
            hipErrorInsufficientDriver = 35,
            hipErrorPriorLaunchFailure = 53,
            hipErrorNoDevice = 100,
            hipErrorInvalidDevice = 101,
            hipErrorInvalidImage = 200,
            hipErrorNoBinaryForGpu = 209,
            hipErrorECCNotCorrectable = 214,
            hipErrorInvalidKernelFile = 218,
            hipErrorSharedObjectInitFailed = 303,
            hipErrorNotFound = 500,
            hipErrorNotReady = 600,
            hipErrorIllegalAddress = 700,
            hipErrorLaunchOutOfResources = 701,
            hipErrorLaunchTimeOut = 702,
            hipErrorPeerAccessAlreadyEnabled = 704,
            hipErrorAssert = 710,
            hipErrorHostMemoryAlreadyRegistered = 712,
            hipErrorLaunchFailure = 719,
            hipErrorCooperativeLaunchTooLarge = 720,
            hipErrorNotSupported = 801,
            hipErrorStreamCaptureUnsupported = 900,
            hipErrorStreamCaptureIsolation = 905,
            hipErrorStreamCaptureImplicit = 906,
            hipErrorStreamCaptureWrongThread = 908,
        }
        hipDeviceAttribute_t: u32 {
            hipDeviceAttributeConcurrentManagedAccess = 9,
            hipDeviceAttributeCooperativeLaunch = 10,
            hipDeviceAttributeManagedMemory = 24,
            hipDeviceAttributeMaxBlockDimX = 26,
            hipDeviceAttributeMaxBlockDimY = 27,
            hipDeviceAttributeMaxBlockDimZ = 28,
            hipDeviceAttributeMaxGridDimX = 29,
            hipDeviceAttributeMaxGridDimY = 30,
            hipDeviceAttributeMaxGridDimZ = 31,
            hipDeviceAttributeMaxThreadsPerBlock = 56,
            hipDeviceAttributeMultiprocessorCount = 63,
            hipDeviceAttributePageableMemoryAccess = 65,
            hipDeviceAttributeMaxSharedMemoryPerBlock = 74,
            hipDeviceAttributeWarpSize = 87,
            hipDeviceAttributeMemoryPoolsSupported = 88,
            hipDeviceAttributeVirtualMemoryManagementSupported = 89,
        }
        hipFunction_attribute: u32 {
            HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK = 0,
            HIP_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES = 1,
        }
        hipLimit_t: u32 {
            hipLimitStackSize = 0,
        }
        hipMemcpyKind: u32 {
            hipMemcpyDeviceToDevice = 3,
            hipMemcpyDefault = 4,
        }
        hipMemoryAdvise: u32 {
            hipMemAdviseSetReadMostly = 1,
            hipMemAdviseUnsetReadMostly = 2,
            hipMemAdviseSetPreferredLocation = 3,
            hipMemAdviseUnsetPreferredLocation = 4,
            hipMemAdviseSetAccessedBy = 5,
            hipMemAdviseUnsetAccessedBy = 6,
        }
        hipMemPoolAttr: u32 {
            hipMemPoolReuseFollowEventDependencies = 1,
            hipMemPoolReuseAllowOpportunistic = 2,
            hipMemPoolReuseAllowInternalDependencies = 3,
            hipMemPoolAttrReleaseThreshold = 4,
            hipMemPoolAttrReservedMemCurrent = 5,
            hipMemPoolAttrReservedMemHigh = 6,
            hipMemPoolAttrUsedMemCurrent = 7,
        }
        hipMemAllocationType: u32 { hipMemAllocationTypePinned = 1, }
        hipMemAllocationHandleType: u32 {
            hipMemHandleTypeNone = 0,
            hipMemHandleTypePosixFileDescriptor = 1,
        }
        hipMemLocationType: u32 { hipMemLocationTypeDevice = 1, }
        hipMemAccessFlags: u32 {
            hipMemAccessFlagsProtRead = 1,
            hipMemAccessFlagsProtReadWrite = 3,
        }
        hipMemAllocationGranularity_flags: u32 { hipMemAllocationGranularityRecommended = 1, }
        hipStreamCaptureMode: u32 {
            hipStreamCaptureModeGlobal = 0,
            hipStreamCaptureModeThreadLocal = 1,
            hipStreamCaptureModeRelaxed = 2,
        }
        hipStreamCaptureStatus: u32 { hipStreamCaptureStatusNone = 0, }
        hipMemoryType: u32 {
            hipMemoryTypeHost = 1,
            hipMemoryTypeManaged = 3,
        }
    }
    handles {
        hipStream_t,
        hipEvent_t,
        hipModule_t,
        hipFunction_t,
        hipMemPool_t,
        hipMemGenericAllocationHandle_t,
        hipGraph_t,
        hipGraphNode_t,
        hipGraphExec_t,
        hipArray_t,
    }
    structs {
        hipUUID { bytes: [c_char; 16], }
        hipDeviceProp_tR0600 {
            name: [c_char; 256],
            uuid: hipUUID,
            _luid: [u8; 16],
            totalGlobalMem: usize,
            _limits: [u8; 864],
            gcnArchName: [c_char; 256],
            _amd: [u8; 56],
        }
        hipPointerAttribute_t {
            r#type: hipMemoryType,
            device: c_int,
            devicePointer: *mut c_void,
            hostPointer: *mut c_void,
            isManaged: c_int,
            allocationFlags: c_uint,
        }
        hipIpcMemHandle_t { reserved: [c_char; 64], }
        hipIpcEventHandle_t { reserved: [c_char; 64], }
        hipMemPoolPtrExportData { reserved: [c_uchar; 64], }
        hipMemLocation { r#type: hipMemLocationType, id: c_int, }
        hipMemAccessDesc { location: hipMemLocation, flags: hipMemAccessFlags, }
        hipMemPoolProps {
            allocType: hipMemAllocationType,
            handleTypes: hipMemAllocationHandleType,
            location: hipMemLocation,
            win32SecurityAttributes: *mut c_void,
            _reserved: [u8; 64],
        }
        hipMemAllocationProp {
            r#type: hipMemAllocationType,
            requestedHandleType: hipMemAllocationHandleType,
            location: hipMemLocation,
            win32HandleMetaData: *mut c_void,
            _flags: [u8; 8],
        }
        dim3 { x: u32, y: u32, z: u32, }
        hipKernelNodeParams {
            blockDim: dim3,
            extra: *mut *mut c_void,
            func: *mut c_void,
            gridDim: dim3,
            kernelParams: *mut *mut c_void,
            sharedMemBytes: c_uint,
        }
        hipMemsetParams {
            dst: *mut c_void,
            elementSize: c_uint,
            height: usize,
            pitch: usize,
            value: c_uint,
            width: usize,
        }
        hipPos { x: usize, y: usize, z: usize, }
        hipExtent { width: usize, height: usize, depth: usize, }
        hipPitchedPtr { ptr: *mut c_void, pitch: usize, xsize: usize, ysize: usize, }
        hipMemcpy3DParms {
            srcArray: hipArray_t,
            srcPos: hipPos,
            srcPtr: hipPitchedPtr,
            dstArray: hipArray_t,
            dstPos: hipPos,
            dstPtr: hipPitchedPtr,
            extent: hipExtent,
            kind: hipMemcpyKind,
        }
    }
    constants {
        hipStreamNonBlocking: c_uint = 1,
        hipEventDefault: c_uint = 0,
        hipEventDisableTiming: c_uint = 2,
        hipEventInterprocess: c_uint = 4,
        hipHostMallocPortable: c_uint = 1,
        hipHostMallocMapped: c_uint = 2,
        hipHostRegisterPortable: c_uint = 1,
        hipHostRegisterMapped: c_uint = 2,
        hipMemAttachGlobal: c_uint = 1,
        hipMemAttachHost: c_uint = 2,
        hipMemAttachSingle: c_uint = 4,
        hipIpcMemLazyEnablePeerAccess: c_uint = 1,
        hipCpuDeviceId: c_int = -1,
    }
}

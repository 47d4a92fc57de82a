use std::ffi::{c_char, c_int, c_uchar, c_uint, c_ulonglong, c_ushort, c_void};

use gpu_core::{ErrorKind, Library, Result};

use crate::types::*;

gpu_core::function_table! {
    /// HIP's functions. Every release since 6.0 has them all.
    #[non_exhaustive]
    pub struct Hip {
        required {
            fn hipInit(flags: c_uint) -> hipError_t;
            fn hipRuntimeGetVersion(version: *mut c_int) -> hipError_t;
            fn hipGetErrorName(error: hipError_t) -> *const c_char;
            fn hipGetErrorString(error: hipError_t) -> *const c_char;
            fn hipGetLastError() -> hipError_t;

            fn hipGetDeviceCount(count: *mut c_int) -> hipError_t;
            fn hipGetDevice(device: *mut c_int) -> hipError_t;
            fn hipSetDevice(device: c_int) -> hipError_t;
            fn hipGetDevicePropertiesR0600(
                properties: *mut hipDeviceProp_tR0600, device: c_int,
            ) -> hipError_t;
            fn hipDeviceGetAttribute(
                value: *mut c_int, attribute: hipDeviceAttribute_t, device: c_int,
            ) -> hipError_t;
            fn hipDeviceGetPCIBusId(
                text: *mut c_char, capacity: c_int, device: c_int,
            ) -> hipError_t;
            fn hipDeviceGetStreamPriorityRange(
                least: *mut c_int, greatest: *mut c_int,
            ) -> hipError_t;
            fn hipDeviceGetLimit(bytes: *mut usize, limit: hipLimit_t) -> hipError_t;
            fn hipDeviceSetLimit(limit: hipLimit_t, bytes: usize) -> hipError_t;
            fn hipDeviceCanAccessPeer(can: *mut c_int, device: c_int, peer: c_int) -> hipError_t;
            fn hipDeviceEnablePeerAccess(peer: c_int, flags: c_uint) -> hipError_t;
            fn hipMemGetInfo(free: *mut usize, total: *mut usize) -> hipError_t;

            fn hipStreamCreateWithPriority(
                stream: *mut hipStream_t, flags: c_uint, priority: c_int,
            ) -> hipError_t;
            fn hipStreamDestroy(stream: hipStream_t) -> hipError_t;
            fn hipStreamSynchronize(stream: hipStream_t) -> hipError_t;
            fn hipStreamQuery(stream: hipStream_t) -> hipError_t;
            fn hipStreamWaitEvent(
                stream: hipStream_t, event: hipEvent_t, flags: c_uint,
            ) -> hipError_t;
            fn hipStreamWriteValue64(
                stream: hipStream_t, address: *mut c_void, value: u64, flags: c_uint,
            ) -> hipError_t;
            fn hipLaunchHostFunc(
                stream: hipStream_t, function: unsafe extern "C" fn(*mut c_void), data: *mut c_void,
            ) -> hipError_t;

            fn hipEventCreateWithFlags(event: *mut hipEvent_t, flags: c_uint) -> hipError_t;
            fn hipEventDestroy(event: hipEvent_t) -> hipError_t;
            fn hipEventRecord(event: hipEvent_t, stream: hipStream_t) -> hipError_t;
            fn hipEventQuery(event: hipEvent_t) -> hipError_t;
            fn hipEventSynchronize(event: hipEvent_t) -> hipError_t;
            fn hipEventElapsedTime(
                milliseconds: *mut f32, start: hipEvent_t, stop: hipEvent_t,
            ) -> hipError_t;
            fn hipIpcGetEventHandle(
                handle: *mut hipIpcEventHandle_t, event: hipEvent_t,
            ) -> hipError_t;
            fn hipIpcOpenEventHandle(
                event: *mut hipEvent_t, handle: hipIpcEventHandle_t,
            ) -> hipError_t;

            fn hipMalloc(address: *mut *mut c_void, bytes: usize) -> hipError_t;
            fn hipFree(address: *mut c_void) -> hipError_t;
            fn hipHostMalloc(address: *mut *mut c_void, bytes: usize, flags: c_uint) -> hipError_t;
            fn hipHostFree(address: *mut c_void) -> hipError_t;
            fn hipHostRegister(address: *mut c_void, bytes: usize, flags: c_uint) -> hipError_t;
            fn hipHostUnregister(address: *mut c_void) -> hipError_t;
            fn hipHostGetDevicePointer(
                device: *mut *mut c_void, host: *mut c_void, flags: c_uint,
            ) -> hipError_t;
            fn hipPointerGetAttributes(
                attributes: *mut hipPointerAttribute_t, address: *const c_void,
            ) -> hipError_t;
            fn hipMemGetAddressRange(
                start: *mut *mut c_void, bytes: *mut usize, address: *mut c_void,
            ) -> hipError_t;
            fn hipIpcGetMemHandle(
                handle: *mut hipIpcMemHandle_t, address: *mut c_void,
            ) -> hipError_t;
            fn hipIpcOpenMemHandle(
                address: *mut *mut c_void, handle: hipIpcMemHandle_t, flags: c_uint,
            ) -> hipError_t;
            fn hipIpcCloseMemHandle(address: *mut c_void) -> hipError_t;
            fn hipMallocManaged(
                address: *mut *mut c_void, bytes: usize, flags: c_uint,
            ) -> hipError_t;
            fn hipMemPrefetchAsync(
                address: *const c_void, bytes: usize, device: c_int, stream: hipStream_t,
            ) -> hipError_t;
            fn hipMemAdvise(
                address: *const c_void, bytes: usize, advice: hipMemoryAdvise, device: c_int,
            ) -> hipError_t;
            fn hipStreamAttachMemAsync(
                stream: hipStream_t, address: *mut c_void, bytes: usize, flags: c_uint,
            ) -> hipError_t;

            fn hipMemcpyAsync(
                to: *mut c_void, from: *const c_void, bytes: usize, kind: hipMemcpyKind,
                stream: hipStream_t,
            ) -> hipError_t;
            fn hipMemcpy2DAsync(
                to: *mut c_void, to_pitch: usize, from: *const c_void, from_pitch: usize,
                width: usize, height: usize, kind: hipMemcpyKind, stream: hipStream_t,
            ) -> hipError_t;
            fn hipMemcpyPeerAsync(
                to: *mut c_void, to_device: c_int, from: *const c_void, from_device: c_int,
                bytes: usize, stream: hipStream_t,
            ) -> hipError_t;
            fn hipMemsetD8Async(
                to: *mut c_void, value: c_uchar, count: usize, stream: hipStream_t,
            ) -> hipError_t;
            fn hipMemsetD16Async(
                to: *mut c_void, value: c_ushort, count: usize, stream: hipStream_t,
            ) -> hipError_t;
            fn hipMemsetD32Async(
                to: *mut c_void, value: c_int, count: usize, stream: hipStream_t,
            ) -> hipError_t;

            fn hipModuleLoadData(module: *mut hipModule_t, image: *const c_void) -> hipError_t;
            fn hipModuleUnload(module: hipModule_t) -> hipError_t;
            fn hipModuleGetFunction(
                function: *mut hipFunction_t, module: hipModule_t, name: *const c_char,
            ) -> hipError_t;
            fn hipModuleGetGlobal(
                address: *mut *mut c_void, bytes: *mut usize, module: hipModule_t,
                name: *const c_char,
            ) -> hipError_t;
            fn hipFuncGetAttribute(
                value: *mut c_int, attribute: hipFunction_attribute, function: hipFunction_t,
            ) -> hipError_t;
            fn hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(
                blocks: *mut c_int, function: hipFunction_t, threads: c_int, shared_memory: usize,
            ) -> hipError_t;
            fn hipModuleLaunchKernel(
                function: hipFunction_t, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
                block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_memory: c_uint,
                stream: hipStream_t, arguments: *mut *mut c_void, extra: *mut *mut c_void,
            ) -> hipError_t;
            fn hipModuleLaunchCooperativeKernel(
                function: hipFunction_t, grid_x: c_uint, grid_y: c_uint, grid_z: c_uint,
                block_x: c_uint, block_y: c_uint, block_z: c_uint, shared_memory: c_uint,
                stream: hipStream_t, arguments: *mut *mut c_void,
            ) -> hipError_t;

            fn hipMemPoolCreate(
                pool: *mut hipMemPool_t, properties: *const hipMemPoolProps,
            ) -> hipError_t;
            fn hipMemPoolDestroy(pool: hipMemPool_t) -> hipError_t;
            fn hipDeviceGetDefaultMemPool(pool: *mut hipMemPool_t, device: c_int) -> hipError_t;
            fn hipDeviceGetMemPool(pool: *mut hipMemPool_t, device: c_int) -> hipError_t;
            fn hipMemPoolGetAttribute(
                pool: hipMemPool_t, attribute: hipMemPoolAttr, value: *mut c_void,
            ) -> hipError_t;
            fn hipMemPoolSetAttribute(
                pool: hipMemPool_t, attribute: hipMemPoolAttr, value: *mut c_void,
            ) -> hipError_t;
            fn hipMemPoolTrimTo(pool: hipMemPool_t, keep: usize) -> hipError_t;
            fn hipMallocFromPoolAsync(
                address: *mut *mut c_void, bytes: usize, pool: hipMemPool_t, stream: hipStream_t,
            ) -> hipError_t;
            fn hipFreeAsync(address: *mut c_void, stream: hipStream_t) -> hipError_t;
            fn hipMemPoolExportToShareableHandle(
                handle: *mut c_void, pool: hipMemPool_t, kind: hipMemAllocationHandleType,
                flags: c_uint,
            ) -> hipError_t;
            fn hipMemPoolImportFromShareableHandle(
                pool: *mut hipMemPool_t, handle: *mut c_void, kind: hipMemAllocationHandleType,
                flags: c_uint,
            ) -> hipError_t;
            fn hipMemPoolExportPointer(
                data: *mut hipMemPoolPtrExportData, address: *mut c_void,
            ) -> hipError_t;
            fn hipMemPoolImportPointer(
                address: *mut *mut c_void, pool: hipMemPool_t, data: *mut hipMemPoolPtrExportData,
            ) -> hipError_t;

            fn hipMemGetAllocationGranularity(
                granule: *mut usize, properties: *const hipMemAllocationProp,
                option: hipMemAllocationGranularity_flags,
            ) -> hipError_t;
            fn hipMemAddressReserve(
                address: *mut *mut c_void, bytes: usize, alignment: usize, hint: *mut c_void,
                flags: c_ulonglong,
            ) -> hipError_t;
            fn hipMemCreate(
                handle: *mut hipMemGenericAllocationHandle_t, bytes: usize,
                properties: *const hipMemAllocationProp, flags: c_ulonglong,
            ) -> hipError_t;
            fn hipMemRelease(handle: hipMemGenericAllocationHandle_t) -> hipError_t;
            fn hipMemExportToShareableHandle(
                shareable: *mut c_void, handle: hipMemGenericAllocationHandle_t,
                kind: hipMemAllocationHandleType, flags: c_ulonglong,
            ) -> hipError_t;
            fn hipMemImportFromShareableHandle(
                handle: *mut hipMemGenericAllocationHandle_t, shareable: *mut c_void,
                kind: hipMemAllocationHandleType,
            ) -> hipError_t;
            fn hipMemMap(
                address: *mut c_void, bytes: usize, offset: usize,
                handle: hipMemGenericAllocationHandle_t, flags: c_ulonglong,
            ) -> hipError_t;
            fn hipMemUnmap(address: *mut c_void, bytes: usize) -> hipError_t;
            fn hipMemSetAccess(
                address: *mut c_void, bytes: usize, access: *const hipMemAccessDesc, count: usize,
            ) -> hipError_t;

            fn hipGraphCreate(graph: *mut hipGraph_t, flags: c_uint) -> hipError_t;
            fn hipGraphDestroy(graph: hipGraph_t) -> hipError_t;
            fn hipGraphGetNodes(
                graph: hipGraph_t, nodes: *mut hipGraphNode_t, count: *mut usize,
            ) -> hipError_t;
            fn hipGraphAddKernelNode(
                node: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t,
                after_count: usize, parameters: *const hipKernelNodeParams,
            ) -> hipError_t;
            fn hipGraphAddMemcpyNode(
                node: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t,
                after_count: usize, parameters: *const hipMemcpy3DParms,
            ) -> hipError_t;
            fn hipGraphAddMemcpyNode1D(
                node: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t,
                after_count: usize, to: *mut c_void, from: *const c_void, bytes: usize,
                kind: hipMemcpyKind,
            ) -> hipError_t;
            fn hipGraphAddMemsetNode(
                node: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t,
                after_count: usize, parameters: *const hipMemsetParams,
            ) -> hipError_t;
            fn hipGraphAddChildGraphNode(
                node: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t,
                after_count: usize, child: hipGraph_t,
            ) -> hipError_t;
            fn hipGraphAddEmptyNode(
                node: *mut hipGraphNode_t, graph: hipGraph_t, after: *const hipGraphNode_t,
                after_count: usize,
            ) -> hipError_t;
            fn hipGraphInstantiateWithFlags(
                executable: *mut hipGraphExec_t, graph: hipGraph_t, flags: c_ulonglong,
            ) -> hipError_t;
            fn hipGraphExecDestroy(executable: hipGraphExec_t) -> hipError_t;
            fn hipGraphExecKernelNodeSetParams(
                executable: hipGraphExec_t, node: hipGraphNode_t,
                parameters: *const hipKernelNodeParams,
            ) -> hipError_t;
            fn hipGraphLaunch(executable: hipGraphExec_t, stream: hipStream_t) -> hipError_t;
            fn hipStreamBeginCapture(stream: hipStream_t, mode: hipStreamCaptureMode) -> hipError_t;
            fn hipStreamEndCapture(stream: hipStream_t, graph: *mut hipGraph_t) -> hipError_t;
            fn hipStreamIsCapturing(
                stream: hipStream_t, status: *mut hipStreamCaptureStatus,
            ) -> hipError_t;
            fn hipThreadExchangeStreamCaptureMode(mode: *mut hipStreamCaptureMode) -> hipError_t;
        }
        optional {
            // HIP 6.0 has it only under a C++ name.
            fn hipExtModuleLaunchKernel(
                function: hipFunction_t, threads_x: u32, threads_y: u32, threads_z: u32,
                block_x: u32, block_y: u32, block_z: u32, shared_memory: usize, stream: hipStream_t,
                arguments: *mut *mut c_void, extra: *mut *mut c_void, start: hipEvent_t,
                stop: hipEvent_t, flags: u32,
            ) -> hipError_t;
        }
    }
}

impl Hip {
    /// Loads `libamdhip64`, version 7 or else 6, from the first place that has it: this process,
    /// `ROCM_PATH`, the loader's path, or `/opt/rocm`.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::BackendUnavailable`], with every path that was tried.
    pub fn open() -> Result<Self> {
        let paths = hsa_sys::candidates(&["libamdhip64.so.7", "libamdhip64.so.6"]);
        let advice = "Install ROCm 6 or 7, or set ROCM_PATH to where it is.";
        // SAFETY: the file is AMD's runtime, whose headers the signatures are checked against.
        unsafe { Self::load(&Library::open("HIP", paths, ErrorKind::BackendUnavailable, advice)?) }
    }
}

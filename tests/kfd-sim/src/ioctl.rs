//! The driver's calls. Numbers and layouts are those of Linux's `kfd_ioctl.h`; a struct may stop
//! after the last field that is used.

use std::ffi::c_void;
use std::os::fd::{BorrowedFd, IntoRawFd};
use std::time::Duration;

use rustix::io::{Errno, Result};

use crate::event::{self, Awaited};
use crate::page_table::Gpu;
use crate::{buffer_file, memory, packet, queue, topology};

const GET_VERSION: u8 = 0x01;
const CREATE_QUEUE: u8 = 0x02;
const DESTROY_QUEUE: u8 = 0x03;
const SET_MEMORY_POLICY: u8 = 0x04;
const GET_CLOCK_COUNTERS: u8 = 0x05;
const UPDATE_QUEUE: u8 = 0x07;
const CREATE_EVENT: u8 = 0x08;
const DESTROY_EVENT: u8 = 0x09;
const SET_EVENT: u8 = 0x0a;
const RESET_EVENT: u8 = 0x0b;
const WAIT_EVENTS: u8 = 0x0c;
const SET_SCRATCH_BACKING_VA: u8 = 0x11;
const GET_TILE_CONFIG: u8 = 0x12;
const SET_TRAP_HANDLER: u8 = 0x13;
const GET_PROCESS_APERTURES: u8 = 0x14;
const ACQUIRE_VM: u8 = 0x15;
const ALLOC_MEMORY: u8 = 0x16;
const FREE_MEMORY: u8 = 0x17;
const MAP_MEMORY: u8 = 0x18;
const UNMAP_MEMORY: u8 = 0x19;
const SET_CU_MASK: u8 = 0x1a;
const GET_DMABUF_INFO: u8 = 0x1c;
const IMPORT_DMABUF: u8 = 0x1d;
const ALLOC_QUEUE_GWS: u8 = 0x1e;
const SVM: u8 = 0x20;
const SET_XNACK_MODE: u8 = 0x21;
const AVAILABLE_MEMORY: u8 = 0x23;
const EXPORT_DMABUF: u8 = 0x24;
const RUNTIME_ENABLE: u8 = 0x25;
const IPC_IMPORT: u8 = 0x80;
const IPC_EXPORT: u8 = 0x81;

/// Answers one call.
///
/// # Safety
///
/// `argument` is what the call takes, and the addresses in it are what the call says they are.
pub(crate) unsafe fn answer(call: u8, argument: *mut c_void) -> Result<()> {
    // A call often comes just after packets were written.
    queue::look_now();
    // SAFETY: the caller vouches for the argument's type and contents.
    unsafe {
        match call {
            // 1.15 is the first with virtual memory management.
            GET_VERSION => argument.cast::<[u32; 2]>().write([1, 15]),
            GET_PROCESS_APERTURES => apertures(&mut *argument.cast()),
            GET_CLOCK_COUNTERS => clocks(&mut *argument.cast()),
            SET_XNACK_MODE => xnack(&mut *argument.cast())?,
            RUNTIME_ENABLE => enable(&mut *argument.cast()),

            ALLOC_MEMORY => allocate(&mut *argument.cast())?,
            FREE_MEMORY => memory::free(argument.cast::<u64>().read())?,
            MAP_MEMORY | UNMAP_MEMORY => map(&mut *argument.cast(), call == MAP_MEMORY)?,
            AVAILABLE_MEMORY => available(&mut *argument.cast()),
            EXPORT_DMABUF => export_dmabuf(&mut *argument.cast())?,
            GET_DMABUF_INFO => dmabuf_info(&mut *argument.cast())?,
            IMPORT_DMABUF => import_dmabuf(&mut *argument.cast())?,
            IPC_EXPORT => ipc_export(&mut *argument.cast())?,
            IPC_IMPORT => ipc_import(&mut *argument.cast())?,
            SVM => svm(argument.cast()),

            CREATE_EVENT => create_event(&mut *argument.cast())?,
            DESTROY_EVENT => event::destroy(argument.cast::<u32>().read()),
            SET_EVENT => event::set(argument.cast::<u32>().read()),
            RESET_EVENT => event::reset(argument.cast::<u32>().read()),
            WAIT_EVENTS => wait(&mut *argument.cast())?,

            CREATE_QUEUE => create_queue(&mut *argument.cast())?,
            DESTROY_QUEUE => queue::destroy(argument.cast::<u32>().read())?,
            ALLOC_QUEUE_GWS => queue::make_cooperative(argument.cast::<u32>().read())?,

            // These set up hardware that is not simulated.
            ACQUIRE_VM
            | SET_MEMORY_POLICY
            | SET_SCRATCH_BACKING_VA
            | SET_TRAP_HANDLER
            | GET_TILE_CONFIG
            | UPDATE_QUEUE
            | SET_CU_MASK => {}
            _ => return Err(Errno::INVAL),
        }
    }
    Ok(())
}

#[repr(C)]
struct Aperture {
    local: [u64; 2],
    scratch: [u64; 2],
    global: [u64; 2],
    gpu: u32,
}

#[repr(C)]
struct Apertures {
    list: *mut Aperture,
    count: u32,
}

unsafe fn apertures(call: &mut Apertures) {
    let window = |base: u64| [base, base + u64::from(u32::MAX)];
    for (index, gpu) in topology::gpu_ids().take(call.count as usize).enumerate() {
        let (local, scratch, global) = (window(1 << 48), window(2 << 48), [1 << 16, (1 << 47) - 1]);
        // SAFETY: the list has room for `count`.
        unsafe { call.list.add(index).write(Aperture { local, scratch, global, gpu }) };
    }
    call.count = topology::gpu_ids().count() as u32;
}

#[repr(C)]
struct Clocks {
    counters: [u64; 3],
    hertz: u64,
}

fn clocks(call: &mut Clocks) {
    *call = Clocks { counters: [packet::clock(); 3], hertz: 1_000_000_000 };
}

/// A negative mode is a query. The simulated GPU cannot retry a page fault.
fn xnack(mode: &mut i32) -> Result<()> {
    if std::mem::take(mode) > 0 { Err(Errno::PERM) } else { Ok(()) }
}

#[repr(C)]
struct Enable {
    _debugger: u64,
    _mode: u32,
    capabilities: u32,
}

fn enable(call: &mut Enable) {
    // Or else the runtime writes a dump of its own after a trap.
    const DUMPS_CORE: u32 = 1 << 31;
    call.capabilities = DUMPS_CORE;
}

#[repr(C)]
struct Allocate {
    address: u64,
    bytes: u64,
    handle: u64,
    map_offset: u64,
    gpu: u32,
    flags: u32,
}

unsafe fn allocate(call: &mut Allocate) -> Result<()> {
    // For these the offset is the address of the user's pages.
    const USER_PAGES: u32 = 4;
    // SAFETY: the runtime has reserved the addresses.
    call.handle = unsafe { memory::allocate(call.gpu, call.address, call.bytes, call.flags)? };
    if call.flags & USER_PAGES == 0 {
        call.map_offset = memory::map_offset(call.handle);
    }
    Ok(())
}

#[repr(C)]
struct Map {
    handle: u64,
    list: *const u32,
    gpus: u32,
    done: u32,
}

unsafe fn map(call: &mut Map, is_mapped: bool) -> Result<()> {
    for index in call.done..call.gpus {
        // SAFETY: the list has an id for each of `gpus`.
        let gpu = Gpu(unsafe { call.list.add(index as usize).read() });
        memory::set_mapped(call.handle, gpu, is_mapped)?;
        call.done += 1;
    }
    Ok(())
}

#[repr(C)]
struct Available {
    bytes: u64,
    gpu: u32,
}

fn available(call: &mut Available) {
    call.bytes = memory::available(call.gpu);
}

#[repr(C)]
struct ExportDmabuf {
    handle: u64,
    _flags: u32,
    descriptor: i32,
}

fn export_dmabuf(call: &mut ExportDmabuf) -> Result<()> {
    memory::export_descriptor(call.handle).map(|file| call.descriptor = file.into_raw_fd())
}

#[repr(C)]
struct DmabufInfo {
    bytes: u64,
    _metadata: u64,
    metadata_bytes: u32,
    gpu: u32,
    flags: u32,
    descriptor: i32,
}

unsafe fn dmabuf_info(call: &mut DmabufInfo) -> Result<()> {
    // SAFETY: the runtime passes an open descriptor.
    let file = unsafe { BorrowedFd::borrow_raw(call.descriptor) };
    (call.bytes, call.gpu) = (buffer_file::bytes(file)?, buffer_file::owner(file)?.0);
    (call.metadata_bytes, call.flags) = (0, memory::DEVICE_MEMORY);
    Ok(())
}

#[repr(C)]
struct ImportDmabuf {
    address: u64,
    handle: u64,
    _gpu: u32,
    descriptor: i32,
}

unsafe fn import_dmabuf(call: &mut ImportDmabuf) -> Result<()> {
    // SAFETY: the runtime passes an open descriptor, and has reserved the addresses.
    call.handle = unsafe {
        let file = rustix::io::fcntl_dupfd_cloexec(BorrowedFd::borrow_raw(call.descriptor), 0)?;
        memory::adopt(file, call.address)?
    };
    Ok(())
}

#[repr(C)]
struct IpcExport {
    handle: u64,
    name: [u32; 4],
    _gpu: u32,
    flags: u32,
}

/// The name's last word carries the allocation's flags to the importer.
fn ipc_export(call: &mut IpcExport) -> Result<()> {
    call.name = memory::export_name(call.handle)?;
    call.name[3] = call.flags;
    Ok(())
}

#[repr(C)]
struct IpcImport {
    handle: u64,
    address: u64,
    map_offset: u64,
    name: [u32; 4],
    _gpu: u32,
    flags: u32,
}

unsafe fn ipc_import(call: &mut IpcImport) -> Result<()> {
    // SAFETY: the runtime has reserved the addresses.
    call.handle = unsafe { memory::import(call.name, call.address)? };
    (call.map_offset, call.flags) = (memory::map_offset(call.handle), call.name[3]);
    Ok(())
}

/// Followed by `count` pairs of an attribute and its value.
#[repr(C)]
struct Svm {
    address: u64,
    bytes: u64,
    operation: u32,
    count: u32,
}

/// Pages never move, so only each GPU's access is kept, and a query gives a fresh range's attributes.
unsafe fn svm(call: *mut Svm) {
    const QUERY: u32 = 1;
    const PREFERRED_LOCATION: u32 = 0;
    const PREFETCH_LOCATION: u32 = 1;
    const ACCESS: u32 = 2;
    const ACCESS_IN_PLACE: u32 = 3;
    const NO_ACCESS: u32 = 4;
    const FLAGS_SET: u32 = 5;
    const HOST_ACCESS_AND_COHERENT: u32 = 3;
    // SAFETY: the pairs follow the header.
    let (Svm { address, bytes, operation, .. }, pairs) = unsafe {
        let pairs = call.add(1).cast::<[u32; 2]>();
        (call.read(), std::slice::from_raw_parts_mut(pairs, (*call).count as usize))
    };
    for [attribute, value] in pairs {
        match (operation == QUERY, *attribute) {
            (true, PREFERRED_LOCATION | PREFETCH_LOCATION) => *value = u32::MAX,
            (true, FLAGS_SET) => *value = HOST_ACCESS_AND_COHERENT,
            (false, ACCESS | ACCESS_IN_PLACE | NO_ACCESS) => {
                Gpu(*value).share_host_pages(address..address + bytes, *attribute != NO_ACCESS);
            }
            _ => {}
        }
    }
}

#[repr(C)]
struct CreateEvent {
    page_offset: u64,
    trigger: u32,
    _kind: [u32; 3],
    id: u32,
    slot: u32,
}

fn create_event(call: &mut CreateEvent) -> Result<()> {
    let id = event::create()?;
    (call.page_offset, call.trigger, call.id, call.slot) = (1, id, id, id);
    Ok(())
}

#[repr(C)]
struct Wait {
    events: *mut Awaited,
    count: u32,
    for_all: u32,
    milliseconds: u32,
    timed_out: u32,
}

unsafe fn wait(call: &mut Wait) -> Result<()> {
    if call.for_all != 0 && call.count > 1 {
        return Err(Errno::INVAL);
    }
    // SAFETY: the list has `count` entries.
    let events = unsafe { std::slice::from_raw_parts_mut(call.events, call.count as usize) };
    let timeout = Duration::from_millis(call.milliseconds.into());
    event::wait_for_any(events, timeout).map(|was_set| call.timed_out = (!was_set).into())
}

#[repr(C)]
struct CreateQueue {
    ring: u64,
    write_index: u64,
    read_index: u64,
    doorbell: u64,
    ring_bytes: u32,
    gpu: u32,
    kind: u32,
    _scheduling: [u32; 2],
    id: u32,
    _end_of_pipe: [u64; 2],
    save_area: u64,
}

unsafe fn create_queue(call: &mut CreateQueue) -> Result<()> {
    const AQL: u32 = 2;
    const DOORBELL_PAGE: u64 = 3 << 62;
    if call.kind != AQL {
        return Err(Errno::INVAL);
    }
    let &mut CreateQueue { ring, ring_bytes, read_index, write_index, save_area, .. } = call;
    let layout = queue::Layout { ring, ring_bytes, read_index, write_index, save_area };
    // SAFETY: the runtime keeps the queue's memory until it destroys the queue.
    call.id = unsafe { queue::create(Gpu(call.gpu), layout)? };
    call.doorbell = DOORBELL_PAGE | (u64::from(call.id) * 8);
    Ok(())
}

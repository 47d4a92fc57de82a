//! The agent cache's fallbacks and failures, over a function table that plays the runtime.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};
use std::sync::{Arc, Mutex};

use gpu_core::{ErrorKind, PciAddress, Result};
use gpu_rocm::hsa::{AgentCache, Grain};
use hsa_sys::*;
use tracing::span::{Attributes, Id, Record};

/// Agents' handles are their node ids plus one. Pools' handles are indices into `pools`.
#[derive(Default)]
struct Machine {
    cpus: u64,
    /// Each GPU's answer to which CPU is nearest; `None` fails the query.
    gpus: Vec<Option<u64>>,
    pools: Vec<FakePool>,
    failing: Option<&'static str>,
    /// Each live allocation's pool and the agents that may access it.
    allocations: Vec<(u64, Vec<u64>)>,
}

#[derive(Clone, Copy)]
struct FakePool {
    agent: u64,
    segment: hsa_amd_segment_t,
    flags: u32,
    allocates: bool,
    answers: bool,
}

thread_local!(static MACHINE: RefCell<Machine> = RefCell::default());

impl Machine {
    /// Pools come in an order in which taking the first would be wrong.
    fn new(cpus: u64, gpus: &[Option<u64>]) -> Self {
        let mut pools = Vec::new();
        for agent in 1..=cpus + gpus.len() as u64 {
            let segment = HSA_AMD_SEGMENT_GLOBAL;
            let global = |flags| FakePool { agent, segment, flags, allocates: true, answers: true };
            pools.push(FakePool { segment: HSA_AMD_SEGMENT_GROUP, ..global(4) });
            pools.push(FakePool { allocates: false, ..global(3) });
            pools.extend(if agent <= cpus { [3, 8, 2, 4] } else { [2, 8, 4, 4] }.map(global));
        }
        Self { cpus, gpus: gpus.into(), pools, ..Self::default() }
    }

    /// The cache, and the warnings that building it gave.
    fn cache(self) -> (Result<AgentCache>, Vec<String>) {
        MACHINE.set(self);
        let warnings = Warnings::default();
        // SAFETY: the functions below treat their pointers as HSA's do.
        let build = || unsafe { AgentCache::with_functions(FUNCTIONS) };
        let cache = tracing::subscriber::with_default(warnings.clone(), build);
        (cache, warnings.0.lock().unwrap().clone())
    }
}

const FUNCTIONS: Hsa = Hsa {
    hsa_init: init,
    hsa_status_string: status_string,
    hsa_iterate_agents: iterate_agents,
    hsa_agent_get_info: agent_info,
    hsa_amd_agent_iterate_memory_pools: iterate_pools,
    hsa_amd_memory_pool_get_info: pool_info,
    hsa_amd_memory_pool_allocate: allocate,
    hsa_amd_memory_pool_free: free,
    hsa_amd_agents_allow_access: allow_access,
};

fn unless_failing(function: &str, action: impl FnOnce(&mut Machine)) -> hsa_status_t {
    MACHINE.with_borrow_mut(|machine| {
        if machine.failing == Some(function) {
            return HSA_STATUS_ERROR_OUT_OF_RESOURCES;
        }
        action(machine);
        HSA_STATUS_SUCCESS
    })
}

fn put<T>(out: *mut c_void, value: T) -> hsa_status_t {
    // SAFETY: HSA's callers give room for the attribute's type.
    unsafe { out.cast::<T>().write(value) };
    HSA_STATUS_SUCCESS
}

extern "C" fn init() -> hsa_status_t {
    unless_failing("init", |_| ())
}

extern "C" fn status_string(_: hsa_status_t, text: *mut *const c_char) -> hsa_status_t {
    put(text.cast(), c"HSA_STATUS_PLAYED: As the test asked.".as_ptr())
}

type Visit<T> = unsafe extern "C" fn(T, *mut c_void) -> hsa_status_t;

extern "C" fn iterate_agents(visit: Visit<hsa_agent_t>, data: *mut c_void) -> hsa_status_t {
    unless_failing("agents", |machine| {
        for handle in 1..=machine.cpus + machine.gpus.len() as u64 {
            // SAFETY: the data is the visitor's own.
            unsafe { visit(hsa_agent_t { handle }, data) };
        }
    })
}

extern "C" fn agent_info(
    agent: hsa_agent_t,
    what: hsa_agent_info_t,
    out: *mut c_void,
) -> hsa_status_t {
    let gpu = MACHINE.with_borrow(|m| Some(m.gpus[agent.handle.checked_sub(m.cpus + 1)? as usize]));
    match (what, gpu) {
        (HSA_AGENT_INFO_DEVICE, _) => put(out, u32::from(gpu.is_some())),
        (HSA_AGENT_INFO_NAME, None) => put(out, *b"EPYC\0"),
        (HSA_AGENT_INFO_NAME, Some(_)) => put(out, *b"gfx942\0"),
        (HSA_AMD_AGENT_INFO_DRIVER_NODE_ID, _) => put(out, agent.handle as u32 - 1),
        (HSA_AMD_AGENT_INFO_DOMAIN, _) => put(out, 1_u32),
        (HSA_AMD_AGENT_INFO_BDFID, _) => put(out, (agent.handle as u32) << 8 | 5 << 3 | 2),
        (HSA_AMD_AGENT_INFO_NEAREST_CPU, Some(Some(cpu))) => put(out, cpu),
        _ => HSA_STATUS_ERROR_INVALID_ARGUMENT,
    }
}

extern "C" fn iterate_pools(
    agent: hsa_agent_t,
    visit: Visit<hsa_amd_memory_pool_t>,
    data: *mut c_void,
) -> hsa_status_t {
    unless_failing("pools", |machine| {
        for (handle, _) in (0..).zip(&machine.pools).filter(|(_, pool)| pool.agent == agent.handle)
        {
            // SAFETY: the data is the visitor's own.
            unsafe { visit(hsa_amd_memory_pool_t { handle }, data) };
        }
    })
}

extern "C" fn pool_info(
    handle: hsa_amd_memory_pool_t,
    what: hsa_amd_memory_pool_info_t,
    out: *mut c_void,
) -> hsa_status_t {
    let pool = MACHINE.with_borrow(|machine| machine.pools[handle.handle as usize]);
    match what {
        HSA_AMD_MEMORY_POOL_INFO_SEGMENT => put(out, pool.segment),
        HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS => put(out, pool.flags),
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED => put(out, pool.allocates),
        HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_GRANULE => put(out, 4096_usize),
        HSA_AMD_MEMORY_POOL_INFO_SIZE if pool.answers => put(out, (pool.agent as usize) << 33),
        _ => HSA_STATUS_ERROR,
    }
}

extern "C" fn allocate(
    pool: hsa_amd_memory_pool_t,
    _: usize,
    _: u32,
    out: *mut *mut c_void,
) -> hsa_status_t {
    unless_failing("allocate", |machine| {
        machine.allocations.push((pool.handle, Vec::new()));
        put(out.cast(), 0x1000_usize);
    })
}

extern "C" fn free(_: *mut c_void) -> hsa_status_t {
    unless_failing("free", |machine| drop(machine.allocations.pop()))
}

extern "C" fn allow_access(
    count: u32,
    agents: *const hsa_agent_t,
    _: *const u32,
    _: *const c_void,
) -> hsa_status_t {
    // SAFETY: HSA's callers pass `count` agents.
    let agents = unsafe { std::slice::from_raw_parts(agents, count as usize) };
    unless_failing("access", |machine| {
        machine.allocations.last_mut().unwrap().1.extend(agents.iter().map(|agent| agent.handle));
    })
}

#[derive(Clone, Default)]
struct Warnings(Arc<Mutex<Vec<String>>>);

impl tracing::Subscriber for Warnings {
    fn enabled(&self, metadata: &tracing::Metadata<'_>) -> bool {
        *metadata.level() == tracing::Level::WARN
    }
    fn event(&self, event: &tracing::Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            line += &format!("{field}={value:?} ");
        });
        self.0.lock().unwrap().push(line);
    }
    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

#[test]
fn each_gpu_gets_its_nearest_cpu_and_the_right_pools() {
    let (cache, warnings) = Machine::new(2, &[Some(1), Some(2)]).cache();
    let cache = cache.unwrap();
    assert_eq!(warnings, [""; 0]);
    let gpu = cache.by_node_id(3).unwrap();
    assert_eq!((gpu.name.as_str(), gpu.index, gpu.agent.handle), ("gfx942", 1, 4));
    let nearest = gpu.nearest_cpu.as_ref().unwrap();
    assert_eq!((nearest.cpu.node_id, nearest.is_fallback), (1, false));
    let facts = [gpu.cpu_pool(), gpu.kernarg_pool(), gpu.pool].map(|pool| {
        pool.map(|pool| (pool.handle.handle, pool.size >> 33, pool.granule, pool.grain))
    });
    let expected =
        [(10, 2, 4096, Grain::Fine), (8, 2, 4096, Grain::Fine), (22, 4, 4096, Grain::Coarse)];
    assert_eq!(facts, expected.map(Some));
    let address = PciAddress { domain: 1, bus: 4, device: 5, function: 2 };
    assert_eq!(cache.by_pci_address(address).unwrap().node_id, 3);
}

#[test]
fn an_unknown_id_or_address_is_an_error_that_names_it() {
    let cache = Machine::new(1, &[Some(1)]).cache().0.unwrap();
    let address = PciAddress { domain: 0, bus: 0xee, device: 0, function: 0 };
    for (result, name) in [
        (cache.by_node_id(77), "node id 77"),
        (cache.by_node_id(0), "node id 0"),
        (cache.by_pci_address(address), "0000:ee:00.0"),
    ] {
        let error = result.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::UnknownDevice);
        assert!(error.message().contains(name), "{error}");
    }
}

#[test]
fn a_failed_or_null_nearest_cpu_falls_back_to_the_first_and_says_so() {
    let (cache, warnings) = Machine::new(2, &[None, Some(0)]).cache();
    for gpu in cache.unwrap().gpus() {
        let nearest = gpu.nearest_cpu.as_ref().unwrap();
        assert_eq!((nearest.cpu.node_id, nearest.is_fallback), (0, true));
        assert!(gpu.cpu_pool().is_some() && gpu.kernarg_pool().is_some());
    }
    assert_eq!(warnings.iter().filter(|line| line.contains("nearest")).count(), 2, "{warnings:?}");
}

#[test]
fn without_a_cpu_agent_there_is_no_nearest_cpu_and_no_host_pool() {
    let cache = Machine::new(0, &[Some(0)]).cache().0.unwrap();
    let gpu = &cache.gpus()[0];
    assert!(gpu.nearest_cpu.is_none() && gpu.pool.is_some());
    assert_eq!(cache.allocate_host(gpu, 1).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_missing_or_unanswering_pool_is_a_warning_and_absent_alone() {
    for unanswering in [false, true] {
        let mut machine = Machine::new(1, &[Some(1)]);
        let kernarg = &mut machine.pools[2];
        *if unanswering { &mut kernarg.answers } else { &mut kernarg.allocates } = false;
        let (cache, warnings) = machine.cache();
        let cache = cache.unwrap();
        let gpu = &cache.gpus()[0];
        assert!(gpu.kernarg_pool().is_none() && gpu.cpu_pool().is_some() && gpu.pool.is_some());
        assert!(warnings.last().unwrap().contains("no kernarg memory pool"), "{warnings:?}");
        assert_eq!(warnings.len(), 1 + usize::from(unanswering));
        assert!(cache.allocate_kernarg(gpu, 1).unwrap_err().message().contains("kernarg"));
    }
}

#[test]
fn a_failed_pool_listing_leaves_the_gpu_without_pools() {
    let (cache, warnings) =
        Machine { failing: Some("pools"), ..Machine::new(1, &[Some(1)]) }.cache();
    let cache = cache.unwrap();
    let gpu = cache.by_node_id(1).unwrap();
    assert!(gpu.pool.is_none() && gpu.cpu_pool().is_none() && gpu.kernarg_pool().is_none());
    assert!(warnings[0].contains("hsa_amd_agent_iterate_memory_pools"), "{warnings:?}");
}

#[test]
fn a_runtime_that_cannot_start_or_list_agents_is_an_error_with_its_code() {
    let error =
        |step| Machine { failing: Some(step), ..Machine::new(1, &[]) }.cache().0.unwrap_err();
    assert_eq!(error("init").kind(), ErrorKind::BackendUnavailable);
    assert_eq!(error("init").vendor_code().unwrap().code, 0x1008);
    assert_eq!(error("agents").vendor_code().unwrap().name, "HSA_STATUS_PLAYED");
}

#[test]
fn allocations_come_from_the_nearest_cpu_are_opened_to_the_gpu_and_never_leak() {
    let cache = Machine::new(2, &[Some(2)]).cache().0.unwrap();
    let gpu = &cache.gpus()[0];
    let live = || MACHINE.with_borrow(|machine| machine.allocations.clone());
    let both = (cache.allocate_host(gpu, 5).unwrap(), cache.allocate_kernarg(gpu, 7).unwrap());
    assert_eq!((both.0.size(), both.1.size()), (5, 7));
    assert_eq!(live(), [(10, vec![3]), (8, vec![3])]);
    drop(both);
    assert_eq!(cache.allocate_host(gpu, 0).unwrap_err().kind(), ErrorKind::InvalidArgument);
    for step in ["allocate", "access"] {
        MACHINE.with_borrow_mut(|machine| machine.failing = Some(step));
        assert_eq!(cache.allocate_host(gpu, 1).unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
    assert_eq!(live(), []);
}

//! What holds for backends, modules and the lifetimes of objects.

use gpu_core::{
    Device, DeviceInfo, Error, ErrorKind, Event, EventKind, Fill, Launch, Memory, MemoryInfo,
    Module, Pattern, Priority, Result, Sharing, Stream,
};

use super::{LEN, Rig};
use crate::case::{Case, Outcome, assert_fails, assert_same, case};
use crate::subject::{GLOBALS, Subject, mixed};

pub(crate) const CASES: &[Case] = &[
    case!(objects_work_and_drop_on_any_thread_without_their_device),
    case!(another_backends_device_is_no_peer),
    case!(kernel_runs_at_its_thread_limit),
    case!(each_load_has_its_own_variables, ModuleGlobals),
    case!(compiler_is_for_the_devices_architecture_alone).compiling(),
];

fn objects_work_and_drop_on_any_thread_without_their_device(t: &Subject) -> Outcome {
    let device = t.raw()?;
    let (stream, event) =
        (device.create_stream(Priority::Normal)?, device.create_event(EventKind::Ordering)?);
    let memory = device.allocate_pinned(4)?;
    drop(device);
    let work = std::thread::spawn(move || -> Outcome<u32> {
        let host = memory.host_address().ok_or("pinned memory has no host address")?;
        // SAFETY: the memory has one word, which is read only once the event is complete.
        unsafe {
            stream.fill(Fill::new(memory.address(), Pattern::U32(77), 1))?;
            stream.record(&*event)?;
            drop(stream);
            event.synchronize()?;
            Ok(host.cast().read())
        }
    });
    assert_eq!(work.join().expect("the thread panicked")?, 77);
    Ok(())
}

struct Stranger(DeviceInfo);

fn refuse<T>() -> Result<T> {
    Err(Error::new(ErrorKind::Driver, "a stranger's device was used"))
}

// SAFETY: it makes nothing.
unsafe impl Device for Stranger {
    fn info(&self) -> &DeviceInfo {
        &self.0
    }
    fn memory_info(&self) -> Result<MemoryInfo> {
        refuse()
    }
    fn create_stream(&self, _: Priority) -> Result<Box<dyn Stream>> {
        refuse()
    }
    fn create_event(&self, _: EventKind) -> Result<Box<dyn Event>> {
        refuse()
    }
    fn allocate(&self, _: usize, _: Sharing) -> Result<Box<dyn Memory>> {
        refuse()
    }
    fn allocate_pinned(&self, _: usize) -> Result<Box<dyn Memory>> {
        refuse()
    }
    unsafe fn load_module(&self, _: &[u8]) -> Result<Box<dyn Module>> {
        refuse()
    }
}

fn another_backends_device_is_no_peer(t: &Subject) -> Outcome {
    assert!(!t.raw()?.connect_peer(&Stranger(DeviceInfo::new("stranger", 0)))?);
    Ok(())
}

fn kernel_runs_at_its_thread_limit(t: &Subject) -> Outcome {
    let rig = Rig::new(t)?;
    let (memory, threads) = (rig.memory(&[1; LEN])?, rig.mix.limits().threads_per_block);
    assert!(threads <= rig.device.info().limits.threads_per_block);
    rig.with_launch(memory.address(), 2, |mut launch: Launch<'_>| {
        (launch.grid, launch.block) = ((LEN as u32).div_ceil(threads).into(), threads.into());
        // SAFETY: the kernel checks its index against `LEN`.
        unsafe { rig.stream.launch(&launch) }
    })?;
    assert_same(&rig.load(memory.address(), LEN)?, &[mixed(1, 0, 2); LEN]);
    Ok(())
}

fn each_load_has_its_own_variables(t: &Subject) -> Outcome {
    let (rig, image) = (Rig::new(t)?, t.image(GLOBALS)?);
    // SAFETY: the backend's own compiler or author made it.
    let load = || unsafe { rig.device.load_module(image.code()) };
    let (first, second, symbol) = (load()?, load()?, image.global_symbol("total"));
    let (changed, untouched) = (first.global(symbol)?, second.global(symbol)?);
    assert_eq!(changed.bytes, 4);
    rig.store(changed.address, &[7])?;
    assert_eq!([rig.load(changed.address, 1)?, rig.load(untouched.address, 1)?], [[7], [100]]);
    assert_fails!(first.global("absent"), UnknownSymbol);
    Ok(())
}

fn compiler_is_for_the_devices_architecture_alone(t: &Subject) -> Outcome {
    let architecture = &t.device.info().architecture;
    let compiler =
        || Ok::<_, Error>(t.backend().compiler(architecture)?.expect("there is no compiler"));
    assert_eq!(compiler()?.architecture(), architecture);
    assert_eq!(compiler()?.identity(), compiler()?.identity(), "the cache could never hit");
    assert!(t.backend().compiler("no such architecture")?.is_none());
    Ok(())
}

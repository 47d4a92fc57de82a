//! A communicator of NCCL's or RCCL's, and the thread that keeps it from hanging.
//!
//! The library has no time-outs. So its calls are made in their non-blocking form and polled, and a
//! *watchdog* thread follows each collective on the device. Aborting makes a stuck kernel return as if it
//! had succeeded, so a device with such work is given up first.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::SendError;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use gpu_core::support::poll;
use gpu_runtime::{Completion, Device, Error, ForeignGroup, ForeignScope, RawHandle, Result};
use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::communicator::Id;
use crate::group::Entry;
use crate::nccl::{Nccl, ncclConfig_t, ncclUniqueId};
use crate::roster::Member;

/// How often the watchdog looks while there is work.
const WATCH_INTERVAL: Duration = Duration::from_millis(5);
/// As much as a main thread has, which is what the libraries are written for.
const STACK_BYTES: usize = 8 << 20;
const JOINING: &str = "the other ranks to join";

pub(crate) struct Link {
    shared: Arc<Shared>,
    watchdog: Option<JoinHandle<()>>,
}

struct Shared {
    nccl: &'static Nccl,
    device: Device,
    member: Arc<Member>,
    /// `None` once it is aborted. It is locked only around the library's calls, which never block for long.
    comm: Mutex<Option<RawHandle>>,
    watched: Mutex<Watched>,
    has_news: Condvar,
}

#[derive(Default)]
struct Watched {
    collectives: VecDeque<Collective>,
    is_closing: bool,
}

struct Collective {
    earlier_work: Completion,
    started: Option<Instant>,
    end: Completion,
}

impl Link {
    pub(crate) fn join(
        nccl: &'static Nccl,
        device: &Device,
        id: &Id,
        member: &Arc<Member>,
    ) -> Result<Self> {
        let comm = start(nccl, device, id, member)?;
        let shared = Arc::new(Shared {
            nccl,
            device: device.clone(),
            member: member.clone(),
            comm: Mutex::new(Some(comm)),
            watched: Mutex::default(),
            has_news: Condvar::new(),
        });
        let ready = shared.await_ready(&shared.comm.lock(), JOINING);
        let watchdog = ready.and_then(|()| {
            let (shared, thread) =
                (shared.clone(), std::thread::Builder::new().name("gpu-collective".into()));
            thread
                .spawn(move || shared.watch())
                .map_err(|cause| Error::io("start a watchdog", cause))
        });
        let watchdog = watchdog.map_err(|error| shared.give_up(error))?;
        Ok(Self { shared, watchdog: Some(watchdog) })
    }
}

/// Begins to join. That has a thread of its own, because RCCL 2.27 blocks there whatever it is told:
/// <https://github.com/ROCm/rocm-systems/pull/10796>.
fn start(nccl: &'static Nccl, device: &Device, id: &Id, member: &Member) -> Result<RawHandle> {
    let (id, rank, ranks) = (ncclUniqueId(id.to_bytes()), member.rank as i32, member.ranks as i32);
    let ((sender, receiver), device) = (std::sync::mpsc::sync_channel(0), device.clone());
    let start = move || {
        let (mut comm, mut config) = (std::ptr::null_mut(), ncclConfig_t::NOT_BLOCKING);
        // SAFETY: the pointers are to locals, which are read and written before the call returns.
        let init =
            || unsafe { (nccl.ncclCommInitRankConfig)(&mut comm, ranks, id, rank, &mut config) };
        let started = device.while_current(init).and_then(|result| nccl.check(result));
        if let Err(SendError(Ok(_))) = sender.send(started.map(|()| RawHandle::from_ptr(comm))) {
            // SAFETY: it is live, and whoever wanted it has given up.
            let _ = device.while_current(|| unsafe { (nccl.ncclCommAbort)(comm) });
        }
    };
    let thread = std::thread::Builder::new().name("gpu-join".into()).stack_size(STACK_BYTES);
    thread.spawn(start).map_err(|cause| Error::io("start a thread to join on", cause))?;
    receiver.recv_timeout(member.timeout).map_err(|_| member.timed_out(JOINING))?
}

impl Drop for Link {
    fn drop(&mut self) {
        self.shared.watched.lock().is_closing = true;
        self.shared.has_news.notify_one();
        // The last of this rank's data leaves on the library's own thread, which the process's exit would stop.
        let _ = self.watchdog.take().map(JoinHandle::join);
    }
}

/// # Safety
///
/// Each step has been checked against its buffers, which `work` declares.
pub(crate) unsafe fn enqueue(work: ForeignGroup<'_>, entries: &[Entry<'_>]) -> Result<()> {
    let linked =
        entries.iter().filter_map(|it| Some((&*it.communicator.link.as_ref()?.shared, it)));
    let linked: Vec<_> = linked.collect();
    let mut lanes: Vec<_> = linked.iter().map(|(link, entry)| (*link, entry.stream)).collect();
    lanes.sort_by_key(|(link, stream)| (std::ptr::from_ref(*link), stream.id()));
    lanes.dedup_by_key(|(link, stream)| (std::ptr::from_ref(*link), stream.id()));
    let mut links: Vec<_> = lanes.iter().map(|it| it.0).collect();
    links.dedup_by_key(|it| std::ptr::from_ref(*it));
    let ends = || lanes.iter().map(|it| it.1.completion()).collect::<Result<Vec<_>>>();

    let earlier = ends()?;
    let (may_run, has_begun) = (Cell::new(false), Cell::new(false));
    let issue = |scopes: &[ForeignScope<'_>]| {
        has_begun.set(true);
        let comms: Vec<_> = links.iter().map(|it| it.comm.lock()).collect();
        for (link, entry) in &linked {
            link.member.check().and_then(|()| link.member.ticket(entry.step.shape))?;
        }
        let nccl = links[0].nccl;
        // SAFETY: each communicator is locked and has not failed, and the caller vouches for the steps.
        unsafe {
            nccl.check((nccl.ncclGroupStart)())?;
            let issued = linked.iter().try_for_each(|(link, entry)| {
                let at =
                    links.partition_point(|it| std::ptr::from_ref(*it) < std::ptr::from_ref(*link));
                nccl.issue(&entry.step, link.handle(&comms[at])?, scopes[entry.scope].stream())
            });
            // One communicator launches all of a group's work or none, but of several only some may.
            may_run.set(links.len() > 1);
            issued.and(nccl.check((nccl.ncclGroupEnd)()))?;
        }
        links.iter().zip(&comms).try_for_each(|(link, comm)| {
            link.await_ready(comm, "the other ranks to make this call")
        })?;
        may_run.set(true);
        Ok(())
    };
    // A call that has timed out could still enqueue, so it is aborted before its buffers are stamped.
    let fail = |error: Error| {
        links.iter().filter(|_| may_run.get()).for_each(|link| link.device.abandon(error.clone()));
        links.iter().fold(error, |error, link| link.give_up(error))
    };
    // SAFETY: the work goes to the scopes' streams, and has been enqueued once each communicator is ready.
    let result = unsafe { work.run("a collective", |scopes| issue(scopes).map_err(fail)) };
    match result.and_then(|issued| issued).and_then(|()| ends()) {
        Ok(ends) => {
            for (((link, _), earlier_work), end) in lanes.iter().zip(earlier).zip(ends) {
                link.watched.lock().collectives.push_back(Collective {
                    earlier_work,
                    started: None,
                    end,
                });
                link.has_news.notify_one();
            }
            Ok(())
        }
        Err(error) if has_begun.get() => Err(fail(error)),
        Err(error) => Err(error),
    }
}

impl Shared {
    fn handle(&self, comm: &Option<RawHandle>) -> Result<RawHandle> {
        self.member.check()?;
        comm.ok_or_else(|| {
            Error::new(gpu_runtime::ErrorKind::InvalidOperation, "the communicator is closed")
        })
    }

    /// Waits for the library's last call to finish on the host.
    fn await_ready(&self, comm: &MutexGuard<'_, Option<RawHandle>>, what: &str) -> Result<()> {
        let comm = self.handle(comm)?;
        // SAFETY: it is live, and locked.
        match poll::within(self.member.timeout, || unsafe { self.nccl.is_ready(comm) })? {
            true => Ok(()),
            false => Err(self.member.timed_out(what)),
        }
    }

    /// Fails the communicator, and stops whatever the library is doing for it. Gives the first cause.
    fn give_up(&self, cause: Error) -> Error {
        let cause = self.member.fail(cause);
        // The watchdog forgets a collective within moments of its end.
        let is_idle = || Ok(self.watched.lock().collectives.is_empty());
        if !matches!(poll::within(4 * WATCH_INTERVAL, is_idle), Ok(true)) {
            self.device.abandon(cause.clone());
        }
        self.abort();
        cause
    }

    fn abort(&self) {
        if let Some(comm) = self.comm.lock().take() {
            // SAFETY: it is live, and nothing can use it again.
            let _ =
                self.device.while_current(|| unsafe { (self.nccl.ncclCommAbort)(comm.as_ptr()) });
        }
    }

    fn watch(&self) {
        loop {
            let mut watched = self.watched.lock();
            self.has_news
                .wait_while(&mut watched, |it| it.collectives.is_empty() && !it.is_closing);
            if watched.collectives.is_empty() {
                drop(watched);
                return self.close();
            }
            let progress = self.retire(&mut watched.collectives);
            let is_idle = watched.collectives.is_empty();
            drop(watched);
            if let Err(error) =
                progress.and_then(|()| if is_idle { Ok(()) } else { self.check_library() })
            {
                return drop(self.give_up(error));
            }
            std::thread::sleep(WATCH_INTERVAL);
        }
    }

    /// Forgets the collectives that have finished, and fails if the oldest of the others is overdue.
    fn retire(&self, collectives: &mut VecDeque<Collective>) -> Result<()> {
        while let Some(oldest) = collectives.front_mut() {
            if !oldest.end.is_complete()? {
                if oldest.started.is_none() && oldest.earlier_work.is_complete()? {
                    oldest.started = Some(Instant::now());
                }
                return match oldest.started.is_some_and(|it| it.elapsed() >= self.member.timeout) {
                    true => {
                        Err(self.member.timed_out("the other ranks to take part in a collective"))
                    }
                    false => Ok(()),
                };
            }
            collectives.pop_front();
        }
        Ok(())
    }

    /// Whoever has the lock is asking already.
    fn check_library(&self) -> Result<()> {
        let Some(comm) = self.comm.try_lock() else { return Ok(()) };
        // SAFETY: it is live, and locked.
        unsafe { self.nccl.is_ready(self.handle(&comm)?) }.map(drop)
    }

    /// Lets what this rank has sent leave. Destroying the communicator would also wait for the other ranks.
    fn close(&self) {
        let comm = self.comm.lock();
        if let Ok(raw) = self.handle(&comm) {
            // SAFETY: it is live, and locked.
            let _ =
                self.device.while_current(|| unsafe { (self.nccl.ncclCommFinalize)(raw.as_ptr()) });
            let _ = self.await_ready(&comm, "its last data to leave");
        }
        drop(comm);
        self.abort();
    }
}

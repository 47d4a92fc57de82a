use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use gpu_core::{Priority, Result, Stream};

use super::{Gate, Origin};
use crate::process;
use crate::progress::{Context, Cost, Source, get_or_try_init, poll_until, unique_id};
use crate::sync::{Mutex, rank};

/// How many idle streams a device keeps. Each takes about half a MiB on NVIDIA, and a thread on the CPU.
const MOST_IDLE: usize = 8;
/// With this many dropped streams still at work, making another waits for one of them to finish.
const MOST_CLOSING: usize = 256;
/// It waits no longer than this, since their work may be waiting for the caller.
const LONGEST_WAIT: Duration = Duration::from_millis(10);

/// Opens and closes one device's gates.
///
/// Making and destroying a driver's stream costs more than a small request does, and now and then
/// waits for the whole device. So a stream whose work has finished is kept for the next one.
pub(crate) struct Gates {
    context: Arc<Context>,
    idle: Mutex<rank::Leaf, Vec<Arc<Gate>>>,
    /// Counts the streams that have been dropped and are still at work, since each has a clone.
    closing: Arc<()>,
    service: OnceLock<Service>,
}

/// A gate that no stream handle closes.
struct Service(Arc<Gate>);

impl Gates {
    pub(crate) fn new(context: &Arc<Context>) -> Arc<Self> {
        Arc::new(Self {
            context: context.clone(),
            idle: Mutex::default(),
            closing: Arc::default(),
            service: OnceLock::new(),
        })
    }

    /// The gate of a stream that has no work.
    pub(crate) fn open(&self, priority: Priority) -> Result<Arc<Gate>> {
        let _ =
            poll_until(Some(LONGEST_WAIT), || Ok(Arc::strong_count(&self.closing) <= MOST_CLOSING));
        let (origin, mut idle) = (Origin::Created(priority), self.idle.lock());
        if let Some(at) = idle.iter().rposition(|gate| gate.origin == origin) {
            idle[at].id.store(unique_id(), Relaxed);
            return Ok(idle.remove(at));
        }
        drop(idle);
        Ok(self.wrap(self.context.raw.create_stream(priority)?, origin))
    }

    pub(crate) fn wrap(&self, stream: Box<dyn Stream>, origin: Origin) -> Arc<Gate> {
        Gate::new(&self.context, stream, origin)
    }

    /// The gate of a stream that never holds users' work, and so never holds anything up.
    pub(crate) fn service(&self) -> Result<&Arc<Gate>> {
        let priority = Priority::Normal;
        let create =
            || Ok(self.wrap(self.context.raw.create_stream(priority)?, Origin::Created(priority)));
        get_or_try_init(&self.service, || create().map(Service)).map(|service| &service.0)
    }

    /// [`service`](Self::service), unless it would have to be made, which may wait for the device.
    pub(crate) fn existing_service(&self) -> Option<&Arc<Gate>> {
        self.service.get().map(|service| &service.0)
    }

    /// Has the janitor do what is due, and waits for the frees that this puts on the service stream.
    pub(crate) fn sweep(&self) -> Result<()> {
        self.context.sweep();
        let Some(service) = self.existing_service() else { return Ok(()) };
        service.timeline().synchronize()?;
        // Those frees made the device look busy.
        self.context.sweep();
        Ok(())
    }

    /// Takes back a gate whose last stream handle is gone, without waiting for its work.
    pub(crate) fn close(self: &Arc<Self>, gate: Arc<Gate>) {
        *gate.closing.lock() = Some(self.closing.clone());
        if gate.origin == Origin::Borrowed {
            gate.return_to_owner();
        }
        // Others may have put work on an exposed stream, which the next user must not inherit.
        if gate.origin == Origin::Adopted || gate.is_exposed() {
            return shut(gate);
        }
        let is_idle = |last_work| gate.timeline.is_known_finished(last_work);
        if gate
            .inner
            .try_lock()
            .is_some_and(|inner| inner.batch.is_none() && is_idle(inner.last_work))
        {
            return self.keep(gate);
        }
        let gates = Arc::downgrade(self);
        self.context.defer(gate.timeline.now().into(), Cost::Free, move || match gates.upgrade() {
            Some(gates) => gates.keep(gate),
            None => shut(gate),
        });
    }

    fn keep(&self, gate: Arc<Gate>) {
        gate.stop_batching();
        *gate.closing.lock() = None;
        let mut idle = self.idle.lock();
        idle.push(gate);
        let oldest = (idle.len() > MOST_IDLE).then(|| idle.remove(0));
        drop(idle);
        oldest.into_iter().for_each(shut);
    }
}

/// Has the janitor shut `gate` once its work has finished. Until then that keeps its timeline alive.
fn shut(gate: Arc<Gate>) {
    let (context, work) = (gate.context().clone(), gate.timeline.now());
    context.defer(work.into(), Cost::Free, move || {
        // A last free may have slipped in.
        if !gate.try_shut() {
            shut(gate);
        }
    });
}

impl Drop for Gates {
    fn drop(&mut self) {
        if !process::stopped() {
            self.idle.get_mut().drain(..).for_each(shut);
        }
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if !process::stopped() {
            shut(self.0.clone());
        }
    }
}

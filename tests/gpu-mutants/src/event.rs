use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use gpu_core::{Capability, Error, Event, IpcEvent, RawHandle, Result, downcast};

use crate::plan::Token;
use crate::stream::hide_fault;
use crate::{Flaw, Plan};

pub(crate) struct WrappedEvent {
    pub(crate) inner: Arc<dyn Event>,
    /// The same event, if it is one for other processes.
    shared: Option<Arc<dyn IpcEvent>>,
    pub(crate) is_imported: bool,
    pub(crate) was_recorded: AtomicBool,
    plan: Token,
}

impl WrappedEvent {
    pub(crate) fn local(plan: &Arc<Plan>, inner: Box<dyn Event>) -> Self {
        let (inner, plan) = (inner.into(), plan.token("event"));
        Self { inner, shared: None, is_imported: false, was_recorded: false.into(), plan }
    }

    pub(crate) fn shared(plan: &Arc<Plan>, inner: Box<dyn IpcEvent>, is_imported: bool) -> Self {
        let (inner, plan): (Arc<dyn IpcEvent>, _) = (inner.into(), plan.token("event"));
        Self {
            inner: inner.clone(),
            shared: Some(inner),
            is_imported,
            was_recorded: false.into(),
            plan,
        }
    }

    fn pretends(&self, flaw: Flaw) -> bool {
        self.plan.has(flaw) || self.is_imported && self.plan.has(Flaw::IpcAlwaysReady)
    }
}

// SAFETY: as for the device.
unsafe impl Event for WrappedEvent {
    fn is_complete(&self) -> Result<bool> {
        self.plan.call("Event::is_complete")?;
        Ok(self.pretends(Flaw::EarlyCompletion)
            || hide_fault(&self.plan, self.inner.is_complete(), true)?)
    }

    fn synchronize(&self) -> Result<()> {
        self.plan.call("Event::synchronize")?;
        match self.pretends(Flaw::EarlyEventSynchronize) {
            true => Ok(()),
            false => hide_fault(&self.plan, self.inner.synchronize(), ()),
        }
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        self.plan.call("Event::elapsed_since")?;
        let elapsed = self.inner.elapsed_since(&*downcast::<Self>(start)?.inner)?;
        Ok(if self.plan.has(Flaw::FrozenClock) { Duration::ZERO } else { elapsed })
    }

    fn raw(&self) -> RawHandle {
        self.inner.raw()
    }
}

// SAFETY: as for the device.
unsafe impl IpcEvent for WrappedEvent {
    fn export(&self) -> Result<Vec<u8>> {
        self.plan.call("IpcEvent::export")?;
        self.shared.as_ref().ok_or(Error::unsupported(Capability::IpcEvents))?.export()
    }
}

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use gpu_core::{Capability, Error, Event, IpcEvent, RawHandle, Result, downcast};

use crate::Flaw;
use crate::stream::hide_fault;
use crate::token::Token;

pub(crate) struct WrappedEvent {
    pub(crate) inner: Arc<dyn Event>,
    /// The same event, if it is one for other processes.
    shared: Option<Arc<dyn IpcEvent>>,
    pub(crate) is_imported: bool,
    pub(crate) was_recorded: AtomicBool,
    pub(crate) plan: Token,
}

impl WrappedEvent {
    pub(crate) fn local(plan: &Token, inner: Box<dyn Event>) -> Self {
        let (inner, plan) = (inner.into(), plan.child("event"));
        Self { inner, shared: None, is_imported: false, was_recorded: false.into(), plan }
    }

    pub(crate) fn shared(plan: &Token, inner: Box<dyn IpcEvent>, is_imported: bool) -> Self {
        let (inner, plan): (Arc<dyn IpcEvent>, _) = (inner.into(), plan.child("event"));
        Self {
            inner: inner.clone(),
            shared: Some(inner),
            is_imported,
            was_recorded: false.into(),
            plan,
        }
    }

    /// Asks `is_complete`. A yes is how the caller learns that the recorded work has finished.
    fn observe(&self, is_complete: impl FnOnce() -> Result<bool>) -> Result<bool> {
        let work = self.plan.note(|ledger| ledger.recording(&self.plan));
        let is_complete = is_complete()?;
        if let Some(work) = work.filter(|_| is_complete) {
            self.plan.note(|ledger| ledger.finish(&work));
        }
        Ok(is_complete)
    }

    fn pretends(&self, flaw: Flaw) -> bool {
        self.plan.has(flaw) || self.is_imported && self.plan.has(Flaw::IpcAlwaysReady)
    }
}

// SAFETY: as for the device.
unsafe impl Event for WrappedEvent {
    fn is_complete(&self) -> Result<bool> {
        self.plan.call("Event::is_complete")?;
        self.observe(|| {
            Ok(self.pretends(Flaw::EarlyCompletion)
                || hide_fault(&self.plan, self.inner.is_complete(), true)?)
        })
    }

    fn synchronize(&self) -> Result<()> {
        self.plan.call("Event::synchronize")?;
        match self.pretends(Flaw::EarlyEventSynchronize) {
            true => Ok(()),
            false => self
                .observe(|| hide_fault(&self.plan, self.inner.synchronize(), ()).map(|()| true))
                .map(drop),
        }
    }

    fn elapsed_since(&self, start: &dyn Event) -> Result<Duration> {
        let method = "Event::elapsed_since";
        self.plan.call(method)?;
        let start = downcast::<Self>(start)?;
        self.plan.audit(method, |ledger| {
            ledger.check_complete(&self.plan).and(ledger.check_complete(&start.plan))
        })?;
        let elapsed = self.inner.elapsed_since(&*start.inner)?;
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

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use gpu_core::{Capability, DeviceInfo};

use crate::Plan;
use crate::strict::{Checked, Id, require};

/// An opened device, as its objects know it.
pub(crate) struct Home {
    pub(crate) id: Id,
    pub(crate) info: DeviceInfo,
}

/// An object's identity and its hold on the plan, which counts it as alive.
pub(crate) struct Token {
    pub(crate) id: Id,
    pub(crate) home: Arc<Home>,
    plan: Arc<Plan>,
    kind: &'static str,
    pinned_bytes: usize,
}

fn next_id() -> Id {
    // Above every device's index, so that the ledger can use an index where it takes an id.
    static NEXT: AtomicU64 = AtomicU64::new(1 << 16);
    NEXT.fetch_add(1, Relaxed)
}

impl Token {
    pub(crate) fn of_device(plan: &Arc<Plan>, info: DeviceInfo) -> Self {
        Self::new(plan, Arc::new(Home { id: next_id(), info }), "device")
    }

    /// The token of a new object on the same device.
    pub(crate) fn child(&self, kind: &'static str) -> Self {
        Self::new(&self.plan, self.home.clone(), kind)
    }

    fn new(plan: &Arc<Plan>, home: Arc<Home>, kind: &'static str) -> Self {
        plan.count_birth(kind);
        Self { id: next_id(), home, plan: plan.clone(), kind, pinned_bytes: 0 }
    }

    pub(crate) fn pin(&mut self, bytes: usize) {
        self.pinned_bytes += bytes;
        self.plan.count_pinned(bytes);
    }

    /// The index of its device. Two openings of one index are the same device.
    pub(crate) fn device(&self) -> usize {
        self.home.info.index
    }

    pub(crate) fn has_capability(&self, capability: Capability) -> bool {
        self.home.info.capabilities.has(capability)
    }

    pub(crate) fn check_claims(&self, capability: Capability) -> Checked {
        require!(self.has_capability(capability), Claimed, "it lacks `{capability}`");
        Ok(())
    }

    pub(crate) fn check_owns(&self, other: &Self) -> Checked {
        let (here, there, kind) = (self.device(), other.device(), other.kind);
        require!(here == there, OwnObjects, "the {kind} is device {there}'s, not {here}'s");
        Ok(())
    }

    /// Tells the ledger that the object is being dropped. `false` means that it is too early, and
    /// that the backend's object must be leaked.
    pub(crate) fn release(&self) -> bool {
        self.plan.audit(self.kind, |ledger| ledger.release(self.id)).is_ok()
    }

    /// [`release`](Self::release), for a wrapper that holds the backend's object in `inner`.
    pub(crate) fn release_or_leak<T: ?Sized>(&self, inner: &Arc<T>) {
        if !self.release() {
            std::mem::forget(inner.clone());
        }
    }
}

impl Deref for Token {
    type Target = Arc<Plan>;

    fn deref(&self) -> &Arc<Plan> {
        &self.plan
    }
}

impl Drop for Token {
    fn drop(&mut self) {
        // A drop cannot be refused, so the breach is only reported.
        let _ = self.plan.check_thread(self.kind);
        self.release();
        self.plan.count_death(self.kind, self.pinned_bytes);
    }
}

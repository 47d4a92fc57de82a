use std::any::Any;
use std::sync::Arc;

use gpu_core::{DevicePtr, Memory, Result};

use super::checked;
use super::growable::Mappings;
use super::managed::Managed;
use crate::Device;
use crate::graph;
use crate::order::{Cost, Timeline, Usage};
use crate::pool::Cache;
use crate::process::{self, Mode, Raw};
use crate::transfer::HostBlock;

/// A range of memory that is ordered as one thing. Buffers, graphs and exports share it, and when
/// the last lets go its memory goes back, after the work that uses it.
pub(crate) struct Allocation {
    pub(crate) address: DevicePtr,
    pub(crate) bytes: usize,
    pub(crate) usage: Usage,
    pub(crate) backing: Backing,
    /// Where the host finds it, if the host may borrow it.
    pub(crate) host: Option<DevicePtr>,
    pub(crate) device: Device,
}

/// Where an allocation's memory came from.
pub(crate) enum Backing {
    /// From a pool, as the cache's stream's operation `born`.
    Pooled {
        cache: Arc<Cache>,
        born: u64,
    },
    /// A piece of another allocation, which is not used directly while it has pieces.
    Part(Arc<Allocation>),
    /// The middle of another allocation, between guard zones.
    Guarded(Arc<Allocation>),
    Pinned(HostBlock),
    Managed(Managed),
    Growable(Mappings),
    Exportable(Raw<Box<dyn Memory>>),
    /// Whatever keeps the memory alive: an import, a module, or a user's value.
    Owner(#[expect(dead_code, reason = "only dropped")] Box<dyn Any + Send + Sync>, Cost),
    /// No memory, only an order among its users.
    None,
}

/// One operation's use of an allocation.
#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub(crate) allocation: &'a Arc<Allocation>,
    pub(crate) write: bool,
}

impl<'a> Access<'a> {
    #[inline]
    pub(crate) fn usage(&self) -> &'a Usage {
        &self.allocation.usage
    }

    /// Whether it must be ordered after other streams' reads too.
    pub(crate) fn excludes_readers(&self) -> bool {
        self.write || matches!(&self.allocation.backing, Backing::Managed(it) if it.is_exclusive())
    }
}

impl Allocation {
    /// Memory that any stream may use at once.
    pub(crate) fn new(device: &Device, address: DevicePtr, bytes: usize, backing: Backing) -> Self {
        Self { address, bytes, usage: Usage::unused(), backing, host: None, device: device.clone() }
    }

    /// `bytes` of this allocation from `offset` on, with the same history and its own future.
    pub(crate) fn part(&self, offset: usize, bytes: usize, backing: Backing) -> Arc<Self> {
        Arc::new(Self {
            address: self.address.offset(offset),
            bytes,
            usage: self.usage.fork(),
            backing,
            host: self.host.map(|host| host.offset(offset)),
            device: self.device.clone(),
        })
    }

    /// The allocation that the backend made.
    pub(crate) fn root(&self) -> &Self {
        match &self.backing {
            Backing::Part(whole) | Backing::Guarded(whole) => whole.root(),
            _ => self,
        }
    }

    /// Enqueues what must precede any use on `timeline`, whose lock is held.
    pub(crate) fn prepare_for(&self, timeline: &Timeline) -> Result<()> {
        match &self.backing {
            Backing::Managed(managed) => managed.prepare_for(timeline),
            _ => Ok(()),
        }
    }

    /// Lets go of a reference, keeping the memory for its stream to reuse if it was the last.
    #[inline]
    pub(crate) fn release(this: Arc<Self>) {
        if process::stopped() {
            return std::mem::forget(this);
        }
        if matches!(this.backing, Backing::Pooled { .. }) {
            // Pooled memory has no weak references, so no other can appear.
            if Arc::strong_count(&this) == 1 {
                std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
                Cache::put(this);
            } else if Mode::current() == Mode::Capturing {
                graph::recycle(this);
            }
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        let backing = std::mem::replace(&mut self.backing, Backing::None);
        if process::stopped() {
            return std::mem::forget(backing);
        }
        let context = self.device.context();
        let retire = |cost, backing| context.retire(self.usage.pending(true), cost, backing);
        match backing {
            Backing::Pooled { cache, .. } => cache.free(self),
            Backing::Part(whole) => {
                whole.usage.absorb(&self.usage);
                Self::release(whole);
            }
            Backing::Guarded(whole) => {
                whole.usage.absorb(&self.usage);
                checked::release(whole);
            }
            Backing::Pinned(block) => {
                self.device.0.engine.pinned.give(block, self.usage.pending(true))
            }
            Backing::Owner(_, cost) => retire(cost, backing),
            Backing::Managed(_) | Backing::Growable(_) | Backing::Exportable(_) => {
                retire(Cost::Stalls(self.bytes), backing);
            }
            Backing::None => {}
        }
    }
}

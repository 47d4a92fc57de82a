use std::fmt;

macro_rules! capabilities {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Something that only some devices can do.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum Capability {
            $($(#[$doc])* $variant,)*
        }

        impl Capability {
            /// Every capability that this release knows.
            pub const ALL: &'static [Self] = &[$(Self::$variant),*];

            /// The name in profiles and JSON. It never changes.
            pub const fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }
    };
}

capabilities! {
    /// Stream-ordered pools: [`Device::create_pool`](crate::Device::create_pool), and the default
    /// and current pools.
    MemoryPools = "memory_pools",
    /// Pools that another process can import by file descriptor.
    PoolExport = "pool_export",
    /// The [`Priority`](crate::Priority) of a stream affects scheduling.
    StreamPriorities = "stream_priorities",
    /// [`Device::allocate_managed`](crate::Device::allocate_managed).
    ManagedMemory = "managed_memory",
    /// The host may touch managed memory while kernels run.
    ConcurrentManagedAccess = "concurrent_managed_access",
    /// Managed pages move to whoever uses them. Without it, a discrete GPU reaches them over the
    /// bus on every access.
    ManagedPageMigration = "managed_page_migration",
    /// [`IpcEvent`](crate::IpcEvent)s.
    IpcEvents = "ipc_events",
    /// Allocations that another process can import.
    IpcMemory = "ipc_memory",
    /// [`Device::reserve_addresses`](crate::Device::reserve_addresses).
    VirtualMemory = "virtual_memory",
    /// The driver replays a [`Graph`](crate::Graph) in one call. Without it, the runtime replays a
    /// graph's operations one by one.
    NativeGraphs = "native_graphs",
    /// Another library's work can be recorded into a graph:
    /// [`Stream::capture_foreign`](crate::Stream::capture_foreign).
    ForeignCapture = "foreign_capture",
    /// Launches whose blocks are all resident at once.
    CooperativeLaunch = "cooperative_launch",
    /// [`Kernel::resident_blocks`](crate::Kernel::resident_blocks).
    Occupancy = "occupancy",
    /// [`Module::global`](crate::Module::global).
    ModuleGlobals = "module_globals",
    /// [`Device::register_host`](crate::Device::register_host).
    HostRegistration = "host_registration",
    /// [`Device::borrow_stream`](crate::Device::borrow_stream) and
    /// [`Device::adopt_stream`](crate::Device::adopt_stream).
    ForeignStreams = "foreign_streams",
    /// The device shares the host's address space both ways: the host may read and write device
    /// memory that no enqueued work uses, and streams copy from and to any host memory
    /// asynchronously. The runtime then skips staging.
    HostAddressable = "host_addressable",
    /// A graph's nodes that do not follow each other really run at the same time.
    ConcurrentBranches = "concurrent_branches",
    /// A launch can group its blocks into [clusters](crate::Launch::cluster).
    Clusters = "clusters",
    /// A [dependent](crate::Launch::dependent) launch overlaps with the kernel before it.
    DependentLaunch = "dependent_launch",
    /// [`Device::encode_tensor_map`](crate::Device::encode_tensor_map).
    TensorMaps = "tensor_maps",
}

impl Capability {
    /// The capability with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|capability| capability.name() == name)
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A set of [`Capability`] values.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Capabilities(u128);

impl Capabilities {
    /// Whether the set holds `capability`.
    #[inline]
    pub const fn has(self, capability: Capability) -> bool {
        self.0 >> capability as u32 & 1 == 1
    }

    /// Adds `capability` when `present`, and removes it otherwise.
    pub fn set(&mut self, capability: Capability, present: bool) {
        self.0 = self.0 & !(1 << capability as u32) | u128::from(present) << capability as u32;
    }

    /// The members, in the order of [`Capability::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Capability> {
        Capability::ALL.iter().copied().filter(move |&capability| self.has(capability))
    }
}

impl FromIterator<Capability> for Capabilities {
    fn from_iter<I: IntoIterator<Item = Capability>>(members: I) -> Self {
        let mut set = Self::default();
        members.into_iter().for_each(|capability| set.set(capability, true));
        set
    }
}

impl fmt::Debug for Capabilities {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_capability_has_its_own_name_and_bit() {
        for &capability in Capability::ALL {
            assert_eq!(Capability::from_name(capability.name()), Some(capability));
            let mut set: Capabilities = Capability::ALL.iter().copied().collect();
            set.set(capability, false);
            assert!(!set.has(capability));
            assert_eq!(set.iter().count(), Capability::ALL.len() - 1);
        }
    }
}

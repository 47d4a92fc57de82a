use std::any::Any;
use std::ptr::NonNull;

use crate::{Capability, DevicePtr, Error, Result};

/// Whether memory can be handed to another process. It is fixed at allocation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Sharing {
    /// For this process alone.
    #[default]
    Private,
    /// Other processes can import it.
    Exportable,
}

/// One allocation outside any pool, freed when dropped.
///
/// # Safety
///
/// Its bytes are initialised, to any value, and overlap no other live allocation. What a device
/// allocates is aligned to 256 bytes. The addresses never change.
pub unsafe trait Memory: Any + Send + Sync {
    /// Where kernels and copies find it.
    fn address(&self) -> DevicePtr;

    /// Where the host finds it: present for pinned, registered and managed memory.
    fn host_address(&self) -> Option<NonNull<u8>> {
        None
    }

    /// The vendor's handle for [`Device::import_memory`](crate::Device::import_memory), at most 256
    /// bytes, good while this allocation lives. Called only for [`Sharing::Exportable`] memory.
    fn export(&self) -> Result<Vec<u8>> {
        Err(Error::unsupported(Capability::IpcMemory))
    }
}

/// Reserved addresses, with device memory mapped behind parts of them. Dropping it frees both.
///
/// Offsets and sizes are multiples of the device's granule.
///
/// # Safety
///
/// Mapped bytes behave as [`Memory`]'s do, and mapping or unmapping one part leaves the others
/// untouched, even while work is using them.
pub unsafe trait AddressRange: Any + Send + Sync {
    /// The first address.
    fn address(&self) -> DevicePtr;

    /// Takes `bytes` of the device's free memory and maps them at `offset`. After an error nothing
    /// has changed.
    ///
    /// # Safety
    ///
    /// The part lies within the range, and none of it is mapped.
    unsafe fn map(&self, offset: usize, bytes: usize) -> Result<()>;

    /// Undoes one [`map`](Self::map), giving its memory back to the device.
    ///
    /// # Safety
    ///
    /// `offset` and `bytes` are those of a live mapping that no unfinished work uses.
    unsafe fn unmap(&self, offset: usize, bytes: usize) -> Result<()>;
}

//! Reserved addresses, which are used again and never freed.
//!
//! HIP forgets a freed reservation only with the last command that used it, and it can keep a
//! finished command for any length of time. Meanwhile it mistakes whatever is next given those
//! addresses for the old reservation, and crashes when that is freed in turn.

use std::collections::BTreeMap;
use std::ptr::null_mut;

use gpu_core::{DevicePtr, Error, Result};
use parking_lot::Mutex;
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

use crate::context::{Context, call_in};
use crate::memory::{allocated, check_size};

/// Empty reservations by size. Each serves every device.
static SPARE: Mutex<BTreeMap<usize, Vec<DevicePtr>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Reservation {
    pub(crate) address: DevicePtr,
    /// A power of two, so that sizes which never repeat do not use up the address space.
    bytes: usize,
}

impl Reservation {
    /// At least `bytes` with nothing mapped. Every caller passes the same `alignment`.
    pub(crate) fn take(context: &Context, bytes: usize, alignment: usize) -> Result<Self> {
        check_size(bytes)?;
        let bytes = bytes.next_power_of_two();
        if let Some(address) = SPARE.lock().get_mut(&bytes).and_then(Vec::pop) {
            return Ok(Self { address, bytes });
        }
        let mut address = null_mut();
        // SAFETY: the pointer is to a local.
        let reserved = unsafe {
            call_in!(context, hipMemAddressReserve(&mut address, bytes, alignment, null_mut(), 0))
        };
        reserved.map_err(|error: Error| {
            let message = format!(
                "HIP cannot reserve {bytes} bytes of addresses, which is the capacity rounded up to \
                 a power of two. No memory was asked for, so ask for a smaller capacity ({})",
                error.message()
            );
            error.restate(error.kind(), message)
        })?;
        Ok(Self { address: allocated(address)?, bytes })
    }

    /// Removes the host's view of a part that HIP has unmapped. ROCm 7.2 leaves one, which keeps
    /// the device's memory for as long as the addresses are reserved:
    /// <https://github.com/ROCm/legacy-rocm-build/issues/6021>.
    ///
    /// # Safety
    ///
    /// The part is within the reservation, and nothing uses it.
    pub(crate) unsafe fn clear(&self, offset: usize, bytes: usize) -> Result<()> {
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        let start = self.address.offset(offset).as_ptr();
        // SAFETY: the addresses are ours on the host too, and this is how HSA reserves them.
        let result = unsafe { mmap_anonymous(start, bytes, ProtFlags::empty(), flags) };
        result.map(drop).map_err(|cause| Error::io("clear unmapped addresses", cause))
    }

    /// Offers the addresses to a later [`take`](Self::take).
    ///
    /// # Safety
    ///
    /// Nothing is mapped, and `self` is not used again.
    pub(crate) unsafe fn give_back(&self) {
        SPARE.lock().entry(self.bytes).or_default().push(self.address);
    }
}

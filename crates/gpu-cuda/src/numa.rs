use std::ffi::{c_int, c_ulong};

const NODES: usize = 1024;
type NodeMask = [c_ulong; NODES / c_ulong::BITS as usize];

/// Runs `allocate` while this thread prefers the memory of `node`.
///
/// A policy that the user has set, with `numactl` say, is left to rule.
pub(crate) fn with_preferred_node<T>(node: Option<u32>, allocate: impl FnOnce() -> T) -> T {
    let changed = node.is_some_and(|node| policy() == Some(libc::MPOL_DEFAULT) && prefer(node));
    let result = allocate();
    if changed {
        set_policy(libc::MPOL_DEFAULT, &NodeMask::default());
    }
    result
}

fn policy() -> Option<c_int> {
    let mut mode: c_int = 0;
    // SAFETY: only `mode` is written.
    let status = unsafe {
        libc::syscall(libc::SYS_get_mempolicy, &raw mut mode, 0usize, 0usize, 0usize, 0usize)
    };
    (status == 0).then_some(mode)
}

fn prefer(node: u32) -> bool {
    let mut mask = NodeMask::default();
    let Some(word) = mask.get_mut((node / c_ulong::BITS) as usize) else { return false };
    *word = 1 << (node % c_ulong::BITS);
    set_policy(libc::MPOL_PREFERRED, &mask)
}

fn set_policy(mode: c_int, mask: &NodeMask) -> bool {
    // SAFETY: the mask has `NODES` bits, and is only read.
    unsafe { libc::syscall(libc::SYS_set_mempolicy, mode, mask.as_ptr(), NODES) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_preference_holds_only_during_the_call() {
        let before = policy();
        let during = with_preferred_node(Some(0), policy);
        // Containers may forbid these calls, and then nothing may change.
        let expected =
            if before == Some(libc::MPOL_DEFAULT) { Some(libc::MPOL_PREFERRED) } else { before };
        assert_eq!((during, policy()), (expected, before));
        assert_eq!(with_preferred_node(Some(u32::MAX), policy), before);
    }
}

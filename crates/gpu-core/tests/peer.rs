//! Watching a process while file descriptors are exhausted. That affects every thread, so this
//! program has only one test.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::Duration;

use gpu_core::ErrorKind;
use gpu_core::support::{Peer, SharedFile, poll};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Takes every descriptor that is left, until the result is dropped.
fn exhaust_descriptors() -> Vec<File> {
    let limit = Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) };
    setrlimit(Resource::Nofile, limit).unwrap();
    std::iter::from_fn(|| File::open("/dev/null").ok()).collect()
}

fn is_lost_within(peer: &Peer, milliseconds: u64) -> bool {
    poll::within(Duration::from_millis(milliseconds), || Ok(peer.check().is_err())).unwrap()
}

#[test]
fn without_descriptors_a_live_peer_is_alive_and_a_dead_one_is_noticed() {
    let mut child = Command::new("cat").stdin(Stdio::piped()).spawn().unwrap();
    let watched_before = Peer::watch(child.id(), None).unwrap();
    let handle = [child.id().into(), 0, 0].map(u64::to_le_bytes).concat();
    let open_its_file = || SharedFile::open(&handle).unwrap_err().kind();

    let _descriptors = exhaust_descriptors();
    let peers = [watched_before, Peer::watch(child.id(), None).unwrap()];
    assert!(!peers.iter().any(|peer| is_lost_within(peer, 50)));
    assert_eq!(open_its_file(), ErrorKind::InvalidHandle);

    // It is not collected yet, so its id stays in use.
    child.kill().unwrap();
    assert!(peers.iter().all(|peer| is_lost_within(peer, 20_000)));
    assert_eq!(open_its_file(), ErrorKind::PeerLost);
    child.wait().unwrap();
}

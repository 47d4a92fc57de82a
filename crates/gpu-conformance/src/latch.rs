use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use gpu_core::Result;
use gpu_runtime::Stream;

/// How long anything that must happen is given. A latch that is still shut by then opens itself.
pub(crate) const DEADLINE: Duration = Duration::from_secs(20);
/// How long anything that must not happen is given to happen anyway.
const TEMPTATION: Duration = Duration::from_millis(60);

/// Holds a stream at one point until it is opened or dropped.
pub(crate) struct Latch {
    key: Sender<()>,
    expired: Receiver<()>,
}

impl Latch {
    fn new() -> (Self, impl FnOnce() + Send + 'static) {
        let ((key, lock), (expire, expired)) = (mpsc::channel(), mpsc::channel());
        let hold = move || {
            if lock.recv_timeout(DEADLINE) == Err(RecvTimeoutError::Timeout) {
                let _ = expire.send(());
            }
        };
        (Self { key, expired }, hold)
    }

    pub(crate) fn shut(stream: &Stream) -> Result<Self> {
        let (latch, hold) = Self::new();
        stream.host_function(hold).map(|_| latch)
    }

    pub(crate) fn shut_raw(stream: &dyn gpu_core::Stream) -> Result<Self> {
        let (latch, hold) = Self::new();
        stream.host_function(Box::new(hold)).map(|()| latch)
    }

    /// Lets the stream go on, asserting that nothing has been stuck behind the latch until now.
    #[track_caller]
    pub(crate) fn open(self) {
        assert!(
            self.expired.try_recv().is_err(),
            "something waited for a stream that it must not wait for"
        );
        let _ = self.key.send(());
    }

    /// Opens it from another thread, a little later, for a caller that is about to block on it.
    pub(crate) fn open_soon(self) {
        std::thread::spawn(move || {
            std::thread::sleep(TEMPTATION);
            self.open();
        });
    }
}

/// Asserts that `complete` keeps answering no, for long enough that unordered work would have run.
#[track_caller]
pub(crate) fn assert_stays_pending(mut complete: impl FnMut() -> Result<bool>) {
    let start = Instant::now();
    while start.elapsed() < TEMPTATION {
        assert!(
            !complete().expect("a query failed"),
            "work finished ahead of what it must wait for"
        );
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Asserts that `condition` comes to hold.
#[track_caller]
pub(crate) fn assert_eventually(what: &str, mut condition: impl FnMut() -> Result<bool>) {
    let start = Instant::now();
    while !condition().expect("a query failed") {
        assert!(start.elapsed() < DEADLINE / 2, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

use std::cell::Cell;

/// What the current thread is in the middle of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Normal,
    /// Its work goes into a graph.
    Capturing,
    /// It runs a user's code for a stream, which would deadlock if it used a device.
    Callback,
}

crate::sync::thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Normal) };
}

impl Mode {
    #[inline]
    pub(crate) fn current() -> Self {
        MODE.with(Cell::get)
    }

    /// Runs `body` in this mode.
    pub(crate) fn scope<T>(self, body: impl FnOnce() -> T) -> T {
        struct Restore(Mode);
        impl Drop for Restore {
            fn drop(&mut self) {
                MODE.with(|mode| mode.set(self.0));
            }
        }
        let _restore = Restore(MODE.with(|mode| mode.replace(self)));
        body()
    }
}

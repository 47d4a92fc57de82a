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

const CAPTURING: u8 = 1;
const IN_CALLBACK: u8 = 2;

crate::sync::thread_local! {
    /// Separate bits, because a capture can be dropped inside a callback.
    static MODE: Cell<u8> = const { Cell::new(0) };
}

fn set(bit: u8, is_on: bool) -> bool {
    MODE.with(|mode| mode.replace(mode.get() & !bit | if is_on { bit } else { 0 }) & bit != 0)
}

impl Mode {
    #[inline]
    pub(crate) fn current() -> Self {
        match MODE.with(Cell::get) {
            0 => Self::Normal,
            CAPTURING => Self::Capturing,
            _ => Self::Callback,
        }
    }

    pub(crate) fn set_capturing(is_capturing: bool) {
        set(CAPTURING, is_capturing);
    }

    /// Runs `body` as a [`Callback`](Self::Callback).
    pub(crate) fn callback<T>(body: impl FnOnce() -> T) -> T {
        struct Restore(bool);
        impl Drop for Restore {
            fn drop(&mut self) {
                set(IN_CALLBACK, self.0);
            }
        }
        let _restore = Restore(set(IN_CALLBACK, true));
        body()
    }
}

use std::mem::ManuallyDrop;
use std::ops::Deref;

use super::{Mode, spawn_with, stopped};

/// A backend's object, whose destructor runs only where the driver may be called.
pub(crate) struct Raw<T: Send + 'static>(ManuallyDrop<T>);

impl<T: Send + 'static> Raw<T> {
    pub(crate) fn new(object: T) -> Self {
        Self(ManuallyDrop::new(object))
    }
}

impl<T: Send + 'static> Deref for Raw<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: Send + 'static> Drop for Raw<T> {
    fn drop(&mut self) {
        if stopped() {
            return;
        }
        // SAFETY: taken once, here.
        let object = unsafe { ManuallyDrop::take(&mut self.0) };
        if Mode::current() == Mode::Callback {
            // Should the thread not start, the object leaks.
            let _ = spawn_with("gpu-drop", object, |_| ());
        } else {
            drop(object);
        }
    }
}

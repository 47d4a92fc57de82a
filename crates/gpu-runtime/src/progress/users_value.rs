use std::sync::Arc;

use super::Context;
use super::helper::{Helper, Round, Urgency};
use crate::sync::{Mutex, rank};
use crate::unwind;

/// A user's value, which is dropped on a thread that does nothing else.
///
/// Its destructor may need a lock, such as Python's, whose holder is waiting for a sweep. It may
/// also take any time, and no other release should wait for that.
pub(crate) struct UsersValue(Option<(Box<dyn Send + Sync>, Arc<Context>)>);

/// The values of a device's [`UsersValue`]s that have been dropped.
#[derive(Default)]
pub(super) struct UsersValues {
    values: Mutex<rank::Leaf, Vec<Box<dyn Send + Sync>>>,
    thread: Helper,
}

impl UsersValue {
    pub(crate) fn new<T: Send + Sync + 'static>(context: &Arc<Context>, value: T) -> Self {
        Self(std::mem::needs_drop::<T>().then(|| (Box::new(value) as _, context.clone())))
    }
}

impl Drop for UsersValue {
    fn drop(&mut self) {
        let Some((value, context)) = self.0.take() else { return };
        let UsersValues { values, thread } = &context.users_values;
        values.lock().push(value);
        let body = |context: &Arc<Context>| context.users_values.run();
        if let Err(error) = thread.call("gpu-owners", Urgency::Now, &context, body) {
            tracing::warn!(%error, "dropping an owner is delayed");
        }
    }
}

impl UsersValues {
    fn run(&self) {
        self.thread.repeat(|| {
            let values = std::mem::take(&mut *self.values.lock());
            values.into_iter().for_each(|value| unwind::contain(|| drop(value)));
            Round { did_some: true, has_more: false }
        });
    }
}

//! Sees what the runtime tells only to `tracing`.

use std::fmt::Debug;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

use crate::case::Outcome;

/// The messages so far, and the finest level that it takes.
struct Tracer(Mutex<Vec<String>>, Level);

impl Subscriber for Tracer {
    /// Spans stay off, since enabling them would turn the runtime's fastest paths off.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= self.1
    }

    fn event(&self, event: &Event<'_>) {
        event.record(&mut |field: &Field, value: &dyn Debug| {
            if field.name() == "message" {
                self.0.lock().push(format!("{value:?}"));
            }
        });
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn enter(&self, _: &Id) {}
    fn exit(&self, _: &Id) {}
}

/// Runs `body`, and gives the message of each event that it emitted on this thread.
pub(crate) fn messages_of<E>(body: impl FnOnce() -> Result<(), E>) -> Result<Vec<String>, E> {
    let tracer = Arc::new(Tracer(Mutex::default(), Level::TRACE));
    tracing::subscriber::with_default(tracer.clone(), body)?;
    Ok(std::mem::take(&mut tracer.0.lock()))
}

/// Starts to watch all threads, for the rest of the case's process. The result counts a message.
pub(crate) fn watch_all_threads() -> Outcome<impl Fn(&str) -> usize> {
    // A finer level would turn the profiler on, and batching off.
    let tracer = Arc::new(Tracer(Mutex::default(), Level::DEBUG));
    tracing::subscriber::set_global_default(tracer.clone())?;
    Ok(move |message: &str| tracer.0.lock().iter().filter(|it| *it == message).count())
}

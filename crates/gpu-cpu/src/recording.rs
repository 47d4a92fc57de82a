//! Another library's work on a stream, kept for a graph's replays.

use gpu_core::{Error, ErrorKind, Recording, Result};
use parking_lot::Mutex;

use crate::command::Command;

#[derive(Default)]
pub(crate) struct CpuRecording {
    /// The lock is only because other kinds of command cannot be shared.
    commands: Mutex<Vec<Command>>,
    /// Whether it was given something that it cannot hold.
    is_broken: bool,
}

impl Recording for CpuRecording {}

fn refusal() -> Error {
    let message =
        "a graph can hold only the launches, copies, fills and host tasks of foreign work";
    Error::new(ErrorKind::NotCapturable, message)
}

impl CpuRecording {
    pub(crate) fn add(&mut self, command: &Command) -> Result<()> {
        let copy = command.repeated();
        self.is_broken |= copy.is_none();
        self.commands.get_mut().push(copy.ok_or_else(refusal)?);
        Ok(())
    }

    pub(crate) fn finish(self) -> Result<Self> {
        if self.is_broken { Err(refusal()) } else { Ok(self) }
    }

    pub(crate) fn commands(&self) -> Vec<Command> {
        self.commands.lock().iter().filter_map(Command::repeated).collect()
    }
}

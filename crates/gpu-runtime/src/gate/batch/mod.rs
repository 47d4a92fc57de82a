//! Collects a stream's eager operations, so that they can reach the driver as graphs.
//!
//! Operations are ordered, counted and stamped as ever, and only the call to the driver is put off. A
//! *run* is a dense sequence of operations that a graph can hold. Its first few go straight to the
//! driver, so sparse work is never delayed. The rest are cut into [`Chunk`]s, which the stream's
//! [`Courier`] thread gives to its [`Sender`] while the next one fills.
//!
//! Anything else that needs the backend's stream [flushes](Batch::flush) first, which ends the run.

mod chunk;
mod courier;
mod sender;

use std::sync::{Arc, Weak};
use std::time::Duration;

use gpu_core::{Capability, MemoryKind, Result, Stream};

use self::chunk::Chunk;
use self::courier::Courier;
use self::sender::Sender;
use super::packed::Packed;
use super::recordings::OwnedCall;
use super::{Action, Command, Gate};
use crate::device::Device;
use crate::memory::Access;
use crate::process::{self, Raw};
use crate::progress::{Source, Timeline};
use crate::sync::Instant;

/// How many operations of a run go straight to the driver.
const DIRECT: usize = 4;
/// A pause of this length among those starts the run again.
const PAUSE: Duration = Duration::from_micros(100);

type SharedStream = Arc<Raw<Box<dyn Stream>>>;

/// The part that the gate's lock guards.
pub(super) struct Batch {
    stream: SharedStream,
    courier: Arc<Courier>,
    open: Chunk,
    /// How many operations the run has had.
    pub(super) run: usize,
    /// When the driver last returned from one that went straight to it.
    last_direct: Instant,
}

impl Batch {
    pub(super) fn new(device: &Device, gate: &Arc<Gate>, stream: SharedStream) -> Self {
        let (sender, weak): (_, Weak<Gate>) =
            (Sender::new(device, stream.clone()), Arc::downgrade(gate));
        let courier = Courier::new(sender, gate.timeline().clone(), weak);
        Self { stream, courier, open: Chunk::default(), run: 0, last_direct: Instant::now() }
    }

    /// Whether some operations may not have reached the driver.
    #[inline]
    pub(super) fn is_collecting(&self) -> bool {
        self.run > DIRECT
    }

    #[inline(never)]
    pub(super) fn has_failed(&self) -> bool {
        self.courier.check().is_err()
    }

    /// Collects `command`, or gives it to the driver after all that was collected.
    ///
    /// # Safety
    ///
    /// As for [`Command::issue`].
    pub(super) unsafe fn issue(
        &mut self,
        gate: &Gate,
        command: Command<'_>,
        accesses: &[Access<'_>],
    ) -> Result<()> {
        let timeline = gate.timeline();
        self.courier.check()?;
        // These use no memory, and an allocation may as well come early.
        let is_work = !matches!(command, Command::Declare | Command::Order | Command::Allocate(..));
        if is_work {
            if !can_collect(timeline, &command, accesses) || gate.has_given_its_handle() {
                self.flush()?;
            } else if self.is_collecting() || self.should_start(gate) {
                return self.collect(gate, &command, accesses);
            }
        }
        let launch = if let Command::Launch(launch, kernel) = command {
            Some((launch, kernel))
        } else {
            None
        };
        // SAFETY: the caller says so, and all that it must follow has been sent.
        unsafe { command.issue(&***self.stream, timeline)? };
        launch.into_iter().for_each(|(launch, kernel)| kernel.note_run(launch));
        if is_work {
            self.last_direct = Instant::now();
        }
        Ok(())
    }

    /// Counts an operation at the start of a run, unless it is the first to be collected.
    fn should_start(&mut self, gate: &Gate) -> bool {
        if self.last_direct.elapsed() >= PAUSE {
            self.run = 0;
        }
        // Another library's capture can begin only in foreign work, which ends a run.
        let is_captured = || gate.is_exposed() && self.stream.is_capturing().unwrap_or(true);
        let starts = self.run == DIRECT && !is_captured() && self.courier.start().is_ok();
        self.run = if starts { DIRECT } else { self.run % DIRECT + 1 };
        starts
    }

    #[inline]
    fn collect(
        &mut self,
        gate: &Gate,
        command: &Command<'_>,
        accesses: &[Access<'_>],
    ) -> Result<()> {
        self.run += 1;
        let after = match gate.has_branches() {
            true => self.open.branches.place(command, accesses),
            false => self.open.steps.len().checked_sub(1).into_iter().collect(),
        };
        let action = match *command {
            Command::Launch(launch, kernel) => Action::launch(launch, kernel),
            Command::Copy(copy) => Action::Copy(copy),
            Command::Fill(fill) => Action::Fill(fill),
            Command::Write(to, bytes) => Action::Write(to, Packed::new(&[bytes])),
            Command::Routine(routine, arguments) => {
                Action::Routine(OwnedCall::new(routine, arguments), None)
            }
            _ => unreachable!("`can_collect` takes no others"),
        };
        self.open.push(command, action, after, gate.timeline().enqueued());
        if self.open.should_end(self.run) {
            self.seal();
        }
        self.courier.check()
    }

    fn seal(&mut self) {
        if !self.open.steps.is_empty() {
            self.courier.post(&mut self.open);
        }
    }

    /// Gives the driver all that has been collected, and ends the run.
    #[inline(never)]
    pub(super) fn flush(&mut self) -> Result<()> {
        if self.is_collecting() {
            self.seal();
            self.courier.finish();
        }
        self.run = 0;
        self.courier.check()
    }

    /// Has a mark recorded soon, without ending the run. Says whether it will be.
    pub(super) fn mark_soon(&self) -> bool {
        let is_able = self.is_collecting() && process::check_threads().is_ok();
        is_able.then(|| self.courier.ask_for_a_mark()).is_some()
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        if !process::stopped() {
            self.courier.close(std::mem::take(&mut self.open));
        }
    }
}

#[inline]
fn can_collect(timeline: &Timeline, command: &Command<'_>, accesses: &[Access<'_>]) -> bool {
    let (context, limits) = (&timeline.context, &timeline.context.info.limits);
    let fits = match *command {
        Command::Launch(launch, kernel) => !launch.cooperative && kernel.has_run(launch),
        Command::Copy(copy) => command.is_plain() && copy.bytes <= limits.graph_transfer_bytes,
        Command::Fill(fill) => fill.count * fill.pattern.size() <= limits.graph_transfer_bytes,
        Command::Write(_, bytes) => bytes.len() <= limits.graph_write_bytes,
        Command::Routine(..) => context.has(Capability::ForeignCapture),
        _ => false,
    };
    // Managed memory may be attached to this stream, and a driver runs a graph on others too.
    fits && accesses.iter().all(|it| it.allocation.kind != MemoryKind::Managed)
}

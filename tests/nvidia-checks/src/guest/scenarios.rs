//! What the runtime does before, during and after PyTorch's capture.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use crate::calls::{CALLS, Call};
use crate::objects::{Make, OBJECTS};
use crate::rig::{Kept, LEN, Rig, Tools, expect_all, stir, stirred};

/// How long our background threads are given to disturb the capture.
const TEMPTATION: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
pub enum Thread {
    Capturing,
    Another,
}

#[derive(Clone, Copy)]
pub enum Scenario {
    /// The device is open, and no more.
    Idle,
    /// A future is pending as the capture begins, and finishes during it.
    PendingFuture,
    /// An object is dropped while work needs it, and that work finishes during the capture.
    DroppedBefore(Make),
    /// An idle object is dropped during the capture, as Python's collector may do.
    DroppedDuring(Make),
    Made(Make, Thread),
    Called(Call, Thread),
    /// As `PendingFuture`, on the very stream that PyTorch captures.
    PendingOnTheirStream {
        drops_a_buffer: bool,
    },
    /// A launch on that stream during the capture, which must become part of PyTorch's graph.
    JoinsTheirGraph {
        on_their_tensor: bool,
    },
}

pub fn all() -> impl Iterator<Item = (String, Scenario)> {
    use Scenario::*;
    let mut all = Vec::from(
        [
            ("background::idle", Idle),
            ("background::pending_future", PendingFuture),
            ("borrowed::earlier_work_and_a_future", PendingOnTheirStream { drops_a_buffer: false }),
            (
                "borrowed::earlier_work_on_a_dropped_buffer",
                PendingOnTheirStream { drops_a_buffer: true },
            ),
            (
                "borrowed::launch_on_our_buffer_joins_the_graph",
                JoinsTheirGraph { on_their_tensor: false },
            ),
            (
                "borrowed::launch_on_their_tensor_joins_the_graph",
                JoinsTheirGraph { on_their_tensor: true },
            ),
        ]
        .map(|(name, scenario)| (name.to_owned(), scenario)),
    );
    for &(name, make) in OBJECTS {
        all.push((format!("background::dropped_{name}"), DroppedBefore(make)));
        all.push((format!("capturing_thread::drop_{name}"), DroppedDuring(make)));
    }
    for (place, thread) in
        [("capturing_thread", Thread::Capturing), ("another_thread", Thread::Another)]
    {
        all.extend(
            OBJECTS.iter().map(|it| (format!("{place}::make_{}", it.0), Made(it.1, thread))),
        );
        all.extend(CALLS.iter().map(|it| (format!("{place}::{}", it.0), Called(it.1, thread))));
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    all.into_iter()
}

impl Thread {
    fn run(self, tools: &Tools, call: impl FnOnce(&Tools) -> Result<Kept> + Send) -> Result<Kept> {
        match self {
            Self::Capturing => call(tools),
            Self::Another => std::thread::scope(|scope| {
                scope.spawn(|| call(tools)).join().map_err(|_| anyhow!("the thread panicked"))?
            }),
        }
    }
}

impl Scenario {
    pub fn before(self, rig: &mut Rig) -> Result<()> {
        let tools = &rig.tools;
        // SAFETY: PyTorch's stream lasts as long as the process.
        let borrow = || unsafe { tools.device.borrow_stream(rig.host.stream) };
        match self {
            Self::Idle | Self::Made(..) | Self::Called(..) => {}
            Self::PendingFuture => {
                tools.hold(&tools.stream)?;
                rig.start_awaiting(&tools.stream.clone())?;
            }
            Self::DroppedBefore(make) => drop(make(tools, &|| tools.hold(&tools.stream))?),
            Self::DroppedDuring(make) => {
                rig.kept = Some(make(tools, &|| Ok(()))?);
                tools.device.synchronize()?;
            }
            Self::PendingOnTheirStream { drops_a_buffer } => {
                let stream = borrow()?;
                let (mut words, mut spare) =
                    (stream.alloc_filled(LEN, 1)?, tools.device.alloc_exportable(LEN)?);
                tools.hold(&stream)?;
                stir(&stream, &tools.mix, &mut words)?;
                stir(&stream, &tools.mix, &mut spare)?;
                rig.start_awaiting(&stream)?;
                rig.kept = (!drops_a_buffer).then(|| Box::new(spare) as Kept);
                rig.borrowed = Some((stream, words));
            }
            Self::JoinsTheirGraph { on_their_tensor } => {
                let stream = borrow()?;
                let words = match on_their_tensor {
                    // SAFETY: the tensor lasts as long as the process, and is used only on this stream.
                    true => unsafe { stream.adopt(rig.host.tensor, rig.host.len, ()) }
                        .map_err(|it| it.error)?,
                    false => stream.alloc_filled(LEN, 1)?,
                };
                stream.synchronize()?;
                rig.borrowed = Some((stream, words));
            }
        }
        Ok(())
    }

    pub fn during(self, rig: &mut Rig) -> Result<()> {
        match self {
            Self::Idle
            | Self::PendingFuture
            | Self::DroppedBefore(_)
            | Self::PendingOnTheirStream { .. } => {
                std::thread::sleep(TEMPTATION);
                rig.tools.release();
                rig.finish_awaiting()?;
            }
            Self::DroppedDuring(_) => rig.kept = None,
            Self::Made(make, thread) => {
                rig.kept = Some(thread.run(&rig.tools, |t| make(t, &|| Ok(())))?)
            }
            Self::Called(call, thread) => rig.kept = Some(thread.run(&rig.tools, call)?),
            Self::JoinsTheirGraph { .. } => {
                let (stream, words) = rig.borrowed.as_mut().context("no stream was borrowed")?;
                stir(stream, &rig.tools.mix, words)?;
            }
        }
        std::thread::sleep(TEMPTATION);
        Ok(())
    }

    pub fn after(self, rig: &mut Rig, replays: u32, found: u32) -> Result<()> {
        // An earlier step may have failed with a stream still held.
        rig.tools.release();
        let replayed = |once: fn(u32) -> u32| (0..replays).fold(1, |value, _| once(value));
        let theirs = match self {
            Self::JoinsTheirGraph { on_their_tensor: true } => replayed(|it| stirred(3 * it) + 1),
            _ => replayed(|it| 3 * it + 1),
        };
        if let Some((stream, words)) = rig.borrowed.take() {
            let ours = match self {
                Self::JoinsTheirGraph { on_their_tensor: true } => theirs,
                Self::JoinsTheirGraph { .. } => replayed(stirred),
                _ => stirred(1),
            };
            expect_all(&stream, &words, ours)?;
        }
        rig.kept = None;
        rig.tools.check_health().context("our device is no longer usable")?;
        ensure!(found == theirs, "PyTorch's replays gave {found}, not {theirs}");
        Ok(())
    }
}

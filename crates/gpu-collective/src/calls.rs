//! The collectives themselves, and the checks of their arguments.

use gpu_runtime::{DevicePtr, Error, ErrorKind, Pod, Result, Stream, View, ViewMut};

use crate::communicator::Communicator;
use crate::group::Group;
use crate::step::{self, Action, Element, Reduction, Shape, Step};

/// One rank's next call, on one stream. [`Communicator::on`] gives one that is enqueued at once, and
/// [`Group::on`] one that waits for the rest of its group.
///
/// # Errors
///
/// Lengths that do not fit each other give [`ErrorKind::LengthMismatch`], and a rank that does not exist
/// gives [`ErrorKind::InvalidArgument`]. The communicator stays usable after those. For the errors of
/// enqueueing, see [`Group::submit`].
#[derive(Debug)]
#[must_use]
pub struct Calls<'g, 'a> {
    pub(crate) group: Option<&'g mut Group<'a>>,
    pub(crate) communicator: &'a Communicator,
    pub(crate) stream: &'a Stream,
}

impl<'a> Calls<'_, 'a> {
    /// Gives every rank's `output` the reduction of all their `input`s.
    pub fn all_reduce<T: Element>(
        self,
        reduction: Reduction,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (input, output) = (input.into(), output.into());
        check_lengths(("input", input.len()), 1, ("output", output.len()))?;
        self.add(Action::AllReduce(reduction), output.len(), Some(input), Some(output))
    }

    /// As [`all_reduce`](Self::all_reduce), with one buffer for both.
    pub fn all_reduce_in_place<T: Element>(
        self,
        reduction: Reduction,
        buffer: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let buffer = buffer.into();
        self.add(Action::AllReduce(reduction), buffer.len(), None, Some(buffer))
    }

    /// Reduces the ranks' `input`s, and gives rank `r` the part number `r` of the result.
    pub fn reduce_scatter<T: Element>(
        self,
        reduction: Reduction,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (input, output) = (input.into(), output.into());
        check_lengths(("input", input.len()), self.communicator.ranks(), ("output", output.len()))?;
        self.add(Action::ReduceScatter(reduction), output.len(), Some(input), Some(output))
    }

    /// Gives every rank's `output` all their `input`s, in the order of the ranks.
    pub fn all_gather<T: Pod>(
        self,
        input: impl Into<View<'a, T>>,
        output: impl Into<ViewMut<'a, T>>,
    ) -> Result<()> {
        let (input, output) = (input.into(), output.into());
        check_lengths(("output", output.len()), self.communicator.ranks(), ("input", input.len()))?;
        let input = input.reinterpret::<u8>()?;
        self.add(Action::AllGather, input.len(), Some(input), Some(output.reinterpret()?))
    }

    /// Gives every rank's `buffer` what that of rank `root` holds.
    pub fn broadcast<T: Pod>(self, root: usize, buffer: impl Into<ViewMut<'a, T>>) -> Result<()> {
        let (root, buffer) = (self.existing(root)?, buffer.into().reinterpret::<u8>()?);
        self.add(Action::Broadcast { root }, buffer.len(), None, Some(buffer))
    }

    /// Sends `input` to rank `to`. The stream waits until that rank receives it, so two ranks that
    /// send to each other must each put the send and the receive in one [`Group`].
    pub fn send<T: Pod>(self, to: usize, input: impl Into<View<'a, T>>) -> Result<()> {
        let (to, input) = (self.existing(to)?, input.into().reinterpret::<u8>()?);
        let action = Action::Send { from: self.communicator.rank(), to };
        self.add(action, input.len(), Some(input), None)
    }

    /// Receives what rank `from` [sends](Self::send), which must be as long as `output`.
    pub fn receive<T: Pod>(self, from: usize, output: impl Into<ViewMut<'a, T>>) -> Result<()> {
        let (from, output) = (self.existing(from)?, output.into().reinterpret::<u8>()?);
        let action = Action::Receive { from, to: self.communicator.rank() };
        self.add(action, output.len(), None, Some(output))
    }

    fn existing(&self, rank: usize) -> Result<usize> {
        crate::roster::check_rank(rank, self.communicator.ranks()).map(|()| rank)
    }

    /// With no `input`, the output is read too.
    fn add<T: Element>(
        self,
        action: Action,
        count: usize,
        input: Option<View<'a, T>>,
        output: Option<ViewMut<'a, T>>,
    ) -> Result<()> {
        let Self { group, communicator, stream } = self;
        if stream.device() != communicator.device() {
            let message = format!("the stream belongs to {}", stream.device());
            return Err(Error::new(ErrorKind::WrongDevice, message).on(communicator.device()));
        }
        let (is_alone, mut alone) = (group.is_none(), Group::new());
        let group = group.unwrap_or(&mut alone);
        let output = output.map(|it| DevicePtr::from_ptr(group.work.declare(stream, it)));
        let input = input.map(|it| DevicePtr::from_ptr(group.work.declare(stream, it)));
        let [input, output] = [input.or(output), output].map(|it| it.unwrap_or(DevicePtr(0)));
        let shape = Shape { action, element: T::TYPE, count, bytes: count * size_of::<T>() };
        group.push(
            communicator,
            stream,
            Step { shape, input, output, combine: step::combine::<T> },
        );
        if is_alone { alone.submit() } else { Ok(()) }
    }
}

fn check_lengths(whole: (&str, usize), times: usize, part: (&str, usize)) -> Result<()> {
    let expected = times as u128 * part.1 as u128;
    if whole.1 as u128 == expected {
        return Ok(());
    }
    let message = format!(
        "the {} has {} elements, and must have {expected} for an {} of {}",
        whole.0, whole.1, part.0, part.1
    );
    Err(Error::new(ErrorKind::LengthMismatch, message))
}

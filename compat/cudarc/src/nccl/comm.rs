use std::ffi::c_char;
use std::sync::Arc;
use std::time::Duration;

use gpu_collective::{Communicator, Reduction};

use super::call::{self, Action};
use super::result::{NcclError, NcclStatus};
use crate::devices;
use crate::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut, DeviceRepr};
use crate::error::{Coded, count, invalid, unsupported};
use crate::memory::Span;

const TIMEOUT: Duration = Duration::from_secs(600);

pub(super) type Outcome = Result<NcclStatus, NcclError>;

/// A number that collectives take.
pub trait NcclType: gpu_collective::Element + DeviceRepr {}

impl<T: gpu_collective::Element + DeviceRepr> NcclType for T {}

/// How the ranks' elements are combined.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the names say it all")]
pub enum ReduceOp {
    Sum,
    Prod,
    Max,
    Min,
    /// It gives an error here. Take the sum and divide.
    Avg,
}

impl ReduceOp {
    fn reduction(&self) -> gpu_runtime::Result<Reduction> {
        match self {
            Self::Sum => Ok(Reduction::Sum),
            Self::Prod => Ok(Reduction::Product),
            Self::Max => Ok(Reduction::Max),
            Self::Min => Ok(Reduction::Min),
            Self::Avg => Err(unsupported("there is no `ReduceOp::Avg`. Take the sum and divide")),
        }
    }
}

/// Names a set of ranks.
#[derive(Clone, Copy, Debug)]
pub struct Id([c_char; 128]);

impl Id {
    /// A new one.
    pub fn new() -> Result<Self, NcclError> {
        Ok(Self(
            gpu_collective::Id::new(&devices::open(0).coded()?)
                .coded()?
                .to_bytes()
                .map(|it| it as c_char),
        ))
    }

    /// The one that had these bytes.
    pub fn uninit(internal: [c_char; 128]) -> Self {
        Self(internal)
    }

    /// Its bytes.
    pub fn internal(&self) -> &[c_char; 128] {
        &self.0
    }
}

/// One rank, with its stream. As in NCCL, a buffer may be longer than the call needs.
#[derive(Debug)]
pub struct Comm {
    communicator: Arc<Communicator>,
    stream: Arc<CudaStream>,
}

/// The first `len` elements of `slice`, or all of them if it has fewer.
fn first<T>(slice: &impl DevicePtr<T>, len: usize) -> Span {
    slice.as_cuda_view().slice(..len.min(slice.len())).span()
}

fn all<T>(slice: &impl DevicePtr<T>) -> Span {
    slice.as_cuda_view().span()
}

impl Comm {
    /// A rank for each of `streams`, in this process.
    pub fn from_devices(streams: Vec<Arc<CudaStream>>) -> Result<Vec<Self>, NcclError> {
        let devices: Vec<_> = streams.iter().map(|it| it.context().device().clone()).collect();
        let ranks = Communicator::for_devices(&devices, TIMEOUT).coded()?.into_iter().zip(streams);
        Ok(ranks.map(|(it, stream)| Self { communicator: it.into(), stream }).collect())
    }

    /// Joins as number `rank`, and waits until all have joined.
    pub fn from_rank(
        stream: Arc<CudaStream>,
        rank: usize,
        world_size: usize,
        id: Id,
    ) -> Result<Self, NcclError> {
        let id = gpu_collective::Id::from_bytes(&id.0.map(|it| it.to_ne_bytes()[0])).coded()?;
        let joined = Communicator::join(stream.context().device(), &id, rank, world_size, TIMEOUT)
            .coded()?;
        Ok(Self { communicator: joined.into(), stream })
    }

    /// Its stream.
    pub fn stream(&self) -> Arc<CudaStream> {
        self.stream.clone()
    }

    /// Its context.
    pub fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    /// Its device's ordinal.
    pub fn ordinal(&self) -> usize {
        self.context().ordinal()
    }

    /// Its number.
    pub fn rank(&self) -> usize {
        self.communicator.rank()
    }

    /// How many ranks there are.
    pub fn world_size(&self) -> usize {
        self.communicator.ranks()
    }

    fn make<T: NcclType>(&self, action: Action) -> Outcome {
        call::make::<T>(&self.communicator, &self.stream, action)
    }

    fn is_root(&self, root: i32) -> gpu_runtime::Result<bool> {
        match count("the root", root)? {
            root if root < self.world_size() => Ok(root == self.rank()),
            root => Err(invalid(format!(
                "the root is {root}, and there are {} ranks",
                self.world_size()
            ))),
        }
    }

    /// Sends `data` to rank `peer`.
    pub fn send<S: DevicePtr<T>, T: NcclType>(&self, data: &S, peer: i32) -> Result<(), NcclError> {
        self.make::<T>(Action::Send(count("the peer", peer).coded()?, all(data))).map(drop)
    }

    /// Receives what rank `peer` sends.
    pub fn recv<R: DevicePtrMut<T>, T: NcclType>(&self, buff: &mut R, peer: i32) -> Outcome {
        self.make::<T>(Action::Receive(count("the peer", peer).coded()?, all(buff)))
    }

    /// Gives every rank's `recvbuff` the root's `sendbuff`.
    pub fn broadcast<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: Option<&S>,
        recvbuff: &mut R,
        root: i32,
    ) -> Outcome {
        if self.is_root(root).coded()? {
            let from = sendbuff.and_then(|it| it.as_cuda_view().try_slice(..recvbuff.len()));
            let from = from.ok_or_else(|| invalid("the root has too little to send")).coded()?;
            self.stream.memcpy_dtod(&from, recvbuff).map_err(|error| error.1).coded()?;
        }
        self.broadcast_in_place(recvbuff, root)
    }

    /// Gives every rank's `recvbuff` what the root's holds.
    pub fn broadcast_in_place<R: DevicePtrMut<T>, T: NcclType>(
        &self,
        recvbuff: &mut R,
        root: i32,
    ) -> Outcome {
        self.make::<T>(Action::Broadcast(count("the root", root).coded()?, all(recvbuff)))
    }

    /// Gives every rank's `recvbuff` all their `sendbuff`s, in order.
    pub fn all_gather<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: &S,
        recvbuff: &mut R,
    ) -> Outcome {
        let len = sendbuff.len().saturating_mul(self.world_size());
        self.make::<T>(Action::AllGather(all(sendbuff), first(recvbuff, len)))
    }

    /// Gives every rank's `recvbuff` the reduction of their `sendbuff`s.
    pub fn all_reduce<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: &S,
        recvbuff: &mut R,
        reduce_op: &ReduceOp,
    ) -> Outcome {
        let to = first(recvbuff, sendbuff.len());
        self.make::<T>(Action::AllReduce(reduce_op.reduction().coded()?, all(sendbuff), to))
    }

    /// As [`all_reduce`](Self::all_reduce), with one buffer for both.
    pub fn all_reduce_in_place<R: DevicePtrMut<T>, T: NcclType>(
        &self,
        buff: &mut R,
        reduce_op: &ReduceOp,
    ) -> Outcome {
        self.make::<T>(Action::AllReduceInPlace(reduce_op.reduction().coded()?, all(buff)))
    }

    /// Gives the root's `recvbuff` the reduction. It costs an all-reduce, and a temporary on other ranks.
    pub fn reduce<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: &S,
        recvbuff: Option<&mut R>,
        reduce_op: &ReduceOp,
        root: i32,
    ) -> Outcome {
        if self.is_root(root).coded()? {
            let to =
                recvbuff.ok_or_else(|| invalid("the root has no buffer for the result")).coded()?;
            return self.all_reduce(sendbuff, to, reduce_op);
        }
        // SAFETY: it is never read.
        let mut unwanted =
            unsafe { self.stream.alloc(sendbuff.len()) }.map_err(|error| error.1).coded()?;
        self.all_reduce(sendbuff, &mut unwanted, reduce_op)
    }

    /// As [`reduce`](Self::reduce), with one buffer for both.
    pub fn reduce_in_place<R: DevicePtrMut<T>, T: NcclType>(
        &self,
        recvbuff: &mut R,
        reduce_op: &ReduceOp,
        root: i32,
    ) -> Outcome {
        match self.is_root(root).coded()? {
            true => self.all_reduce_in_place(recvbuff, reduce_op),
            false => self.reduce(recvbuff, None::<&mut R>, reduce_op, root),
        }
    }

    /// Reduces the `sendbuff`s, and gives each rank its part of the result.
    pub fn reduce_scatter<S: DevicePtr<T>, R: DevicePtrMut<T>, T: NcclType>(
        &self,
        sendbuff: &S,
        recvbuff: &mut R,
        reduce_op: &ReduceOp,
    ) -> Outcome {
        let from = first(sendbuff, recvbuff.len().saturating_mul(self.world_size()));
        self.make::<T>(Action::ReduceScatter(reduce_op.reduction().coded()?, from, all(recvbuff)))
    }
}

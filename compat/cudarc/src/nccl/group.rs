use std::marker::PhantomData;

use super::comm::Outcome;
use super::result::{NcclError, group_end, group_start};
use super::{Comm, NcclType, ReduceOp};
use crate::driver::{CudaView, CudaViewMut};
use crate::error::Coded;

/// Calls that start together when this is dropped. If that fails, the context's next call says why.
#[derive(Debug)]
pub struct Group<'g> {
    comm: &'g Comm,
    /// The group is this thread's, and it holds the borrows of its views until it is dropped.
    borrows: PhantomData<*mut &'g ()>,
}

impl Comm {
    /// Opens a group.
    pub fn group(&self) -> Group<'_> {
        self.context().record_err(group_start().map_err(|error| error.1).coded());
        Group { comm: self, borrows: PhantomData }
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        self.comm.context().record_err(group_end().map_err(|error| error.1).coded());
    }
}

impl<'g> Group<'g> {
    /// Its rank.
    pub fn comm(&self) -> &'g Comm {
        self.comm
    }

    /// As [`Comm::send`].
    pub fn send<T: NcclType>(&mut self, data: CudaView<'g, T>, peer: i32) -> Result<(), NcclError> {
        self.comm.send(&data, peer)
    }

    /// As [`Comm::recv`].
    pub fn recv<T: NcclType>(&mut self, mut buff: CudaViewMut<'g, T>, peer: i32) -> Outcome {
        self.comm.recv(&mut buff, peer)
    }

    /// As [`Comm::broadcast`].
    pub fn broadcast<T: NcclType>(
        &mut self,
        sendbuff: Option<CudaView<'g, T>>,
        mut recvbuff: CudaViewMut<'g, T>,
        root: i32,
    ) -> Outcome {
        self.comm.broadcast(sendbuff.as_ref(), &mut recvbuff, root)
    }

    /// As [`Comm::broadcast_in_place`].
    pub fn broadcast_in_place<T: NcclType>(
        &mut self,
        mut recvbuff: CudaViewMut<'g, T>,
        root: i32,
    ) -> Outcome {
        self.comm.broadcast_in_place(&mut recvbuff, root)
    }

    /// As [`Comm::all_gather`].
    pub fn all_gather<T: NcclType>(
        &mut self,
        sendbuff: CudaView<'g, T>,
        mut recvbuff: CudaViewMut<'g, T>,
    ) -> Outcome {
        self.comm.all_gather(&sendbuff, &mut recvbuff)
    }

    /// As [`Comm::all_reduce`].
    pub fn all_reduce<T: NcclType>(
        &mut self,
        sendbuff: CudaView<'g, T>,
        mut recvbuff: CudaViewMut<'g, T>,
        reduce_op: &ReduceOp,
    ) -> Outcome {
        self.comm.all_reduce(&sendbuff, &mut recvbuff, reduce_op)
    }

    /// As [`Comm::all_reduce_in_place`].
    pub fn all_reduce_in_place<T: NcclType>(
        &mut self,
        mut buff: CudaViewMut<'g, T>,
        reduce_op: &ReduceOp,
    ) -> Outcome {
        self.comm.all_reduce_in_place(&mut buff, reduce_op)
    }

    /// As [`Comm::reduce`].
    pub fn reduce<T: NcclType>(
        &mut self,
        sendbuff: CudaView<'g, T>,
        mut recvbuff: Option<CudaViewMut<'g, T>>,
        reduce_op: &ReduceOp,
        root: i32,
    ) -> Outcome {
        self.comm.reduce(&sendbuff, recvbuff.as_mut(), reduce_op, root)
    }

    /// As [`Comm::reduce_in_place`].
    pub fn reduce_in_place<T: NcclType>(
        &mut self,
        mut recvbuff: CudaViewMut<'g, T>,
        reduce_op: &ReduceOp,
        root: i32,
    ) -> Outcome {
        self.comm.reduce_in_place(&mut recvbuff, reduce_op, root)
    }

    /// As [`Comm::reduce_scatter`].
    pub fn reduce_scatter<T: NcclType>(
        &mut self,
        sendbuff: CudaView<'g, T>,
        mut recvbuff: CudaViewMut<'g, T>,
        reduce_op: &ReduceOp,
    ) -> Outcome {
        self.comm.reduce_scatter(&sendbuff, &mut recvbuff, reduce_op)
    }
}

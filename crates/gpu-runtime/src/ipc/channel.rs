use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use gpu_core::support::invalid_handle;
use gpu_core::{Error, ErrorKind, Result};
use rustix::io::Errno;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use super::envelope::MAX_BYTES;
use super::{EventHandle, MemoryHandle, PoolHandle};

/// A frame's length, as two bytes.
const HEADER_BYTES: usize = 2;

/// Sends handles, and numbers such as "frame 7 is ready", over a Unix socket.
///
/// It never hangs: a peer that has gone gives [`ErrorKind::PeerLost`], and a silent one
/// [`ErrorKind::Timeout`], after which the call can be repeated.
///
/// ```
/// # use std::{os::unix::net::UnixStream, time::Duration};
/// # use gpu_runtime::Channel;
/// let (near, far) = UnixStream::pair()?;
/// Channel::new(near, Duration::from_secs(10))?.send(&7u64)?;
/// assert_eq!(Channel::new(far, Duration::from_secs(10))?.receive::<u64>()?, 7);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Channel {
    socket: UnixStream,
    /// What has arrived of the next frame.
    frame: Vec<u8>,
    descriptor: Option<OwnedFd>,
}

/// What a [`Channel`] carries: `u64`, [`EventHandle`], [`MemoryHandle`] and [`PoolHandle`]. The
/// trait is sealed.
pub trait Message: Encode {}

impl<M: Encode> Message for M {}

pub trait Encode: Sized {
    #[doc(hidden)]
    fn encode(&self) -> (Vec<u8>, Option<BorrowedFd<'_>>);
    #[doc(hidden)]
    fn decode(bytes: &[u8], descriptor: Option<&OwnedFd>) -> Result<Self>;
}

fn failure(what: &str, errno: Errno) -> Error {
    match errno {
        Errno::AGAIN => Error::new(ErrorKind::Timeout, format!("the time to {what} ran out")),
        Errno::PIPE | Errno::CONNRESET => {
            Error::new(ErrorKind::PeerLost, "the other end has closed the channel")
        }
        _ => Error::io(what, errno),
    }
}

impl Channel {
    /// A channel over `socket`, whose calls wait at most `timeout` for the other end.
    pub fn new(socket: UnixStream, timeout: Duration) -> Result<Self> {
        let timeout = Some(timeout.max(Duration::from_micros(1)));
        let set = socket.set_read_timeout(timeout).and_then(|()| socket.set_write_timeout(timeout));
        set.map_err(|cause| Error::io("set a socket's time-out", cause))?;
        Ok(Self { socket, frame: Vec::new(), descriptor: None })
    }

    /// Sends one message.
    pub fn send(&mut self, message: &impl Message) -> Result<()> {
        let (bytes, descriptor) = message.encode();
        let header = (bytes.len() as u16).to_le_bytes();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if descriptor.is_some() {
            control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
        }
        // A Unix socket takes so small a write whole, or not at all.
        let frame = [IoSlice::new(&header), IoSlice::new(&bytes)];
        rustix::io::retry_on_intr(|| {
            sendmsg(&self.socket, &frame, &mut control, SendFlags::NOSIGNAL)
        })
        .map(drop)
        .map_err(|errno| failure("send a message", errno))
    }

    /// Receives the next message.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidHandle`] when it is not an `M`. It then stays the next message.
    pub fn receive<M: Message>(&mut self) -> Result<M> {
        self.fill(HEADER_BYTES)?;
        let len = usize::from(u16::from_le_bytes([self.frame[0], self.frame[1]]));
        if len > MAX_BYTES {
            return Err(invalid_handle(format!(
                "a message has at most {MAX_BYTES} bytes, but this has {len}"
            )));
        }
        self.fill(HEADER_BYTES + len)?;
        let message = M::decode(&self.frame[HEADER_BYTES..], self.descriptor.as_ref())?;
        self.frame.clear();
        self.descriptor = None;
        Ok(message)
    }

    /// Reads until the frame has `len` bytes, and no further.
    fn fill(&mut self, len: usize) -> Result<()> {
        while self.frame.len() < len {
            let mut bytes = [0; MAX_BYTES];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let wanted = &mut [IoSliceMut::new(&mut bytes[..len - self.frame.len()])];
            let received = rustix::io::retry_on_intr(|| {
                recvmsg(&self.socket, wanted, &mut control, RecvFlags::CMSG_CLOEXEC)
            })
            .and_then(
                |received| if received.bytes == 0 { Err(Errno::PIPE) } else { Ok(received.bytes) },
            )
            .map_err(|errno| failure("receive a message", errno))?;
            self.frame.extend(&bytes[..received]);
            if let Some(RecvAncillaryMessage::ScmRights(mut descriptors)) = control.drain().next() {
                self.descriptor = descriptors.next();
            }
        }
        Ok(())
    }
}

impl Encode for u64 {
    fn encode(&self) -> (Vec<u8>, Option<BorrowedFd<'_>>) {
        (self.to_le_bytes().to_vec(), None)
    }

    fn decode(bytes: &[u8], _: Option<&OwnedFd>) -> Result<Self> {
        bytes
            .try_into()
            .map(Self::from_le_bytes)
            .map_err(|_| invalid_handle("the next message is not a number"))
    }
}

macro_rules! encode_as_bytes {
    ($($handle:ty),*) => {$(
        impl Encode for $handle {
            fn encode(&self) -> (Vec<u8>, Option<BorrowedFd<'_>>) {
                (self.to_bytes(), None)
            }

            fn decode(bytes: &[u8], _: Option<&OwnedFd>) -> Result<Self> {
                Self::from_bytes(bytes)
            }
        }
    )*};
}

encode_as_bytes!(EventHandle, MemoryHandle);

impl Encode for PoolHandle {
    fn encode(&self) -> (Vec<u8>, Option<BorrowedFd<'_>>) {
        (self.to_bytes(), Some(self.as_fd()))
    }

    fn decode(bytes: &[u8], descriptor: Option<&OwnedFd>) -> Result<Self> {
        let descriptor =
            descriptor.ok_or_else(|| invalid_handle("the next message is not a pool's handle"))?;
        Self::from_parts(
            bytes,
            descriptor.try_clone().map_err(|cause| Error::io("copy a descriptor", cause))?,
        )
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn no_error_loses_a_message() {
        let (mut near, far) = UnixStream::pair().unwrap();
        let mut channel = Channel::new(far, Duration::from_millis(5)).unwrap();
        near.write_all(&[8, 0, 42, 0]).unwrap();
        assert_eq!(channel.receive::<u64>().unwrap_err().kind(), ErrorKind::Timeout);
        near.write_all(&[0; 6]).unwrap();
        assert_eq!(channel.receive::<EventHandle>().unwrap_err().kind(), ErrorKind::InvalidHandle);
        drop(near);
        assert_eq!(channel.receive::<u64>().unwrap(), 42);
        assert_eq!(channel.receive::<u64>().unwrap_err().kind(), ErrorKind::PeerLost);
        assert_eq!(channel.send(&1u64).unwrap_err().kind(), ErrorKind::PeerLost);
    }
}

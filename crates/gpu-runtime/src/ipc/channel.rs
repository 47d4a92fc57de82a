use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use gpu_core::support::invalid_handle;
use gpu_core::{Error, ErrorKind, Result};
use rustix::event::{PollFd, PollFlags};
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
    timeout: Duration,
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

/// Repeats `attempt`, which never blocks, whenever `socket` may be ready for it. Once `deadline` has
/// passed, the error is [`Errno::AGAIN`].
///
/// A socket's own time-out would not do, because it starts again after each signal and each byte.
fn before<T>(
    deadline: Option<Instant>,
    socket: &UnixStream,
    ready: PollFlags,
    mut attempt: impl FnMut() -> Result<T, Errno>,
) -> Result<T, Errno> {
    loop {
        match attempt() {
            Err(Errno::AGAIN | Errno::INTR) => {}
            outcome => return outcome,
        }
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) {
            return Err(Errno::AGAIN);
        }
        let left = left.and_then(|left| left.try_into().ok());
        match rustix::event::poll(&mut [PollFd::new(socket, ready)], left.as_ref()) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(errno) => return Err(errno),
        }
    }
}

impl Channel {
    /// A channel over `socket`, whose calls each wait at most `timeout` in all for the other end.
    pub fn new(socket: UnixStream, timeout: Duration) -> Result<Self> {
        Ok(Self { socket, timeout, frame: Vec::new(), descriptor: None })
    }

    /// When a call that starts now must give up, unless that is too far off to name.
    fn deadline(&self) -> Option<Instant> {
        Instant::now().checked_add(self.timeout)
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
        before(self.deadline(), &self.socket, PollFlags::OUT, || {
            sendmsg(&self.socket, &frame, &mut control, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)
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
        let deadline = self.deadline();
        self.fill(HEADER_BYTES, deadline)?;
        let len = usize::from(u16::from_le_bytes([self.frame[0], self.frame[1]]));
        if len > MAX_BYTES {
            return Err(invalid_handle(format!(
                "a message has at most {MAX_BYTES} bytes, but this has {len}"
            )));
        }
        self.fill(HEADER_BYTES + len, deadline)?;
        let message = M::decode(&self.frame[HEADER_BYTES..], self.descriptor.as_ref())?;
        self.frame.clear();
        self.descriptor = None;
        Ok(message)
    }

    /// Reads until the frame has `len` bytes, and no further.
    fn fill(&mut self, len: usize, deadline: Option<Instant>) -> Result<()> {
        while self.frame.len() < len {
            let mut bytes = [0; MAX_BYTES];
            let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let wanted = &mut [IoSliceMut::new(&mut bytes[..len - self.frame.len()])];
            let received = before(deadline, &self.socket, PollFlags::IN, || {
                recvmsg(
                    &self.socket,
                    wanted,
                    &mut control,
                    RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT,
                )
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
    use std::os::unix::thread::JoinHandleExt;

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

    /// Runs `call` on a channel with a time-out of 100 ms, and `disturb` every 5 ms until it
    /// returns. Gives its error, or `None` if it succeeded or outlasted 400 disturbances.
    fn disturbed(
        call: fn(&mut Channel) -> Result<()>,
        mut disturb: impl FnMut(&mut UnixStream, libc::pthread_t),
    ) -> Option<ErrorKind> {
        let (mut near, far) = UnixStream::pair().unwrap();
        let mut channel = Channel::new(far, Duration::from_millis(100)).unwrap();
        let caller = std::thread::spawn(move || (call(&mut channel), channel));
        for _ in 0..400 {
            if caller.is_finished() {
                return caller.join().unwrap().0.err().map(|error| error.kind());
            }
            disturb(&mut near, caller.as_pthread_t());
            std::thread::sleep(Duration::from_millis(5));
        }
        None
    }

    fn receive(channel: &mut Channel) -> Result<()> {
        channel.receive::<u64>().map(drop)
    }

    #[test]
    fn signals_do_not_stretch_a_time_out() {
        extern "C" fn ignore(_: libc::c_int) {}
        // SAFETY: the handler does nothing.
        unsafe { libc::signal(libc::SIGUSR2, ignore as *const () as usize) };
        // SAFETY: the thread has not been joined.
        let signal = |_: &mut _, thread| _ = unsafe { libc::pthread_kill(thread, libc::SIGUSR2) };
        let send_until_full =
            |channel: &mut Channel| (0_u64..).try_for_each(|it| channel.send(&it));
        assert_eq!(disturbed(receive, signal), Some(ErrorKind::Timeout));
        assert_eq!(disturbed(send_until_full, signal), Some(ErrorKind::Timeout));
    }

    #[test]
    fn a_trickle_of_bytes_does_not_stretch_a_time_out() {
        // These announce a message of 257 bytes, and then slowly give it.
        let trickle = |near: &mut UnixStream, _| near.write_all(&[1]).unwrap();
        assert_eq!(disturbed(receive, trickle), Some(ErrorKind::Timeout));
    }

    #[test]
    fn a_message_that_is_there_arrives_whatever_the_time_out() {
        for timeout in [Duration::ZERO, Duration::MAX] {
            let (near, far) = UnixStream::pair().unwrap();
            Channel::new(near, timeout).unwrap().send(&7_u64).unwrap();
            assert_eq!(Channel::new(far, timeout).unwrap().receive::<u64>().unwrap(), 7);
        }
    }
}

//! A rank's membership of a set of ranks.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use gpu_runtime::{Device, Error, ErrorKind, Result, Stream};
use parking_lot::Mutex;

use crate::calls::Calls;
use crate::link::Link;
use crate::nccl::{ID_BYTES, Nccl};
use crate::roster::Member;

/// Names a set of ranks. One rank makes it, and you carry [its bytes](Self::to_bytes) to the others by
/// any means. It serves for one set only.
///
/// On GPUs it holds a network address of the process that made it, which must live until all have joined.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Id([u8; ID_BYTES]);

impl Id {
    /// A new id, for ranks on `device`'s backend.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::BackendUnavailable`] if NCCL or RCCL is missing, with what to install.
    pub fn new(device: &Device) -> Result<Self> {
        match Nccl::of(device)? {
            Some(nccl) => device.while_current(|| nccl.new_id())?.map(Self),
            None => {
                // The thread's own generator may have been given a seed.
                let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
                let mut bytes = [0; ID_BYTES];
                fastrand::Rng::with_seed(seed).fill(&mut bytes);
                Ok(Self(bytes))
            }
        }
    }

    /// Its 128 bytes. On GPUs they are an `ncclUniqueId`.
    pub fn to_bytes(&self) -> [u8; 128] {
        self.0
    }

    /// The id that gave these bytes.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::InvalidHandle`] unless there are 128.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        bytes.try_into().map(Self).map_err(|_| {
            let message = format!("an id has {ID_BYTES} bytes, and not {}", bytes.len());
            Error::new(ErrorKind::InvalidHandle, message)
        })
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Id").finish_non_exhaustive()
    }
}

/// One rank's way to the others.
///
/// Its *time-out* bounds every wait for another rank: in joining, in enqueueing, and in each collective,
/// counted from when the stream's earlier work has finished. After a time-out or another rank's death, every
/// later call gives that error. If work was cut short, so does every wait for that work, so wrong results
/// are never read. On the CPU that costs the stream. On a GPU it costs the
/// [device](Device::abandon), until the process ends.
///
/// On a GPU, dropping it waits for its work, within the time-out.
pub struct Communicator {
    /// `None` on the CPU. It is dropped first, since its work keeps the rank present.
    pub(crate) link: Option<Link>,
    pub(crate) member: Arc<Member>,
    /// Held while work is enqueued, so that calls are numbered in the order that they run in.
    pub(crate) turn: Mutex<()>,
    device: Device,
}

impl Communicator {
    /// Joins as number `rank` of `ranks`, and waits until all have joined. The others may be other
    /// threads or, on GPUs, other processes and machines.
    ///
    /// # Errors
    ///
    /// - [`ErrorKind::Timeout`] if a rank does not come.
    /// - [`ErrorKind::InvalidArgument`] for a rank that does not exist or is taken.
    /// - [`ErrorKind::Unsupported`] for a backend that is not `cuda`, `rocm` or `cpu`.
    pub fn join(
        device: &Device,
        id: &Id,
        rank: usize,
        ranks: usize,
        timeout: Duration,
    ) -> Result<Self> {
        let join = || {
            let nccl = Nccl::of(device)?;
            let member = Arc::new(Member::enrol(id, rank, ranks, timeout)?);
            let link = match nccl {
                Some(nccl) => Some(Link::join(nccl, device, id, &member)?),
                None => member.await_all().map(|()| None)?,
            };
            Ok(Self { link, member, turn: Mutex::default(), device: device.clone() })
        };
        join().map_err(|error: Error| error.during("join a communicator").on(device))
    }

    /// One communicator for each of `devices`, whose places are their ranks. A GPU can be there only once.
    pub fn for_devices(devices: &[Device], timeout: Duration) -> Result<Vec<Self>> {
        let refuse = |message: String| Err(Error::new(ErrorKind::InvalidArgument, message));
        let Some(first) = devices.first() else { return refuse("there is no device".into()) };
        for (at, device) in devices.iter().enumerate() {
            if device.info().backend != first.info().backend {
                return refuse(format!("{first} and {device} are of different backends"));
            } else if !device.info().is_host && devices[..at].contains(device) {
                return refuse(format!(
                    "{device} is there twice, and a GPU can hold only one rank"
                ));
            }
        }
        let id = &Id::new(first)?;
        std::thread::scope(|scope| {
            let start = |(rank, device)| {
                let join = move || Self::join(device, id, rank, devices.len(), timeout);
                let thread = std::thread::Builder::new().spawn_scoped(scope, join);
                thread.map_err(|cause| Error::io("start a thread for a rank", cause))
            };
            let threads = devices.iter().enumerate().map(start).collect::<Result<Vec<_>>>()?;
            let finish = |thread: std::thread::ScopedJoinHandle<'_, _>| {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            };
            threads.into_iter().map(finish).collect()
        })
    }

    /// Its number, from 0.
    pub fn rank(&self) -> usize {
        self.member.rank
    }

    /// How many ranks there are.
    pub fn ranks(&self) -> usize {
        self.member.ranks
    }

    /// Its device.
    pub fn device(&self) -> &Device {
        &self.device
    }

    /// Its next call, which is enqueued on `stream` at once. On a GPU the first call of each kind waits
    /// for the other ranks to make theirs.
    pub fn on<'a>(&'a self, stream: &'a Stream) -> Calls<'a, 'a> {
        Calls { group: None, communicator: self, stream }
    }
}

impl fmt::Debug for Communicator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Communicator(rank {} of {} on {})", self.rank(), self.ranks(), self.device)
    }
}

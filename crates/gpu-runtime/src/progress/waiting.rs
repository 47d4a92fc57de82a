use std::time::Duration;

use gpu_core::Result;
use gpu_core::support::{Setting, poll};

/// How a thread passes the time until a GPU has finished. See
/// [`Device::set_waiting`](crate::Device::set_waiting).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Waiting {
    /// A blocking wait spins for 5 ms and an `.await` for 0.15 ms, and then they sleep between looks.
    #[default]
    Balanced,
    /// Every wait spins. It ends soonest, and takes a whole core.
    Spin,
    /// Every wait spins for 0.15 ms, and then sleeps between looks.
    Sleep,
}

impl Waiting {
    pub(super) const ALL: [Self; 3] = [Self::Balanced, Self::Spin, Self::Sleep];

    pub(crate) fn from_env() -> Result<Self> {
        let choices = [("balanced", Self::Balanced), ("spin", Self::Spin), ("sleep", Self::Sleep)];
        Ok(Setting::read("GPU_WAIT").choice(&choices)?.unwrap_or_default())
    }

    /// How long a blocked thread spins.
    pub(crate) fn spin(self) -> Duration {
        match self {
            Self::Balanced => Duration::from_millis(5),
            Self::Spin => Duration::MAX,
            Self::Sleep => poll::SPIN,
        }
    }
}

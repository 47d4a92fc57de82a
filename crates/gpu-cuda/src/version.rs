use std::fmt;

use gpu_core::Result;

use crate::api::{Driver, output};

/// A release of CUDA: the one that a compiler is part of, or the newest that a driver supports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version {
    pub(crate) major: u32,
    pub(crate) minor: u32,
}

impl Version {
    pub(crate) const fn new(major: u32, minor: u32) -> Self {
        Self { major, minor }
    }

    /// The driver need not be initialised.
    pub(crate) fn of(driver: &Driver) -> Result<Self> {
        // SAFETY: the output is an integer.
        let number = unsafe { output(|out| (driver.cuDriverGetVersion)(out).check(driver))? };
        Ok(Self::new(number as u32 / 1000, number as u32 % 1000 / 10))
    }

    /// The release that made `image`, which NVIDIA's compilers note in cubins and in PTX.
    pub(crate) fn that_made(image: &[u8]) -> Option<Self> {
        let text = String::from_utf8_lossy(image);
        let release = text.split_once("Cuda compilation tools, release ")?.1.split_once(',')?.0;
        let (major, minor) = release.split_once('.')?;
        Some(Self::new(major.parse().ok()?, minor.parse().ok()?))
    }

    /// What this release's code needs, if `driver` is too old for it. A driver runs the cubins of
    /// every release of its own major version.
    pub(crate) fn needs_more_than(self, driver: Self) -> Option<String> {
        let Self { major, .. } = self;
        let release = if major == 13 { " (580 or newer)" } else { "" };
        (major > driver.major).then(|| {
            format!("needs a driver for CUDA {major}{release}, and this one is for CUDA {driver}")
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}

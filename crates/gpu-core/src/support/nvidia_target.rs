use std::fmt;

use crate::TargetFeatures;

/// One of NVIDIA's targets, such as `sm_90a` or `compute_100f`, which is how it displays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NvidiaTarget {
    /// Whether the code is PTX, and not a cubin.
    pub is_ptx: bool,
    /// Ten times the major version, plus the minor.
    pub number: u32,
    /// What its suffix stands for.
    pub features: TargetFeatures,
}

impl NvidiaTarget {
    /// Reads a name in the one form that NVIDIA writes it.
    pub fn parse(name: &str) -> Option<Self> {
        let (prefix, rest) = name.split_once('_')?;
        let features = match rest.chars().last()? {
            'a' => TargetFeatures::Architecture,
            'f' => TargetFeatures::Family,
            _ => TargetFeatures::Baseline,
        };
        let number = rest.trim_end_matches(['a', 'f']).parse().ok()?;
        Some(Self { is_ptx: prefix == "compute", number, features })
            .filter(|target| target.to_string() == name)
    }
}

impl fmt::Display for NvidiaTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.features {
            TargetFeatures::Baseline => "",
            TargetFeatures::Family => "f",
            TargetFeatures::Architecture => "a",
        };
        write!(f, "{}_{}{suffix}", if self.is_ptx { "compute" } else { "sm" }, self.number)
    }
}

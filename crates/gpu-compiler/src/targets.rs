//! Which devices run the code for a target, and which code suits a device best.

use gpu_core::TargetFeatures;
use gpu_core::support::NvidiaTarget;

/// NVIDIA promises no binary compatibility among these, or between them and its other GPUs.
const TEGRA: [u32; 7] = [53, 62, 72, 87, 88, 101, 110];

/// How a device would run an image, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Way {
    Directly,
    /// The driver compiles it as it loads.
    FromPtx,
    /// A cubin that crosses to or from a Tegra. The driver decides, if the bundle has nothing else.
    Unpromised,
}

/// How far code for `image` is from the best for `device`; `None` if it does not run there.
pub(crate) fn distance(image: &str, device: &str) -> Option<(Way, usize)> {
    match (NvidiaTarget::parse(image), NvidiaTarget::parse(device)) {
        (Some(image), Some(device)) => on_nvidia(image, device.number),
        _ => {
            // Code that leaves a feature open runs with it on or off.
            let (mut image, mut device) = (image.split(':'), device.split(':'));
            let same_processor = image.next() == device.next();
            let fits = image.clone().all(|feature| device.clone().any(|own| own == feature));
            let left_open = device.count().saturating_sub(image.count());
            (same_processor && fits).then_some((Way::Directly, left_open))
        }
    }
}

fn on_nvidia(image: NvidiaTarget, device: u32) -> Option<(Way, usize)> {
    let age = device.checked_sub(image.number)? as usize;
    let same_major = image.number / 10 == device / 10;
    let crosses_tegra = age > 0 && [image.number, device].iter().any(|it| TEGRA.contains(it));
    let (runs, generality) = match image.features {
        TargetFeatures::Baseline => (image.is_ptx || same_major, 2),
        TargetFeatures::Family => (same_major && !crosses_tegra, 1),
        _ => (age == 0, 0),
    };
    let way = match (image.is_ptx, crosses_tegra) {
        (true, _) => Way::FromPtx,
        (false, true) => Way::Unpromised,
        (false, false) => Way::Directly,
    };
    runs.then_some((way, 3 * age + generality))
}

//! Why HIP has no device. Its status is the same for most causes.

use crate::comgr;
use crate::hsa::AgentCache;

/// What can be learnt without HIP.
struct Findings {
    /// The GPUs that the HSA runtime, beneath HIP, has.
    gpus: usize,
    /// The variable that the HSA runtime filters devices by, as `NAME="value"`.
    runtime_filter: Option<String>,
    /// The one that HIP then filters them by.
    hip_filter: Option<String>,
    /// Why HIP's compiler library is not loaded.
    comgr: Option<String>,
}

/// The message for a HIP that `has_started` and counts no device, or that has not started.
pub(crate) fn explain(has_started: bool) -> String {
    let filter = |name| std::env::var_os(name).map(|value| format!("{name}={value:?}"));
    let gpus = AgentCache::global().map_or(0, |agents| agents.gpus().len());
    let findings = Findings {
        gpus,
        runtime_filter: filter("ROCR_VISIBLE_DEVICES"),
        hip_filter: filter("HIP_VISIBLE_DEVICES").or_else(|| filter("CUDA_VISIBLE_DEVICES")),
        // HIP loads it for the first GPU that it keeps.
        comgr: (gpus > 0).then(comgr::why_not_loaded).flatten(),
    };
    findings.message(has_started)
}

impl Findings {
    fn message(self, has_started: bool) -> String {
        const DRIVER: &str =
            "Check that /dev/kfd exists, and that this user may open it (group `render`)";
        let Self { gpus, runtime_filter, hip_filter, comgr } = self;
        let found = format!("HIP uses no AMD GPU, though the HSA runtime finds {gpus}");
        match (gpus, runtime_filter, hip_filter, comgr) {
            (0, ..) if !has_started => {
                "HIP is installed but cannot start. Check the amdgpu driver".into()
            }
            (0, Some(filter), ..) => {
                format!(
                    "HIP is installed but finds no AMD GPU, and {filter} may hide them all. {DRIVER}"
                )
            }
            (0, ..) => format!("HIP is installed but finds no AMD GPU. {DRIVER}"),
            (.., Some(filter), _) if !selects_any(&filter, gpus) => {
                format!(
                    "{found}: HIP obeys {filter}, which names none of them. Unset it, or set \
                     HIP_VISIBLE_DEVICES to indices below {gpus}"
                )
            }
            (.., Some(why)) => {
                format!("{found}: its compiler library, comgr, did not load.\n{why}")
            }
            _ => format!(
                "{found}. This ROCm may not support them: AMD_LOG_LEVEL=1 makes HIP say why"
            ),
        }
    }
}

/// Whether a filter starts with the index of one of `gpus`. HIP stops at the first bad entry.
fn selects_any(filter: &str, gpus: usize) -> bool {
    let first = filter.split(['"', ',']).nth(1);
    first.and_then(|entry| entry.parse::<usize>().ok()).is_some_and(|index| index < gpus)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_message_names_the_cause_and_no_other() {
        const CAUSES: [&str; 5] = ["/dev/kfd", "ROCR_VISIBLE", "CUDA_VISIBLE", "comgr", "AMD_LOG"];
        for (gpus, runtime, hip, comgr_failed, expected) in [
            (0, None, Some("0"), false, &["/dev/kfd"][..]),
            (0, Some("7"), None, false, &["/dev/kfd", "ROCR_VISIBLE"]),
            (2, Some("0,1"), Some(""), true, &["CUDA_VISIBLE"]),
            (2, None, Some("2,0"), true, &["CUDA_VISIBLE"]),
            (2, None, Some("1,0"), true, &["comgr"]),
            (2, None, None, true, &["comgr"]),
            (2, None, None, false, &["AMD_LOG"]),
        ] {
            let findings = Findings {
                gpus,
                runtime_filter: runtime.map(|value| format!("ROCR_VISIBLE_DEVICES={value:?}")),
                hip_filter: hip.map(|value| format!("CUDA_VISIBLE_DEVICES={value:?}")),
                comgr: comgr_failed.then(String::new),
            };
            let message = findings.message(true);
            let named: Vec<_> =
                CAUSES.into_iter().filter(|cause| message.contains(cause)).collect();
            assert_eq!(named, expected, "{message}");
        }
    }
}

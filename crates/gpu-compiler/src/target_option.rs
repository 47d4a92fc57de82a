//! Vendors' options that name an architecture, and so override the target.

use gpu_core::support::NvidiaTarget;
use gpu_core::{Error, ErrorKind, Result};

use crate::targets::distance;

const FLAGS: [&str; 5] =
    ["arch", "gpu-architecture", "offload-arch", "cuda-gpu-arch", "amdgpu-target"];

/// The architecture that code for `target` really has, when it is compiled with `options`.
///
/// On NVIDIA an option may choose another variant of the target, or older code that the target runs.
pub(crate) fn architecture(target: &str, options: &[String]) -> Result<String> {
    let refuse = |message| Err(Error::new(ErrorKind::InvalidArgument, message));
    let mut chosen: Option<&str> = None;
    for (flag, name) in named(options) {
        let runs = NvidiaTarget::parse(name).is_some() && distance(name, target).is_some();
        if name != target && !runs {
            return refuse(format!(
                "the option `{flag}` asks for {name}, which does not fit the target, {target}. \
                 Leave the option out: the target or the device chooses the architecture"
            ));
        }
        if let Some(other) = chosen.replace(name).filter(|&other| other != name) {
            return refuse(format!("the options ask for both {other} and {name}. Name only one"));
        }
    }
    Ok(chosen.unwrap_or(target).into())
}

/// Each flag that names one of NVIDIA's or AMD's architectures, with that name.
fn named(options: &[String]) -> impl Iterator<Item = (&str, &str)> {
    let words: Vec<_> = options.iter().flat_map(|it| it.split(['=', ' ', '\t'])).collect();
    let words = words.into_iter().filter(|word| !word.is_empty());
    words.clone().zip(words.skip(1)).filter(|(flag, name)| {
        flag.starts_with('-')
            && FLAGS.contains(&flag.trim_start_matches('-'))
            && (NvidiaTarget::parse(name).is_some() || name.starts_with("gfx"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn label(target: &str, options: &str) -> Result<String> {
        architecture(target, &options.split(';').map(String::from).collect::<Vec<_>>())
    }

    #[test]
    fn code_that_runs_on_the_target_is_labelled_as_the_option_says() {
        for (target, options, expected) in [
            ("sm_90", "-arch=sm_90a", "sm_90a"),
            ("sm_100", "--gpu-architecture=sm_100a", "sm_100a"),
            ("sm_86", "-lineinfo;-arch;sm_80", "sm_80"),
            ("sm_90", "-arch compute_80", "compute_80"),
            ("gfx942", "--offload-arch=gfx942", "gfx942"),
            ("cpu", "-mcpu=neoverse-n1;-march=armv8-a", "cpu"),
        ] {
            assert_eq!(label(target, options).unwrap(), expected, "{options}");
        }
    }

    #[test]
    fn code_that_does_not_is_refused_with_both_names() {
        for (target, options, names) in [
            ("sm_90", "-arch=sm_80", ["sm_80", "sm_90"]),
            ("sm_80", "--gpu-architecture;compute_90", ["compute_90", "sm_80"]),
            ("sm_90", "-arch=sm_90;-arch=sm_90a", ["sm_90 ", "sm_90a"]),
            ("gfx942", "--offload-arch=gfx90a", ["gfx90a", "gfx942"]),
            ("gfx942:xnack+", "--offload-arch=gfx942:xnack-", ["xnack+", "xnack-"]),
            ("cpu", "-arch=sm_80", ["sm_80", "cpu"]),
        ] {
            let error = label(target, options).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert!(names.iter().all(|name| error.message().contains(name)), "{error}");
        }
    }
}

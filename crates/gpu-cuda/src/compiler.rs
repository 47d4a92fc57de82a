use gpu_core::support::{NvidiaTarget, list_included_files};
use gpu_core::{
    CompileRequest, Compiled, Compiler, CompilerFile, Error, ErrorKind, Result, TargetFeatures,
};

use crate::nvrtc::Nvrtc;
use crate::toolkit::Toolkit;
use crate::version::Version;

/// Lets a file have functions with no annotation. It also turns every constant into a variable on
/// the device, so it is given only when NVRTC asks for it.
const DEFAULT_DEVICE: &str = "-default-device";
/// What the assembler says of an instruction that the target lacks.
const NOT_ON_TARGET: &str = "not supported on .target";
/// These need the toolkit's `crt` folder, which installs without nvcc lack.
const RUNTIME_HEADERS: [&str; 8] = [
    "mma.h",
    "builtin_types.h",
    "cuda_runtime.h",
    "cuda_runtime_api.h",
    "device_functions.h",
    "device_launch_parameters.h",
    "vector_types.h",
    "vector_functions.h",
];

/// The first architectures that have an `a` and an `f` variant.
const FIRST_SPECIFIC: u32 = 90;
const FIRST_FAMILY: u32 = 100;
/// The first NVRTC that knows families.
const FAMILIES_SINCE: Version = Version::new(12, 9);

/// What the code is for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    /// The very target that was named, on any machine.
    Target,
    /// A device of this machine.
    Device { driver: Version },
}

/// The compiler for an `architecture` such as `sm_90`, `sm_90a` or, for PTX, `compute_90`.
pub(crate) fn compiler(architecture: &str, purpose: Purpose) -> Result<Option<Box<dyn Compiler>>> {
    let Some(target) = NvidiaTarget::parse(architecture) else { return Ok(None) };
    if existing(target.number, target.features) == target.features {
        return Ok(Some(CudaCompiler::boxed(target, purpose)));
    }
    let first =
        if target.features == TargetFeatures::Family { FIRST_FAMILY } else { FIRST_SPECIFIC };
    let features = existing(target.number, TargetFeatures::Architecture);
    let message = format!(
        "NVIDIA has no {target}: such variants start at {}. The nearest target is {}",
        NvidiaTarget { number: first, ..target },
        NvidiaTarget { features, ..target }
    );
    Err(Error::new(ErrorKind::InvalidArgument, message))
}

/// As much of `features` as the architecture `number` has a variant for.
fn existing(number: u32, features: TargetFeatures) -> TargetFeatures {
    match features {
        TargetFeatures::Architecture if number >= FIRST_SPECIFIC => features,
        TargetFeatures::Family if number >= FIRST_FAMILY => features,
        _ => TargetFeatures::Baseline,
    }
}

struct CudaCompiler {
    architecture: String,
    target: NvidiaTarget,
    purpose: Purpose,
    toolkit: &'static Toolkit,
}

impl CudaCompiler {
    fn boxed(target: NvidiaTarget, purpose: Purpose) -> Box<dyn Compiler> {
        Box::new(Self {
            architecture: target.to_string(),
            target,
            purpose,
            toolkit: Toolkit::get(),
        })
    }
}

// SAFETY: the code is NVRTC's, whole.
unsafe impl Compiler for CudaCompiler {
    fn architecture(&self) -> &str {
        &self.architecture
    }

    fn identity(&self) -> Option<String> {
        let marker = CompilerFile::library(
            self.toolkit.include_dirs.iter().map(|dir| dir.join("cuda_fp16.h")),
        );
        let headers = marker.as_ref().map(CompilerFile::identity);
        let library = self.toolkit.library.as_ref()?.identity();
        // The purpose decides whether a request is refused, which a cache hit must not skip.
        Some(format!("{library} {headers:?} {:?}", self.purpose))
    }

    fn has_header(&self, name: &str) -> bool {
        let has = |name| self.toolkit.include_dirs.iter().any(|dir| dir.join(name).is_file());
        // The driver's header has nothing for kernels, and names that users' macros often take.
        name != "cuda.h"
            && has(name)
            && (!RUNTIME_HEADERS.contains(&name) || has("crt/host_config.h"))
    }

    fn with_features(&self, features: TargetFeatures) -> Option<Box<dyn Compiler>> {
        let features = existing(self.target.number, features);
        (features > self.target.features)
            .then(|| Self::boxed(NvidiaTarget { features, ..self.target }, self.purpose))
    }

    fn compile(&self, request: &CompileRequest) -> Result<Compiled> {
        let nvrtc = Nvrtc::get()?;
        let target = settle(self.target, self.purpose, nvrtc.version, &nvrtc.architectures)?;
        let sets =
            |flag| request.options.iter().any(|it| it.trim_start_matches('-').starts_with(flag));
        // Given two architectures, NVRTC takes the number from one and the kind of code from the other.
        let sets_architecture = sets("arch") || sets("gpu-architecture");
        let mut options =
            Vec::from_iter((!sets_architecture).then(|| format!("--gpu-architecture={target}")));
        options.extend((!sets("std")).then(|| "--std=c++17".into()));
        options.extend_from_slice(&request.options);
        options.extend(self.toolkit.include_dirs.iter().map(|dir| format!("-I{}", dir.display())));
        let mut compiled = match nvrtc.compile(request, &options) {
            Err(error) if error.message().contains(DEFAULT_DEVICE) => {
                options.push(DEFAULT_DEVICE.into());
                nvrtc.compile(request, &options)
            }
            Err(error)
                if error.message().contains(NOT_ON_TARGET)
                    && self.with_features(TargetFeatures::Architecture).is_some() =>
            {
                let advice = "For the instructions that only this architecture has, use \
                              `Source::features` or `--features architecture`.";
                Err(error
                    .restate(error.kind(), format!("{}\n{advice}", error.message().trim_end())))
            }
            outcome => outcome,
        }?;
        list_included_files(&mut compiled, request, &self.toolkit.include_dirs);
        Ok(compiled)
    }
}

/// What to ask of the NVRTC of `version`, which compiles for the architectures `known`.
///
/// A cubin needs nothing of the driver's compiler, which refuses PTX newer than itself. So a device
/// gets PTX only if it is newer than NVRTC.
fn settle(
    target: NvidiaTarget,
    purpose: Purpose,
    version: Version,
    known: &[u32],
) -> Result<NvidiaTarget> {
    let refuse = |message| Err(Error::new(ErrorKind::CompilerUnavailable, message));
    if let Purpose::Device { driver } = purpose
        && let Some(need) = version.needs_more_than(driver)
    {
        return refuse(format!(
            "code from NVRTC {version} {need}. Update the driver, or install NVRTC {} and set \
             CUDA_HOME to where it is",
            driver.major
        ));
    }
    if target.features == TargetFeatures::Family && version < FAMILIES_SINCE {
        return refuse(format!("{target} needs NVRTC {FAMILIES_SINCE} or newer, not {version}"));
    }
    let is_for_a_device = matches!(purpose, Purpose::Device { .. });
    match known.iter().rfind(|&&known| known <= target.number) {
        Some(&number) if number == target.number => Ok(target),
        Some(&number) if is_for_a_device && target.features == TargetFeatures::Baseline => {
            let nearest = NvidiaTarget { is_ptx: true, number, ..target };
            tracing::warn!("NVRTC {version} does not know {target}, so it compiles for {nearest}");
            Ok(nearest)
        }
        nearest => {
            let known: Vec<_> = known.iter().map(|number| format!("sm_{number}")).collect();
            refuse(format!(
                "NVRTC {version} does not compile for {target}. It knows {}. Name one of those, \
                 or set CUDA_HOME to {} toolkit",
                known.join(", "),
                if nearest.is_some() { "a newer" } else { "an older" }
            ))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEVICE: Purpose = Purpose::Device { driver: Version::new(12, 2) };

    fn settled(name: &str, purpose: Purpose, major: u32, minor: u32) -> Result<String, String> {
        let (target, version) = (NvidiaTarget::parse(name).unwrap(), Version::new(major, minor));
        let settled = settle(target, purpose, version, &[75, 80, 90, 120]);
        settled.map(|target| target.to_string()).map_err(|error| error.message().into())
    }

    #[test]
    fn a_card_that_nvrtc_does_not_know_gets_ptx_for_the_nearest_older_one() {
        assert_eq!(settled("sm_90a", DEVICE, 12, 1).unwrap(), "sm_90a");
        assert_eq!(settled("sm_100", DEVICE, 12, 1).unwrap(), "compute_90");
    }

    #[test]
    fn a_named_target_or_feature_is_never_swapped_for_a_lesser_one() {
        for (name, purpose, cause) in [
            ("sm_999", Purpose::Target, "sm_75, sm_80, sm_90"),
            ("sm_100", Purpose::Target, "a newer"),
            ("compute_85", Purpose::Target, "sm_80"),
            ("sm_100a", DEVICE, "a newer"),
            ("sm_120f", DEVICE, "12.9"),
            ("sm_61", DEVICE, "an older"),
        ] {
            let message = settled(name, purpose, 12, 8).unwrap_err();
            assert!([name, "12.8", cause].iter().all(|part| message.contains(part)), "{message}");
        }
    }

    #[test]
    fn nvrtc_too_new_for_the_driver_compiles_only_for_other_machines() {
        let message = settled("sm_90", DEVICE, 13, 0).unwrap_err();
        assert!(["13.0", "580", "12.2"].iter().all(|part| message.contains(part)), "{message}");
        assert_eq!(settled("sm_90", DEVICE, 12, 9).unwrap(), "sm_90");
        assert_eq!(settled("sm_90", Purpose::Target, 13, 0).unwrap(), "sm_90");
    }

    #[test]
    fn features_choose_the_variant_that_the_architecture_has() {
        use TargetFeatures::*;
        for (name, features, expected) in [
            ("sm_90", Architecture, Some("sm_90a")),
            ("compute_100", Family, Some("compute_100f")),
            ("sm_100f", Architecture, Some("sm_100a")),
            ("sm_100a", Family, None),
            ("sm_90a", Baseline, None),
            ("sm_90", Family, None),
            ("sm_89", Architecture, None),
        ] {
            let variant = compiler(name, DEVICE).unwrap().unwrap().with_features(features);
            assert_eq!(variant.as_ref().map(|it| it.architecture()), expected, "{name}");
        }
    }

    #[test]
    fn only_nvidia_architectures_get_a_compiler() {
        for name in ["sm_90", "compute_100f"] {
            assert!(compiler(name, Purpose::Target).unwrap().is_some(), "{name}");
        }
        for name in ["sm_", "gfx942", "sm_+90", "lto_90"] {
            assert!(compiler(name, Purpose::Target).unwrap().is_none(), "{name}");
        }
    }

    #[test]
    fn a_variant_that_does_not_exist_is_told_from_an_unknown_target() {
        for (name, first, nearest) in [
            ("sm_90f", "sm_100f", "sm_90a"),
            ("sm_89a", "sm_90a", "sm_89"),
            ("compute_80f", "compute_100f", "compute_80"),
        ] {
            let error = compiler(name, Purpose::Target).err().unwrap();
            let message = error.message();
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
            assert!(
                message.contains(name) && message.contains(first) && message.ends_with(nearest),
                "{message}"
            );
        }
    }
}

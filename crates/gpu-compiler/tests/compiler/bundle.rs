use gpu_compiler::{Bundle, Image};
use gpu_core::{DeviceInfo, ErrorKind};

use crate::counting::signatures;

/// `version-1.cu`, compiled for `cpu` on x86-64, `sm_90` and `gfx942`. Never regenerate it.
const VERSION_1: &[u8] = include_bytes!("version-1.bundle");

fn device(architecture: &str) -> DeviceInfo {
    let mut device = DeviceInfo::new("test", 0);
    device.architecture = architecture.into();
    device
}

#[test]
fn a_version_1_bundle_still_opens() {
    let bundle = Bundle::from_bytes(VERSION_1).unwrap();
    let architectures: Vec<_> = bundle.images().iter().map(Image::architecture).collect();
    assert_eq!(architectures, ["cpu", "sm_90", "gfx942"]);
    for image in bundle.images() {
        assert_eq!(signatures(image), ["frozen::rotate(*const f32, *mut f32, u32)"]);
        assert_eq!(image.global_symbol("frozen::factor"), "_ZN6frozen6factorE");
    }
    assert_eq!(bundle.to_bytes().unwrap(), VERSION_1);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_version_1_cpu_image_still_runs() {
    let bundle = Bundle::from_bytes(VERSION_1).unwrap();
    let image = bundle.image_for(&device("cpu")).unwrap();
    let (input, mut output) = ([1f32, 2.0, 3.0], [0f32; 3]);
    let [from, to] =
        [input.as_ptr(), output.as_mut_ptr()].map(|p| p.expose_provenance().to_ne_bytes());
    // SAFETY: the image is ours, and the kernel touches one element of each array for each thread.
    unsafe {
        let module = gpu_cpu::twin::Module::load(image.code()).unwrap();
        let kernel = module.kernel(&image.kernels()[0].symbol).unwrap();
        kernel.run(1.into(), 3.into(), 12, false, &[&from, &to, &1u32.to_ne_bytes()]).unwrap();
    }
    assert_eq!(output, [20.0, 30.0, 10.0]);
}

#[test]
fn a_device_gets_the_nearest_image_that_it_runs() {
    let present = [
        "compute_75",
        "sm_80",
        "sm_86",
        "sm_90a",
        "gfx90a:xnack+",
        "gfx942",
        "gfx942:xnack-",
        "cpu",
    ];
    let bundle = Bundle::new(present.map(|name| Image::new(name, Vec::new(), Vec::new())).into());
    for (architecture, expected) in [
        ("sm_80", "sm_80"),
        ("sm_89", "sm_86"),
        ("sm_90", "sm_90a"),
        ("sm_120", "compute_75"),
        ("gfx942:sramecc+:xnack-", "gfx942:xnack-"),
        ("gfx942:sramecc+:xnack+", "gfx942"),
    ] {
        assert_eq!(bundle.image_for(&device(architecture)).unwrap().architecture(), expected);
    }
    for architecture in ["sm_70", "gfx90a:xnack-", "cpu-warp64"] {
        let error = bundle.image_for(&device(architecture)).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidImage);
        assert!(
            error.message().contains(architecture) && error.message().contains("sm_86"),
            "{error}"
        );
    }
}

/// The target that a device gets from a bundle of `present`, whichever order they are in.
fn choice(present: &str, architecture: &str) -> Option<String> {
    let mut images: Vec<_> =
        present.split(' ').map(|name| Image::new(name, Vec::new(), Vec::new())).collect();
    let [first, second] = [(); 2].map(|()| {
        images.reverse();
        let bundle = Bundle::new(images.clone());
        bundle.image_for(&device(architecture)).ok().map(|image| image.architecture().to_owned())
    });
    assert_eq!(first, second, "{present} on {architecture}");
    first
}

#[test]
fn code_with_a_suffix_goes_only_to_its_architecture_or_family() {
    for (present, architecture, expected) in [
        ("compute_90a", "sm_90", Some("compute_90a")),
        ("compute_90a sm_90a", "sm_100", None),
        ("compute_100a sm_100a", "sm_103", None),
        ("compute_100f", "sm_100", Some("compute_100f")),
        ("compute_100f compute_90", "sm_103", Some("compute_100f")),
        ("compute_100f sm_100f", "sm_120", None),
        ("compute_100f sm_100f", "sm_101", None),
        ("compute_103f sm_103f", "sm_100", None),
        ("sm_120f compute_121a", "sm_121", Some("sm_120f")),
        ("sm_100 sm_100f sm_100a", "sm_100", Some("sm_100a")),
        ("sm_100 sm_100f sm_100a", "sm_103", Some("sm_100f")),
        ("sm_90aa sm_+90 sm_090", "sm_90", None),
    ] {
        assert_eq!(choice(present, architecture).as_deref(), expected, "{present}, {architecture}");
    }
}

#[test]
fn ptx_comes_before_a_cubin_that_crosses_to_or_from_a_tegra() {
    for (present, architecture, expected) in [
        ("sm_80 sm_86 compute_75", "sm_87", "compute_75"),
        ("sm_87 compute_87", "sm_87", "sm_87"),
        ("sm_70 compute_70", "sm_72", "compute_70"),
        ("sm_80 sm_87", "sm_89", "sm_80"),
        ("sm_87 compute_80", "sm_89", "compute_80"),
        ("sm_80", "sm_87", "sm_80"),
    ] {
        assert_eq!(choice(present, architecture).unwrap(), expected);
    }
}

#[test]
fn each_kind_of_bad_bundle_is_told_apart() {
    let mut later = VERSION_1.to_vec();
    later[8] = 2;
    for (bytes, cause) in [
        (&b"\x7fELF"[..], "does not start"),
        (&VERSION_1[..10], "cut short"),
        (&VERSION_1[..VERSION_1.len() - 1], "checksum"),
        (&later, "version 2"),
        (&vec![0; Bundle::MAX_BYTES + 1], "over the limit"),
    ] {
        let error = Bundle::from_bytes(bytes).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidImage);
        assert!(error.message().contains(cause), "{error}");
    }
}

/// Cache entries have the same parser. Mending the checksum lets damage reach all of it.
#[test]
fn a_mutated_bundle_is_refused_or_read_exactly() {
    let real = Bundle::from_bytes(VERSION_1).unwrap();
    let shrink =
        |image: &Image| Image::new(image.architecture(), b"code".into(), image.kernels().into());
    let whole = Bundle::new(real.images().iter().map(shrink).collect()).to_bytes().unwrap();
    let (mut random, mut accepted) = (fastrand::Rng::with_seed(11), 0);
    for _ in 0..20_000 {
        let (body, checksum) = whole.split_at(whole.len() - 8);
        let (mut bytes, at) = (body.to_vec(), random.usize(..body.len()));
        match random.u8(..4) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, random.u8(..)),
            2 => _ = bytes.remove(at),
            _ => bytes[at] ^= random.u8(1..),
        }
        assert!(Bundle::from_bytes(&[&bytes, checksum].concat()).is_err());
        bytes.extend(xxhash_rust::xxh3::xxh3_64(&bytes).to_le_bytes());
        if let Ok(bundle) = Bundle::from_bytes(&bytes) {
            assert_eq!(bundle.to_bytes().unwrap(), bytes);
            accepted += 1;
        }
    }
    assert!((1000..10_000).contains(&accepted), "{accepted}");
}

#[test]
fn a_bundle_too_large_to_read_is_not_written() {
    let image = Image::new("sm_90", vec![0; Bundle::MAX_BYTES], Vec::new());
    let error = Bundle::new(vec![image]).to_bytes().err().unwrap();
    assert!(
        error.kind() == ErrorKind::InvalidImage && error.message().contains("limit"),
        "{error}"
    );
}

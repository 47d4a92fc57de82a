use gpu_core::{DeviceInfo, Error, ErrorKind, Result};

use crate::targets::distance;
use crate::{Image, container};

const MAGIC: &[u8] = b"GPUBUNDL";

/// One source compiled for several architectures, to be loaded where there is no compiler.
///
/// ```
/// use gpu_compiler::{Bundle, Image};
///
/// let bundle = Bundle::new(vec![Image::new("sm_90", b"code".to_vec(), Vec::new())]);
/// let read = Bundle::from_bytes(&bundle.to_bytes()?)?;
/// assert_eq!(read.images()[0].architecture(), "sm_90");
/// # Ok::<(), gpu_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle {
    images: Vec<Image>,
}

impl Bundle {
    /// The size of the largest bundle that is read or written: 256 MiB.
    pub const MAX_BYTES: usize = container::MAX_BYTES;

    /// A bundle of `images`.
    pub fn new(images: Vec<Image>) -> Self {
        Self { images }
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote, in this release or an earlier one.
    ///
    /// The checksum finds damage. It does not show that the code can be trusted.
    ///
    /// # Errors
    ///
    /// [`InvalidImage`](ErrorKind::InvalidImage) for bytes that are no bundle, or one that is
    /// damaged, of a later version or over [`MAX_BYTES`](Self::MAX_BYTES).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        container::read(MAGIC, bytes).map(Self::new).map_err(|cause| {
            Error::new(ErrorKind::InvalidImage, format!("cannot read the kernel bundle: {cause}"))
        })
    }

    /// The bundle as a file.
    ///
    /// # Errors
    ///
    /// [`InvalidImage`](ErrorKind::InvalidImage) when that would be over [`MAX_BYTES`](Self::MAX_BYTES).
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        match container::write(MAGIC, &self.images) {
            bytes if bytes.len() <= Self::MAX_BYTES => Ok(bytes),
            bytes => {
                let message = format!(
                    "the bundle would have {} bytes, over the limit of {}. Put fewer targets in each",
                    bytes.len(),
                    Self::MAX_BYTES
                );
                Err(Error::new(ErrorKind::InvalidImage, message))
            }
        }
    }

    /// Its images.
    pub fn images(&self) -> &[Image] {
        &self.images
    }

    /// The image that suits `device` best.
    ///
    /// That is one for its very architecture, or else the nearest that it runs: `sm_80` on `sm_86`,
    /// `compute_80` on `sm_90`, or `gfx942` on `gfx942:sramecc+:xnack-`. A Tegra gets PTX rather than
    /// another architecture's cubin.
    ///
    /// # Errors
    ///
    /// [`InvalidImage`](ErrorKind::InvalidImage), which lists the architectures that are present.
    pub fn image_for(&self, device: &DeviceInfo) -> Result<&Image> {
        let wanted = &device.architecture;
        let rated =
            self.images.iter().filter_map(|i| Some((distance(i.architecture(), wanted)?, i)));
        rated.min_by_key(|&(distance, _)| distance).map(|(_, image)| image).ok_or_else(|| {
            let present: Vec<_> = self.images.iter().map(Image::architecture).collect();
            let present = if present.is_empty() { "none".into() } else { present.join(", ") };
            let message = format!(
                "the bundle has no code for {wanted}. Targets present: {present}. \
                 Compile it again with `--target {wanted}`"
            );
            Error::new(ErrorKind::InvalidImage, message).on(device)
        })
    }
}

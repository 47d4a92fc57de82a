//! The byte format of bundles and cache entries, which `docs/formats.md` describes.

use xxhash_rust::xxh3::xxh3_64;

use crate::{Image, KernelInfo, signature};

pub(crate) const MAX_BYTES: usize = 256 << 20;
const VERSION: u32 = 1;

pub(crate) fn write(magic: &[u8], images: &[Image]) -> Vec<u8> {
    let mut out = Writer(magic.to_vec());
    out.word(VERSION);
    out.list(images, |out, image| {
        out.bytes(image.architecture());
        out.list(image.kernels(), |out, kernel| {
            out.bytes(&kernel.name);
            out.bytes(&kernel.symbol);
            out.list(&kernel.parameters, |out, parameter| out.word(signature::encode(parameter)));
        });
        out.list(image.mangled_globals(), |out, (name, symbol)| {
            out.bytes(name);
            out.bytes(symbol);
        });
        out.bytes(image.code());
    });
    let checksum = xxh3_64(&out.0);
    out.0.extend(checksum.to_le_bytes());
    out.0
}

/// The images, or what is wrong with `bytes`.
pub(crate) fn read(magic: &[u8], bytes: &[u8]) -> Result<Vec<Image>, String> {
    if bytes.len() > MAX_BYTES {
        return Err(format!("it has {} bytes, over the limit of {MAX_BYTES}", bytes.len()));
    }
    let mut input = Reader(bytes.strip_prefix(magic).ok_or("it does not start as one does")?);
    let version = input.word().ok_or("it is cut short")?;
    if version != VERSION {
        return Err(format!("it has version {version}, and this release reads version {VERSION}"));
    }
    let (body, checksum) = input.0.split_last_chunk().ok_or("it is cut short")?;
    if xxh3_64(&bytes[..bytes.len() - checksum.len()]) != u64::from_le_bytes(*checksum) {
        return Err("its checksum is wrong, so it is damaged or cut short".into());
    }
    let mut input = Reader(body);
    let images = input.list(Reader::image).filter(|_| input.0.is_empty());
    images.ok_or_else(|| "its contents are malformed".into())
}

pub(crate) struct Writer(pub(crate) Vec<u8>);

impl Writer {
    fn word(&mut self, word: u32) {
        self.0.extend(word.to_le_bytes());
    }

    pub(crate) fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.word(bytes.as_ref().len() as u32);
        self.0.extend_from_slice(bytes.as_ref());
    }

    pub(crate) fn list<T>(&mut self, items: &[T], write: impl Fn(&mut Self, &T)) {
        self.word(items.len() as u32);
        items.iter().for_each(|item| write(self, item));
    }
}

pub(crate) struct Reader<'a>(pub(crate) &'a [u8]);

impl Reader<'_> {
    fn word(&mut self) -> Option<u32> {
        Some(u32::from_le_bytes(self.0.split_off(..4)?.try_into().ok()?))
    }

    pub(crate) fn bytes(&mut self) -> Option<Vec<u8>> {
        let length = self.word()? as usize;
        self.0.split_off(..length).map(<[u8]>::to_vec)
    }

    pub(crate) fn text(&mut self) -> Option<String> {
        String::from_utf8(self.bytes()?).ok()
    }

    /// Every item takes bytes, so a false count fails before it costs memory.
    pub(crate) fn list<T>(&mut self, read: impl Fn(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.word()?).map(|_| read(self)).collect()
    }

    fn image(&mut self) -> Option<Image> {
        let architecture = self.text()?;
        let kernels = self.list(|input| {
            let (name, symbol) = (input.text()?, input.text()?);
            Some(KernelInfo::new(name, symbol, input.list(|i| signature::decode(i.word()?))?))
        })?;
        let variables = self.list(|input| Some((input.text()?, input.text()?)))?;
        Some(Image::from_parts(architecture, self.bytes()?, kernels, variables))
    }
}

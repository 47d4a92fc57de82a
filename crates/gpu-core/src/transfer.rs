use crate::DevicePtr;

/// One contiguous copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer {
    /// The first byte to read.
    pub source: DevicePtr,
    /// The first byte to write.
    pub destination: DevicePtr,
    /// How many bytes.
    pub bytes: usize,
}

impl Transfer {
    /// A copy of `bytes` from `source` to `destination`.
    #[inline]
    pub const fn new(source: DevicePtr, destination: DevicePtr, bytes: usize) -> Self {
        Self { source, destination, bytes }
    }
}

/// A copy of equally spaced rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Transfer2d {
    /// The first row.
    pub row: Transfer,
    /// How many rows.
    pub rows: usize,
    /// Bytes from one source row's start to the next; at least a row.
    pub source_pitch: usize,
    /// Bytes from one destination row's start to the next; at least a row.
    pub destination_pitch: usize,
}

impl Transfer2d {
    /// A copy of `rows` rows like `row`.
    pub const fn new(
        row: Transfer,
        rows: usize,
        source_pitch: usize,
        destination_pitch: usize,
    ) -> Self {
        Self { row, rows, source_pitch, destination_pitch }
    }

    /// The same work as contiguous copies.
    pub fn each_row(self) -> impl Iterator<Item = Transfer> {
        (0..self.rows).map(move |index| {
            let source = self.row.source.offset(index * self.source_pitch);
            let destination = self.row.destination.offset(index * self.destination_pitch);
            Transfer::new(source, destination, self.row.bytes)
        })
    }
}

/// The value that a [`Fill`] repeats. There will be no others: the runtime builds wider ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    /// One byte.
    U8(u8),
    /// Two bytes.
    U16(u16),
    /// Four bytes.
    U32(u32),
}

impl Pattern {
    /// Its size in bytes.
    pub const fn size(self) -> usize {
        match self {
            Self::U8(_) => 1,
            Self::U16(_) => 2,
            Self::U32(_) => 4,
        }
    }
}

/// One pattern written many times.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fill {
    /// The first byte to write.
    pub destination: DevicePtr,
    /// What to write.
    pub pattern: Pattern,
    /// How many times.
    pub count: usize,
}

impl Fill {
    /// A fill of `count` patterns from `destination` on.
    pub const fn new(destination: DevicePtr, pattern: Pattern, count: usize) -> Self {
        Self { destination, pattern, count }
    }
}

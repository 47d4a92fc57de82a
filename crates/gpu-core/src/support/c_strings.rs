use std::ffi::{CString, c_char, c_int};

use crate::{Error, ErrorKind, Result};

/// Parts of a request as an array of C strings, for a vendor's compiler.
#[derive(Debug)]
pub struct CStrings {
    pointers: Vec<*const c_char>,
    _owners: Vec<CString>,
}

impl CStrings {
    /// Copies `texts`.
    ///
    /// # Errors
    ///
    /// [`InvalidArgument`](ErrorKind::InvalidArgument) when one holds a NUL.
    pub fn new<'a>(texts: impl IntoIterator<Item = &'a String>) -> Result<Self> {
        let owners: Result<Vec<_>, _> =
            texts.into_iter().map(|text| CString::new(&**text)).collect();
        let owners =
            owners.map_err(|_| Error::new(ErrorKind::InvalidArgument, "a request holds a NUL"))?;
        Ok(Self { pointers: owners.iter().map(|text| text.as_ptr()).collect(), _owners: owners })
    }

    /// The strings, which live as long as this does.
    pub fn pointers(&self) -> &[*const c_char] {
        &self.pointers
    }

    /// How many there are.
    pub fn count(&self) -> c_int {
        self.pointers.len() as c_int
    }
}

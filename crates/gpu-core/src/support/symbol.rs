use std::ffi::{CStr, CString};

use crate::{Error, ErrorKind, Result};

/// Runs a driver's `find` on `symbol` as a C string, and names the symbol if the module lacks it.
/// `what` says whether it is a kernel or a variable.
pub fn look_up<T>(what: &str, symbol: &str, find: impl FnOnce(&CStr) -> Result<T>) -> Result<T> {
    let message = || format!("the module has no {what} `{symbol}`");
    let name = CString::new(symbol).ok().filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| Error::new(ErrorKind::UnknownSymbol, message()))?;
    find(&name).map_err(|error| match error.kind() {
        ErrorKind::UnknownSymbol | ErrorKind::InvalidArgument => {
            error.restate(ErrorKind::UnknownSymbol, message())
        }
        _ => error,
    })
}

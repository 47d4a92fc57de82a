use std::str::FromStr;

use gpu_core::{Error, ErrorKind, Result};

/// The environment variable `name`, unless it is unset or blank. `expected` describes good values.
pub(crate) fn variable<T: FromStr>(name: &str, expected: &str) -> Result<Option<T>> {
    let text = std::env::var_os(name).unwrap_or_default();
    let text = text.to_string_lossy();
    if text.trim().is_empty() {
        return Ok(None);
    }
    text.trim().parse().map(Some).map_err(|_| {
        Error::new(
            ErrorKind::InvalidArgument,
            format!("{name} is {text:?}, but must be {expected}"),
        )
    })
}

/// An environment variable that is on or off.
pub(crate) struct Switch(pub(crate) bool);

impl FromStr for Switch {
    type Err = ();

    fn from_str(text: &str) -> Result<Self, ()> {
        match text.to_ascii_lowercase().as_str() {
            "1" | "on" | "true" | "yes" => Ok(Self(true)),
            "0" | "off" | "false" | "no" => Ok(Self(false)),
            _ => Err(()),
        }
    }
}

//! Environment variables. Case and surrounding spaces do not matter, and a blank one is unset.

use std::str::FromStr;

use crate::{Error, ErrorKind, Result};

/// A variable and its value.
pub struct Setting<'a> {
    name: &'a str,
    text: String,
}

impl<'a> Setting<'a> {
    /// The variable `name` as this process has it.
    pub fn read(name: &'a str) -> Self {
        Self::new(name, &std::env::var_os(name).unwrap_or_default().to_string_lossy())
    }

    /// The variable `name`, were it set to `text`.
    pub fn new(name: &'a str, text: &str) -> Self {
        Self { name, text: text.trim().to_lowercase() }
    }

    /// Its value as a whole number.
    pub fn number<T: FromStr>(&self) -> Result<Option<T>> {
        self.parse(|text| text.parse().ok(), || "a whole number".into())
    }

    /// The one of `choices` that it names.
    pub fn choice<T: Copy>(&self, choices: &[(&str, T)]) -> Result<Option<T>> {
        let names = || choices.iter().map(|(name, _)| format!("`{name}`")).collect::<Vec<_>>();
        let named = |text: &str| choices.iter().find(|(name, _)| *name == text).map(|it| it.1);
        self.parse(named, || names().join(" or "))
    }

    /// Whether it is on.
    pub fn switch(&self) -> Result<Option<bool>> {
        let position = |text: &str| match text {
            "1" | "on" | "true" | "yes" => Some(true),
            "0" | "off" | "false" | "no" => Some(false),
            _ => None,
        };
        self.parse(position, || "`1` or `0`".into())
    }

    fn parse<T>(
        &self,
        parse: impl FnOnce(&str) -> Option<T>,
        expected: impl FnOnce() -> String,
    ) -> Result<Option<T>> {
        let Self { name, text } = self;
        let refusal = || {
            let message = format!("{name} is `{text}`, but must be {}", expected());
            Error::new(ErrorKind::InvalidArgument, message)
        };
        (!text.is_empty()).then(|| parse(text).ok_or_else(refusal)).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blank_value_is_unset_and_a_misspelt_one_is_an_error() {
        let choose = |text| Setting::new("X", text).choice(&[("hip", 1), ("off", 2)]);
        assert_eq!([" ", "hip", " OFF\n"].map(|it| choose(it).unwrap()), [None, Some(1), Some(2)]);
        assert_eq!(choose("of").unwrap_err().message(), "X is `of`, but must be `hip` or `off`");
        assert_eq!(Setting::new("X", "Yes").switch().unwrap(), Some(true));
        assert!(Setting::new("X", "-1").number::<u64>().is_err());
    }
}

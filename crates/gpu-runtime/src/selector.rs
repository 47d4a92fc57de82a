use gpu_core::{Error, ErrorKind, Result};

/// No real selector comes near this many bytes.
const MAX_BYTES: usize = 128;

/// Which device a user has asked for.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Selector {
    Auto,
    Device { backend: String, index: usize },
}

pub(crate) fn is_backend_name(name: &str) -> bool {
    let allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    (1..=32).contains(&name.len()) && name != "auto" && name.bytes().all(allowed)
}

impl Selector {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let unknown = |message| Error::new(ErrorKind::UnknownDevice, message);
        if text.len() > MAX_BYTES {
            return Err(unknown(format!("a device's name has at most {MAX_BYTES} bytes")));
        }
        let name = text.trim().to_ascii_lowercase();
        if name == "auto" {
            return Ok(Self::Auto);
        }
        let (backend, index) = name.split_once(':').unwrap_or((&name, "0"));
        match (backend.trim(), index.trim().parse()) {
            (backend, Ok(index)) if is_backend_name(backend) => {
                Ok(Self::Device { backend: backend.to_owned(), index })
            }
            _ => Err(unknown(format!("{text:?} is not `auto`, `BACKEND` or `BACKEND:INDEX`"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn case_and_spaces_do_not_matter(backend in "[b-zB-Z][a-zA-Z0-9_-]{0,20}", index: u16, pad in "[ \t\r\n]{0,3}") {
            let expected = Selector::Device { backend: backend.to_lowercase(), index: index.into() };
            prop_assert_eq!(Selector::parse(&format!("{pad}{backend}{pad}:{index}{pad}")).unwrap(), expected);
        }

        #[test]
        fn any_text_parses_or_is_an_unknown_device(text in "(\\PC|[:0-9 ]){0,60}") {
            match Selector::parse(&text) {
                Ok(Selector::Device { backend, .. }) => prop_assert!(is_backend_name(&backend)),
                Ok(Selector::Auto) => prop_assert!(text.trim().eq_ignore_ascii_case("auto")),
                Err(error) => prop_assert_eq!(error.kind(), ErrorKind::UnknownDevice),
            }
        }
    }

    #[test]
    fn malformed_and_oversized_selectors_are_refused() {
        for text in ["", ":", "cuda:", "cuda:-1", "cuda:0:1", "auto:1", "cuda:99999999999999999999"]
        {
            assert!(Selector::parse(text).is_err(), "{text:?}");
        }
        let error = Selector::parse(&" ".repeat(1 << 20)).unwrap_err();
        assert!(error.message().contains("at most 128 bytes"), "{error}");
    }
}

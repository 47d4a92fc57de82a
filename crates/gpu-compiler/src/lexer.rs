//! Splits C++ into tokens, just well enough to find directives and declarations.

/// A token's text, and where it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Token<'a> {
    pub(crate) text: &'a str,
    pub(crate) offset: usize,
}

impl Token<'_> {
    pub(crate) fn end(&self) -> usize {
        self.offset + self.text.len()
    }
}

pub(crate) fn is_identifier(text: &str) -> bool {
    text.bytes().all(is_word_byte) && text.starts_with(|first: char| !first.is_ascii_digit())
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' || !byte.is_ascii()
}

/// The tokens of each line that has any, without comments and with continued lines joined.
pub(crate) fn lines(text: &str) -> impl Iterator<Item = Vec<Token<'_>>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        while offset < text.len() {
            let rest = &text[offset..];
            let (length, is_token) = next_piece(rest);
            if is_token {
                line.push(Token { text: &rest[..length], offset });
            }
            offset += length;
            if rest.starts_with('\n') && !line.is_empty() {
                break;
            }
        }
        (!line.is_empty()).then_some(line)
    })
}

/// The length of what `rest` starts with, and whether that is a token.
fn next_piece(rest: &str) -> (usize, bool) {
    let bytes = rest.as_bytes();
    let through = |from: usize, end: &str| {
        rest[from..].find(end).map_or(rest.len(), |at| from + at + end.len())
    };
    match bytes {
        [b'\\', b'\n', ..] => (2, false),
        [b'/', b'*', ..] => (through(2, "*/"), false),
        [b'/', b'/', ..] => {
            let mut ends = rest.match_indices('\n').map(|(at, _)| at);
            (ends.find(|&at| bytes[at - 1] != b'\\').unwrap_or(rest.len()), false)
        }
        [b'R', b'"', ..] => match rest[2..].split_once('(').filter(|(mark, _)| mark.len() <= 16) {
            Some((mark, _)) => (through(2, &format!("){mark}\"")), true),
            None => (1, true),
        },
        [quote @ (b'"' | b'\''), ..] => {
            // An unclosed quote, as in `#error don't`, ends with its line.
            let mut at = 1;
            while at < bytes.len() && bytes[at] != *quote && bytes[at] != b'\n' {
                at += if bytes[at] == b'\\' { 2 } else { 1 };
            }
            ((at + usize::from(bytes.get(at) == Some(quote))).min(bytes.len()), true)
        }
        [b'#', b'#', ..] | [b':', b':', ..] => (2, true),
        [b'.', b'.', b'.', ..] => (3, true),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            let continues = |pair: &&[u8]| match pair {
                [b'e' | b'E' | b'p' | b'P', b'+' | b'-'] | [_, b'.' | b'\''] => true,
                _ => is_word_byte(pair[1]),
            };
            (1 + bytes.windows(2).take_while(continues).count(), true)
        }
        [first, ..] if is_word_byte(*first) => {
            (bytes.iter().take_while(|&&byte| is_word_byte(byte)).count(), true)
        }
        _ => (1, !bytes.first().is_some_and(u8::is_ascii_whitespace)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_vanish_and_literals_stay_whole() {
        let text =
            "a /* x\ny */ \"/*\\\"\" // z \\\nw\n#define B \\\n 1'0 R\"q()\")q\"\n#error don't\nc";
        let found: Vec<Vec<_>> = lines(text).map(|l| l.iter().map(|t| t.text).collect()).collect();
        let expected: [&[&str]; 4] = [
            &["a", "\"/*\\\"\""],
            &["#", "define", "B", "1'0", "R\"q()\")q\""],
            &["#", "error", "don", "'t"],
            &["c"],
        ];
        assert_eq!(found, expected);
    }
}

//! Shows a name of arbitrary bytes in a label or on a terminal.

use std::fmt::Write;

use sha2::{Digest, Sha256};

const MAX_SHOWN_BYTES: usize = 200;
const DIGEST_BYTES: usize = 16;

/// Text that no other name has, and that holds nothing which a terminal would act on or hide.
///
/// A backslash is doubled, and so is free to mark the rest: `\xff` for a byte, `\#` before the
/// digest that stands for the end of a long name, and `\empty`.
pub fn printable(name: &[u8]) -> String {
    if name.is_empty() {
        // To Prometheus, an empty label is no label.
        return r"\empty".to_owned();
    }
    let mut text = String::new();
    for chunk in name[..name.len().min(MAX_SHOWN_BYTES)].utf8_chunks() {
        for letter in chunk.valid().chars() {
            match letter {
                '\\' => text.push_str(r"\\"),
                _ if is_visible(letter) => text.push(letter),
                _ => push_hex(&mut text, r"\x", letter.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
        push_hex(&mut text, r"\x", chunk.invalid());
    }
    if name.len() > MAX_SHOWN_BYTES {
        text.push_str(r"\#");
        push_hex(&mut text, "", &Sha256::digest(name)[..DIGEST_BYTES]);
    }
    text
}

fn is_visible(letter: char) -> bool {
    letter.is_ascii_graphic() || (!letter.is_whitespace() && letter.escape_debug().len() == 1)
}

fn push_hex(text: &mut String, prefix: &str, bytes: &[u8]) {
    for byte in bytes {
        let _ = write!(text, "{prefix}{byte:02x}");
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn ordinary_names_stay_as_they_are() {
        for name in ["orders", "bull:{mail}:wait", "it's\"", "заказы", "注文"] {
            assert_eq!(printable(name.as_bytes()), name);
        }
    }

    #[test]
    fn what_a_terminal_would_act_on_or_hide_is_spelled_out() {
        assert_eq!(printable(b"a\x1b[2J \n\xff"), r"a\x1b[2J\x20\x0a\xff");
        assert_eq!(printable("\u{202e}\u{9b}".as_bytes()), r"\xe2\x80\xae\xc2\x9b");
    }

    #[test]
    fn different_names_never_print_alike() {
        let long = |end: &[u8]| [&[b'a'; MAX_SHOWN_BYTES][..], end].concat();
        let mut names = vec![vec![], vec![0xff], vec![0xfe], long(b""), long(b"1"), long(b"2")];
        let lookalikes: Vec<_> = names.iter().map(|name| printable(name).into_bytes()).collect();
        names.extend(lookalikes);
        let texts: BTreeSet<_> = names.iter().map(|name| printable(name)).collect();
        assert_eq!(texts.len(), BTreeSet::from_iter(names).len());
    }
}

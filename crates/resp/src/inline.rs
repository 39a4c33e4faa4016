//! Inline commands: one line of words, as typed into telnet.

use crate::ProtocolError;

/// Splits a line into words. A word may end in a quoted part: double quotes take C-style escapes,
/// single quotes only `\'`.
pub(crate) fn split(mut line: &[u8]) -> Result<Vec<Vec<u8>>, ProtocolError> {
    let mut words = Vec::new();
    while let Some(start) = line.iter().position(|&byte| !is_space(byte)) {
        line = &line[start..];
        let end = line.iter().position(|byte| b" \t\r\n\"'".contains(byte)).unwrap_or(line.len());
        let mut word = line[..end].to_vec();
        line = &line[end..];
        if let [quote @ (b'"' | b'\''), quoted @ ..] = line {
            line = unquote(*quote, quoted, &mut word).ok_or(ProtocolError::UnbalancedQuotes)?;
        }
        words.push(word);
    }
    Ok(words)
}

/// Appends the text up to the closing `quote` to `word`, and returns what follows.
fn unquote<'a>(quote: u8, mut text: &'a [u8], word: &mut Vec<u8>) -> Option<&'a [u8]> {
    loop {
        let (byte, rest) = match (quote, text) {
            (b'"', [b'\\', b'x', high, low, rest @ ..]) if let Some(byte) = hex(*high, *low) => {
                (byte, rest)
            }
            (b'"', [b'\\', escaped, rest @ ..]) => (unescape(*escaped), rest),
            (b'\'', [b'\\', b'\'', rest @ ..]) => (b'\'', rest),
            (_, [byte, rest @ ..]) if *byte == quote => {
                return rest.first().is_none_or(|&next| is_space(next)).then_some(rest);
            }
            (_, [byte, rest @ ..]) => (*byte, rest),
            (_, []) => return None,
        };
        word.push(byte);
        text = rest;
    }
}

fn hex(high: u8, low: u8) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    u8::try_from(digit(high)? * 16 + digit(low)?).ok()
}

fn unescape(byte: u8) -> u8 {
    match byte {
        b'n' => b'\n',
        b'r' => b'\r',
        b't' => b'\t',
        b'b' => 0x08,
        b'a' => 0x07,
        other => other,
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

//! Reads text files as editors and shells on Windows save them, with a byte-order mark.

use std::path::Path;
use std::{fs, io};

pub const BYTE_ORDER_MARK: &str = "\u{feff}";

/// A file's content. UTF-16, which Windows PowerShell writes, is turned into UTF-8.
pub fn read_text(path: &Path) -> io::Result<Vec<u8>> {
    let content = fs::read(path)?;
    let (unit, rest): (fn([u8; 2]) -> u16, _) = match &content[..] {
        [0xff, 0xfe, rest @ ..] => (u16::from_le_bytes, rest),
        [0xfe, 0xff, rest @ ..] => (u16::from_be_bytes, rest),
        _ => return Ok(content),
    };
    let units: Vec<u16> = rest.as_chunks().0.iter().copied().map(unit).collect();
    String::from_utf16(&units).map(String::into_bytes).map_err(io::Error::other)
}

/// A PEM file's content. A chain is often made by joining files, so any line may have a mark.
pub fn read_pem(path: &Path) -> io::Result<Vec<u8>> {
    let text = read_text(path)?;
    let lines = text.split_inclusive(|byte| *byte == b'\n');
    let lines = lines.map(|line| line.strip_prefix(BYTE_ORDER_MARK.as_bytes()).unwrap_or(line));
    Ok(lines.flatten().copied().collect())
}

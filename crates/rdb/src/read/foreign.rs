//! Skips what raftmq has no type for: arrays, and the data of modules.

use std::io::BufRead;

use super::input::Input;
use crate::error::{Error, Result};

/// Skips a module's value or its other data, and returns the name of its type.
pub fn skip_module(input: &mut Input<impl BufRead>) -> Result<String> {
    const LETTERS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";
    // Nine letters of six bits each, and then ten bits of version.
    let id = input.number()?;
    let letters = (0..9).map(|index| char::from(LETTERS[(id >> (58 - 6 * index)) as usize & 63]));
    loop {
        match input.number()? {
            0 => return Ok(letters.collect()),
            1 | 2 => input.number().map(drop)?,
            3 => input.array::<4>().map(drop)?,
            4 => input.array::<8>().map(drop)?,
            5 => input.skip_string()?,
            _ => return Err(Error::Damaged("a module's data has an unknown encoding")),
        }
    }
}

pub fn skip_array(input: &mut Input<impl BufRead>) -> Result<()> {
    let count = input.number()?;
    let has_insert_position = input.number()? != 0;
    if has_insert_position {
        input.number()?;
    }
    for _ in 0..count {
        let _index = input.number()?;
        match input.number()? {
            0 | 3 => input.skip_string()?,
            // An integer or a double.
            1 | 2 => input.array::<8>().map(drop)?,
            _ => return Err(Error::Damaged("an array has an unknown encoding")),
        }
    }
    Ok(())
}

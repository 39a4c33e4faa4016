//! A dump file: a header, records, and a checksum.

use std::io::BufRead;

use super::foreign::skip_module;
use super::input::Input;
use super::packed::parse;
use super::value::Value;
use crate::error::{Error, Result};
use crate::value::{Item, Key, Part};
use crate::version::Dialect;
use crate::{checksum, codes};

const FIRST_VERSION_WITH_CHECKSUM: u16 = 5;

/// Reads a dump file, or the snapshot that a replica is sent.
pub struct Reader<R> {
    input: Input<R>,
    version: u16,
    dialect: Dialect,
    database: u64,
    value: Value,
    has_ended: bool,
}

impl<R: BufRead> Reader<R> {
    /// Reads the header.
    pub fn new(source: R) -> Result<Self> {
        let mut input = Input::with_checksum(source);
        let header = match input.array::<9>() {
            Err(Error::Truncated) => return Err(Error::NotADump),
            header => header?,
        };
        let digits = header.strip_prefix(b"REDIS").or(header.strip_prefix(b"VALKEY"));
        let version = digits.and_then(|digits| parse(digits).ok()).ok_or(Error::NotADump)?;
        let dialect = Dialect::of_version(version)?;
        Ok(Self { input, version, dialect, database: 0, value: Value::Finished, has_ended: false })
    }

    /// Refuses an element or a listpack that is longer than this, rather than 1 GiB.
    pub fn with_limit(mut self, bytes: usize) -> Self {
        self.input.limit = bytes;
        self
    }

    /// How many bytes have been read.
    pub fn position(&self) -> u64 {
        self.input.consumed
    }

    pub fn into_inner(self) -> R {
        self.input.into_source()
    }

    /// The next part of the key that [`Self::next_item`] returned last.
    pub fn next_part(&mut self) -> Result<Option<Part>> {
        self.value.next(&mut self.input)
    }

    /// Skips what is left of the last key. Returns `None` at the end, if the checksum is right.
    pub fn next_item(&mut self) -> Result<Option<Item>> {
        while self.next_part()?.is_some() {}
        self.value = Value::Finished;
        let input = &mut self.input;
        let mut expires_at = None;
        while !self.has_ended {
            match input.byte()? {
                codes::AUX => {
                    return Ok(Some(Item::Aux { name: input.string()?, value: input.string()? }));
                }
                codes::LIBRARY => return Ok(Some(Item::Library(input.string()?))),
                codes::PRERELEASE_FUNCTION => return Err(Error::PrereleaseFunction),
                codes::MODULE_DATA => return Ok(Some(Item::ModuleData(skip_module(input)?))),
                codes::SELECT => self.database = input.number()?,
                codes::DEADLINE_IN_MILLIS => expires_at = Some(input.time()?.unwrap_or(0)),
                codes::DEADLINE_IN_SECONDS => {
                    expires_at = Some(u64::from(u32::from_le_bytes(input.array()?)) * 1000);
                }
                codes::FREQUENCY => input.byte().map(drop)?,
                codes::IDLE_TIME => skip_numbers(input, 1)?,
                codes::DATABASE_SIZE => skip_numbers(input, 2)?,
                codes::SLOT_INFO => skip_numbers(input, 3)?,
                codes::VALKEY_SLOT_IMPORT if self.dialect == Dialect::Valkey => {
                    input.skip_string()?;
                    let ranges = input.number()?;
                    skip_numbers(input, ranges.saturating_mul(2))?;
                }
                codes::END => {
                    let computed = input.take_checksum();
                    if self.version >= FIRST_VERSION_WITH_CHECKSUM
                        && !checksum::matches(input.array()?, computed)
                    {
                        return Err(Error::Checksum);
                    }
                    self.has_ended = true;
                }
                code => {
                    Value::check_type(code, self.dialect)?;
                    let (database, name) = (self.database, input.string()?);
                    let (kind, value) = Value::open(input, code)?;
                    self.value = value;
                    return Ok(Some(Item::Key(Key { database, name, kind, expires_at })));
                }
            }
        }
        Ok(None)
    }
}

fn skip_numbers(input: &mut Input<impl BufRead>, count: u64) -> Result<()> {
    (0..count).try_for_each(|_| input.number().map(drop))
}

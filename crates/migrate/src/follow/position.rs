//! How far a live import has come, as the target stores it.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Position {
    /// The source's address.
    pub source: String,
    /// `None` while a snapshot is loading.
    pub point: Option<Point>,
}

/// A place between two commands of the source's stream.
#[derive(Clone, Debug, PartialEq)]
pub struct Point {
    /// The source's replication id.
    pub history: String,
    pub offset: u64,
    /// The database that the stream has selected there.
    pub db: u32,
    /// How many things were not carried, which a restart must not forget.
    pub problems: u64,
}

impl Position {
    pub fn parse(text: &str) -> Option<Self> {
        let (source, point) = match text.split(' ').collect::<Vec<_>>()[..] {
            [source, "loading"] => (source, None),
            [source, history, "offset", offset, "db", db, "not-carried", problems] => {
                let (offset, db) = (offset.parse().ok()?, db.parse().ok()?);
                let (history, problems) = (history.into(), problems.parse().ok()?);
                (source, Some(Point { history, offset, db, problems }))
            }
            _ => return None,
        };
        Some(Self { source: source.into(), point })
    }
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let source = &self.source;
        match &self.point {
            None => write!(f, "{source} loading"),
            Some(Point { history, offset, db, problems }) => {
                write!(f, "{source} {history} offset {offset} db {db} not-carried {problems}")
            }
        }
    }
}

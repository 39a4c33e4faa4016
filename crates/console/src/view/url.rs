//! Addresses and forms. Names are bytes, and stay so both ways.

use std::fmt;

use commands::throughput::QueueId;
use maud::Render;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode, percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');
/// Far more than any form of ours has.
const MAX_PARAMS: usize = 10_000;

/// A query string, or the body of a form.
#[derive(Clone, Default)]
pub struct Params(Vec<(String, Vec<u8>)>);

impl Params {
    pub fn parse(encoded: &[u8]) -> Self {
        let decode = |text: &[u8]| {
            let spaced =
                Vec::from_iter(text.iter().map(|byte| if *byte == b'+' { b' ' } else { *byte }));
            Vec::from_iter(percent_decode(&spaced))
        };
        let pair = |pair: &[u8]| {
            let mut halves = pair.splitn(2, |byte| *byte == b'=').map(decode);
            Some((String::from_utf8(halves.next()?).ok()?, halves.next()?))
        };
        Self(encoded.split(|byte| *byte == b'&').take(MAX_PARAMS).filter_map(pair).collect())
    }

    pub fn pairs(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub fn all(&self, name: &str) -> Vec<&[u8]> {
        self.pairs().filter(|(other, _)| *other == name).map(|(_, value)| value).collect()
    }

    pub fn get(&self, name: &str) -> Option<&[u8]> {
        self.pairs().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    pub fn remove(&mut self, name: &str) {
        self.0.retain(|(other, _)| other != name);
    }

    /// Without the spaces around it. Empty if it is missing.
    pub fn text(&self, name: &str) -> String {
        String::from_utf8_lossy(self.get(name).unwrap_or_default()).trim().to_owned()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.text(name).parse().ok()
    }
}

#[derive(Clone)]
pub struct Url {
    path: &'static str,
    query: Params,
}

impl Url {
    pub fn new(path: &'static str) -> Self {
        Self::with_query(path, &Params::default())
    }

    pub fn with_query(path: &'static str, query: &Params) -> Self {
        Self { path, query: query.clone() }
    }

    pub fn of(path: &'static str, queue: &QueueId) -> Self {
        Self::new(path).with("db", queue.db.to_string()).with("key", &queue.key)
    }

    pub fn of_group(path: &'static str, queue: &QueueId, group: &[u8]) -> Self {
        Self::of(path, queue).with("group", group)
    }

    pub fn with(&self, name: &str, value: impl AsRef<[u8]>) -> Self {
        let mut url = self.without(name);
        url.query.0.push((name.to_owned(), value.as_ref().to_vec()));
        url
    }

    pub fn without(&self, name: &str) -> Self {
        let mut url = self.clone();
        url.query.remove(name);
        url
    }

    /// The same query, at another path.
    pub fn at(&self, path: &'static str) -> Self {
        Self::with_query(path, &self.query)
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.path)?;
        for (index, (name, value)) in self.query.pairs().enumerate() {
            let [name, value] = [name.as_bytes(), value].map(|it| percent_encode(it, ESCAPED));
            write!(f, "{}{name}={value}", if index == 0 { '?' } else { '&' })?;
        }
        Ok(())
    }
}

impl Render for Url {
    fn render_to(&self, buffer: &mut String) {
        self.to_string().render_to(buffer);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_comes_back_from_an_address_as_it_was() {
        let mut random = fastrand::Rng::with_seed(1);
        for length in 0..300 {
            let key = Vec::from_iter((0..length % 20).map(|_| random.u8(..)));
            let url = Url::new("/queue").with("key", &key).with("tab", "a+b &=").to_string();
            let query = Params::parse(url.split_once('?').unwrap().1.as_bytes());
            assert_eq!((query.get("key"), query.get("tab")), (Some(&*key), Some(&b"a+b &="[..])));
        }
    }
}

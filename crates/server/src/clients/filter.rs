//! Which clients a `CLIENT LIST` or a `CLIENT KILL` means.

use std::collections::BTreeSet;

use commands::{Args, Error, Result};

use super::Client;

#[derive(Clone, Default)]
pub(crate) struct Filter<'a> {
    /// The arguments that it was read from, to pass on to other nodes.
    pub arguments: &'a [&'a [u8]],
    ids: Option<BTreeSet<u64>>,
    kind: Option<Kind>,
    address: Option<&'a [u8]>,
    local_address: Option<&'a [u8]>,
    pub user: Option<&'a [u8]>,
    min_age_seconds: u64,
    /// Whether `CLIENT KILL` may close the connection that sent it.
    pub includes_caller: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Normal,
    Subscriber,
    /// Masters and replicas. No client matches, since nodes do not use each other's client ports.
    Replication,
}

impl<'a> Filter<'a> {
    pub fn for_list(mut args: Args<'a>) -> Result<Self> {
        let mut filter = Self { arguments: args.rest(), ..Self::default() };
        if args.rest().len() == 2 && args.flag("TYPE") {
            filter.kind = Some(Kind::parse(args.take()?)?);
        } else if args.rest().len() >= 2 && args.flag("ID") {
            let ids = args.rest().iter().map(|id| resp::parse_integer(id).map(|id| id as u64));
            filter.ids = Some(
                ids.collect::<Option<_>>().ok_or_else(|| Error::new("ERR Invalid client ID"))?,
            );
        } else {
            args.finish()?;
        }
        Ok(filter)
    }

    pub fn for_kill(mut args: Args<'a>) -> Result<Self> {
        let mut filter = Self { arguments: args.rest(), ..Self::default() };
        if let [address] = args.rest() {
            return Ok(Self { address: Some(address), includes_caller: true, ..filter });
        }
        let positive = |text| resp::parse_integer(text).filter(|it| *it > 0).map(i64::unsigned_abs);
        while !args.is_empty() {
            if let Some(id) = args.option("ID") {
                let id = positive(id)
                    .ok_or_else(|| Error::new("ERR client-id should be greater than 0"))?;
                filter.ids = Some([id].into());
            } else if let Some(age) = args.option("MAXAGE") {
                resp::parse_integer(age)
                    .ok_or_else(|| Error::new("ERR maxage is not an integer or out of range"))?;
                filter.min_age_seconds = positive(age)
                    .ok_or_else(|| Error::new("ERR maxage should be greater than 0"))?;
            } else if let Some(kind) = args.option("TYPE") {
                filter.kind = Some(Kind::parse(kind)?);
            } else if let Some(address) = args.option("ADDR") {
                filter.address = Some(address);
            } else if let Some(address) = args.option("LADDR") {
                filter.local_address = Some(address);
            } else if let Some(user) = args.option("USER") {
                filter.user = Some(user);
            } else {
                filter.includes_caller = match args.option("SKIPME") {
                    Some(answer) if answer.eq_ignore_ascii_case(b"YES") => false,
                    Some(answer) if answer.eq_ignore_ascii_case(b"NO") => true,
                    _ => return Err(Error::syntax()),
                };
            }
        }
        Ok(filter)
    }

    pub fn matches(&self, client: &Client) -> bool {
        let kind = || if client.is_subscriber() { Kind::Subscriber } else { Kind::Normal };
        self.ids.as_ref().is_none_or(|ids| ids.contains(&client.id))
            && self.kind.is_none_or(|wanted| wanted == kind())
            && self.address.is_none_or(|it| it == client.peer.to_string().as_bytes())
            && self.local_address.is_none_or(|it| it == client.local_address.to_string().as_bytes())
            && self.user.is_none_or(|it| it == client.state.lock().user())
            && client.connected_at.elapsed().as_secs() >= self.min_age_seconds
    }
}

impl Kind {
    fn parse(name: &[u8]) -> Result<Self> {
        match name.to_ascii_lowercase().as_slice() {
            b"normal" => Ok(Self::Normal),
            b"pubsub" => Ok(Self::Subscriber),
            b"master" | b"replica" | b"slave" => Ok(Self::Replication),
            _ => Err(Error::quoting("ERR Unknown client type '{}'", &[name])),
        }
    }
}

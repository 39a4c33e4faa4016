//! The replies of the `ACL` subcommands that change nothing.

use resp::Reply;

use super::user::{Selector, User};
use super::{Rights, Users};
use crate::args::is_keyword;
use crate::{Args, Error, Result, introspection, table};

/// Redis's. Those of the types that are missing here are empty, so that rules carry over.
#[rustfmt::skip]
pub(super) const CATEGORIES: &[&str] = &[
    "keyspace", "read", "write", "set", "sortedset", "list", "hash", "string", "array", "bitmap",
    "hyperloglog", "geo", "stream", "pubsub", "admin", "fast", "slow", "blocking", "dangerous",
    "connection", "transaction", "scripting",
];

/// `ACL CAT`.
pub fn categories(args: Args, reply: &mut Reply) -> Result<()> {
    let names = match args.rest() {
        [] => CATEGORIES.to_vec(),
        [name] => {
            let category = CATEGORIES.iter().find(|category| is_keyword(name, category));
            let unknown = || Error::quoting("ERR Unknown category '{}'", &[name]);
            introspection::commands_in(category.ok_or_else(unknown)?)
        }
        _ => return Err(Error::subcommand_syntax(args.whole())),
    };
    reply.array(names.len());
    names.into_iter().for_each(|name| reply.bulk(name));
    Ok(())
}

/// `ACL DRYRUN`.
pub fn dry_run(users: &Users, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, words) = (args.take()?, args.rest());
    let user = users.get(name).ok_or_else(|| Error::quoting("ERR User '{}' not found", &[name]))?;
    table::resolve(words).map_err(|_| Error::quoting("ERR Command '{}' not found", &words[..1]))?;
    match Rights::of(user).check(table::lookup(words)?.0, words) {
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(denial.in_full()),
    }
    Ok(())
}

impl User {
    /// The reply to `ACL GETUSER`.
    pub fn describe(&self, reply: &mut Reply) {
        reply.map(6);
        reply.bulk("flags");
        reply.set(self.flags().count());
        self.flags().for_each(|flag| reply.bulk(flag));
        reply.bulk("passwords");
        reply.array(self.passwords.len());
        self.passwords.iter().for_each(|hash| reply.bulk(hash));
        self.root.describe(reply);
        reply.bulk("selectors");
        reply.array(self.selectors.len());
        for selector in &self.selectors {
            reply.map(3);
            selector.describe(reply);
        }
    }

    /// Its line of `ACL LIST`.
    pub fn as_rules(&self) -> Vec<u8> {
        let mut words = vec![b"user".to_vec(), self.name.clone()];
        words.extend(self.flags().map(Vec::from));
        words.extend(self.passwords.iter().map(|hash| prefixed("#", hash)));
        words.push(self.root.as_rules());
        words.extend(self.selectors.iter().map(|it| [b"(", &*it.as_rules(), b")"].concat()));
        words.join(&b' ')
    }

    fn flags(&self) -> impl Iterator<Item = &'static str> {
        let sanitizing =
            if self.skips_sanitizing { "skip-sanitize-payload" } else { "sanitize-payload" };
        let state = if self.enabled { "on" } else { "off" };
        [Some(state), self.no_password.then_some("nopass"), Some(sanitizing)].into_iter().flatten()
    }
}

impl Selector {
    fn describe(&self, reply: &mut Reply) {
        for (name, rules) in [
            ("commands", self.command_rules()),
            ("keys", self.key_rules()),
            ("channels", self.channel_rules()),
        ] {
            reply.bulk(name);
            reply.bulk(rules.join(&b' '));
        }
    }

    fn as_rules(&self) -> Vec<u8> {
        let reset = Vec::from_iter((!self.all_channels).then(|| b"resetchannels".to_vec()));
        [self.key_rules(), reset, self.channel_rules(), self.command_rules()].concat().join(&b' ')
    }

    fn command_rules(&self) -> Vec<Vec<u8>> {
        let rule = |allows, target: &[u8]| prefixed(if allows { "+" } else { "-" }, target);
        let rules = self.commands.iter().map(|it| rule(it.allows, &it.target));
        [rule(self.all_commands, b"@all")].into_iter().chain(rules).collect()
    }

    fn key_rules(&self) -> Vec<Vec<u8>> {
        let rules = self.keys.iter().map(|key| match (key.read, key.write) {
            (true, true) => prefixed("~", &key.pattern),
            (true, false) => prefixed("%R~", &key.pattern),
            (false, _) => prefixed("%W~", &key.pattern),
        });
        rules.chain(self.all_keys.then(|| b"~*".to_vec())).collect()
    }

    fn channel_rules(&self) -> Vec<Vec<u8>> {
        let rules = self.channels.iter().map(|pattern| prefixed("&", pattern));
        rules.chain(self.all_channels.then(|| b"&*".to_vec())).collect()
    }
}

fn prefixed(prefix: &str, text: &[u8]) -> Vec<u8> {
    [prefix.as_bytes(), text].concat()
}

//! Shows a user, for `ACL GETUSER` and `ACL LIST`.

use resp::Reply;

use super::{Selector, User};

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

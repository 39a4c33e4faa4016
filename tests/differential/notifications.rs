//! Hears the keyspace notifications that every family's commands cause.

use testkit::{Client, Value, ValueExt};

use crate::case::Command;

/// What a case turns on. Between them, the partial ones tell any two classes apart.
pub const SETTINGS: &[&str] = &["", "EAnoc", "EAnoc", "KEAnoc", "Kg$lsn", "Eg$hzo", "Eglhtc"];

/// A message here follows all the notifications of a pipeline.
const END: &str = "__key-end";

pub struct Listener(Client);

impl Listener {
    pub fn new(mut client: Client) -> Self {
        assert_eq!(client.run("PSUBSCRIBE __key*").items()[2].integer(), 1);
        Self(client)
    }

    /// The channels and messages since the last call, once `sender` has run `commands`.
    pub fn heard_after(&mut self, commands: &[&Command], sender: &mut Client) -> Vec<Value> {
        sender.call(&["PUBLISH", END, ""]);
        let messages = std::iter::repeat_with(|| self.0.receive().items()[2..].to_vec());
        let mut heard: Vec<_> = messages.take_while(|it| it[0].bytes() != END.as_bytes()).collect();
        // Whether an approximate trim removes anything depends on how the entries are stored.
        if commands.iter().any(|command| command.iter().any(|word| word == "~")) {
            heard.retain(|message| !message.iter().any(|it| it.bytes().ends_with(b"xtrim")));
        }
        heard.into_iter().map(Value::Array).collect()
    }
}

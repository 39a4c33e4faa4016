//! Turns a command that a source sends to its replicas into commands that a client may send.

use commands::DATABASES;

use crate::client::{Words, words};

#[derive(Debug, PartialEq)]
pub enum Meaning {
    Commands(Vec<Words>),
    Select(u32),
    /// `MULTI`, and `EXEC`.
    Begin,
    End,
}

/// Something that rewriting loses.
#[derive(Debug, PartialEq)]
pub enum Loss {
    /// A write to a database that raftmq lacks.
    FarDatabase,
    RandomScript,
}

/// `counts_reads` is false for Redis 7.0 and 7.2, which do not replicate a group's `entries-read`.
pub fn rewrite(mut command: Words, db: u32, counts_reads: bool) -> (Meaning, Option<Loss>) {
    let name = command.first().map(|name| name.to_ascii_uppercase()).unwrap_or_default();
    let (mut commands, mut loss) = (Vec::new(), None);
    match (&name[..], &command[command.len().min(1)..]) {
        (b"MULTI", _) => return (Meaning::Begin, None),
        (b"EXEC", _) => return (Meaning::End, None),
        (b"SELECT", [db]) => {
            let db = resp::parse_integer(db).and_then(|db| db.try_into().ok());
            return (Meaning::Select(db.unwrap_or(u32::MAX)), None);
        }
        // A published message is for the source's subscribers, and is no data.
        (b"" | b"PING" | b"REPLCONF" | b"PUBLISH" | b"SPUBLISH", _) => {}
        (b"FLUSHALL" | b"FUNCTION" | b"SCRIPT" | b"SWAPDB", _) => commands.push(command),
        _ if db >= DATABASES.into() => loss = Some(Loss::FarDatabase),
        (b"XADD" | b"XTRIM", _) => {
            drop_limit(&mut command);
            commands.push(command);
        }
        // The claim that stands for a read moves the cursor, so the count that the group has is
        // stale. Setting the cursor again makes raftmq work the lag out instead.
        (b"XCLAIM", [key, group, _, _, id, .., last, cursor])
            if !counts_reads && last.eq_ignore_ascii_case(b"LASTID") && id == cursor =>
        {
            let forget = words!["XGROUP", "SETID", key, group, cursor];
            commands = vec![command, forget];
        }
        // Redis 6.2 can be set to replicate a script itself, and calls it by its hash from then on.
        (b"EVAL", [script, ..]) => {
            loss = is_random(script).then_some(Loss::RandomScript);
            commands = vec![words!["SCRIPT", "LOAD", script], command];
        }
        _ => commands.push(command),
    }
    (Meaning::Commands(commands), loss)
}

/// raftmq's `math.random` gives other numbers than Redis's.
fn is_random(script: &[u8]) -> bool {
    script.windows(b"math.random".len()).any(|it| it == b"math.random")
}

/// A source makes an approximate trim exact, but leaves its `LIMIT`, which a client may not send.
fn drop_limit(command: &mut Words) {
    let mut at = 2;
    while let Some(word) = command.get(at) {
        at += match &word.to_ascii_uppercase()[..] {
            b"NOMKSTREAM" | b"KEEPREF" | b"DELREF" | b"ACKED" => 1,
            b"MAXLEN" | b"MINID" => match command.get(at + 1).map(Vec::as_slice) {
                Some(b"=" | b"~") => 3,
                _ => 2,
            },
            b"IDMPAUTO" => 2,
            b"IDMP" => 3,
            b"LIMIT" => {
                command.drain(at..command.len().min(at + 2));
                0
            }
            _ => return,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(line: &str, db: u32) -> (String, Option<Loss>) {
        let (meaning, loss) = rewrite(line.split(' ').map(Vec::from).collect(), db, false);
        let Meaning::Commands(commands) = meaning else { return (format!("{meaning:?}"), loss) };
        let lines: Vec<_> = commands.iter().map(|command| command.join(&b' ')).collect();
        (String::from_utf8(lines.join(&b';')).unwrap(), loss)
    }

    #[test]
    fn the_limit_of_a_trim_goes_but_a_field_of_that_name_stays() {
        assert_eq!(
            rewritten("xadd LIMIT maxlen = 5 limit 9 IDMP p LIMIT 1-1 LIMIT 3 IDMP 4", 0),
            ("xadd LIMIT maxlen = 5 IDMP p LIMIT 1-1 LIMIT 3 IDMP 4".into(), None)
        );
        assert_eq!(rewritten("XTRIM s MINID = 5 LIMIT", 0), ("XTRIM s MINID = 5".into(), None));
    }

    #[test]
    fn only_what_concerns_every_database_passes_from_one_that_raftmq_lacks() {
        assert_eq!(rewritten("SET a 1", 16), (String::new(), Some(Loss::FarDatabase)));
        assert_eq!(rewritten("FLUSHALL", 16), ("FLUSHALL".into(), None));
        assert_eq!(rewritten("ping", 16), (String::new(), None));
    }
}

//! `CONFIG`. Clients and frameworks use it to check that the server will keep their data, and to
//! turn on keyspace notifications. A node's own settings are its flags.

use std::collections::BTreeSet;

use resp::Reply;

use crate::command::{Args, Command, Context, DATABASES, Events, Flags, Handler, Secrets};
use crate::error::{Error, Result};
use crate::glob;
use crate::limits::MAX_TRACKED_KEYS;

const NOTIFICATIONS: &str = "notify-keyspace-events";
pub(crate) const COMMANDS: &[Command] = &[Command {
    name: "config",
    arity: -2,
    summary: "Shows the settings that clients ask about.",
    handler: Handler::Subcommands(&[
        Command {
            name: "config|get",
            arity: -3,
            flags: Flags::OPERATOR,
            syntax: "parameter [parameter ...]",
            summary: "Gives the settings that match any of the patterns.",
            handler: Handler::Data(get),
            ..Command::DEFAULT
        },
        Command {
            name: "config|set",
            arity: -4,
            flags: Flags::OPERATOR.union(Flags::ON_LEADER),
            secrets: Secrets::From(3),
            syntax: "parameter value [parameter value ...]",
            summary: "Sets notify-keyspace-events for the whole cluster. No other setting can change.",
            handler: Handler::Data(set),
            ..Command::DEFAULT
        },
        Command::help("config|help"),
    ]),
    ..Command::DEFAULT
}];

/// The settings of Redis for which raftmq has a truthful value, the same on every node.
fn settings(notifications: Events, is_sharded: bool) -> [(&'static str, Vec<u8>); 11] {
    [
        ("appendfsync", "always".into()),
        ("appendonly", "yes".into()),
        ("cluster-enabled", if is_sharded { "yes" } else { "no" }.into()),
        ("databases", DATABASES.to_string().into()),
        ("maxmemory", "0".into()),
        ("maxmemory-policy", "noeviction".into()),
        (NOTIFICATIONS, notifications.letters()),
        ("proto-max-bulk-len", resp::MAX_ARGUMENT_BYTES.to_string().into()),
        ("save", "".into()),
        ("timeout", "0".into()),
        ("tracking-table-max-keys", MAX_TRACKED_KEYS.to_string().into()),
    ]
}

/// As in Redis, a setting that was asked for by name comes back spelled as it was asked for.
fn get(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let (map, mut pairs) = (reply.open_array(), 0);
    for (name, value) in settings(ctx.notifications()?, ctx.is_sharded()?) {
        let mut asked = args
            .rest()
            .iter()
            .filter(|it| glob::matches(&it.to_ascii_lowercase(), name.as_bytes()));
        if let Some(asked) = asked.next() {
            reply.bulk(if asked.eq_ignore_ascii_case(name.as_bytes()) {
                asked
            } else {
                name.as_bytes()
            });
            reply.bulk(value);
            pairs += 1;
        }
    }
    reply.close_map(map, pairs);
    Ok(())
}

/// Setting anything else to the value that it has succeeds, since start-up scripts do that.
fn set(ctx: &mut Context, args: Args, reply: &mut Reply) -> Result<()> {
    let (pairs, []) = args.rest().as_chunks() else { return Err(Error::syntax()) };
    // The old notifications are not read, so that they can be replaced even if they are malformed.
    let (settings, mut seen) = (settings(Events::empty(), false), BTreeSet::new());
    for [asked, wanted] in pairs {
        let failed = |cause: &str| {
            Error::quoting(
                "ERR CONFIG SET failed (possibly related to argument '{}') - {}",
                &[asked, cause.as_bytes()],
            )
        };
        let Some((name, value)) =
            settings.iter().find(|(name, _)| asked.eq_ignore_ascii_case(name.as_bytes()))
        else {
            return Err(Error::quoting(
                "ERR Unknown option or number of arguments for CONFIG SET - '{}'",
                &[asked],
            ));
        };
        if !seen.insert(name) {
            return Err(failed("duplicate parameter"));
        } else if *name == NOTIFICATIONS {
            ctx.set_notifications(Events::parse(wanted).map_err(failed)?)?;
        } else if !wanted.eq_ignore_ascii_case(value) {
            return Err(failed("can't set immutable config"));
        }
    }
    reply.ok();
    Ok(())
}

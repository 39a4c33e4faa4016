//! Users, and what each may do.
//!
//! Users are part of the replicated state. Every run names its [`Caller`], and each command is
//! judged where it executes, against the state that it sees. So a change holds from its place in
//! the log on: for scripts, transactions and waiters too, and at no cost in round trips. The
//! commands that a server answers itself are judged against its node's copy, [`Users`].

mod describe;
mod needs;
mod registry;
mod rights;
mod rules;
mod user;

pub use self::describe::{categories, dry_run};
pub use self::registry::{Caller, Users};
pub(crate) use self::registry::{Guard, delete_users, set_user};
pub use self::rights::{Denial, Rights};
pub use self::user::{DEFAULT_USER, PasswordHash, User};
use crate::connection::ConnectionCommand;
use crate::table::{Command, Flags, Handler, Keys, help};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Acl {
    Cat,
    DelUser,
    DryRun,
    GenPass,
    GetUser,
    List,
    SetUser,
    Users,
    WhoAmI,
}

const ADMIN: Flags = Flags::ADMIN.union(Flags::DANGEROUS);

pub(crate) const COMMANDS: &[Command] = &[Command {
    name: "acl",
    arity: -2,
    flags: Flags::empty(),
    keys: Keys::None,
    syntax: "",
    summary: "Shows and changes the cluster's users.",
    handler: Handler::Subcommands(SUBCOMMANDS),
}];

const SUBCOMMANDS: &[Command] = &[
    Command {
        name: "acl|cat",
        arity: -2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "[category]",
        summary: "Names the categories, or the commands in one.",
        handler: Handler::Connection(ConnectionCommand::Acl(Acl::Cat)),
    },
    Command {
        name: "acl|deluser",
        arity: -3,
        flags: ADMIN,
        keys: Keys::None,
        syntax: "username [username ...]",
        summary: "Deletes users, and closes their connections on every node.",
        handler: Handler::Connection(ConnectionCommand::Acl(Acl::DelUser)),
    },
    Command {
        name: "acl|dryrun",
        arity: -4,
        flags: ADMIN,
        keys: Keys::None,
        syntax: "username command [arg [arg ...]]",
        summary: "Says whether a user may run a command, without running it.",
        handler: Handler::Connection(ConnectionCommand::Acl(Acl::DryRun)),
    },
    Command {
        name: "acl|genpass",
        arity: -2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "[bits]",
        summary: "Makes up a password, of 256 random bits unless told otherwise.",
        handler: Handler::Connection(ConnectionCommand::Acl(Acl::GenPass)),
    },
    Command {
        name: "acl|getuser",
        arity: 3,
        flags: ADMIN,
        keys: Keys::None,
        syntax: "username",
        summary: "Describes one user.",
        handler: Handler::Connection(ConnectionCommand::Acl(Acl::GetUser)),
    },
    Command {
        name: "acl|list",
        arity: 2,
        flags: ADMIN,
        keys: Keys::None,
        syntax: "",
        summary: "Gives each user as the rules that would make it.",
        handler: Handler::Connection(ConnectionCommand::Acl(Acl::List)),
    },
    Command {
        name: "acl|setuser",
        arity: -3,
        flags: ADMIN,
        keys: Keys::None,
        syntax: "username [rule [rule ...]]",
        summary: "Makes or changes a user, for the whole cluster and for good.",
        handler: Handler::Connection(ConnectionCommand::Acl(Acl::SetUser)),
    },
    Command {
        name: "acl|users",
        arity: 2,
        flags: ADMIN,
        keys: Keys::None,
        syntax: "",
        summary: "Names the users.",
        handler: Handler::Connection(ConnectionCommand::Acl(Acl::Users)),
    },
    Command {
        name: "acl|whoami",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Names this connection's user.",
        handler: Handler::Connection(ConnectionCommand::Acl(Acl::WhoAmI)),
    },
    Command {
        name: "acl|help",
        arity: 2,
        flags: Flags::empty(),
        keys: Keys::None,
        syntax: "",
        summary: "Lists the subcommands.",
        handler: Handler::Pure(help),
    },
];

#[cfg(test)]
mod tests {
    use super::describe::CATEGORIES;
    use crate::introspection::categories_of;
    use crate::table::{FAMILIES, Handler, Keys};

    /// A row that forgot its keys would be open to every user who may run it.
    #[test]
    fn every_row_declares_its_keys_and_has_categories_that_rules_can_name() {
        let commands = FAMILIES.iter().flat_map(|(_, commands)| *commands);
        let rows = commands.flat_map(|command| match command.handler {
            Handler::Subcommands(rows) => rows,
            _ => std::slice::from_ref(command),
        });
        for row in rows {
            let names_a_key = row.syntax.split([' ', '[', ']']).any(|word| word == "key");
            assert!(!names_a_key || row.keys != Keys::None, "{}", row.name);
            let categories = categories_of(row.name.as_bytes()).unwrap();
            assert!(categories.iter().all(|it| CATEGORIES.contains(it)), "{}", row.name);
        }
    }
}

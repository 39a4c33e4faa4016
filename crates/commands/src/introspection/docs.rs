//! One command's part of the reply to `COMMAND DOCS`, from which redis-cli makes its hints.

use resp::Reply;

use super::syntax::{self, Argument, Shape};
use crate::command::Row;

/// Writes the command's name, and the map that describes it.
pub(super) fn write(row: &Row, reply: &mut Reply) {
    let arguments = syntax::parse(row.syntax).unwrap_or_default();
    let subcommands = row.subcommands().count();
    reply.bulk(row.name);
    reply.map(2 + usize::from(!arguments.is_empty()) + usize::from(subcommands > 0));
    write_field("summary", row.summary, reply);
    write_field("group", row.family, reply);
    write_arguments(&arguments, reply);
    if subcommands > 0 {
        reply.bulk("subcommands");
        reply.map(subcommands);
        row.subcommands().for_each(|subcommand| write(subcommand, reply));
    }
}

/// Writes the `arguments` field, unless there are none.
fn write_arguments(arguments: &[Argument], reply: &mut Reply) {
    if !arguments.is_empty() {
        reply.bulk("arguments");
        reply.array(arguments.len());
        arguments.iter().for_each(|argument| write_argument(argument, reply));
    }
}

fn write_argument(argument: &Argument, reply: &mut Reply) {
    let (kind, parts) = match &argument.shape {
        Shape::TokenOnly => ("pure-token", &[][..]),
        Shape::Value("key") => ("key", &[][..]),
        Shape::Value(_) => ("string", &[][..]),
        Shape::Block(parts) => ("block", &parts[..]),
        Shape::OneOf(parts) => ("oneof", &parts[..]),
    };
    let flags = [
        ("optional", argument.optional),
        ("multiple", argument.multiple),
        ("multiple_token", argument.multiple_token),
    ];
    let flags: Vec<_> = flags.into_iter().filter(|(_, set)| *set).collect();
    let optional_fields =
        [kind == "key", argument.token.is_some(), !flags.is_empty(), !parts.is_empty()];

    reply.map(2 + optional_fields.into_iter().filter(|present| *present).count());
    write_field("name", &argument.name(), reply);
    write_field("type", kind, reply);
    if kind == "key" {
        reply.bulk("key_spec_index");
        reply.integer(0);
    }
    if let Some(token) = argument.token {
        write_field("token", token, reply);
    }
    if !flags.is_empty() {
        reply.bulk("flags");
        reply.set(flags.len());
        flags.iter().for_each(|(flag, _)| reply.simple(flag));
    }
    write_arguments(parts, reply);
}

fn write_field(name: &str, value: &str, reply: &mut Reply) {
    reply.bulk(name);
    reply.bulk(value);
}

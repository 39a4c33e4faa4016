//! `ACL CAT` and `ACL DRYRUN`.

use resp::Reply;

use crate::command::{Args, Categories, Rights, Table};
use crate::error::{Error, Result};
use crate::user::Users;

/// `ACL CAT`.
pub fn categories(table: &Table, args: Args, reply: &mut Reply) -> Result<()> {
    let names = match args.rest() {
        [] => Categories::all().names(),
        [name] => {
            let unknown = || Error::quoting("ERR Unknown category '{}'", &[name]);
            let category = Categories::named(name).ok_or_else(unknown)?;
            let rows = table.rows().filter(|row| row.categories.contains(category));
            rows.map(|row| row.name.to_owned()).collect()
        }
        _ => return Err(Error::subcommand_syntax(args.whole())),
    };
    reply.array(names.len());
    names.into_iter().for_each(|name| reply.bulk(name));
    Ok(())
}

/// `ACL DRYRUN`.
pub fn dry_run(table: &Table, users: &Users, mut args: Args, reply: &mut Reply) -> Result<()> {
    let (name, words) = (args.take()?, args.rest());
    let user = users.get(name).ok_or_else(|| Error::quoting("ERR User '{}' not found", &[name]))?;
    table.resolve(words).map_err(|_| Error::quoting("ERR Command '{}' not found", &words[..1]))?;
    match Rights::of(user).check(table.lookup(words)?.0, words) {
        Ok(()) => reply.ok(),
        Err(denial) => reply.bulk(denial.in_full()),
    }
    Ok(())
}

//! `ACL`, and what a change of users means for a connection.

use cluster::Run;
use commands::acl::{self, Acl, DEFAULT_USER};
use commands::pubsub::Space;
use commands::{Args, Error};
use resp::{Reply, Request};
use tracing::info;

use super::local::Refusal;
use super::{Connection, End};
use crate::{relay, secrets};

const DEFAULT_PASSWORD_BITS: i64 = 256;
const MAX_PASSWORD_BITS: i64 = 4096;

impl Connection {
    pub(super) async fn acl(&mut self, subcommand: Acl, mut args: Args<'_>) -> Result<(), Refusal> {
        if matches!(subcommand, Acl::DryRun | Acl::GetUser | Acl::List | Acl::Users) {
            self.shared.node.catch_up().await?;
        }
        let users = self.shared.users.borrow().clone();
        let (shared, reply) = (&self.shared, &mut self.reply);
        match subcommand {
            Acl::Cat => acl::categories(args, reply)?,
            Acl::DelUser | Acl::SetUser => self.change_users(subcommand, args).await?,
            Acl::DryRun => acl::dry_run(&users, args, reply)?,
            Acl::GenPass => generate_password(args, reply)?,
            Acl::GetUser => match users.get(args.take()?) {
                Some(user) => shared.as_seen_here(user).describe(reply),
                None => reply.null(),
            },
            Acl::List => {
                reply.array(users.all().len());
                users.all().for_each(|user| reply.bulk(shared.as_seen_here(user).as_rules()));
            }
            Acl::Users => {
                reply.array(users.all().len());
                users.all().for_each(|user| reply.bulk(&user.name));
            }
            Acl::WhoAmI => reply.bulk(self.session.card.facts.lock().user()),
        }
        Ok(())
    }

    /// Whether its user is still there, and may still have all its subscriptions.
    pub(super) fn is_in_good_standing(&self) -> bool {
        let Some(rights) = self.shared.rights_of(&self.session.card) else {
            return !self.session.is_authenticated();
        };
        let Some(subscriber) = &self.subscriber else { return true };
        Space::ALL.into_iter().all(|space| {
            let mut names = subscriber.names(space).iter();
            names.all(|name| rights.may_listen(name, space == Space::Patterns))
        })
    }

    async fn change_users(&mut self, subcommand: Acl, args: Args<'_>) -> Result<(), Refusal> {
        if subcommand == Acl::SetUser && self.shared.config.password.is_some() {
            check_own_password_stays(args.rest())?;
        }
        let (node, card) = (&self.shared.node, &self.session.card);
        let commands = Request::new(args.whole()).frame().clone();
        let run = Run { db: 0, protocol: self.reply.protocol(), commands, on_leader: true };

        // A client that deletes its own user gets its reply first.
        card.facts.lock().is_changing_users = true;
        let outcome = node.execute_as(self.session.caller(), run, std::future::pending()).await;
        if outcome.as_ref().is_ok_and(|outcome| !outcome.replies.starts_with(b"-")) {
            // The commands that a server answers itself are judged by its node's copy.
            relay::ask_all(&self.shared, Request::new(&[relay::CATCH_UP]).frame()).await;
            let names = if subcommand == Acl::SetUser { &args.rest()[..1] } else { args.rest() };
            let names = names.iter().map(|name| secrets::user_name(name));
            let (names, by) =
                (Vec::from_iter(names).join(&b' '), card.facts.lock().user().to_vec());
            let (users, by) = (names[..names.len().min(256)].escape_ascii(), by.escape_ascii());
            let verb = if subcommand == Acl::SetUser { "set" } else { "deleted" };
            info!(%users, %by, peer = %card.peer, "{verb} users");
        }
        card.facts.lock().is_changing_users = false;

        self.reply.raw(&outcome?.replies);
        if self.is_in_good_standing() { Ok(()) } else { Err(End::Quit.into()) }
    }
}

/// Refuses the rules that would seem to take `--password` away, and would not.
fn check_own_password_stays(words: &[&[u8]]) -> commands::Result<()> {
    let [DEFAULT_USER, rules @ ..] = words else { return Ok(()) };
    let drops_passwords = |rule: &&&[u8]| {
        ["nopass", "resetpass", "reset"].iter().any(|it| rule.eq_ignore_ascii_case(it.as_bytes()))
    };
    rules.iter().find(drops_passwords).map_or(Ok(()), |rule| {
        Err(Error::quoting(
            "ERR Error in ACL SETUSER modifier '{}': The default user keeps the password from \
             --password. Change that flag, or turn the user off",
            &[rule],
        ))
    })
}

fn generate_password(mut args: Args, reply: &mut Reply) -> commands::Result<()> {
    let bits = match args.rest() {
        [] => DEFAULT_PASSWORD_BITS,
        [_] => args.take_integer()?,
        _ => return Err(Error::subcommand_syntax(args.whole())),
    };
    if !(1..=MAX_PASSWORD_BITS).contains(&bits) {
        return Err(Error::new(format!(
            "ERR ACL GENPASS argument must be the number of bits for the output password, a \
             positive number up to {MAX_PASSWORD_BITS}"
        )));
    }
    let mut digits = vec![0; (bits as usize).div_ceil(4)];
    tls::fill_randomly(&mut digits).map_err(|error| Error::new(format!("ERR {error}")))?;
    digits.iter_mut().for_each(|digit| *digit = b"0123456789abcdef"[usize::from(*digit % 16)]);
    reply.bulk(digits);
    Ok(())
}

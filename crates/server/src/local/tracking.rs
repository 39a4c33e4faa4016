//! `CLIENT TRACKING` and its kin.

use bytes::Bytes;
use commands::table::Command;
use commands::{Args, Error};

use super::client::take_switch;
use crate::background::redirect;
use crate::connection::{Answered, Connection, Port, Tracking, TrackingMode};
use crate::relay;

const MAX_PREFIXES: usize = 1000;
const MAX_PREFIX_BYTES: usize = 1 << 10;

pub(super) const COMMANDS: &[Command] = &[
    Command {
        name: "client|caching",
        arity: 3,
        syntax: "<YES | NO>",
        summary: "Says whether the next command's keys are tracked, under OPTIN or OPTOUT.",
        handler: local!(caching),
        ..Command::DEFAULT
    },
    Command {
        name: "client|getredir",
        arity: 2,
        summary: "Gives the id of the client that gets this one's invalidations.",
        handler: local!(get_redirect),
        ..Command::DEFAULT
    },
    Command {
        name: "client|tracking",
        arity: -3,
        syntax: "<ON | OFF> [REDIRECT client-id] [PREFIX prefix [PREFIX prefix ...]] [BCAST] [OPTIN] [OPTOUT] [NOLOOP]",
        summary: "Asks to be told when keys change, through any node.",
        handler: local!(async tracking),
        ..Command::DEFAULT
    },
    Command {
        name: "client|trackinginfo",
        arity: 2,
        summary: "Describes this connection's tracking.",
        handler: local!(describe),
        ..Command::DEFAULT
    },
];

#[derive(Default)]
struct Options<'a> {
    redirect: Option<u64>,
    prefixes: Vec<&'a [u8]>,
    broadcast: bool,
    opt_in: bool,
    opt_out: bool,
    no_loop: bool,
}

impl<'a> Options<'a> {
    fn parse(mut args: Args<'a>) -> commands::Result<Self> {
        let mut options = Self::default();
        while !args.is_empty() {
            if let Some(id) = args.option("REDIRECT") {
                if options.redirect.is_some() {
                    return Err(Error::new(
                        "ERR A client can only redirect to a single other client",
                    ));
                }
                options.redirect =
                    Some(resp::parse_integer(id).ok_or_else(Error::not_an_integer)? as u64);
            } else if let Some(prefix) = args.option("PREFIX") {
                options.prefixes.push(prefix);
            } else {
                *match () {
                    () if args.flag("BCAST") => &mut options.broadcast,
                    () if args.flag("OPTIN") => &mut options.opt_in,
                    () if args.flag("OPTOUT") => &mut options.opt_out,
                    () if args.flag("NOLOOP") => &mut options.no_loop,
                    () => return Err(Error::syntax()),
                } = true;
            }
        }
        Ok(options)
    }

    /// The mode that they ask for, if it may follow the `current` one.
    fn mode(&self, current: Option<TrackingMode>) -> commands::Result<TrackingMode> {
        use TrackingMode::{Broadcast, OptIn, OptOut, Reads};
        let switching = |what: &str| {
            format!(
                "You can't switch {what} before disabling tracking for this client, and then \
                 re-enabling it with a different mode."
            )
        };
        let problem = match (self.broadcast, self.opt_in, self.opt_out) {
            (false, ..) if !self.prefixes.is_empty() => {
                "PREFIX option requires BCAST mode to be enabled".into()
            }
            _ if current.is_some_and(|mode| (mode == Broadcast) != self.broadcast) => {
                switching("BCAST mode on/off")
            }
            (true, false, false) => return Ok(Broadcast),
            (true, ..) => "OPTIN and OPTOUT are not compatible with BCAST".into(),
            (_, true, true) => "You can't specify both OPTIN mode and OPTOUT mode".into(),
            (_, true, _) if current != Some(OptOut) => return Ok(OptIn),
            (_, _, true) if current != Some(OptIn) => return Ok(OptOut),
            (_, false, false) => return Ok(Reads),
            _ => switching("OPTIN/OPTOUT mode"),
        };
        Err(Error::new(format!("ERR {problem}")))
    }

    fn check_prefixes(&self, current: Option<&Tracking>) -> commands::Result<()> {
        let existing = || current.into_iter().flat_map(|it| &it.prefixes).map(|it| &it[..]);
        if existing().count() + self.prefixes.len() > MAX_PREFIXES
            || self.prefixes.iter().any(|it| it.len() > MAX_PREFIX_BYTES)
        {
            let limits = format!("{MAX_PREFIXES} prefixes, of {MAX_PREFIX_BYTES} bytes each");
            return Err(Error::new(format!("ERR a client may track at most {limits}")));
        }
        for (place, prefix) in self.prefixes.iter().enumerate() {
            let provided = self.prefixes[place + 1..].iter().map(|it| ("another provided", *it));
            let mut others = existing().map(|it| ("an existing", it)).chain(provided);
            if let Some((kind, other)) =
                others.find(|(_, it)| it.starts_with(prefix) || prefix.starts_with(it))
            {
                return Err(Error::quoting(
                    "ERR Prefix '{}' overlaps with {} prefix '{}'. Prefixes for a single client must not overlap.",
                    &[prefix, kind.as_bytes(), other],
                ));
            }
        }
        Ok(())
    }
}

async fn tracking(conn: &mut Connection, mut args: Args<'_>) -> Answered {
    let is_on = take_switch(&mut { args });
    args.take()?;
    let options = Options::parse(args)?;
    if let Some(id) = options.redirect.filter(|id| conn.shared.clients.get(*id).is_none())
        && relay::invalidate(&conn.shared, id, Vec::new()).await != Some(true)
    {
        return Err(Error::new("ERR The client ID you want redirect to does not exist").into());
    }
    // Clients that cache also ask this of a sentinel, which has no keys to track.
    if is_on? && conn.port == Port::Client {
        turn_on(conn, &options).await?;
    } else {
        conn.tracking = None;
    }
    conn.reply.ok();
    Ok(())
}

async fn turn_on(conn: &mut Connection, options: &Options<'_>) -> Answered {
    let mode = options.mode(conn.tracking.as_ref().map(|tracking| tracking.mode))?;
    options.check_prefixes(conn.tracking.as_ref())?;
    let (shared, client) = (&conn.shared, &conn.session.client);
    let (tracker, mut prefixes) = match conn.tracking.take() {
        Some(Tracking { tracker, prefixes, .. }) => (tracker, prefixes),
        None => {
            // A node that has just started may not know the cluster's format yet.
            shared.node.catch_up().await?;
            let tracker =
                shared.node.tracker(client.id, client.killed.clone(), client.inbox.clone());
            (tracker.ok_or_else(|| Error::needs_upgrade("tracking needs"))?, Default::default())
        }
    };
    let start = |target| (target, redirect::start(shared.clone(), client.clone(), target));
    let redirect = options.redirect.map(start);
    tracker.send_to(redirect.as_ref().map_or(&client.inbox, |(_, (inbox, _))| inbox).clone());
    client.state.lock().has_broken_redirect = false;

    let everything = (options.broadcast && options.prefixes.is_empty()).then_some(&[][..]);
    for prefix in options.prefixes.iter().copied().chain(everything).map(Bytes::copy_from_slice) {
        if prefixes.insert(prefix.clone()) {
            tracker.broadcast(prefix);
        }
    }
    conn.tracking = Some(Tracking {
        tracker,
        mode,
        prefixes,
        skips_own_changes: options.no_loop,
        redirect: redirect.map(|(target, (_, guard))| (target, guard)),
        has_exception: false,
    });
    Ok(())
}

fn caching(conn: &mut Connection, mut args: Args) -> commands::Result<()> {
    let tracking = conn.tracking.as_mut().ok_or_else(|| {
        Error::new(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN \
             or OPTOUT mode enabled",
        )
    })?;
    let answers = [("YES", TrackingMode::OptIn, "OPTIN"), ("NO", TrackingMode::OptOut, "OPTOUT")];
    let (answer, mode, name) =
        answers.into_iter().find(|it| args.flag(it.0)).ok_or_else(Error::syntax)?;
    if tracking.mode != mode {
        return Err(Error::new(format!(
            "ERR CLIENT CACHING {answer} is only valid when tracking is enabled in {name} mode."
        )));
    }
    tracking.has_exception = true;
    conn.reply.ok();
    Ok(())
}

fn get_redirect(conn: &mut Connection, _: Args) -> commands::Result<()> {
    conn.reply.integer(conn.tracking.as_ref().map_or(-1, |it| it.redirect_id().cast_signed()));
    Ok(())
}

fn describe(conn: &mut Connection, args: Args) -> commands::Result<()> {
    let is_broken = conn.session.client.state.lock().has_broken_redirect;
    let flags = conn.tracking.as_ref().map_or(vec!["off"], |it| {
        let flags = [
            ("on", true),
            ("bcast", it.mode == TrackingMode::Broadcast),
            ("optin", it.mode == TrackingMode::OptIn),
            ("caching-yes", it.mode == TrackingMode::OptIn && it.has_exception),
            ("optout", it.mode == TrackingMode::OptOut),
            ("caching-no", it.mode == TrackingMode::OptOut && it.has_exception),
            ("noloop", it.skips_own_changes),
            ("broken_redirect", is_broken),
        ];
        flags.into_iter().filter_map(|(flag, applies)| applies.then_some(flag)).collect()
    });
    conn.reply.map(3);
    conn.reply.bulk("flags");
    conn.reply.set(flags.len());
    flags.into_iter().for_each(|flag| conn.reply.bulk(flag));
    conn.reply.bulk("redirect");
    get_redirect(conn, args)?;
    conn.reply.bulk("prefixes");
    conn.reply.array(conn.tracking.as_ref().map_or(0, |it| it.prefixes.len()));
    conn.tracking.iter().flat_map(|it| &it.prefixes).for_each(|prefix| conn.reply.bulk(prefix));
    Ok(())
}

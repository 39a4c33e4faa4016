//! The target's side: owns the import there, and commits each batch once through any outage.

use std::collections::HashSet;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use parking_lot::Mutex;

use super::outage::Outage;
use super::position::Position;
use crate::client::{Connection, Discarded, Endpoint, Lost, Refused, Reply, Words, words};
use crate::findings::Findings;
use crate::write::Fence;

/// A node that is silent for longer than this is left for another.
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);
const LONGEST_RENEWAL_PAUSE: Duration = Duration::from_secs(5);
pub const KEEP_OR_REPLACE: &str = "To keep the target as it is, run MQ.IMPORT CLEAR on it. To \
    replace all that it has, run again with --prune";
const TAKEN_OVER: &str = "another import has taken over, or has finished";

/// The hold has lapsed and keys have expired, so the target needs a new snapshot.
#[derive(Debug, thiserror::Error)]
#[error("keys have expired in the target")]
pub struct Stale;

/// The reply to `MQ.IMPORT STATUS` or `CLAIM`.
pub struct Status {
    importer: String,
    token: u64,
    pub position: Option<Position>,
    /// Another client has changed a key since the last snapshot was loaded.
    pub is_used: bool,
    pub is_stale: bool,
    pub held_until: u64,
}

impl Status {
    pub fn read(target: &mut Connection) -> Result<Option<Self>> {
        let reply = target.call(&words!["MQ.IMPORT", "STATUS"])?;
        (reply != Reply::Nil).then(|| Self::parse(&reply)).transpose()
    }

    fn parse(reply: &Reply) -> Result<Self> {
        let text =
            |name| anyhow::Ok(String::from_utf8_lossy(&reply.field(name).bytes()?).into_owned());
        Ok(Self {
            importer: text("importer")?,
            token: reply.field("token").parse()?,
            position: Position::parse(&text("position")?),
            is_used: Position::parse(&text("written-at")?).is_some_and(|it| it.point.is_some()),
            is_stale: reply.field("stale").parse::<u8>()? > 0,
            held_until: reply.field("hold-until").parse()?,
        })
    }
}

/// The node in use, and the token of the latest claim.
type Lease = Arc<Mutex<Option<(Endpoint, u64)>>>;

pub struct Target {
    /// The node that the user named, and the others that it knows. The first is in use.
    nodes: Vec<Endpoint>,
    /// The addresses that are known to lead to this cluster.
    trusted: HashSet<String>,
    /// This process's name.
    importer: String,
    hold: Duration,
    /// What the target is known to have stored.
    pub position: Position,
    link: Option<(Connection, Fence)>,
    lease: Lease,
}

impl Target {
    /// Takes the import over from any earlier importer, and keeps renewing the hold from then on.
    /// Returns the status too.
    pub fn claim(endpoint: &Endpoint, source: &str, hold: Duration) -> Result<(Self, Status)> {
        let mut connection = connect(endpoint)?;
        let nodes = [endpoint.clone()].into_iter().chain(other_nodes(&mut connection, endpoint)?);
        let mut target = Self {
            nodes: nodes.collect(),
            trusted: HashSet::new(),
            importer: format!("import-{:016x}", fastrand::u64(..)),
            hold,
            position: Position { source: source.into(), point: None },
            link: None,
            lease: Lease::default(),
        };
        let status = target.claim_on(connection, true)?;
        target.position = status.position.clone().unwrap_or(target.position);
        let lease = target.lease.clone();
        thread::spawn(move || keep_renewing(&lease, hold));
        Ok((target, status))
    }

    /// Runs `commands` and stores `position`, in one step and exactly once. If one of them is
    /// refused, nothing has happened.
    pub fn commit(
        &mut self,
        commands: &[Words],
        position: Position,
        findings: &Findings,
    ) -> Result<Result<(), Refused>> {
        let is_new = position != self.position;
        let outcome = self.persist(false, findings, |link, stored| {
            // The reply to an earlier attempt was lost.
            if is_new && *stored == position {
                return Ok(Ok(()));
            }
            link.fence.position = position.to_string();
            match link.fence.transact(link.connection, commands, true)? {
                Err(refused) if is_fenced(&refused) => Err(Discarded(refused).into()),
                outcome => Ok(outcome.map(drop)),
            }
        })?;
        if outcome.is_ok() {
            self.position = position;
        }
        Ok(outcome)
    }

    /// Forgets the import, which lets keys expire.
    pub fn release(&mut self, findings: &Findings) -> Result<()> {
        let mut was_sent = false;
        let outcome = self.persist(false, findings, |link, _| {
            check_unused(link.connection)?;
            was_sent = true;
            let clear = words!["MQ.IMPORT", "CLEAR", link.fence.token.to_string()];
            Ok(Refused::catch(link.connection.call(&clear))?.map_err(Discarded)?)
        });
        match outcome {
            Err(error) if was_sent && error.is::<Cleared>() => Ok(()),
            outcome => outcome.map(drop),
        }
    }

    /// Makes the `attempt` until no outage gets in its way. It is told the stored position. Fails
    /// with [`Stale`] if keys have expired meanwhile, unless it `is_replacing_all`.
    pub fn persist<T>(
        &mut self,
        is_replacing_all: bool,
        findings: &Findings,
        mut attempt: impl FnMut(Link, &Position) -> Result<T>,
    ) -> Result<T> {
        let mut outage = Outage::new("target", findings);
        loop {
            let outcome = self.reconnect(is_replacing_all).and_then(|()| {
                let Some((connection, fence)) = &mut self.link else { bail!("there is no link") };
                attempt(Link { node: &self.nodes[0], connection, fence }, &self.position)
            });
            if outcome.is_err() {
                self.link = None;
            }
            match outcome {
                Err(error) if error.downcast_ref().is_some_and(|Discarded(it)| is_fenced(it)) => {}
                outcome => match outage.sit_out(outcome)? {
                    Some(value) => return Ok(value),
                    None => self.nodes.rotate_left(1),
                },
            }
        }
    }

    /// A new claim voids whatever is still on its way, so the position that it shows is final.
    fn reconnect(&mut self, is_replacing_all: bool) -> Result<()> {
        if self.link.is_some() {
            return Ok(());
        }
        let reached = connect(&self.nodes[0]).and_then(|mut connection| {
            match Status::read(&mut connection)? {
                None => bail!(Cleared),
                Some(status) => ensure!(status.importer == self.importer, TAKEN_OVER),
            }
            Ok(connection)
        });
        // From here, the address that a node gives for itself may lead to some other server.
        let is_trusted = self.trusted.contains(self.nodes[0].address.as_str());
        let connection =
            reached.map_err(|it| if is_trusted { it } else { Lost(format!("{it:#}")).into() })?;
        let status = self.claim_on(connection, false)?;
        match status.position {
            Some(position) => self.position = position,
            // It was cleared just before the claim, which has then begun a new one.
            None if self.position.point.is_some() => bail!(Cleared),
            None => {}
        }
        ensure!(is_replacing_all || !status.is_stale, Stale);
        Ok(())
    }

    fn claim_on(&mut self, mut connection: Connection, takes_over: bool) -> Result<Status> {
        let hold = self.hold.as_millis().to_string();
        let mut claim = words!["MQ.IMPORT", "CLAIM", self.importer, hold];
        claim.extend(takes_over.then(|| b"TAKEOVER".to_vec()));
        let status = Status::parse(&connection.call(&claim)?)?;
        self.trusted.insert(self.nodes[0].address.to_string());
        *self.lease.lock() = Some((self.nodes[0].clone(), status.token));
        self.link = Some((connection, Fence::new(status.token, String::new())));
        Ok(status)
    }
}

pub struct Link<'a> {
    pub node: &'a Endpoint,
    pub connection: &'a mut Connection,
    pub fence: &'a mut Fence,
}

#[derive(Debug, thiserror::Error)]
#[error("{TAKEN_OVER}")]
struct Cleared;

/// Fails if the target is no longer only a copy.
pub fn check_unused(target: &mut Connection) -> Result<()> {
    ensure!(
        !Status::read(target)?.is_some_and(|status| status.is_used),
        "other clients have written to the target, or taken jobs from it, so it is no longer a copy \
         of the source. {KEEP_OR_REPLACE}"
    );
    Ok(())
}

fn is_fenced(refused: &Refused) -> bool {
    !refused.is_unknown_command() && refused.0.contains("IMPORTFENCED")
}

fn connect(node: &Endpoint) -> Result<Connection> {
    let (mut connection, _) = Connection::greet(node)?;
    connection.set_read_timeout(REPLY_TIMEOUT)?;
    Ok(connection)
}

/// Every node answers as a sentinel, and names the others.
fn other_nodes(connection: &mut Connection, named: &Endpoint) -> Result<Vec<Endpoint>> {
    let mut list = || {
        let masters = connection.call(&words!["SENTINEL", "MASTERS"])?.items()?;
        let name = masters.first().context("the target names no master")?.field("name").bytes()?;
        connection.call(&words!["SENTINEL", "SENTINELS", name])
    };
    let listed = Refused::catch(list())?;
    let node = |it: &Reply| {
        Some(named.at(&it.field("ip").parse::<String>().ok()?, it.field("port").parse().ok()?))
    };
    Ok(listed.map_or(Ok(Vec::new()), Reply::items)?.iter().filter_map(node).collect())
}

/// A renewal that fails needs no report: the next batch finds out what became of the hold.
fn keep_renewing(lease: &Lease, hold: Duration) {
    let mut link: Option<(u64, Connection)> = None;
    loop {
        thread::sleep(LONGEST_RENEWAL_PAUSE.min(hold / 4));
        let Some((node, token)) = lease.lock().clone() else { continue };
        let open = link.take().filter(|(old, _)| *old == token).map(|(_, connection)| connection);
        let Ok(mut connection) = open.map_or_else(|| connect(&node), Ok) else { continue };
        let renewed = connection.call(&words!["MQ.IMPORT", "RENEW", token.to_string()]);
        link = renewed.ok().map(|_| (token, connection));
    }
}

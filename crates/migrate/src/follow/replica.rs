//! The source's side: attaches as a replica, and keeps what it is sent.

use std::fs::File;
use std::io::{BufRead, ErrorKind, Read, Write};
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use indicatif::HumanBytes;

use super::outage::Outage;
use super::shared::Shared;
use super::spool::Spool;
use crate::client::{Connection, Lost, Refused, words};
use crate::progress;
use crate::stash::NO_ROOM;

const ACKNOWLEDGE_EVERY: Duration = Duration::from_secs(1);
/// A source pings its replicas every ten seconds by default.
const SILENCE: Duration = Duration::from_secs(60);
const MARK_BYTES: usize = 40;
const MAX_LINE_BYTES: u64 = 4096;

/// A stretch of the source's stream without a gap.
pub struct Session {
    /// What the source held at `offset`. Without it, the stream goes on from the target's position.
    pub snapshot: Option<File>,
    pub offset: u64,
    pub spool: Arc<Spool>,
}

pub struct Replica<'a> {
    pub shared: &'a Shared,
    /// The history and the offset that the target has reached, if it can go on from there.
    pub start: Option<(String, u64)>,
    pub sessions: Sender<Session>,
}

impl Replica<'_> {
    /// Returns only if it fails for good.
    pub fn run(self) -> Result<()> {
        let (mut spool, mut outage) = (None, Outage::new("source", &self.shared.findings));
        loop {
            let attempt = self.attach(&mut spool).and_then(|(mut link, spool)| {
                outage.end();
                self.receive(&mut link, &spool)
            });
            outage.sit_out(attempt)?;
        }
    }

    fn attach(&self, current: &mut Option<Arc<Spool>>) -> Result<(Connection, Arc<Spool>)> {
        let (mut link, _) = Connection::greet(&self.shared.source)?;
        Refused::catch(link.call(&words!["REPLCONF", "capa", "eof", "capa", "psync2"]))?
            .map_err(forbidden)?;
        // Valkey sends the deadlines of fields only to a replica that is new enough to read them.
        let _ = Refused::catch(link.call(&words!["REPLCONF", "version", "9.0.0"]))?;
        let from = match current {
            Some(spool) => (!spool.is_abandoned()).then(|| (spool.history(), spool.end())),
            None => self.start.clone(),
        };
        link.send(&match &from {
            Some((history, offset)) => words!["PSYNC", history, (offset + 1).to_string()],
            None => words!["PSYNC", "?", "-1"],
        });
        let line = read_line(&mut link)?;
        let (snapshot, history, offset) = match (&line.split(' ').collect::<Vec<_>>()[..], from) {
            (["+CONTINUE", renamed @ ..], Some((history, offset))) => {
                let history = renamed.first().map_or(history, |it| it.to_string());
                if let Some(spool) = current {
                    spool.rename(history);
                    return Ok((link, spool.clone()));
                }
                (None, history, offset)
            }
            (["+FULLRESYNC", history, offset], _) => {
                let offset = offset
                    .parse()
                    .with_context(|| format!("the source gives no offset, but {offset:?}"))?;
                (Some(self.download(&mut link)?), history.to_string(), offset)
            }
            _ => bail!(forbidden(link.error(line.trim_start_matches('-')).downcast()?)),
        };
        let spool = Spool::new(history, offset);
        if let Some(old) = current.replace(spool.clone()) {
            old.abandon();
        }
        self.sessions.send(Session { snapshot, offset, spool: spool.clone() })?;
        Ok((link, spool))
    }

    /// The snapshot has either its length before it, or a random mark before and after it.
    fn download(&self, link: &mut Connection) -> Result<File> {
        let status = progress::status(&self.shared.findings.bars);
        status.set_message("Waiting for the source's snapshot");
        let header = read_line(link)?;
        let mark = header.strip_prefix("$EOF:").filter(|mark| mark.len() == MARK_BYTES);
        let length = header.strip_prefix('$').and_then(|length| length.parse::<u64>().ok());
        if mark.is_none() && length.is_none() {
            bail!("the source could not make a snapshot: {header}");
        }
        let (mut file, mut received, mut tail) =
            (tempfile::tempfile().context(NO_ROOM)?, 0, vec![]);
        while Some(received) != length && mark.is_none_or(|mark| tail != mark.as_bytes()) {
            let bytes = link.peek()?;
            let most = length.map_or(usize::MAX, |length| (length - received) as usize);
            let bytes = &bytes[..bytes.len().min(most)];
            file.write_all(bytes).context(NO_ROOM)?;
            tail.extend_from_slice(&bytes[bytes.len().saturating_sub(MARK_BYTES)..]);
            tail.drain(..tail.len().saturating_sub(MARK_BYTES));
            let count = bytes.len();
            link.input().consume(count);
            received += count as u64;
            status.set_message(format!("Receiving the snapshot: {}", HumanBytes(received)));
        }
        Ok(file)
    }

    fn receive(&self, link: &mut Connection, spool: &Spool) -> Result<()> {
        link.set_read_timeout(ACKNOWLEDGE_EVERY / 10)?;
        let (mut heard_at, mut acknowledged) = (Instant::now(), None::<(u64, Instant)>);
        while !spool.is_abandoned() {
            // The source's `WAIT` must count only what raftmq has committed.
            let applied = self.shared.applied.lock().as_ref().map_or(0, |point| point.offset);
            if acknowledged
                .is_none_or(|(it, at)| it != applied || at.elapsed() >= ACKNOWLEDGE_EVERY)
            {
                link.send(&words!["REPLCONF", "ACK", applied.to_string()]);
                link.flush()?;
                acknowledged = Some((applied, Instant::now()));
            }
            match link.input().fill_buf().map(<[u8]>::len) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
                        && heard_at.elapsed() < SILENCE => {}
                Err(error) => return Err(link.lost(error)),
                Ok(0) => return Err(link.lost(ErrorKind::UnexpectedEof.into())),
                Ok(count) => {
                    spool.append(link.peek()?)?;
                    link.input().consume(count);
                    heard_at = Instant::now();
                }
            }
        }
        Ok(())
    }
}

/// Passes over the empty lines with which a source shows that it is at work on a snapshot.
fn read_line(link: &mut Connection) -> Result<String> {
    link.flush()?;
    loop {
        let mut line = Vec::new();
        let read = link.input().take(MAX_LINE_BYTES).read_until(b'\n', &mut line);
        read.map_err(|error| link.lost(error))?;
        if !line.ends_with(b"\n") {
            bail!(Lost("the source closed the connection".into()));
        } else if line != b"\n" {
            return Ok(String::from_utf8_lossy(line.trim_ascii()).into_owned());
        }
    }
}

pub fn forbidden(why: Refused) -> anyhow::Error {
    anyhow!(
        "the source does not let a replica attach ({why}). --follow needs PSYNC, REPLCONF and INFO, \
         and managed services often forbid the first two. Ask for them, or else stop the clients and \
         import without --follow, one service at a time with --match, or from the service's dump file"
    )
}

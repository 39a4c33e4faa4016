//! Gathers data commands into runs, has the cluster execute them, and writes their replies.

use std::pin::pin;
use std::time::{Duration, Instant};

use bytes::Bytes;
use cluster::{Cost, Outcome, Run, Unavailable, Workload};
use commands::limits::{MAX_OPEN_KEYS, OPEN_KEY_BYTES};
use commands::table::{Command, Flags, Handler, Table};
use resp::{ProtocolError, Request, Requests};
use smallvec::{SmallVec, smallvec};

use super::transaction::Held;
use super::{Connection, End, OnClose, Replies, blocking};
use crate::clients::Unblock;

/// A run ends with the command that takes it past this size.
const RUN_BYTES: usize = 64 << 10;

/// Data commands, in order.
#[derive(Default)]
pub(super) struct Commands<Frames = Bytes> {
    frames: Frames,
    pub count: usize,
    /// Whether any of them needs the leader.
    on_leader: bool,
    /// It is one command, whose reply waits until the other shards have its change.
    is_for_all_shards: bool,
    cost: Cost,
    /// Their names, each with how many in a row have it.
    names: SmallVec<[(&'static str, usize); 2]>,
}

impl Commands<Vec<u8>> {
    pub fn freeze(self) -> Commands {
        let Self { frames, count, on_leader, is_for_all_shards, cost, names } = self;
        Commands { frames: frames.into(), count, on_leader, is_for_all_shards, cost, names }
    }
}

/// What comes after the commands gathered into a run.
pub(super) enum Next {
    /// The run is full, or the input is used up.
    Nothing,
    /// A data command that is a run by itself: its reply is skipped, it is an exception to tracking,
    /// it is too large to copy, or it waits for the other shards.
    Alone(Commands),
    /// A request that is answered, or refused, without the cluster.
    Local(Request),
    Malformed(ProtocolError),
}

impl Connection {
    /// Moves data commands from the input to the run, until something else comes.
    pub(super) fn gather(&mut self, run: &mut Commands<Vec<u8>>) -> Next {
        let executes = self.session.is_authenticated()
            && self.queue.is_none()
            && !self.is_in_subscriber_mode();
        while run.frames.len() < RUN_BYTES {
            let request = match self.socket.input.next_request() {
                Ok(Some(request)) => request,
                Ok(None) => break,
                Err(error) => return Next::Malformed(error),
            };
            let words = request.arguments();
            let Some(command) = data_command(self.table, &words).filter(|_| executes) else {
                drop(words);
                return Next::Local(request);
            };
            let (on_leader, cost) = (command.runs_on_leader(), cost_of(command));
            self.record_command(command, &words);
            let is_for_all_shards = command.changes_all_shards(&words) && self.shared.is_sharded();
            if request.frame().len() > RUN_BYTES
                || self.replies == Replies::SkipNext
                || self.has_caching_exception()
                || is_for_all_shards
            {
                return Next::Alone(Commands {
                    frames: request.frame().clone(),
                    count: 1,
                    on_leader,
                    is_for_all_shards,
                    cost,
                    names: smallvec![(command.name, 1)],
                });
            }
            if run.count == 0 {
                run.frames.reserve(
                    request.frame().len() + self.socket.input.unread_bytes().min(RUN_BYTES),
                );
            }
            run.frames.extend_from_slice(request.frame());
            run.count += 1;
            match run.names.last_mut() {
                Some((name, count)) if *name == command.name => *count += 1,
                _ => run.names.push((command.name, 1)),
            }
            run.on_leader |= on_leader;
            run.cost = run.cost.max(cost);
        }
        Next::Nothing
    }

    /// Has the cluster execute `commands`, in as many runs as it takes, and writes the replies.
    pub(super) async fn execute(&mut self, commands: Commands) -> Result<(), End> {
        let Commands {
            frames: mut commands,
            mut count,
            mut on_leader,
            is_for_all_shards,
            cost,
            names,
        } = commands;
        names.iter().for_each(|(name, count)| self.shared.meters.received(name, *count));
        let (wants_reply, tracked) = (self.wants_next_reply(), self.take_tracked());
        let (total, mut waited_in_all) = (count, Duration::ZERO);
        let table = self.table;
        let mut for_keys = Held::default();
        if count == 1 && commands.len() > RUN_BYTES {
            for_keys.grow_to(self.account(), waiting_bytes(table, &commands)).await;
        }
        if self.shared.node.is_stopping() {
            let redirected = Box::pin(self.redirect_to_successor(&commands, wants_reply)).await?;
            if redirected == count {
                return Ok(());
            }
            (commands, count) = (after(&commands, redirected), count - redirected);
        }
        loop {
            self.flush().await?;
            let (db, protocol) = (self.session.db, self.reply.protocol());
            let connection = self.session.client.id;
            let workload = Workload { connection, commands: count, cost };
            let run = match blocking_read(table, &commands).filter(|_| on_leader) {
                Some(commands) => {
                    Run { db, protocol, commands, on_leader: false, workload, tracked }
                }
                None => {
                    Run { db, protocol, commands: commands.clone(), on_leader, workload, tracked }
                }
            };
            let (node, account) = (self.shared.node.clone(), self.account().clone());
            let blocked = blocking::while_blocked(self.session.client.clone());
            let on_close = match count {
                1 if is_blocking_write(table, &commands) => OnClose::Cancel,
                _ if wants_reply => OnClose::CancelIfTimedOut,
                _ => OnClose::Execute,
            };
            let started = Instant::now();
            // Pinned here, since each async function that took it by value would copy it.
            let execution = pin!(node.execute(self.session.principal(), run, &account, blocked));
            let (outcome, waited) = self.await_command(execution, on_close).await?;
            let mut outcome = match outcome {
                Ok(outcome) if outcome.timed_out && self.draining.is_cancelled() => {
                    Box::pin(self.redirect_to_successor(&commands, wants_reply)).await?;
                    return Err(End::Draining);
                }
                Ok(outcome) => outcome,
                Err(unavailable) => {
                    self.shared.meters.failed(unavailable);
                    let (message, refused) = (self.refuse(unavailable)?, Requests::new(&commands));
                    refused.take_while(|_| wants_reply).for_each(|_| self.reply.error(&message));
                    return Ok(self.flush().await?);
                }
            };
            if let Some(slot) = outcome.redirected {
                outcome.executed = Box::pin(self.redirect(slot, &commands, wants_reply)).await?;
                outcome.replies.clear();
            } else if is_for_all_shards
                && !outcome.replies.starts_with(b"-")
                && let Some(error) = Box::pin(self.shared.missed_shards()).await
            {
                outcome.replies = [b"-", &*error.message(), b"\r\n"].concat().into();
            }
            self.shared.commands_processed.add(outcome.executed);
            self.note_errors(&commands, &outcome.replies);
            self.track(std::mem::take(&mut outcome.reads));
            if waited.is_none() {
                let executed = Requests::new(&commands).take(outcome.executed);
                let took = started.elapsed();
                waited_in_all += took;
                self.shared.meters.answered(on_leader, took);
                self.shared.slow_log.record(&self.session.client, executed, took);
            }
            match waited {
                // A client that has asked for no replies means to discard what it pops.
                _ if !wants_reply => {
                    outcome.pops.iter_mut().for_each(|pops| pops.sent = usize::MAX)
                }
                Some(Unblock::Error) if outcome.timed_out => self.reply.error(blocking::UNBLOCKED),
                _ => self.write_replies(&mut outcome).await?,
            }
            if outcome.interrupted {
                return Err(End::Outage(Unavailable::CutOff));
            }
            self.write_deliveries();

            count = count.saturating_sub(outcome.executed);
            if count == 0 {
                let each = waited_in_all / total as u32;
                names.iter().for_each(|(name, count)| self.shared.meters.timed(name, *count, each));
                return Ok(());
            }
            commands = after(&commands, outcome.executed);
            on_leader = on_leader
                && Requests::new(&commands)
                    .any(|words| data_command(table, &words).is_some_and(Command::runs_on_leader));
        }
    }

    async fn write_replies(&mut self, outcome: &mut Outcome) -> Result<(), End> {
        self.flush().await?;
        match &mut outcome.pops {
            Some(pops) => self.socket.write_counting(&outcome.replies, &mut pops.sent).await?,
            None => self.socket.write(&outcome.replies).await?,
        }
        Ok(())
    }
}

/// The commands after the first `count`.
fn after(commands: &Bytes, count: usize) -> Bytes {
    let mut rest = Requests::new(commands);
    rest.by_ref().take(count).for_each(drop);
    commands.slice(commands.len() - rest.rest().len()..)
}

/// The row of a well-formed command that the cluster executes.
fn data_command<'t>(table: &'t Table, words: &[&[u8]]) -> Option<&'t Command> {
    let (command, _) = table.lookup(words).ok()?;
    command.is_data_command().then_some(command)
}

fn cost_of(command: &Command) -> Cost {
    match command {
        _ if command.runs_script() => Cost::Script,
        _ if command.flags.contains(Flags::FAST) => Cost::Small,
        _ => Cost::Unbounded,
    }
}

/// The first command, if it is a read that may block. Such a read waits on this node even if writes
/// follow it in the run. This node remembers which id `$` stood for, while a new leader would
/// resolve `$` again and could skip entries.
fn blocking_read(table: &Table, commands: &Bytes) -> Option<Bytes> {
    let mut requests = Requests::new(commands);
    let command = data_command(table, &requests.next()?)?;
    let is_one = matches!(command.handler, Handler::Blocking(_)) && !command.runs_on_leader();
    is_one.then(|| commands.slice(..commands.len() - requests.rest().len()))
}

/// The memory that a command takes while it is blocked.
fn waiting_bytes(table: &Table, frame: &[u8]) -> usize {
    let words = Requests::new(frame).next().unwrap_or_default();
    let command = data_command(table, &words).filter(|command| command.may_block());
    command.map_or(0, |_| words.len().min(MAX_OPEN_KEYS) * OPEN_KEY_BYTES)
}

fn is_blocking_write(table: &Table, frame: &[u8]) -> bool {
    let command = Requests::new(frame).next().and_then(|words| data_command(table, &words));
    command.is_some_and(|it| it.may_block() && it.runs_on_leader())
}

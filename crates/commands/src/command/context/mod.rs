//! What a handler is given: the state, the time, the principal's rights and the selected database.

mod attempt;
mod database;
mod execute;
mod notices;
mod quotas;
mod shard;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use lua::{Attempt, ScriptGuard, Watchdog};
use store::{Format, Overlay, Txn, View};

pub use self::database::DATABASES;
pub(crate) use self::database::Database;
pub(crate) use self::execute::{check_effects, check_sizes};
pub use self::notices::Touched;
pub(crate) use self::notices::{Popped, Source};
use self::quotas::QueueChanges;
use self::shard::ShardContext;
use super::{Events, Rights, Table};
use crate::printable::printable;
use crate::queue_rules::Rules;
use crate::throughput::Counts;
use crate::time::Millis;
use crate::topics::{Audience, Message};
use crate::user::{self, EncodedCaller, Principal, User};

/// Everything that a command may read or change.
pub struct Context<'a> {
    pub(crate) table: &'static Table,
    pub(crate) txn: Txn<'a>,
    pub(crate) now: Millis,
    pub(crate) random: fastrand::Rng,
    /// The selected database, and its record once that has been read.
    pub(crate) db: u8,
    pub(crate) database: Option<Database>,
    /// Which notifications are on, once that has been read.
    pub(crate) notifications: Option<Events>,
    /// The rules, once they have been read.
    queue_rules: Option<Rc<Rules>>,
    pub(crate) shard: ShardContext,
    pub(crate) audience: Option<&'a Audience>,
    /// Those of the node whose run this is, if it has any.
    pub(crate) node_audience: Option<&'a Audience>,
    pub(crate) watchdog: Option<&'a Watchdog>,
    pub(crate) rights: Rights,
    /// The principal is the node itself, and no user.
    pub(crate) is_node: bool,
    /// The rights of the callers so far, so that each user is read once per context.
    pub(crate) cached_rights: HashMap<EncodedCaller, Rights>,
    pub(crate) disk_full: bool,
    pub(crate) format: Format,
    /// The time of the last batch.
    pub(crate) logged_time: Millis,
    pub(crate) earliest_new_deadline: Option<Millis>,
    tracks_reads: bool,
    keys_read: BTreeSet<Bytes>,
    author: u64,

    // The rest is about the current command.
    pub(crate) touched: Vec<Touched>,
    pub(crate) published: Vec<Message>,
    pub(crate) popped: Option<Popped>,
    /// What those three take in a log entry. Add to them only through [`notices`].
    pub(crate) notice_bytes: usize,
    pub(crate) counts: Counts,
    /// Whether the command has seen an expiry that `logged_time` has not reached.
    pub(crate) ahead_of_log: Cell<bool>,
    /// Whether the command is a script that had to be stopped, or has met an inconsistent record.
    pub(crate) stopped: bool,
    /// Set by the first script, so that the scripts of a transaction share one timeout.
    pub(crate) script_guard: Option<Arc<ScriptGuard>>,
    pub(crate) is_in_script: bool,
    /// It follows `MQ.IMPORT ADVANCE` in a transaction, so it repeats what another server has done.
    pub(crate) is_importing: bool,
    /// Any import knows already that other clients write.
    pub(crate) has_noted_write: bool,
    /// If it fails, so does its transaction.
    pub(crate) is_strict: bool,
    pub(crate) attempt: Attempt,
    pub(crate) interrupted: bool,
    pub(crate) queue_changes: QueueChanges,
    retrying: bool,
    /// The size of the effects and of the reply before the command began.
    pub(crate) output_before: usize,
}

impl<'a> Context<'a> {
    /// It refuses every command until it is [given a principal](Self::set_principal).
    pub fn new(table: &'static Table, txn: Txn<'a>, now: Millis, random_seed: u64) -> Self {
        Self {
            table,
            txn,
            now,
            random: fastrand::Rng::with_seed(random_seed),
            db: 0,
            database: None,
            notifications: None,
            queue_rules: None,
            shard: ShardContext::default(),
            audience: None,
            node_audience: None,
            watchdog: None,
            rights: Rights::None,
            is_node: false,
            cached_rights: HashMap::default(),
            logged_time: now,
            earliest_new_deadline: None,
            tracks_reads: false,
            keys_read: BTreeSet::new(),
            author: 0,
            touched: Vec::new(),
            published: Vec::new(),
            popped: None,
            notice_bytes: 0,
            counts: Counts::default(),
            ahead_of_log: Cell::new(false),
            disk_full: false,
            format: Format::NEWEST,
            stopped: false,
            script_guard: None,
            is_in_script: false,
            is_importing: false,
            has_noted_write: false,
            is_strict: false,
            attempt: Attempt::default(),
            interrupted: false,
            queue_changes: QueueChanges::default(),
            retrying: false,
            output_before: 0,
        }
    }

    /// Sets whose rights the next commands have.
    pub fn set_principal(&mut self, principal: &Principal) -> store::Result<()> {
        self.is_node = matches!(principal, Principal::Node);
        self.rights = match principal {
            Principal::Node => Rights::All,
            Principal::Nobody => Rights::None,
            Principal::Client(encoded) => match self.cached_rights.get(encoded) {
                Some(rights) => rights.clone(),
                None => {
                    let caller = encoded.decode();
                    let user = caller.resolve(self.stored_user(&caller.name)?);
                    let rights = Rights::of(&Arc::new(user));
                    self.cached_rights.insert(encoded.clone(), rights.clone());
                    rights
                }
            },
        };
        Ok(())
    }

    pub(crate) fn stored_user(&self, name: &[u8]) -> store::Result<Option<User>> {
        user::read(&self.txn, name, || {
            self.report("acl", &[], format_args!("user {} is malformed", printable(name)));
        })
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// While this is set, commands that add data are refused.
    pub fn set_disk_full(&mut self, disk_full: bool) {
        self.disk_full = disk_full;
    }

    /// The cluster's active format version. Commands write nothing that it does not allow.
    pub fn set_format(&mut self, format: Format) {
        self.format = format;
    }

    /// The time of the last batch, if that is earlier than now.
    pub fn set_logged_time(&mut self, time: Millis) {
        self.logged_time = time;
    }

    /// The cluster's subscriptions, which only the leader knows.
    pub fn set_audience(&mut self, audience: &'a Audience) {
        self.audience = Some(audience);
    }

    pub fn set_node_audience(&mut self, audience: Option<&'a Audience>) {
        self.node_audience = audience;
    }

    /// Without one, scripts have no time limit and cannot be killed.
    pub fn set_watchdog(&mut self, watchdog: &'a Watchdog) {
        self.watchdog = Some(watchdog);
    }

    /// Says when to interrupt the scripts of the next command or transaction.
    pub fn begin_attempt(&mut self, attempt: Attempt) {
        (self.attempt, self.interrupted) = (attempt, false);
    }

    /// Whether the attempt was interrupted. It has then been undone, and its reply must be dropped.
    pub fn was_interrupted(&self) -> bool {
        self.interrupted
    }

    pub fn view(&self) -> &View<'a> {
        self.txn.view()
    }

    pub fn overlay(&mut self) -> &mut Overlay {
        self.txn.overlay()
    }

    /// The time against which deadlines are judged. An importer's source says itself what expires.
    pub(crate) fn expiry_time(&self) -> Millis {
        if self.is_importing { Millis(0) } else { self.now }
    }

    /// Whether the deadline has passed, so that its key or field must be hidden.
    ///
    /// Until the log holds a later time than the deadline, a new leader with a slower clock could
    /// still find it. So a command that sees such an expiry needs a batch.
    pub(crate) fn has_passed(&self, deadline: Option<Millis>) -> bool {
        let Some(deadline) = deadline.filter(|deadline| *deadline < self.expiry_time()) else {
            return false;
        };
        self.ahead_of_log.update(|ahead| ahead || deadline >= self.logged_time);
        true
    }

    /// Asks for a sweep once `deadline` has passed.
    pub(crate) fn sweep_by(&mut self, deadline: Millis) {
        self.earliest_new_deadline =
            Some(self.earliest_new_deadline.unwrap_or(deadline).min(deadline));
    }

    /// The earliest deadline that has been given to anything through this context.
    pub fn earliest_new_deadline(&self) -> Option<Millis> {
        self.earliest_new_deadline
    }
}

#[cfg(test)]
mod tests {
    use resp::{Protocol, Reply};
    use store::Store;

    use super::*;
    use crate::command::{Categories, Command, Family, Handler};

    const COMMANDS: &[Command] = &[Command {
        name: "noop",
        arity: 1,
        handler: Handler::Data(|_, _, reply| {
            reply.ok();
            Ok(())
        }),
        ..Command::DEFAULT
    }];

    #[test]
    fn a_context_has_no_rights_until_it_is_given_a_principal() {
        let directory = tempfile::tempdir().unwrap();
        let state = Store::open(directory.path(), 16 << 20).unwrap().state();
        let (view, mut overlay) = (state.view(), Overlay::default());
        let table = Table::new([Family::new("test", Categories::empty(), COMMANDS)]);
        let txn = Txn::new(&view, &mut overlay);
        let mut ctx = Context::new(Box::leak(Box::new(table)), txn, Millis(1), 0);
        let is_allowed = |ctx: &mut Context| {
            let mut reply = Reply::new(Protocol::Resp2);
            let _ = ctx.execute(&[b"NOOP"], &mut reply).unwrap();
            !reply.as_bytes().starts_with(b"-NOPERM")
        };
        assert!(!is_allowed(&mut ctx));
        ctx.set_principal(&Principal::Node).unwrap();
        assert!(is_allowed(&mut ctx));
        ctx.set_principal(&Principal::from_wire(&Principal::Nobody.into_wire())).unwrap();
        assert!(!is_allowed(&mut ctx));
    }
}

//! The leader's sweep: between commands, it sees to whatever in the index of deadlines is due.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use bytes::Bytes;

use super::{DATABASES, Header};
use crate::{Attendance, Context, Error, Millis, Touched, hash, stream};

/// A sweep ends once it has written this much, to leave room in the batch for clients.
const MAX_SWEEP_BYTES: usize = 1 << 20;
const RETRY_FAILED_TIMER_AFTER: Duration = Duration::from_secs(10);

impl Context<'_> {
    /// Deletes what has expired and runs the timers that are due, earliest first, as if that were
    /// a command. It takes about `limit` steps: one for each key, field or message. Returns the
    /// earliest deadline that remains.
    pub fn sweep(
        &mut self,
        mut limit: usize,
        attendance: &Attendance,
    ) -> store::Result<Option<Millis>> {
        self.begin_command(0);
        let full_at = self.txn.open_bytes() + MAX_SWEEP_BYTES;
        let firsts = (0..DATABASES).map(|db| self.in_database(db, Self::first_deadline));
        let mut firsts = firsts.collect::<store::Result<Vec<_>>>()?;
        let remaining = loop {
            let earliest = firsts.iter().zip(0..).filter_map(|(it, db)| Some((it.as_ref()?, db)));
            let Some(((deadline, name), db)) = earliest.min() else { break None };
            if *deadline >= self.now || limit == 0 || self.txn.open_bytes() >= full_at {
                break Some(*deadline);
            }
            self.select(db);
            limit -= self.see_to(name, *deadline, limit, attendance)?.clamp(1, limit);
            firsts[usize::from(db)] = self.first_deadline()?;
        };
        // What it has deleted makes a batch by itself.
        self.ahead_of_log.set(false);
        Ok(remaining)
    }

    /// Returns how many steps that took.
    fn see_to(
        &mut self,
        name: &Bytes,
        deadline: Millis,
        limit: usize,
        attendance: &Attendance,
    ) -> store::Result<usize> {
        let header_key = self.database()?.header_key(name);
        let header = self.stored(&header_key)?.filter(|it| it.due() == Some(deadline));
        let header = header.ok_or_else(|| store::Error::damaged("a deadline has no key"))?;
        if self.has_passed(header.end()) {
            self.destroy_expired(name, &header)?;
            self.touched.push(Touched { db: self.db, key: Some(name.clone()), expired: true });
            Ok(1)
        } else if header.timer.is_some() {
            self.run_timer(name, header, attendance)
        } else {
            hash::delete_expired_fields(self, name, limit)
        }
    }

    /// Like a command, a turn that fails leaves nothing behind, and does not take the node down.
    fn run_timer(
        &mut self,
        name: &[u8],
        header: Header,
        attendance: &Attendance,
    ) -> store::Result<usize> {
        self.overlay().savepoint();
        let (touched, published) = (self.touched.len(), self.published.len());
        let turn = catch_unwind(AssertUnwindSafe(|| stream::take_turn(self, name, attendance)));
        let cause = match turn.unwrap_or_else(|_| Err(Error::new("internal error"))) {
            Ok(steps) => return Ok(steps),
            Err(Error::Store(error)) => return Err(error),
            Err(Error::Reply(cause)) => cause,
        };
        let (stream, cause) = (String::from_utf8_lossy(name), String::from_utf8_lossy(&cause));
        tracing::error!(?stream, ?cause, "a stream's timer failed, and will be tried again");
        self.overlay().rollback();
        self.touched.truncate(touched);
        self.published.truncate(published);
        self.database = None;

        let later = Header { timer: Some(self.now + RETRY_FAILED_TIMER_AFTER), ..header.clone() };
        let header_key = self.database()?.header_key(name);
        self.txn.put(&header_key, later.encode());
        self.reschedule(name, &header, &later).map(|()| 1)
    }
}

//! Carries out the decisions about pops that `grants` makes, as part of the open batch.

use super::Round;
use crate::executor::grants::Step;
use crate::ids::RunId;
use crate::proto::{Answer, Verdict};

impl Round<'_, '_> {
    pub(super) fn carry_out(&mut self, step: Step) -> store::Result<()> {
        match step {
            Step::GiveBack { run, sent } => self.give_back(run, sent)?,
            Step::Withhold(run) => {
                let stored = self.runs.receipts.get(run);
                if stored.is_some_and(|it| it.ungranted && it.verdict == Verdict::None) {
                    self.record_verdict(run, Verdict::Withheld);
                }
            }
            Step::Grant(run, link) => {
                if self.runs.receipts.get(run).is_some_and(|it| it.verdict == Verdict::Withheld) {
                    self.grant_in_log(run);
                    self.hold(
                        link,
                        Answer { run: run.sequence, granted: true, ..Answer::default() },
                    );
                }
            }
            Step::Answer(run, link) => {
                let verdict = self.runs.receipts.get(run).map(|stored| stored.verdict);
                let answer = self.runs.receipts.whole_answer(run, self.ctx.view())?;
                let Some((answer, verdict)) = answer.zip(verdict) else { return Ok(()) };
                let is_inherited = answer.pops.iter().any(|it| it.reign != self.position.reign);
                if verdict == Verdict::Withheld || verdict == Verdict::None && is_inherited {
                    self.grant_in_log(run);
                }
                let is_back = verdict == Verdict::GivenBack;
                self.hold(link, if is_back { answer.without_pops() } else { answer });
            }
            Step::Confirm(run, link) => {
                self.hold(link, Answer { run: run.sequence, withdrawn: true, ..Answer::default() });
            }
            Step::Release(run) => self.runs.receipts.release(run),
        }
        Ok(())
    }

    fn give_back(&mut self, run: RunId, sent: Option<u32>) -> store::Result<()> {
        // Granted pops are given back only if the run's own node reports them undelivered.
        let stored = self.runs.receipts.get(run).filter(|stored| match stored.verdict {
            Verdict::None | Verdict::Withheld => stored.answer.pops.is_some(),
            Verdict::Granted => sent.is_some(),
            Verdict::GivenBack => false,
        });
        let answer = stored.map(|_| self.runs.receipts.whole_answer(run, self.ctx.view()));
        let Some(answer) = answer.transpose()?.flatten() else { return Ok(()) };
        let pops = answer.pops_after(sent.unwrap_or(0)).rev().map(|pop| {
            let reply = answer.replies.get(pop.reply_start as usize..pop.reply_end as usize);
            (&pop.popped[..], reply.unwrap_or_default())
        });
        self.runs.batch.count(commands::give_back(&mut self.ctx, pops)?);
        self.wake_touched();
        self.record_verdict(run, Verdict::GivenBack);
        Ok(())
    }

    fn grant_in_log(&mut self, run: RunId) {
        self.runs.grants.stop_expecting(run);
        self.record_verdict(run, Verdict::Granted);
    }

    fn record_verdict(&mut self, run: RunId, verdict: Verdict) {
        self.runs.receipts.record_verdict(run, verdict);
        self.runs.batch.count_verdict();
        self.ctx.overlay().require_batch();
    }
}

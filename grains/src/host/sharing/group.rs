//! Turns of one durable grain that have ended, and wait for their commit.

use std::sync::Arc;
use std::time::Duration;

use warpgrain_bridge::CallErrorKind;

use crate::host::commit::{TurnCommit, Unsure};
use crate::host::context::Context;
use crate::host::failed::{self, Failed, Spare};
use crate::host::grain::HostGrain;
use crate::host::lifecycle::Lifecycle;
use crate::host::mailbox::Message;
use crate::host::state::{Saved, Staged};
use crate::host::ticket::Ticket;
use crate::host::turn::{self, Broken};
use crate::host::waking;
use crate::limits::{SHARED_COMMIT_TIME, SHARED_COMMIT_TURNS};
use crate::silo::Silo;
use crate::store::Timed;
use crate::value::{Payload, StateError};

pub(super) struct Group<G> {
    silo: Silo,
    saved: Arc<Saved<G>>,
    /// When it takes no more turns, by the silo's time.
    due: Duration,
    /// The state after the last turn that has changed it. A later turn that fails cannot spoil this.
    staged: Option<Staged>,
    commit: TurnCommit,
    /// In order.
    ended: Vec<Ended>,
    /// Why their commit has failed, if it has.
    failure: Option<CallErrorKind>,
    unsure: Unsure,
}

struct Ended {
    message: Message,
    spare: Option<Box<Spare>>,
    reply: Payload,
}

/// The failure of a turn that has run on a state which was then not stored.
pub(super) fn after_failure() -> CallErrorKind {
    CallErrorKind::NotStored("the commit of the grain's earlier turns has failed".to_owned())
}

impl<G: HostGrain> Group<G> {
    pub fn new(cx: &Context<G>) -> Box<Self> {
        Box::new(Self {
            silo: cx.silo().same_sender(),
            saved: cx.lifecycle.saved.clone().expect("only a durable grain commits"),
            due: cx.silo().hosts().site.time.after(SHARED_COMMIT_TIME),
            staged: None,
            commit: TurnCommit::default(),
            ended: Vec::new(),
            failure: None,
            unsure: None,
        })
    }

    pub fn silo(&self) -> &Silo {
        &self.silo
    }

    /// Whether no turn waits for its answer.
    pub fn is_empty(&self) -> bool {
        self.ended.is_empty()
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    fn needs_commit(&self) -> bool {
        self.staged.is_some() || !self.commit.is_empty()
    }

    /// Turns that have changed and sent nothing have no reason to wait for others. Nor does a group grow while
    /// nothing could show whether its commit was applied.
    pub fn takes_more(&self) -> bool {
        let site = &self.silo.hosts().site;
        self.needs_commit()
            && (self.staged.is_some() || !self.commit.has_unrecorded())
            && self.ended.len() < SHARED_COMMIT_TURNS
            && !self.commit.is_full(&site.outbox.backlog)
            && site.time.elapsed() < self.due
    }

    /// Takes the change and the messages of a turn that has left `grain` so. After an error it has neither.
    pub async fn add(&mut self, turn: &Arc<Ticket>, grain: &G) -> Result<(), CallErrorKind> {
        let staged = self.saved.stage(grain, self.staged.as_ref()).await;
        let staged = staged.map_err(StateError::into_kind)?;
        self.commit.add(turn, turn.outgoing.take()).map_err(StateError::into_kind)?;
        self.staged = staged.or(self.staged.take());
        Ok(())
    }

    /// Keeps a turn's reply until it can be given.
    pub fn keep(&mut self, message: Message, spare: Option<Box<Spare>>, reply: Payload) {
        self.ended.push(Ended { message, spare, reply });
    }

    /// Commits what the turns so far have left.
    pub async fn store(&mut self) {
        let needs_commit = self.needs_commit();
        let (staged, commit) = (self.staged.take(), std::mem::take(&mut self.commit));
        let Some(last) = self.ended.last().filter(|_| needs_commit) else { return };
        let (topics, unsure) = (self.silo.topics(), &mut self.unsure);
        let commit = async |store: &Timed, change| {
            commit.store((store, topics), change, |task| *unsure = task).await
        };
        let save =
            async { self.saved.save_staged(staged, commit).await.map_err(StateError::into_kind) };
        let limit = self.silo.hosts().settings.turn_limit;
        self.failure = Box::pin(turn::run(&last.message.ticket, limit, save)).await.err();
    }

    pub async fn store_and_answer(&mut self) {
        self.store().await;
        self.answer();
    }

    /// Gives the replies of turns that are stored.
    pub fn answer(&mut self) {
        if self.failure.is_none() {
            let _together = waking::together(&self.silo.hosts().site.clock);
            self.ended.drain(..).for_each(|it| it.message.ticket.finish(Ok(it.reply)));
        }
    }

    /// Ends every turn after the [commit](Self::store), and `last`, which has failed by itself.
    pub async fn end(
        mut self: Box<Self>,
        lifecycle: &Lifecycle<G>,
        mut last: Option<Failed>,
    ) -> Result<(), Broken> {
        self.answer();
        let mut all = Vec::new();
        if let Some(failure) = self.failure {
            lifecycle.note_unsure(self.unsure);
            let failed =
                |Ended { message, spare, .. }| Failed { message, spare, failure: failure.clone() };
            all.extend(self.ended.into_iter().map(failed));
            // Its own failure could tell of the state that is undone, or come from that.
            if let Some(last) = &mut last {
                last.failure = after_failure();
                last.message.ticket.outgoing.note_failure(true);
            }
        }
        all.extend(last);
        if all.is_empty() {
            return Ok(());
        }
        failed::end_all(all).await;
        Err(Broken)
    }
}

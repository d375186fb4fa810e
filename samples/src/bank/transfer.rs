//! The host grain: a transfer, which finishes after any crash.
//!
//! It debits one account and then credits the other. For each it takes a ticket, stores that, posts
//! under it, stores the result, and closes the ticket. Any step can be repeated, and a reminder
//! repeats them until none is left.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use warpgrain::{Context, Schedule, grain};

use super::account::{Account, Entry, Id, Posted};

/// How long a turn tries before it leaves the rest to the reminder, and how often that comes.
const PATIENCE: Duration = Duration::from_secs(3);
/// The pause before an account that was full is tried again.
const BACK_OFF: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub from: Id,
    pub to: Id,
    pub amount: u64,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Done,
    Refused,
    Pending,
}

#[derive(Serialize, Deserialize)]
pub enum Rejection {
    /// The id belongs to another order.
    Taken,
    /// The order was not taken, for this reason.
    NotStarted(String),
    /// The store did not say whether it has the order.
    InDoubt(String),
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
enum Stage {
    #[default]
    Debit,
    Credit,
    Done,
    Refused,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Transfer {
    order: Option<Order>,
    stage: Stage,
    /// The ticket of this stage.
    ticket: Option<u64>,
    /// The account and ticket of the stage before, until that is closed.
    receipt: Option<(Id, u64)>,
}

#[grain(key = String, durable, idle = Duration::from_secs(60))]
impl Transfer {
    /// Starts the transfer, or goes on with it.
    pub async fn submit(&mut self, order: Order, cx: &Context<Self>) -> Result<Status, Rejection> {
        if self.order.is_none() {
            // First, so that no stored order is without it.
            let reminder = cx.remind(Self::RESUME, Schedule::every(PATIENCE)).await;
            reminder.map_err(|error| Rejection::NotStarted(error.to_string()))?;
            self.order = Some(order);
            cx.save(self).await.map_err(|error| Rejection::InDoubt(error.to_string()))?;
        }
        if self.order != Some(order) {
            return Err(Rejection::Taken);
        }
        // A status is told only once it is stored: a save that fails also fails this call.
        self.resume(cx).await;
        Ok(match self.stage {
            Stage::Debit | Stage::Credit => Status::Pending,
            Stage::Done => Status::Done,
            Stage::Refused => Status::Refused,
        })
    }

    async fn resume(&mut self, cx: &Context<Self>) {
        if let Err(error) = self.finish(cx).await {
            tracing::info!(id = cx.key(), %error, "the transfer goes on later");
        }
    }
}

impl Transfer {
    async fn finish(&mut self, cx: &Context<Self>) -> Result<()> {
        let (account, start) =
            (|id: Id| cx.grain::<Account>(id).with_timeout(PATIENCE), Instant::now());
        while let Some(Order { from, to, amount }) = self.order {
            if let Some((id, ticket)) = self.receipt {
                account(id).close(ticket).await?;
                self.receipt = None;
            }
            let (id, entry, next) = match self.stage {
                Stage::Debit => (from, Entry::Debit(amount), Stage::Credit),
                Stage::Credit => (to, Entry::Credit(amount), Stage::Done),
                Stage::Done | Stage::Refused => break,
            };
            ensure!(start.elapsed() < PATIENCE, "the account {id} is busy");
            let Some(ticket) = self.ticket else {
                self.ticket = Some(account(id).take_ticket().await?);
                cx.save(self).await?;
                continue;
            };
            match account(id).post(ticket, entry).await? {
                Posted::Full => tokio::time::sleep(BACK_OFF).await,
                Posted::Void => self.ticket = None,
                result => {
                    self.stage = if result == Posted::Booked { next } else { Stage::Refused };
                    (self.ticket, self.receipt) = (None, Some((id, ticket)));
                    cx.save(self).await?;
                }
            }
        }
        Ok(cx.cancel_reminder(Self::RESUME).await?)
    }
}

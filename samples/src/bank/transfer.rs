//! The host grain that remembers a transfer's id for ever, and the transaction that moves its money.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use warpgrain::{CallError, Context, Silo, grain, transaction};

use super::account::{Account, Id};
use super::version_1::{self, Begun};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Order {
    pub from: Id,
    pub to: Id,
    pub amount: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// The payee's balance cannot hold the amount.
    #[default]
    Pending,
    Done,
    Refused,
}

/// The id belongs to another order.
pub struct Taken;

#[derive(Default, Serialize, Deserialize)]
pub struct Transfer {
    pub order: Option<Order>,
    pub status: Status,
    pub begun: Begun,
}

#[grain(key = String, durable, version = 2, migrate = version_1::transfer, idle = Duration::from_secs(60))]
impl Transfer {
    /// Version 1 has left a reminder for this with each transfer that it had not finished.
    pub async fn resume(&self, cx: &Context<Self>) {
        version_1::resume(self, cx).await;
    }
}

impl Transfer {
    /// Without `to`, the order is from an account to itself.
    fn book(
        &mut self,
        order: Order,
        from: &mut Account,
        to: Option<&mut Account>,
    ) -> Result<Status, Taken> {
        if *self.order.get_or_insert(order) != order {
            return Err(Taken);
        } else if self.status != Status::Pending {
            return Ok(self.status);
        }
        let [debit, credit] = self.begun.left(order.amount, from, to.as_deref().unwrap_or(from));
        let Some(rest) = from.balance.checked_sub(debit.unwrap_or(0)) else {
            self.status = Status::Refused;
            return Ok(self.status);
        };
        if to.as_ref().map_or(rest, |to| to.balance).checked_add(credit.unwrap_or(0)).is_some() {
            (from.balance, from.turn) = (rest, from.turn + u64::from(debit.is_some()));
            if let Some(amount) = credit {
                to.unwrap_or(from).deposit(amount);
            }
            self.status = Status::Done;
        }
        Ok(self.status)
    }
}

#[transaction(host)]
pub fn pay(
    transfer: &mut Transfer,
    from: &mut Account,
    to: &mut Account,
    order: Order,
) -> Result<Status, Taken> {
    transfer.book(order, from, Some(to))
}

#[transaction(host)]
pub fn pay_itself(
    transfer: &mut Transfer,
    account: &mut Account,
    order: Order,
) -> Result<Status, Taken> {
    transfer.book(order, account, None)
}

/// Runs an order under an id, or gives the status that it has.
pub async fn submit(
    silo: &Silo,
    id: &str,
    order: Order,
) -> Result<Result<Status, Taken>, CallError> {
    match order.from == order.to {
        true => silo.transact(PAY_ITSELF, (id, order.from), order).await,
        false => silo.transact(PAY, (id, order.from, order.to), order).await,
    }
}

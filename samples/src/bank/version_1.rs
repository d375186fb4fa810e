//! Opens a database of version 1, with its half-done transfers.
//!
//! There a transfer debits one account and then credits the other. For each it stores a ticket, and the account keeps
//! a receipt under that until the transfer has stored the result.

use serde::{Deserialize, Serialize};
use warpgrain::{Context, DeviceData, FixedVec, OldState, StateError};

use super::account::{self, Id};
use super::transfer::{self, Order, PAY, PAY_ITSELF, Status};

const RECEIPTS: usize = 32;

#[derive(Clone, Copy, PartialEq, DeviceData)]
enum Posted {
    Booked,
    TooLittle,
    Full,
    Void,
}

#[derive(Clone, Copy, DeviceData)]
struct Receipt {
    ticket: u64,
    result: Posted,
    closed: bool,
}

#[derive(DeviceData)]
pub struct Account {
    balance: u64,
    turn: u64,
    next_ticket: u64,
    void_below: u64,
    receipts: FixedVec<Receipt, RECEIPTS>,
}

/// The tickets that an account has booked, and whose transfers may not know it.
pub type Booked = FixedVec<u64, RECEIPTS>;

pub fn account(old: Account) -> account::Account {
    let mut booked = Booked::new();
    let open = old.receipts.iter().filter(|it| it.result == Posted::Booked && !it.closed);
    open.for_each(|receipt| booked.push(receipt.ticket));
    account::Account { balance: old.balance, turn: old.turn, booked }
}

#[derive(Serialize, Deserialize)]
enum Stage {
    Debit,
    Credit,
    Done,
    Refused,
}

#[derive(Serialize, Deserialize)]
struct Transfer {
    order: Option<Order>,
    stage: Stage,
    ticket: Option<u64>,
    receipt: Option<(Id, u64)>,
}

/// How far version 1 has got with a transfer.
#[derive(Default, Serialize, Deserialize)]
pub struct Begun {
    is_debited: bool,
    /// That of the next entry, which may have been booked.
    ticket: Option<u64>,
}

impl Begun {
    /// The debit and the credit, unless they are booked.
    pub fn left(
        &self,
        amount: u64,
        from: &account::Account,
        to: &account::Account,
    ) -> [Option<u64>; 2] {
        let has =
            |account: &account::Account| self.ticket.is_some_and(|it| account.booked.contains(&it));
        [self.is_debited || has(from), self.is_debited && has(to)]
            .map(|booked| (!booked).then_some(amount))
    }
}

pub fn transfer(old: OldState<'_>) -> Result<transfer::Transfer, StateError> {
    let Transfer { order, stage, ticket, .. } = old.decode()?;
    let status = match stage {
        Stage::Debit | Stage::Credit => Status::Pending,
        Stage::Done => Status::Done,
        Stage::Refused => Status::Refused,
    };
    let begun = Begun { is_debited: matches!(stage, Stage::Credit), ticket };
    Ok(transfer::Transfer { order, status, begun })
}

/// Starts a transfer's transaction, or cancels its reminder once it has ended.
pub async fn resume(transfer: &transfer::Transfer, cx: &Context<transfer::Transfer>) {
    let id = cx.key().as_str();
    let sent: anyhow::Result<()> =
        match transfer.order.filter(|_| transfer.status == Status::Pending) {
            None => cx.cancel_reminder(transfer::Transfer::RESUME).await.map_err(Into::into),
            Some(order @ Order { from, to, .. }) if from == to => {
                cx.start_transaction(PAY_ITSELF, (id, from), order).await.map_err(Into::into)
            }
            Some(order) => cx
                .start_transaction(PAY, (id, order.from, order.to), order)
                .await
                .map_err(Into::into),
        };
    if let Err(error) = sent {
        tracing::info!(id, %error, "the transfer goes on later");
    }
}

//! What the bank's clients asked, and what they were told.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Mutex;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::client::{eventually, get, post};

/// The accounts that transfers move money between, and what each has at first.
pub const TRADERS: [&str; 8] = ["ada", "bo", "cy", "di", "ed", "flo", COUPLE[0], COUPLE[1]];
pub const FUNDS: u64 = 1000;
/// These two pay only each other, so their balances always have the same sum.
pub const COUPLE: [&str; 2] = ["gus", "hal"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub struct Statement {
    pub balance: u64,
    pub turn: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer<T> {
    Given(T),
    DidNotRun(String),
    MayHaveRun(String),
}

/// A deposit to a saver's account, or with an amount of 0 a reading. The deposits to one account
/// are different powers of 4, so a balance says how often each is in it.
#[derive(Clone, Debug)]
pub struct Visit {
    pub account: String,
    pub amount: u64,
    pub start: Instant,
    pub end: Instant,
    pub answer: Answer<Statement>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Order {
    pub id: String,
    pub from: &'static str,
    pub to: &'static str,
    pub amount: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Done,
    Refused,
    Pending,
}

#[derive(Clone, Debug, Default)]
pub struct History {
    pub visits: Vec<Visit>,
    pub transfers: Vec<(Order, Answer<Status>)>,
    /// Readings of the couple's balances.
    pub couples: Vec<Answer<[u64; 2]>>,
    /// Every account, once all is over.
    pub last: BTreeMap<String, Statement>,
}

#[derive(Default)]
pub struct Recorder(pub Mutex<History>);

fn answer<T>(
    (status, body): (u16, Value),
    read: impl FnOnce(Value) -> serde_json::Result<T>,
) -> Answer<T> {
    match status {
        200 => Answer::Given(read(body).unwrap()),
        503 => Answer::DidNotRun(body.to_string()),
        504 => Answer::MayHaveRun(body.to_string()),
        _ => panic!("a good request got {status}: {body}"),
    }
}

impl<T> Answer<T> {
    pub fn given(&self) -> Option<&T> {
        if let Self::Given(value) = self { Some(value) } else { None }
    }
}

impl History {
    /// The calls that got no answer, with the reasons.
    pub fn failures(&self) -> Vec<String> {
        let visits = self.visits.iter().filter(|visit| visit.answer.given().is_none());
        let transfers = self.transfers.iter().filter(|(_, answer)| answer.given().is_none());
        let visits = visits.map(|visit| format!("{:?}", visit.answer));
        let couples = self.couples.iter().filter(|answer| answer.given().is_none());
        let couples = couples.map(|answer| format!("{answer:?}"));
        visits.chain(transfers.map(|(_, answer)| format!("{answer:?}"))).chain(couples).collect()
    }
}

pub async fn statement(node: SocketAddr, account: &str) -> Statement {
    let path = format!("/accounts/{account}");
    eventually(async || answer(get(node, &path).await, serde_json::from_value).given().copied())
        .await
}

impl Recorder {
    /// Whether it was answered.
    pub async fn visit(&self, node: SocketAddr, account: &str, amount: u64) -> bool {
        let (path, start) = (format!("/accounts/{account}"), Instant::now());
        let reply = match amount {
            0 => get(node, &path).await,
            _ => post(node, &format!("{path}/deposit"), &json!({ "amount": amount })).await,
        };
        let (end, answer) = (Instant::now(), answer(reply, serde_json::from_value));
        let answered = answer.given().is_some();
        let visit = Visit { account: account.into(), amount, start, end, answer };
        self.0.lock().unwrap().visits.push(visit);
        answered
    }

    pub async fn transfer(&self, node: SocketAddr, order: &Order) -> Option<Status> {
        let reply = post(node, "/transfers", &json!(order)).await;
        let answer = answer(reply, |body| Status::deserialize(&body["status"]));
        let status = answer.given().copied();
        self.0.lock().unwrap().transfers.push((order.clone(), answer));
        status
    }

    /// Whether it was answered.
    pub async fn read_couple(&self, node: SocketAddr) -> bool {
        let reply = get(node, &format!("/balances/{}", COUPLE.join("/"))).await;
        let answer = answer(reply, |body| Deserialize::deserialize(&body["balances"]));
        let answered = answer.given().is_some();
        self.0.lock().unwrap().couples.push(answer);
        answered
    }

    /// Asks after every transfer whose end nobody has heard of, and then reads every account.
    pub async fn audit(&self, node: SocketAddr) -> History {
        let History { visits, transfers, .. } = self.0.lock().unwrap().clone();
        let is_final = |status: &Status| *status != Status::Pending;
        for (order, _) in transfers.iter().filter(|(_, told)| !told.given().is_some_and(is_final)) {
            eventually(async || self.transfer(node, order).await.filter(is_final)).await;
        }
        let traders = transfers.iter().flat_map(|_| TRADERS);
        let accounts = BTreeSet::from_iter(visits.iter().map(|it| &*it.account).chain(traders));
        let mut history = self.0.lock().unwrap().clone();
        for account in accounts {
            history.last.insert(account.into(), statement(node, account).await);
        }
        history
    }
}

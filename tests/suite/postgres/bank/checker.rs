//! Judges a history. It knows the bank's contract, and nothing of how the bank works.

use std::collections::{BTreeMap, BTreeSet};

use super::history::{Answer, FUNDS, History, Statement, Status, TRADERS, Visit};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Breach {
    /// An acknowledged deposit is not in the last balance.
    LostDeposit,
    RepeatedDeposit,
    /// A balance holds what was never sent, or was said not to have run.
    PhantomDeposit,
    /// Two acknowledged deposits have one turn.
    RepeatedTurn,
    /// The statements of an account are not those of one sequence of deposits.
    Fork,
    /// A statement is older than one that was given before it was asked for.
    Stale,
    MoneyNotConserved,
    /// A reading has a debit without its credit, or the other way round.
    HalfTransfer,
    /// A trader's account is not what the transfers that are done make it.
    WrongBalance,
    /// A transfer has no final status, or two.
    Undecided,
}

/// Each kind of breach, with its first case.
pub type Breaches = BTreeMap<Breach, String>;

pub fn check(history: &History) -> Breaches {
    let mut breaches = Breaches::new();
    let mut report = |breach, case: &dyn std::fmt::Debug| {
        breaches.entry(breach).or_insert_with(|| format!("{case:?}"));
    };
    for account in BTreeSet::from_iter(history.visits.iter().map(|visit| &visit.account)) {
        let visits = Vec::from_iter(history.visits.iter().filter(|it| it.account == *account));
        check_saver(&visits, history.last[account], &mut report);
    }
    if !history.transfers.is_empty() {
        check_traders(history, &mut report);
    }
    breaches
}

type Report<'a> = &'a mut dyn FnMut(Breach, &dyn std::fmt::Debug);

fn check_saver(visits: &[&Visit], last: Statement, report: Report<'_>) {
    let mut explained = 0;
    for deposit in visits.iter().filter(|visit| visit.amount > 0) {
        let times = last.balance / deposit.amount % 4;
        explained += times * deposit.amount;
        match (times, &deposit.answer) {
            (2.., _) => report(Breach::RepeatedDeposit, &(deposit, last)),
            (0, Answer::Given(_)) => report(Breach::LostDeposit, &(deposit, last)),
            (1, Answer::DidNotRun(_)) => report(Breach::PhantomDeposit, &(deposit, last)),
            _ => {}
        }
    }
    if explained != last.balance {
        report(Breach::PhantomDeposit, &(&visits[0].account, last));
    }
    let counts = |it: Statement| u64::from(it.balance.count_ones()) == it.turn;
    let leads_to = |a: Statement, b: Statement| a.balance & !b.balance == 0;
    if !counts(last) {
        report(Breach::Fork, &(&visits[0].account, last));
    }
    let answered = Vec::from_iter(visits.iter().filter_map(|it| Some((it, *it.answer.given()?))));
    for &(a, first) in &answered {
        if !counts(first) || !leads_to(first, last) || first.balance & a.amount != a.amount {
            report(Breach::Fork, &(a, last));
        }
        for &(b, second) in answered.iter().filter(|(b, _)| !std::ptr::eq(*b, a)) {
            if a.amount > 0 && b.amount > 0 && first.turn == second.turn {
                report(Breach::RepeatedTurn, &(a, b));
            }
            if first.turn <= second.turn && !leads_to(first, second) {
                report(Breach::Fork, &(a, b));
            }
            if a.end < b.start && second.turn < first.turn + b.amount.min(1) {
                report(Breach::Stale, &(a, b));
            }
        }
    }
}

fn check_traders(history: &History, report: Report<'_>) {
    for balances in history.couples.iter().filter_map(Answer::given) {
        if balances.iter().sum::<u64>() != 2 * FUNDS {
            report(Breach::HalfTransfer, balances);
        }
    }
    let mut ends = BTreeMap::new();
    for (order, answer) in &history.transfers {
        let end = &mut ends.entry(&order.id).or_insert((order, None)).1;
        if let Some(&status) = answer.given().filter(|status| **status != Status::Pending)
            && end.replace(status).is_some_and(|before| before != status)
        {
            report(Breach::Undecided, order);
        }
    }
    // A balance and a turn for each trader.
    let mut books = BTreeMap::from(TRADERS.map(|trader| (trader, (i128::from(FUNDS), 1))));
    for (order, end) in ends.into_values() {
        match end {
            Some(Status::Done) => {
                for (trader, sign) in [(order.from, -1), (order.to, 1)] {
                    let (balance, turn) = books[trader];
                    books.insert(trader, (balance + sign * i128::from(order.amount), turn + 1));
                }
            }
            Some(_) => {}
            None => report(Breach::Undecided, order),
        }
    }
    let total: u64 = TRADERS.iter().map(|trader| history.last[*trader].balance).sum();
    if total != FUNDS * TRADERS.len() as u64 {
        report(Breach::MoneyNotConserved, &total);
    }
    for (trader, expected) in books {
        let last = history.last[trader];
        if (i128::from(last.balance), last.turn) != expected {
            report(Breach::WrongBalance, &(trader, last, expected));
        }
    }
}

#[test]
fn each_planted_breach_is_found() {
    use std::time::{Duration, Instant};

    use super::history::Order;

    fn given(balance: u64, turn: u64) -> Answer<Statement> {
        Answer::Given(Statement { balance, turn })
    }
    fn set(history: &mut History, account: &str, balance: u64, turn: u64) {
        history.last.insert(account.into(), Statement { balance, turn });
    }
    let now = Instant::now();
    let answers = [(1, given(1, 1)), (4, given(5, 2)), (0, given(5, 2))].into_iter();
    let failed = [(16, Answer::DidNotRun("".into())), (64, Answer::MayHaveRun("".into()))];
    let visits = answers.chain(failed).zip(0..).map(|((amount, answer), second)| {
        let start = now + Duration::from_secs(second);
        Visit { account: "saver".into(), amount, start, end: start, answer }
    });
    let order = Order { id: "t".into(), from: "ada", to: "bo", amount: 7 };
    let transfers = [Status::Pending, Status::Done].map(|it| (order.clone(), Answer::Given(it)));
    let mut sound =
        History { visits: visits.collect(), transfers: transfers.into(), ..History::default() };
    TRADERS.iter().for_each(|trader| set(&mut sound, trader, FUNDS, 1));
    set(&mut sound, "ada", FUNDS - 7, 2);
    set(&mut sound, "bo", FUNDS + 7, 2);
    set(&mut sound, "saver", 69, 3);
    assert_eq!(check(&sound), Breaches::new());

    type Plant = fn(&mut History);
    let plants: [(Breach, Plant); 12] = [
        (Breach::HalfTransfer, |it| it.couples.push(Answer::Given([FUNDS - 7, FUNDS]))),
        (Breach::LostDeposit, |it| set(it, "saver", 65, 2)),
        (Breach::RepeatedDeposit, |it| set(it, "saver", 133, 4)),
        (Breach::PhantomDeposit, |it| set(it, "saver", 21, 3)),
        (Breach::PhantomDeposit, |it| set(it, "saver", 261, 3)),
        (Breach::RepeatedTurn, |it| it.visits[1].answer = given(4, 1)),
        (Breach::Fork, |it| it.visits[2].answer = given(65, 2)),
        (Breach::Stale, |it| it.visits[2].answer = given(1, 1)),
        (Breach::MoneyNotConserved, |it| set(it, "bo", FUNDS, 1)),
        (Breach::WrongBalance, |it| it.transfers[1].1 = Answer::Given(Status::Refused)),
        (Breach::Undecided, |it| it.transfers[0].1 = Answer::Given(Status::Refused)),
        (Breach::Undecided, |it| it.transfers.truncate(1)),
    ];
    for (breach, plant) in plants {
        let mut history = sound.clone();
        plant(&mut history);
        assert!(check(&history).contains_key(&breach), "{breach:?} was missed");
    }
}

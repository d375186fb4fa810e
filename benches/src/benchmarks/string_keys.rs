//! `bulk` with 16-character keys.

use anyhow::Result;
use warpgrain::{DeviceData, FixedString, Method, Turn, resident};

use super::bulk;
use crate::harness::{Row, Setup};
use crate::load::{Deposit, Keys, Load, Receipt, Workload};

pub async fn run(setup: &Setup) -> Result<Vec<Row>> {
    let baseline = bulk::rate(setup).await?;
    let load = Load::start(setup, Names, Keys::uniform(setup.grains())).await?;
    Ok(vec![Row::rate("string-keys", load.bulk().await?, baseline, "bulk")])
}

type Name = FixedString<16>;

#[derive(Default, DeviceData)]
struct NamedAccount {
    total: u64,
}

#[resident(key = Name)]
impl NamedAccount {
    fn deposit(&mut self, deposit: Deposit, turn: &mut Turn<Name>) -> Receipt {
        let name = turn.key();
        let mut number = 0;
        for place in 8..16 {
            number = number << 8 | name.as_bytes()[place] as u64;
        }
        deposit.pay_into(&mut self.total, number)
    }

    fn total(&self) -> u64 {
        self.total
    }
}

#[derive(Clone)]
struct Names;

/// A letter from `a` to `p` for each four bits of `grain`.
#[inline]
fn letters(grain: u32) -> u64 {
    let spread = u64::from(grain);
    let spread = (spread | spread << 16) & 0x0000_FFFF_0000_FFFF;
    let spread = (spread | spread << 8) & 0x00FF_00FF_00FF_00FF;
    ((spread | spread << 4) & 0x0F0F_0F0F_0F0F_0F0F) + u64::from_be_bytes([b'a'; 8])
}

impl Workload for Names {
    type Grain = NamedAccount;
    type Argument = Deposit;
    type Reply = Receipt;
    const METHOD: Method<NamedAccount, Deposit, Receipt> = NamedAccount::DEPOSIT;
    const TURNS: Method<NamedAccount, (), u64> = NamedAccount::TOTAL;

    /// Each key is made from text, as it would be from a request.
    #[inline]
    fn key(&self, grain: u32) -> Name {
        let mut text = *b"account-????????";
        text[8..].copy_from_slice(&letters(grain).to_be_bytes());
        Name::try_from(str::from_utf8(&text).expect("letters")).expect("16 bytes")
    }

    #[inline]
    fn argument(&self, tag: u64) -> Deposit {
        Deposit::tagged(tag)
    }

    #[inline]
    fn check(&self, grain: u32, tag: u64, receipt: &Receipt) -> Result<()> {
        receipt.check(letters(grain), tag)
    }
}

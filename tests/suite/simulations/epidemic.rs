//! An epidemic on a contact graph, in which people keep apart while many are ill.

use warpgrain::{Device, DeviceData, Rng, Table, Turn, device, resident};
use warpgrain_tests::on_both_devices;

use super::graphs::edges;
use super::{builder, room, size};
use crate::outbox::rig::all;

const CONTACTS: Table<u32> = Table::new("contacts");

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Census {
    healthy: u32,
    ill: u32,
    recovered: u32,
    worst: u32,
}

#[device]
impl Census {
    fn add(self, other: Self) -> Self {
        Self {
            healthy: self.healthy + other.healthy,
            ill: self.ill + other.ill,
            recovered: self.recovered + other.recovered,
            worst: self.worst.max(other.worst),
        }
    }
}

#[derive(DeviceData, Clone, Copy, Debug, Default, PartialEq)]
pub struct Person {
    first: u32,
    end: u32,
    /// How many days ago the illness began, or 0.
    days: u32,
    exposure: u32,
}

#[device]
impl Person {
    /// Gives its part of the census, and how many of its contacts it meets.
    fn wake(&mut self, seed: u64, before: Option<Census>) -> (Census, u32) {
        let exposure = std::mem::take(&mut self.exposure);
        if self.days > 0 || Rng::new(seed).below(4) < u64::from(exposure) {
            self.days += 1;
        }
        let ill = (1..4).contains(&self.days);
        let own = Census {
            healthy: u32::from(self.days == 0),
            ill: u32::from(ill),
            recovered: u32::from(self.days >= 4),
            worst: exposure,
        };
        let keeps_apart = before.is_some_and(|all| 8 * all.ill > all.healthy);
        (own, if ill { (self.end - self.first) / (1 + u32::from(keeps_apart)) } else { 0 })
    }
}

#[resident(key = u32)]
impl Person {
    #[reduce(Census::add)]
    fn live(&mut self, day: u64, turn: &mut Turn) -> Census {
        let (own, meets) = self.wake(day << 32 | u64::from(turn.key()), turn.total(Self::LIVE));
        for &contact in &turn.table(CONTACTS)[self.first as usize..][..meets as usize] {
            turn.send(Person::EXPOSE, contact, 1);
        }
        own
    }

    #[combine(sum)]
    fn expose(&mut self, doses: u32) {
        self.exposure += doses;
    }
}

async fn compare(device: Device, count: u32, on_device: u32) {
    let contacts = edges(count, 6 * count as usize);
    let first = |key| contacts.partition_point(|edge| edge.0 < key) as u32;
    let person = |key| Person {
        first: first(key),
        end: first(key + 1),
        days: 0,
        exposure: 4 * u32::from(key == 3),
    };
    let mut people = Vec::from_iter((0..count).map(person));
    let silo =
        builder(device).resident_with::<Person>(room(on_device as usize)).start().await.unwrap();
    silo.load((0..).zip(people.clone())).await.unwrap();
    silo.set_table(CONTACTS, contacts.iter().map(|edge| edge.1).collect()).await.unwrap();

    let (mut census, mut day, mut kept_apart) = (None, 0, false);
    for days in [1, 2, 6] {
        for _ in 0..days {
            let woken = Vec::from_iter(
                (0..)
                    .zip(&mut people)
                    .map(|(key, it)| (it.wake(day << 32 | key, census), it.first)),
            );
            for &((_, meets), first) in &woken {
                contacts[first as usize..][..meets as usize]
                    .iter()
                    .for_each(|edge| people[edge.1 as usize].exposure += 1);
            }
            kept_apart |= census.is_some_and(|all: Census| 8 * all.ill > all.healthy);
            (census, day) = (woken.iter().map(|it| it.0.0).reduce(Census::add), day + 1);
        }
        let last = silo.steps(Person::LIVE, days).await.unwrap();
        assert_eq!(
            (last.total(), last.steps(), last.number(), last.grains()),
            (census, days, day - 1, count as usize)
        );
    }
    assert!(kept_apart && census.unwrap().recovered > count / 4);
    assert!(all::<Person>(&silo).await.into_values().eq(people));
}

on_both_devices! {
    async fn it_spreads_as_in_a_plain_loop(device: Device) within 200 {
        let count = size(device, [300, 4000, 200_000]);
        compare(device, count, 2 * count).await;
    }

    async fn it_spreads_the_same_among_grains_that_are_paged_out(device: Device) within 200 {
        compare(device, 100, 30).await;
    }
}

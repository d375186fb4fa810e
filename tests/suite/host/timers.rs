//! Timers of an activation.

use std::time::{Duration, Instant};

use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use warpgrain::{Context, GrainRef, Silo, Timer, grain};

use super::check;
use super::journal::SOON;

const TICK: Duration = Duration::from_millis(2);

#[derive(Default)]
struct Alarm {
    timer: Option<Timer>,
    rings: u32,
}

#[grain]
impl Alarm {
    fn once(&mut self, bell: UnboundedSender<u32>, cx: &Context<Self>) {
        cx.after(SOON, Self::RING, bell);
    }

    fn repeat(&mut self, bell: UnboundedSender<u32>, cx: &Context<Self>) {
        self.timer = Some(cx.every(TICK, Self::RING, bell));
    }

    fn ring(&mut self, bell: UnboundedSender<u32>) {
        self.rings += 1;
        _ = bell.send(self.rings);
    }

    /// Lets a tick fall due, and cancels it.
    async fn silence(&mut self) -> u32 {
        tokio::time::sleep(5 * TICK).await;
        self.timer.take().unwrap().cancel();
        self.rings
    }

    fn leave(&mut self, cx: &Context<Self>) -> u32 {
        cx.deactivate();
        self.rings
    }
}

async fn start() -> GrainRef<Alarm> {
    Silo::builder().threads(1).grain::<Alarm>().start().await.unwrap().grain::<Alarm>(1)
}

/// Every ring until the timer has gone.
async fn rings(mut heard: UnboundedReceiver<u32>) -> Vec<u32> {
    let mut rings = Vec::new();
    while heard.recv_many(&mut rings, 64).await > 0 {}
    rings
}

#[test]
fn a_timer_fires_once_and_not_early() {
    check(async || {
        let (alarm, (bell, heard), began) = (start().await, unbounded_channel(), Instant::now());
        alarm.once(bell).await.unwrap();
        assert_eq!(rings(heard).await, [1]);
        assert!(began.elapsed() >= SOON);
    });
}

#[test]
fn a_cancelled_timer_takes_no_turn_even_if_one_was_due() {
    check(async || {
        let (alarm, (bell, mut heard)) = (start().await, unbounded_channel());
        alarm.repeat(bell).await.unwrap();
        for ring in 1..=3 {
            assert_eq!(heard.recv().await, Some(ring));
        }
        let last = alarm.silence().await.unwrap();
        assert_eq!(rings(heard).await, Vec::from_iter(4..=last));
    });
}

#[test]
fn timers_end_with_their_activation() {
    check(async || {
        let (alarm, (bell, mut heard)) = (start().await, unbounded_channel());
        alarm.repeat(bell).await.unwrap();
        heard.recv().await.unwrap();
        let last = alarm.leave().await.unwrap();
        assert_eq!(rings(heard).await, Vec::from_iter(2..=last));
        assert_eq!(alarm.leave().await.unwrap(), 0);
    });
}

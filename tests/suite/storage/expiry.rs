//! Stored state that lasts only so long after its last write.

use std::time::Duration;

use warpgrain::grain;
use warpgrain::store::Store;
use warpgrain::testing::TestSilo;

use super::account::Account;
use super::check;

const MINUTE: Duration = Duration::from_secs(60);

#[derive(Default)]
struct Session(u32);

#[grain(durable = 0, expire = 60 * MINUTE)]
impl Session {
    fn add(&mut self, amount: u32) -> u32 {
        self.0 += amount;
        self.0
    }
}

async fn start() -> TestSilo {
    TestSilo::start(|silo| silo.grain::<Session>().grain::<Account>()).await.unwrap()
}

#[test]
fn a_write_puts_expiry_off_and_a_read_does_not_whether_or_not_the_grain_is_in_memory() {
    check(async || {
        // Reads ten minutes apart keep the grain in memory, and twenty minutes apart do not.
        for gap in [10, 20] {
            let silo = start().await;
            let session = silo.grain::<Session>(1);
            session.add(1).await.unwrap();
            silo.advance(59 * MINUTE).await;
            session.add(1).await.unwrap();
            for minutes in (gap..=60).step_by(gap as usize) {
                silo.advance(gap * MINUTE).await;
                assert_eq!(session.add(0).await.unwrap(), if minutes < 60 { 2 } else { 0 });
            }
            assert_eq!(session.add(5).await.unwrap(), 5);
            silo.shutdown().await.unwrap();
        }
    });
}

#[test]
fn state_expires_while_the_silo_is_down() {
    check(async || {
        let mut silo = start().await;
        silo.grain::<Session>(1).add(1).await.unwrap();
        silo.crash().await.unwrap();
        silo.clock().jump(60 * MINUTE);
        assert_eq!(silo.grain::<Session>(1).add(5).await.unwrap(), 5);
    });
}

#[test]
fn the_records_of_grains_that_never_return_are_swept_and_no_others() {
    check(async || {
        let silo = start().await;
        silo.grain::<Account>("ada").deposit(1).await.unwrap();
        let everyone: Vec<_> = (0..200).map(|key| (key, 1)).collect();
        silo.call_many(Session::ADD, &everyone).await.into_result().unwrap();
        for _ in 0..3 {
            silo.advance(50 * MINUTE).await;
            silo.grain::<Session>(7).add(1).await.unwrap();
        }
        let left = silo.store().scan("Session", b"", 1000).await.unwrap();
        assert_eq!(Vec::from_iter(left.into_iter().map(|record| record.key)), [7u64.to_le_bytes()]);
        assert_eq!(silo.grain::<Session>(7).add(0).await.unwrap(), 4);
        assert_eq!(silo.grain::<Account>("ada").balance().await.unwrap(), 1);
    });
}

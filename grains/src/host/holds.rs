//! A count of those who keep a shard from moving, with a notification for the last to go.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use tokio::sync::Notify;

/// Each clone holds, until it is dropped. The original does not.
#[derive(Default)]
pub(crate) struct Holds {
    shared: Arc<Shared>,
    is_clone: bool,
}

#[derive(Default)]
struct Shared {
    clones: AtomicUsize,
    freed: Notify,
}

impl Holds {
    pub fn is_held(&self) -> bool {
        self.shared.clones.load(SeqCst) > 0
    }

    pub async fn until_free(&self) {
        loop {
            let freed = self.shared.freed.notified();
            if !self.is_held() {
                return;
            }
            freed.await;
        }
    }
}

impl Clone for Holds {
    fn clone(&self) -> Self {
        self.shared.clones.fetch_add(1, SeqCst);
        Self { shared: self.shared.clone(), is_clone: true }
    }
}

impl Drop for Holds {
    fn drop(&mut self) {
        if self.is_clone && self.shared.clones.fetch_sub(1, SeqCst) == 1 {
            self.shared.freed.notify_waiters();
        }
    }
}

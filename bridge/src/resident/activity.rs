//! Tells those who wait for traffic that there has been some.

use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Activity {
    /// Changes while there is traffic.
    pub traffic: watch::Sender<()>,
    /// Whether there has been any since the last snapshot.
    pub changed: watch::Sender<bool>,
}

impl Activity {
    pub(crate) fn note(&self) {
        self.traffic.send_replace(());
        self.changed.send_if_modified(|changed| !std::mem::replace(changed, true));
    }
}

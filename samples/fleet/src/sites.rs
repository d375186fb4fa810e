//! The host grains: where readings come from, and where alerts go.

use serde::{Deserialize, Serialize};
use warpgrain::{CallError, Context, grain};

use super::detector::{Alert, READINGS};

/// A source of readings. What one site reports stays in order.
#[derive(Default)]
pub struct Site;

#[grain]
impl Site {
    /// Publishes `(series, value)` pairs, and returns their scores.
    /// Reports start in order, so the next can be on its way while the device scores this one.
    #[reentrant]
    pub async fn report(
        &self,
        readings: Vec<(u64, f64)>,
        cx: &Context<Self>,
    ) -> Result<Vec<f64>, CallError> {
        cx.topic(READINGS).ask_many(&readings).await.into_replies().into_result()
    }
}

/// Counts the alerts, and keeps the first ones.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Alarm {
    /// How many there have been.
    pub count: u64,
    /// The first ones.
    pub alerts: Vec<Alert>,
}

/// Enough for the largest generated fleet.
const KEPT: usize = 10_000;

#[grain]
impl Alarm {
    /// Notes an alert.
    pub fn raise(&mut self, alert: Alert) {
        self.count += 1;
        if self.alerts.len() < KEPT {
            self.alerts.push(alert);
        }
    }

    /// All that it has noted.
    pub fn log(&self) -> Alarm {
        self.clone()
    }
}
